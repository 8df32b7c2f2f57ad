/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_RDMA_H
#define RPCDP_RDS_RDMA_H

/* RDMA by cookie: the operations that we start, and the regions that we offer. */

#include "transport/rds/socket.h"

struct rds_op {
	struct rds_notice notice;
	struct rpcdp_rds *socket;
	/* Of its datagram. */
	uint64_t sequence;
	bool fence, notify;
	/* The device has finished with its memory. */
	bool transferred;
	STAILQ_ENTRY(rds_op) in_peer;
	unsigned int work_count;
	struct qp_work works[];
};

/* @peer is NULL for the node itself. */
static inline bool rdma_is_possible(const struct rds_peer *peer)
{
	return peer != NULL && (node_driver(peer->node)->capabilities & QP_CAN_RDMA);
}

/* rdma_ops.c */

int op_create(struct rpcdp_rds *socket, const struct rpcdp_rds_rdma *rdma, struct rds_op **made);
/* For one that was never queued, or NULL. */
void op_free(struct rds_op *op);
/* Queues it for the outbox's next datagram, whose @extensions it fills in. */
void op_queue(struct rds_op *op, struct rds_peer *peer, struct rds_extensions *extensions);
/* Posts the first that waits. Returns the flags for the Send that follows it. */
uint8_t op_start(struct rds_op *op, struct rds_link *link);
/* False if no operation waits with @sequence. */
bool op_cancel(struct rds_peer *peer, uint64_t sequence);
/* All that was posted has completed. */
void ops_note_transferred(struct rds_peer *peer);
/* Ends those that are transferred and acknowledged. */
void ops_settle(struct rds_peer *peer);
/* The link is gone, and they fail. */
void ops_drop(struct rds_peer *peer);

/* regions.c */

bool region_is_for(struct rpcdp_rds *socket, uint64_t cookie, const struct rds_peer *peer);
/* The peer says that it has used @key. */
void region_note_use(struct rds_node *node, const struct rds_link *link, uint32_t key);
/* The queue pair of @link is gone, and its keys with it. */
void regions_lose(struct rds_node *node, const struct rds_link *link);
void regions_free_all(struct rpcdp_rds *socket);

#endif
