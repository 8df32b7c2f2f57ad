/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that wait: for a credit, for the link, or to be sent again. */

#include "transport/rpc/offer.h"

/* Nothing announces that another connection has given locked memory back: look again. */
#define KEYS_RETRY_NS RPCDP_NS_PER_MS

static struct rpc_conn *rpc_of(struct requester *requester)
{
	return OWNER_OF(requester, struct rpc_conn, requester);
}

void call_entry_fail(const struct call_entry *entry, enum rpcdp_status status)
{
	struct rpcdp_result result = {.status = status, .xdr.failed = true};

	entry->done(&result, entry->context);
}

void call_free(struct call *call)
{
	struct rpcdp_worker *worker = call->handle.slot->worker;

	if (call->offer != NULL)
		offer_free(call);
	if (call->cost != 0)
		budget_give(&worker->rpcdp->send_budget, call->cost);
	buffer_put(&worker->pool, call->memory);
}

void call_fail(struct call *call, enum rpcdp_status status)
{
	struct call_entry entry = call->entry;

	gauge_add(&call->handle.slot->worker->counters.calls_failed, 1);
	call_free(call);
	call_entry_fail(&entry, entry.state == CALL_CANCELLED ? RPCDP_CANCELLED : status);
}

bool requester_has_credit(struct rpc_conn *rpc, uint32_t outstanding)
{
	const struct credit_window *window = &rpc->requester.window;

	return outstanding < window->size &&
	       (outstanding < rpc->room_for_replies ||
		rpc_make_room(rpc, &rpc->room_for_replies,
			      RTE_MIN(2 * outstanding, window->limit)));
}

static bool may_launch(struct rpc_conn *rpc)
{
	return rpc->conn.qp != NULL && rpc->conn.state <= CONN_DRAINING &&
	       requester_has_credit(rpc, rpc->requester.table.count) &&
	       rpc->send_backlog <= SEND_BACKLOG_MAX;
}

static void set_fast_limit(struct rpc_conn *rpc)
{
	struct requester *requester = &rpc->requester;
	uint32_t credits = RTE_MIN(requester->window.size, rpc->room_for_replies);

	requester->fast_limit =
		rpc->conn.qp != NULL && !rpc->conn.qp->receive_paused && requester->queued == 0
			? RTE_MIN(credits, call_table_limit(&requester->table))
			: 0;
}

void requester_resume(struct rpc_conn *rpc)
{
	set_fast_limit(rpc);
	if (rpc->requester.queued > 0 || rpc->requester.owes_writable)
		loop_defer(&rpc->conn.worker->loop, &rpc->requester.launch_job);
}

void requester_enqueue(struct rpc_conn *rpc, struct call *call)
{
	struct requester *requester = &rpc->requester;
	struct call_entry *entry = &call->entry;

	entry->since = loop_time(&rpc->conn.worker->loop);
	entry->deadline = time_after(
		entry->since, entry->deadline != 0 ? entry->deadline : requester->default_timeout);
	if (entry->deadline < requester->next_deadline)
		deadlines_advance(rpc, entry->deadline);
	TAILQ_INSERT_TAIL(&requester->queue, call, in_queue);
	requester->queued++;
	RPC_COUNT(rpc, calls_queued, 1);
	responder_resume(rpc);
	requester_resume(rpc);
}

static void unlink_call(struct requester *requester, struct call *call)
{
	TAILQ_REMOVE(&requester->queue, call, in_queue);
	requester->queued--;
}

static void put_first(struct requester *requester, struct call *call)
{
	TAILQ_INSERT_HEAD(&requester->queue, call, in_queue);
	requester->queued++;
}

void requester_dequeue(struct rpc_conn *rpc, struct call *call)
{
	unlink_call(&rpc->requester, call);
	atomic_fetch_sub(&rpc->conn.handle.slot->backlog, 1);
	requester_resume(rpc);
}

static enum rpcdp_status launch(struct rpc_conn *rpc, struct call *call)
{
	struct call_table *table = &rpc->requester.table;
	struct call_entry *entry;
	enum rpcdp_status status;

