/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rpc/call_table.h"

#define CAPACITY_MIN 4

bool call_table_grow(struct call_table *table, struct pool *pool)
{
	struct call_table grown = *table;

	grown.capacity = RTE_MAX(2 * table->capacity, (uint32_t)CAPACITY_MIN);
	grown.memory = buffer_get(pool, grown.capacity * sizeof(struct call_entry));
	if (grown.memory == NULL)
		return false;
	grown.entries = memset(grown.memory->data, 0, grown.capacity * sizeof(struct call_entry));
	/* XIDs that differ in their low bits still differ with one bit more. */
	for (uint32_t i = 0; i < table->capacity; i++)
		if (table->entries[i].state != CALL_FREE)
			*call_table_place(&grown, table->entries[i].xid) = table->entries[i];
	buffer_put(pool, table->memory);
	*table = grown;
	return true;
}

void call_table_free(struct call_table *table, struct pool *pool)
{
	buffer_put(pool, table->memory);
	*table = (struct call_table){.next_xid = table->next_xid};
}
