/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rpc/call_table.h"

#define CAPACITY_MIN 4

/* Linux counts its XIDs in their top byte, so every bit must have a say. */
static uint32_t first_choice(const struct call_table *table, uint32_t xid)
{
	return table->has_foreign_xids ? (uint32_t)((xid * UINT64_C(0x9e3779b97f4a7c15)) >> 40)
				       : xid;
}

struct call_entry *call_table_insert(struct call_table *table, const struct call_entry *entry)
{
	uint32_t first = first_choice(table, entry->xid), probe = 0;
	struct call_entry *place;

	while ((place = call_table_place(table, first + probe))->state != CALL_FREE)
		probe++;
	table->longest_probe = table->count++ == 0 ? probe : RTE_MAX(table->longest_probe, probe);
	*place = *entry;
	return place;
}

struct call_entry *call_table_search(const struct call_table *table, uint32_t xid)
{
	uint32_t first = first_choice(table, xid);

	for (uint32_t probe = 0; table->count > 0 && probe <= table->longest_probe; probe++) {
		struct call_entry *place = call_table_place(table, first + probe);

		if (place->xid == xid && place->state != CALL_FREE)
			return place;
	}
	return NULL;
}

bool call_table_grow(struct call_table *table, struct pool *pool)
{
	struct call_table grown = *table;

	grown.capacity = RTE_MAX(2 * table->capacity, (uint32_t)CAPACITY_MIN);
	grown.memory = buffer_get(pool, grown.capacity * sizeof(struct call_entry));
	if (grown.memory == NULL)
		return false;
	grown.entries = memset(grown.memory->data, 0, grown.capacity * sizeof(struct call_entry));
	grown.count = 0;
	/* Our own XIDs that differ in their low bits still differ with one bit more. */
	for (uint32_t i = 0; i < table->capacity; i++)
		if (table->entries[i].state != CALL_FREE)
			call_table_insert(&grown, &table->entries[i]);
	buffer_put(pool, table->memory);
	*table = grown;
	return true;
}

void call_table_free(struct call_table *table, struct pool *pool)
{
	buffer_put(pool, table->memory);
	*table = (struct call_table){.next_xid = table->next_xid,
				     .has_foreign_xids = table->has_foreign_xids};
}
