/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_RPC_CONN_H
#define RPCDP_RPC_RPC_CONN_H

/*
 * An RPC connection. Each end is both a requester and a responder: a client requests forward and
 * responds in reverse, and a server does the opposite. The two halves share only the send path.
 */

#include "core/conn.h"
#include "transport/rpc/call.h"
#include "transport/rpc/request.h"

/* What a message may have besides "max_message" bytes of payload. */
#define MESSAGE_OVERHEAD_MAX (4 * KIB)
/* While posted Sends hold more than this, nothing new is started. */
#define SEND_BACKLOG_MAX (256 * KIB)

struct rpc_endpoint {
	struct endpoint endpoint;
	const struct rpcdp_program *programs;
	unsigned int program_count;
	bool service_workers;
	/* If it has a handler, that gets every call from its XID on: see whole.h. */
	struct rpcdp_procedure whole;
};

struct rpc_conn {
	struct conn conn;
	/* RPCRDMA_HEADER_MIN; or 0 on a stream, which has no transport header and no chunks. */
	uint32_t header_size;
	bool may_invalidate;
	/* How many replies, and how many calls, are sure to find a receive. */
	uint32_t room_for_replies, room_for_calls;
	struct requester requester;
	struct responder responder;

	TAILQ_HEAD(, transfer) transfers;
	uint32_t transfer_count;
	size_t send_backlog;
};

extern const struct transport rpc_transport;
/* As endpoint_create(). @service may be NULL. */
struct endpoint *rpc_endpoint_create(struct rpcdp *rpcdp, const char *url,
				     const struct rpcdp_service *service,
				     struct rpcdp_error *error);

static inline struct rpc_conn *rpc_conn_from(const struct conn *conn)
{
	return (struct rpc_conn *)conn;
}

static inline const struct rpc_endpoint *rpc_endpoint_of(const struct rpc_conn *rpc)
{
	return (const struct rpc_endpoint *)rpc->conn.endpoint;
}

static inline bool rpc_carries_whole(const struct rpc_conn *rpc)
{
	return rpc_endpoint_of(rpc)->whole.handler != NULL;
}

static inline bool whole_needs_reply_chunk(const struct rpc_conn *rpc,
					   const struct rpcdp_sink *reply)
{
	return reply != NULL && rpc->header_size != 0 &&
	       reply->size > rpc->conn.inline_receive - RPCRDMA_HEADER_MIN;
}

static inline const struct settings *rpc_settings(const struct rpc_conn *rpc)
{
	return &rpc->conn.endpoint->settings;
}

static inline struct pool *rpc_pool(const struct rpc_conn *rpc)
{
	return &rpc->conn.worker->pool;
}

#define RPC_COUNT(rpc, counter, amount) gauge_add(&(rpc)->conn.worker->counters.counter, amount)

/* Grows @room, one of the two above, to @wanted. False if no more receives are to be had. */
bool rpc_make_room(struct rpc_conn *rpc, uint32_t *room, uint32_t wanted);

/* Counts a call against the grant, which grows only as far as receives back it. */
static inline void rpc_use_credit(struct rpc_conn *rpc)
{
	uint32_t grown = credit_grant_use(&rpc->responder.grant);

	if (unlikely(grown != 0) && rpc_make_room(rpc, &rpc->room_for_calls, grown))
		rpc->responder.grant.value = grown;
}

static inline bool message_is_allowed(uint64_t max_message, uint64_t payload, uint64_t length)
{
	return payload <= max_message && length <= max_message + MESSAGE_OVERHEAD_MAX;
}

/*
 * The tuned paths are compiled twice. A BRIEF one takes only the commonest case: one short part,
 * within a burst, with room in the lane. It calls no function, and so has no registers to save.
 */
enum path { BRIEF, FULL };

/* Whether a message of @length bytes can go in the lane. */
static __rte_always_inline bool rpc_has_lane_for(struct rpc_conn *rpc, uint64_t length,
						 enum path path)
{
	/* A brief message is below any inline threshold. */
	if (path == BRIEF)
		return length <= COPY_SHORT_MAX && rpc->conn.flush_due &&
		       qp_lane_fits(rpc->conn.qp, (uint32_t)length);
	if (length > rpc->conn.inline_send || !qp_lane_make_room(rpc->conn.qp, (uint32_t)length))
		return false;
	conn_flush_later(&rpc->conn);
	return true;
}

/* Runs the handler here or, if the service has workers of its own, there. */
static inline void request_hand_over(struct rpcdp_request *request, rpcdp_handler_fn *handler,
				     struct rpcdp_xdr args)
{
	const struct rpc_conn *rpc = request->rpc;

	if (unlikely(rpc->responder.service_worker != NULL))
		request_send_to_service(request, handler, args);
	else
		request_run(request, handler, &args, rpc->conn.endpoint->context);
}

/* Writes the transport header of a message without chunks, if the link has such headers. */
static inline uint8_t *rpc_put_plain_header(const struct rpc_conn *rpc, uint8_t *to, uint32_t xid,
					    uint32_t credits)
{
	return likely(rpc->header_size != 0) ? rpcrdma_put_plain(to, xid, credits) : to;
}

#endif
