/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/inspect.h"

#include "core/conn.h"

void inspect_conns(struct rpcdp *rpcdp,
		   void (*visit)(const struct conn_snapshot *conn, void *context), void *context)
{
	pthread_mutex_lock(&rpcdp->lock);
	/* Slots are only ever added at the front, so the walk survives letting go of the lock. */
	for (const struct rpcdp_conn_slot *slot = rpcdp->slots; slot != NULL; slot = slot->next) {
		struct conn_snapshot snapshot = slot->snapshot;

		pthread_mutex_unlock(&rpcdp->lock);
		if (snapshot.id != 0)
			visit(&snapshot, context);
		pthread_mutex_lock(&rpcdp->lock);
	}
	pthread_mutex_unlock(&rpcdp->lock);
}

unsigned int inspect_closes(struct rpcdp *rpcdp, struct recent_close closes[RECENT_CLOSES])
{
	unsigned int count;

	pthread_mutex_lock(&rpcdp->lock);
	count = RTE_MIN(rpcdp->close_count, (uint64_t)RECENT_CLOSES);
	for (unsigned int i = 0; i < count; i++)
		closes[i] = rpcdp->closes[(rpcdp->close_count - 1 - i) % RECENT_CLOSES];
	pthread_mutex_unlock(&rpcdp->lock);
	return count;
}
