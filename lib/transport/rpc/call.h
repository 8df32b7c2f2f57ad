/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_CALL_H
#define RPCDP_RPC_CALL_H

/*
 * The requester. A call that can go at once is marshalled straight into the lane and leaves only a
 * table entry. Any other is captured as a `struct call`, and waits in the queue.
 */

#include "cong/credits.h"
#include "core/conn.h"
#include "msg/body.h"
#include "msg/oncrpc.h"
#include "msg/rpcrdma.h"
#include "transport/rpc/call_table.h"

#define RESULTS_DEFAULT 512
/* The RPC header of a reply, with room for a verifier. */
#define REPLY_HEADER_ROOM (ONCRPC_SUCCESS_SIZE + 32)

struct rpc_conn;

struct call {
	union {
		struct mail mail;
		TAILQ_ENTRY(call) in_queue;
	};
	rpcdp_conn_t handle;
	/* Until the call is queued, `deadline` is its timeout. */
	struct call_entry entry;
	struct body body;
	uint32_t max_results;
	bool repeatable, sent_before;
	/* The body is the caller's memory; and a stream is still sending from it. */
	bool borrows_body, is_being_sent;
	/* Holds this structure and the body. */
	struct buffer *memory;
	/* Taken from the send budget. */
	size_t cost;
	/* The chunks on offer; NULL if there are none. */
	struct offer *offer;
};

struct requester {
	/* Calls go straight to the lane while fewer than this are in flight. */
	uint32_t fast_limit;
	struct credit_window window;
	struct call_table table;
	uint64_t default_timeout, next_deadline;
	uint32_t abandoned, held_replies;
	/* The call being sent failed only for want of locked memory that others will give back. */
	bool must_wait_for_keys;

	TAILQ_HEAD(, call) queue;
	uint32_t queued;
	struct job launch_job;
	struct timer deadline_timer;

	/* Someone was told -EAGAIN. Budget granted for them is `prepaid` during `writable`. */
	bool owes_writable;
	struct budget_waiter budget_waiter;
	size_t prepaid;
};

static inline uint32_t results_limit(const struct rpcdp_call *call)
{
	return call->max_results != 0 ? call->max_results : RESULTS_DEFAULT;
}

/* What the items for @sinks would add to an inline reply, at most. */
static inline uint64_t sinks_inline_length(const struct rpcdp_sink *sinks, unsigned int count)
{
	uint64_t length = 0;

	for (unsigned int i = 0; i < count; i++)
		length += sizeof(uint32_t) + rpcdp_xdr_padded(sinks[i].size);
	return length;
}

static inline bool requester_takes_calls(const struct conn *conn)
{
	/* A draining server may need reverse calls to finish its requests. */
	return conn->state <= CONN_OPEN || (conn->state == CONN_DRAINING && !conn->dialled);
}

/* requester.c: the queue, and the link's comings and goings. */
void requester_init(struct rpc_conn *rpc);
void requester_link_up(struct rpc_conn *rpc);
void requester_link_down(struct rpc_conn *rpc);
void requester_give_up(struct rpc_conn *rpc);
void requester_trim(struct rpc_conn *rpc);
void requester_report(const struct rpc_conn *rpc, struct conn_report *report);
void requester_blocked(struct rpc_conn *rpc, size_t memory);
/* Whether one more call could go, were @outstanding in flight. */
bool requester_has_credit(struct rpc_conn *rpc, uint32_t outstanding);
/* Takes a call that is counted in the slot's backlog. */
void requester_enqueue(struct rpc_conn *rpc, struct call *call);
void requester_dequeue(struct rpc_conn *rpc, struct call *call);
/* The window, the table or the send backlog has changed. */
void requester_resume(struct rpc_conn *rpc);
/* Frees the call, which is in neither queue nor table, and tells its caller. */
void call_fail(struct call *call, enum rpcdp_status status);
void call_free(struct call *call);
void call_entry_fail(const struct call_entry *entry, enum rpcdp_status status);

/* call_deadline.c */
void deadlines_init(struct requester *requester);
void deadlines_advance(struct rpc_conn *rpc, uint64_t deadline);

/* call_chunks.c. The first sends a call whose `entry.xid` is set, with the chunks that it needs. */
enum rpcdp_status call_send(struct rpc_conn *rpc, struct call *call);
/* Checks the chunks that came back, marks the sinks, and finds a long reply's @message. */
bool offer_settle(struct call *call, const struct rpcrdma_header *reply, struct rpcdp_xdr *message);
/* The keys were withdrawn, or have gone with the link. */
void offer_free(struct call *call);

/*
 * call_revoke.c. The first takes the caller's memory out of the peer's reach, and the second, for a
 * reply, the library's too. False means not yet: the reply is taken again, or the link ends.
 */
bool offer_abandon(struct rpc_conn *rpc, const struct call *call);
bool offer_close(struct rpc_conn *rpc, struct call *call, const struct rpcrdma_header *header,
		 struct rpcdp_xdr message);
void offer_release_keys(struct rpc_conn *rpc, const struct offer *offer);

/* call_reply.c. The first ends a call that has left the table, and whose keys are gone. */
void call_end_with_reply(struct rpc_conn *rpc, const struct call_entry *entry,
			 const struct rpcrdma_header *header, struct rpcdp_xdr message);
void requester_take_reply(struct rpc_conn *rpc, const struct rpcrdma_header *header,
			  struct rpcdp_xdr message);
/* A reply whose header cannot be read ends its call too. */
void requester_take_malformed(struct rpc_conn *rpc, uint32_t xid);

#endif
