/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_CALL_TABLE_H
#define RPCDP_RPC_CALL_TABLE_H

/*
 * The calls in flight on one connection. The low bits of an XID are its place, so a reply finds its
 * call without a search; XIDs whose place is taken are skipped. XIDs that others chose cannot be,
 * so a table of those is an ordinary hash table.
 */

#include <rpcdp/rpc_client.h>

#include "core/pool.h"

enum call_state {
	CALL_FREE,
	CALL_PENDING,
	/* These two have yet to be told. */
	CALL_CANCELLED,
	CALL_EXPIRED,
	/* Its caller has been told, and it keeps its XID and credit until the reply comes. */
	CALL_ABANDONED,
};

/* One cache line: all that a call without chunks needs. */
struct call_entry {
	uint32_t xid;
	uint16_t state, sink_count;
	uint32_t program, procedure;
	rpcdp_done_fn *done;
	void *context;
	struct rpcdp_sink *sinks;
	uint64_t since, deadline;
	/* Only if it has chunks, holds budget, or may be repeated. */
	struct call *call;
};

/* Zeroed, it is empty. Pointers to entries last until it grows. */
struct call_table {
	struct call_entry *entries;
	uint32_t capacity, count, next_xid;
	struct buffer *memory;
	/* The second is how far any such entry is from its first choice of place. */
	bool has_foreign_xids;
	uint32_t longest_probe;
};

/* These two serve either kind of table. The first needs one that is below its limit. */
struct call_entry *call_table_insert(struct call_table *table, const struct call_entry *entry);
struct call_entry *call_table_search(const struct call_table *table, uint32_t xid);

bool call_table_grow(struct call_table *table, struct pool *pool);
/* Only an empty table. */
void call_table_free(struct call_table *table, struct pool *pool);

/* Half stays empty, which keeps the search for a free XID short. */
static inline uint32_t call_table_limit(const struct call_table *table)
{
	return table->capacity / 2;
}

static inline struct call_entry *call_table_place(const struct call_table *table, uint32_t xid)
{
	return &table->entries[xid & (table->capacity - 1)];
}

/* The next XID with a free place. The table must be below its limit. */
static inline uint32_t call_table_new_xid(struct call_table *table)
{
	uint32_t xid = table->next_xid;

	while (unlikely(call_table_place(table, xid)->state != CALL_FREE))
		xid++;
	table->next_xid = xid + 1;
	return xid;
}

static inline struct call_entry *call_table_find(const struct call_table *table, uint32_t xid)
{
	struct call_entry *entry;

	if (unlikely(table->count == 0))
		return NULL;
	entry = call_table_place(table, xid);
	return entry->xid == xid && entry->state != CALL_FREE ? entry : NULL;
}

static inline void call_table_remove(struct call_table *table, struct call_entry *entry)
{
	entry->state = CALL_FREE;
	table->count--;
}

#endif
