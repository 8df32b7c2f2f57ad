/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_RECEIVE_QUEUE_H
#define RPCDP_VERBS_RECEIVE_QUEUE_H

/* The receives that are posted for one queue pair, or for all those of a hub. */

#include "verbs/data_path.h"

/* Receives posted beyond those wanted, so that they can be posted again this many at a time. */
#define OWN_RECEIVE_BATCH 16U
#define SHARED_RECEIVE_BATCH 64U

struct receive_queue {
	/* At least `wanted` are posted whenever a Send leaves, since a Send may grant them. */
	uint32_t posted, wanted, batch;
	uint32_t message_size;
	struct buffers *buffers;
	const struct data_path *path;
	/* The one that it serves, or NULL for a hub's. Then `in_order` stays empty. */
	struct card_qp *owner;
	struct buffer_queue in_order;
};

/* Posts up to a batch beyond `wanted`. An error means that fewer than `wanted` are posted. */
int receive_queue_fill(struct receive_queue *queue);

static inline int receive_queue_top_up(struct receive_queue *queue)
{
	return likely(queue->posted >= queue->wanted) ? 0 : receive_queue_fill(queue);
}

#endif
