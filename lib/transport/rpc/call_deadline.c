/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that end without a reply. One timer, set for the earliest deadline, serves them all. */

#include "transport/rpc/rpc_conn.h"

/* The least time between two searches for calls that are due. */
#define SWEEP_INTERVAL_NS RPCDP_NS_PER_MS

struct cancellation {
	struct mail mail;
	rpcdp_conn_t handle;
	const void *context;
};

void deadlines_advance(struct rpc_conn *rpc, uint64_t deadline)
{
	struct requester *requester = &rpc->requester;

	if (deadline >= requester->next_deadline)
		return;
	requester->next_deadline = deadline;
	timer_start(&rpc->conn.worker->loop.timers, &requester->deadline_timer, deadline);
}

static bool is_due(struct rpc_conn *rpc, const struct call_entry *entry)
{
	uint64_t now = rpc->conn.worker->loop.now;

	if (entry->state == CALL_CANCELLED || entry->deadline <= now)
		return true;
	deadlines_advance(rpc, RTE_MAX(entry->deadline, now + SWEEP_INTERVAL_NS));
	return false;
}

static void abandon(struct rpc_conn *rpc, struct call_entry *place)
{
	struct call_entry entry;

	if (place->state == CALL_PENDING)
		place->state = CALL_EXPIRED;
	if (place->call != NULL && !offer_abandon(rpc, place->call))
		return;
	entry = *place;
	place->state = CALL_ABANDONED;
	rpc->requester.abandoned++;
	RPC_COUNT(rpc, calls_failed, 1);
	RPC_COUNT(rpc, calls_timed_out, entry.state == CALL_EXPIRED);
	call_entry_fail(&entry, entry.state == CALL_EXPIRED ? RPCDP_TIMED_OUT : RPCDP_CANCELLED);
}

static void sweep_queue(struct rpc_conn *rpc)
{
	struct call *call = TAILQ_FIRST(&rpc->requester.queue), *next;

	/* Callbacks only append, and what they append is not visited. */
	for (uint32_t left = rpc->requester.queued; left > 0; left--, call = next) {
		next = TAILQ_NEXT(call, in_queue);
		if (!is_due(rpc, &call->entry))
			continue;
		RPC_COUNT(rpc, calls_timed_out, call->entry.state != CALL_CANCELLED);
		requester_dequeue(rpc, call);
		call_fail(call, RPCDP_TIMED_OUT);
	}
}

static void sweep(struct timer *timer)
{
	struct rpc_conn *rpc = OWNER_OF(timer, struct rpc_conn, requester.deadline_timer);
	struct requester *requester = &rpc->requester;

	requester->next_deadline = RPCDP_FOREVER;
	for (uint32_t i = 0; i < requester->table.capacity; i++) {
		struct call_entry *entry = &requester->table.entries[i];

		if (entry->state != CALL_FREE && entry->state != CALL_ABANDONED &&
		    is_due(rpc, entry))
			abandon(rpc, entry);
	}
	sweep_queue(rpc);
	/* A server keeps the link: the client's own calls are no worse for it. */
	if (rpc->conn.dialled && rpc->conn.qp != NULL &&
	    !requester_has_credit(rpc, requester->abandoned))
		conn_break(&rpc->conn, -ETIMEDOUT,
			   "every credit is held by a call that the peer never answered");
	requester_resume(rpc);
}

void deadlines_init(struct requester *requester)
{
	requester->next_deadline = RPCDP_FOREVER;
	requester->deadline_timer.fire = sweep;
}

static void mark_if_ours(struct call_entry *entry, const void *context)
{
	if (entry->state == CALL_PENDING && entry->context == context)
		entry->state = CALL_CANCELLED;
}

static void cancel(struct rpc_conn *rpc, const void *context)
{
	struct call *call;

	for (uint32_t i = 0; i < rpc->requester.table.capacity; i++)
		mark_if_ours(&rpc->requester.table.entries[i], context);
	TAILQ_FOREACH(call, &rpc->requester.queue, in_queue)
		mark_if_ours(&call->entry, context);
	deadlines_advance(rpc, 0);
}

static void deliver_cancellation(struct mail *mail)
{
	struct cancellation *cancellation = OWNER_OF(mail, struct cancellation, mail);
	struct conn *conn = conn_of(cancellation->handle);

	if (conn != NULL)
		cancel(rpc_conn_from(conn), cancellation->context);
	free(cancellation);
}

int rpcdp_cancel(rpcdp_conn_t handle, const void *context)
{
	struct conn *conn = conn_of(handle);
	struct cancellation *cancellation;

	if (conn != NULL) {
		cancel(rpc_conn_from(conn), context);
		return 0;
	}
	if (!conn_handle_is_live(handle))
		return -ENOTCONN;
	cancellation = malloc(sizeof(*cancellation));
	if (cancellation == NULL)
		return -ENOMEM;
	*cancellation = (struct cancellation){{.deliver = deliver_cancellation}, handle, context};
	loop_post(&handle.slot->worker->loop, &cancellation->mail);
	return 0;
}
