/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_SEND_H
#define RPCDP_RPC_SEND_H

/* The send path of calls and replies in both directions: the lane if it has room, or posted work.
 */

#include "transport/rpc/rpc_conn.h"

/* Posted work that ends as one, with memory for its message. */
struct transfer {
	struct rpc_conn *rpc;
	/* Runs once: after the last work has completed, or when the link has gone. May be NULL. */
	void (*ended)(void *owner, bool completed);
	void *owner;
	uint8_t *message;

	TAILQ_ENTRY(transfer) in_conn;
	struct buffer *memory;
	/* What it adds to the send backlog, and has taken from the receive budget. */
	size_t backlog, cost;
	uint32_t posted;
	struct qp_work last, works[];
};

/* Room for @works besides the last, and for @message_size bytes. NULL without memory. */
struct transfer *transfer_create(struct rpc_conn *rpc, uint32_t works, size_t message_size);
void transfer_post(struct transfer *transfer, struct qp_work work);
void transfer_post_last(struct transfer *transfer, struct qp_work work);

/* The link has gone. */
void transfers_abort(struct rpc_conn *rpc);

/* One Send that depends on no other work. */
struct send {
	uint8_t *bytes;
	uint32_t length;
	struct transfer *transfer;
};

/* `bytes` is NULL without memory. Fill them and commit, with no other use of the link between. */
struct send send_reserve(struct rpc_conn *rpc, uint32_t length);
void send_commit(struct rpc_conn *rpc, const struct send *send);
/* For a reply on a stream, which can be large and which nothing announced: overdraws the budget. */
void send_charge(struct rpc_conn *rpc, const struct send *send);

#endif
