/* SPDX-License-Identifier: BSD-3-Clause */

/* The requests that a connection holds: their memory, their turn, and their end. */

#include "transport/rpc/rpc_conn.h"

/* The part of the receive budget that one connection may hold, beyond its first request. */
#define CONN_SHARE 4

static struct budget *budget_of(const struct rpcdp_worker *worker)
{
	return &worker->rpcdp->receive_budget;
}

struct rpcdp_request *responder_make_spare(struct rpc_conn *rpc)
{
	struct rpcdp_request *request = pool_alloc(rpc_pool(rpc), sizeof(*request));

	if (request == NULL)
		return NULL;
	request->rpc = rpc;
	request->handle = rpc->conn.handle;
	request->held = false;
	request->settled = NULL;
	request->auth_sys = NULL;
	rpc->responder.spare = request;
	return request;
}

static void free_structure(struct pool *pool, struct rpcdp_request *request)
{
	if (request->auth_sys != NULL)
		pool_free(pool, request->auth_sys, sizeof(*request->auth_sys));
	pool_free(pool, request, sizeof(*request));
}

bool request_hold(struct rpcdp_request *request, const struct rpcrdma_header *header,
		  struct rpcdp_xdr xdr)
{
	struct rpc_conn *rpc = request->rpc;
	size_t segments =
		header != NULL ? rpcrdma_segment_count(header) * sizeof(*header->segments) : 0;
	struct buffer *memory = buffer_get(rpc_pool(rpc), segments + xdr.left);

	if (memory == NULL)
		return false;
	memory->owner = request;
	request->memory = memory;
	request->chunks = header != NULL ? *header : (struct rpcrdma_header){0};
	if (segments > 0)
		request->chunks.segments = memcpy(memory->data, header->segments, segments);
	copy_bytes(memory->data + segments, xdr.next, xdr.left);
	request->xdr = (struct rpcdp_xdr){memory->data + segments, xdr.left, xdr.failed};
	request->cost = buffer_cost(segments + xdr.left);
	if (request->cost != 0)
		budget_overdraw(budget_of(rpc->conn.worker), request->cost);
	request->wanted = 0;
	request->held = true;
	request->since = rpc->conn.worker->loop.now;
	request->service_worker = NULL;
	request->answer.memory = NULL;
	request->answer.released = NULL;
	TAILQ_INSERT_TAIL(&rpc->responder.held, request, in_conn);
	rpc->responder.held_count++;
	rpc->responder.spare = NULL;
	return true;
}

void request_free(struct rpcdp_request *request)
{
	struct rpcdp_worker *worker = request->handle.slot->worker;
	struct rpc_conn *rpc = request->rpc;

	if (request->answer.released != NULL)
		request->answer.released(request->answer.released_context);
	buffer_put(&worker->pool, request->answer.memory);
	buffer_put(&worker->pool, request->memory);
	if (request->cost != 0)
		budget_give(budget_of(worker), request->cost);
	if (rpc != NULL) {
		TAILQ_REMOVE(&rpc->responder.held, request, in_conn);
		rpc->responder.held_count--;
		rpc->responder.reserved -= request->wanted;
		responder_resume(rpc);
	} else {
		worker_trim_soon(worker);
	}
	free_structure(&worker->pool, request);
}

static void start_paid(struct rpcdp_request *request)
{
	request->cost += request->wanted;
	request->rpc->responder.reserved += request->wanted;
	request_start(request);
}

static bool is_within_share(const struct rpc_conn *rpc, size_t wanted)
{
	size_t reserved = rpc->responder.reserved;

	return rpc->send_backlog <= SEND_BACKLOG_MAX &&
	       (wanted == 0 || reserved == 0 ||
		reserved + wanted <= budget_of(rpc->conn.worker)->limit / CONN_SHARE);
}

void request_admit(struct rpcdp_request *request, size_t wanted)
{
	struct rpc_conn *rpc = request->rpc;
	struct responder *responder = &rpc->responder;

	request->wanted = wanted;
	if ((wanted == 0 || STAILQ_EMPTY(&responder->waiting)) && is_within_share(rpc, wanted) &&
	    budget_take(budget_of(rpc->conn.worker), wanted)) {
		start_paid(request);
		return;
	}
	RPC_COUNT(rpc, requests_waited, 1);
	STAILQ_INSERT_TAIL(&responder->waiting, request, in_waiting);
	responder_resume(rpc);
}

static void start_first_waiting(struct responder *responder)
{
	struct rpcdp_request *request = STAILQ_FIRST(&responder->waiting);

	STAILQ_REMOVE_HEAD(&responder->waiting, in_waiting);
	start_paid(request);
}