	if (call->entry.state == CALL_CANCELLED)
		return RPCDP_CANCELLED;
	if (table->count >= call_table_limit(table) && !call_table_grow(table, rpc_pool(rpc)))
		return RPCDP_NO_MEMORY;
	/* Repeated calls go first, into the table that they left, so their places are free. */
	if (!call->sent_before && !table->has_foreign_xids)
		call->entry.xid = call_table_new_xid(table);
	status = call_send(rpc, call);
	if (status != RPCDP_OK) {
		RPC_COUNT(rpc, marshal_failures, !rpc->requester.must_wait_for_keys);
		return call->sent_before ? RPCDP_OUTCOME_UNKNOWN : status;
	}
	RPC_COUNT(rpc, calls_sent, 1);
	RPC_COUNT(rpc, calls_repeated, call->sent_before);
	entry = call_table_insert(table, &call->entry);
	if (call->repeatable || call->offer != NULL || call->cost != 0 || call->is_being_sent)
		entry->call = call;
	else
		call_free(call);
	return RPCDP_OK;
}

static void tell_writable(struct rpc_conn *rpc)
{
	rpc->requester.owes_writable = false;
	if (rpc->conn.endpoint->events.writable != NULL)
		rpc->conn.endpoint->events.writable(rpc->conn.handle, rpc->conn.context);
}

static void launch_queued(struct job *job)
{
	struct requester *requester = OWNER_OF(job, struct requester, launch_job);
	struct rpc_conn *rpc = rpc_of(requester);
	unsigned int launched = 0, backlog;

	/* Calls made by a failed call's `done` wait for the next run, or this might never end. */
	for (uint32_t left = requester->queued; left > 0 && may_launch(rpc); left--, launched++) {
		struct call *call = TAILQ_FIRST(&requester->queue);
		enum rpcdp_status status;

		unlink_call(requester, call);
		status = launch(rpc, call);
		if (unlikely(requester->must_wait_for_keys)) {
			requester->must_wait_for_keys = false;
			put_first(requester, call);
			deadlines_advance(rpc, rpc->conn.worker->loop.now + KEYS_RETRY_NS);
			break;
		}
		if (status != RPCDP_OK) {
			call_fail(call, status);
			loop_cancel_job(&rpc->conn.worker->loop, job);
			deadlines_advance(rpc, 0);
		}
	}
	set_fast_limit(rpc);
	backlog = atomic_fetch_sub(&rpc->conn.handle.slot->backlog, launched) - launched;
	if (requester->owes_writable && backlog <= rpc_settings(rpc)->max_queued_calls / 2)
		tell_writable(rpc);
}

static void budget_granted(struct budget_waiter *waiter)
{
	struct requester *requester = OWNER_OF(waiter, struct requester, budget_waiter);
	struct rpc_conn *rpc = rpc_of(requester);

	requester->prepaid = waiter->amount;
	tell_writable(rpc);
	budget_give(&rpc->conn.worker->rpcdp->send_budget, requester->prepaid);
	requester->prepaid = 0;
}

void requester_blocked(struct rpc_conn *rpc, size_t memory)
{
	struct requester *requester = &rpc->requester;

	if (memory == 0) {
		requester->owes_writable = true;
		requester_resume(rpc);
	} else if (!requester->budget_waiter.waiting) {
		budget_wait(&rpc->conn.worker->send_queue, &requester->budget_waiter, memory);
	}
}

static void reset_window(struct rpc_conn *rpc)
{
	const struct settings *settings = rpc_settings(rpc);

	credit_window_reset(
		&rpc->requester.window,
		(uint32_t)(rpc->conn.dialled ? settings->credits : settings->reverse_credits));
}

void requester_init(struct rpc_conn *rpc)
{
	struct requester *requester = &rpc->requester;

	TAILQ_INIT(&requester->queue);
	requester->launch_job.run = launch_queued;
	requester->budget_waiter.granted = budget_granted;
	requester->default_timeout = rpc_settings(rpc)->call_timeout;
	/* A server's duplicate request cache must not take a new client for an old one. */
	requester->table.next_xid = arc4random();
	requester->table.has_foreign_xids = rpc_carries_whole(rpc);
	deadlines_init(requester);
	reset_window(rpc);
}