static void admit_waiting(struct job *job)
{
	struct rpc_conn *rpc = OWNER_OF(job, struct rpc_conn, responder.admit_job);
	struct responder *responder = &rpc->responder;
	struct rpcdp_request *first;

	while ((first = STAILQ_FIRST(&responder->waiting)) != NULL &&
	       !responder->budget_waiter.waiting && is_within_share(rpc, first->wanted)) {
		if (budget_take(budget_of(rpc->conn.worker), first->wanted))
			start_first_waiting(responder);
		else
			budget_wait(&rpc->conn.worker->receive_queue, &responder->budget_waiter,
				    first->wanted);
	}
}

static void budget_granted(struct budget_waiter *waiter)
{
	struct rpc_conn *rpc = OWNER_OF(waiter, struct rpc_conn, responder.budget_waiter);

	start_first_waiting(&rpc->responder);
	responder_resume(rpc);
}

void responder_resume(struct rpc_conn *rpc)
{
	struct responder *responder = &rpc->responder;
	bool awaits_replies = rpc->requester.table.count + rpc->requester.queued > 0, pause;

	if (unlikely(rpc->conn.qp == NULL))
		return;
	if (unlikely(!STAILQ_EMPTY(&responder->waiting)))
		loop_defer(&rpc->conn.worker->loop, &rpc->responder.admit_job);
	responder->flooded = responder->held_count + rpc->transfer_count >
			     2 * (responder->grant.limit + rpc->requester.window.limit);
	/* A flood is not read, unless our own calls' replies are behind it: then it is refused. */
	pause = responder->flooded && (!awaits_replies || rpc->send_backlog > SEND_BACKLOG_MAX);
	if (unlikely(responder->flooded && !pause))
		responder->recent = NULL;
	if (unlikely(pause != rpc->conn.qp->receive_paused)) {
		conn_pause_receiving(&rpc->conn, pause);
		requester_resume(rpc);
	}
}

void responder_init(struct rpc_conn *rpc)
{
	struct responder *responder = &rpc->responder;

	TAILQ_INIT(&responder->held);
	STAILQ_INIT(&responder->waiting);
	responder->budget_waiter.granted = budget_granted;
	responder->admit_job.run = admit_waiting;
}

void responder_link_up(struct rpc_conn *rpc)
{
	const struct settings *settings = rpc_settings(rpc);

	credit_grant_reset(
		&rpc->responder.grant,
		(uint32_t)(rpc->conn.dialled ? settings->reverse_credits : settings->credits));
}

void responder_link_down(struct rpc_conn *rpc)
{
	struct responder *responder = &rpc->responder;
	struct rpcdp_request *request;

	budget_cancel(&rpc->conn.worker->receive_queue, &responder->budget_waiter);
	loop_cancel_job(&rpc->conn.worker->loop, &responder->admit_job);
	/* Those that the program has stay its to answer. */
	TAILQ_FOREACH(request, &responder->held, in_conn)
		request->rpc = NULL;
	TAILQ_INIT(&responder->held);
	responder->held_count = 0;
	responder->reserved = 0;
	responder->flooded = false;
	while ((request = STAILQ_FIRST(&responder->waiting)) != NULL) {
		STAILQ_REMOVE_HEAD(&responder->waiting, in_waiting);
		request_free(request);
	}
}

void responder_trim(struct rpc_conn *rpc)
{
	if (rpc->responder.spare != NULL)
		free_structure(rpc_pool(rpc), rpc->responder.spare);
	rpc->responder.spare = NULL;
}

void responder_report(const struct rpc_conn *rpc, struct conn_report *report)
{
	const struct rpcdp_request *oldest = TAILQ_FIRST(&rpc->responder.held);

	report->credits_granted = rpc->responder.grant.value;
	report->requests_held = rpc->responder.held_count;
	if (oldest != NULL && (report->oldest.since == 0 || oldest->since < report->oldest.since))
		report->oldest = (struct oldest_call){oldest->since, true, oldest->xid,
						      oldest->program, oldest->procedure};
}

int rpcdp_request_defer(struct rpcdp_request *request, struct rpcdp_xdr *args)
{
	if (!request->held) {
		if (!request_hold(request, NULL, *args))
			return -ENOMEM;
		*args = request->xdr;
	}
	gauge_add(request->service_worker != NULL
			  ? &request->service_worker->counters.requests_deferred
			  : &request->handle.slot->worker->counters.requests_deferred,
		  1);
	request_settle(request);
	return 0;
}

rpcdp_conn_t rpcdp_request_conn(const struct rpcdp_request *request)
{
	return request->handle;
}

uint32_t rpcdp_request_xid(const struct rpcdp_request *request)
{
	return request->xid;
}

uint32_t rpcdp_request_procedure(const struct rpcdp_request *request)
{
	return request->procedure;
}

const struct rpcdp_auth_sys *rpcdp_request_auth_sys(const struct rpcdp_request *request)
{
	return request->has_auth_sys ? request->auth_sys : NULL;
}