void requester_link_up(struct rpc_conn *rpc)
{
	/* A stream has no credits. */
	if (rpc->header_size == 0)
		credit_window_update(&rpc->requester.window, UINT32_MAX);
	requester_resume(rpc);
}

static void requeue(struct rpc_conn *rpc, struct call *call)
{
	if (call->offer != NULL)
		offer_free(call);
	call->sent_before = true;
	put_first(&rpc->requester, call);
	atomic_fetch_add(&rpc->conn.handle.slot->backlog, 1);
}

static void end_with_link(struct rpc_conn *rpc, struct call_entry entry)
{
	static const enum rpcdp_status outcomes[] = {[CALL_PENDING] = RPCDP_OUTCOME_UNKNOWN,
						     [CALL_CANCELLED] = RPCDP_CANCELLED,
						     [CALL_EXPIRED] = RPCDP_TIMED_OUT};
	const struct held_reply *held = call_held_reply(entry.call);

	if (held != NULL) {
		call_end_with_reply(rpc, &entry, &held->header, held->message);
		return;
	}
	if (entry.state == CALL_PENDING && entry.call != NULL && entry.call->repeatable) {
		requeue(rpc, entry.call);
		return;
	}
	if (entry.call != NULL)
		call_free(entry.call);
	if (entry.state != CALL_ABANDONED) {
		RPC_COUNT(rpc, calls_failed, 1);
		call_entry_fail(&entry, outcomes[entry.state]);
	}
}

void requester_link_down(struct rpc_conn *rpc)
{
	struct call_table *table = &rpc->requester.table;

	reset_window(rpc);
	set_fast_limit(rpc);
	rpc->requester.abandoned = rpc->requester.held_replies = 0;
	/* Newest first, which leaves repeated calls in the queue in about their old order. */
	for (uint32_t back = 1; table->count > 0; back++) {
		struct call_entry *place = call_table_place(table, table->next_xid - back);
		struct call_entry entry = *place;

		if (entry.state != CALL_FREE) {
			call_table_remove(table, place);
			end_with_link(rpc, entry);
		}
	}
}

void requester_give_up(struct rpc_conn *rpc)
{
	struct requester *requester = &rpc->requester;

	for (uint32_t left = requester->queued; left > 0; left--) {
		struct call *call = TAILQ_FIRST(&requester->queue);

		requester_dequeue(rpc, call);
		call_fail(call, call->sent_before ? RPCDP_OUTCOME_UNKNOWN : RPCDP_NOT_CONNECTED);
	}
}

void requester_trim(struct rpc_conn *rpc)
{
	struct requester *requester = &rpc->requester;
	struct rpcdp_worker *worker = rpc->conn.worker;

	if (requester->table.count > 0 || requester->queued > 0)
		return;
	call_table_free(&requester->table, &worker->pool);
	set_fast_limit(rpc);
	timer_stop(&worker->loop.timers, &requester->deadline_timer);
	requester->next_deadline = RPCDP_FOREVER;
	if (rpc->conn.state == CONN_CLOSED) {
		loop_cancel_job(&worker->loop, &requester->launch_job);
		budget_cancel(&worker->send_queue, &requester->budget_waiter);
	}
}

void requester_report(const struct rpc_conn *rpc, struct conn_report *report)
{
	const struct requester *requester = &rpc->requester;

	report->credits_received = requester->window.size;
	report->calls_in_flight = requester->table.count;
	report->calls_queued = requester->queued;
	for (uint32_t i = 0; i < requester->table.capacity; i++) {
		const struct call_entry *entry = &requester->table.entries[i];

		if (entry->state != CALL_FREE &&
		    (report->oldest.since == 0 || entry->since < report->oldest.since))
			report->oldest = (struct oldest_call){entry->since, false, entry->xid,
							      entry->program, entry->procedure};
	}
}
