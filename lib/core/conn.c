/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a connection: opening, losing the link, dialling again, and ending. */

#include "core/conn.h"

#include "core/error.h"

#define BACK_OFF_MIN (5 * RPCDP_NS_PER_MS)
#define BACK_OFF_MAX RPCDP_NS_PER_S
#define END_STEP_NS RPCDP_NS_PER_MS
/* How long an orderly close waits for the peer's. */
#define LINGER_NS RPCDP_NS_PER_S

static struct loop *loop_of(const struct conn *conn)
{
	return &conn->worker->loop;
}

static void end_first_attempt(struct conn *conn, const struct rpcdp_error *outcome)
{
	if (conn->waiter == NULL)
		return;
	conn->waiter->outcome = *outcome;
	waiter_wake(&conn->waiter->waiter);
	conn->waiter = NULL;
}

static void drop_link(struct conn *conn)
{
	loop_cancel_job(loop_of(conn), &conn->break_job);
	if (conn->qp == NULL)
		return;
	link_detach(conn);
	conn->link_changed = loop_of(conn)->now;
	conn->transport->link_down(conn);
}

static void conclude(struct timer *timer)
{
	static const struct rpcdp_error closed_first = {-ECANCELED, "the connection was closed"};
	struct conn *conn = OWNER_OF(timer, struct conn, step);
	const struct rpcdp_error *cause = conn->cause.code != 0 ? &conn->cause : NULL;
	struct rpcdp_worker *worker = conn->worker;
	struct endpoint *endpoint = conn->endpoint;

	/* What other threads have submitted is still in the mail, and must end first. */
	if (atomic_load(&conn->handle.slot->backlog) != 0) {
		timer_start(&worker->loop.timers, timer, worker->loop.now + 1);
		return;
	}
	gauge_add(&worker->counters.connections_closed, 1);
	if (endpoint->events.closed != NULL)
		endpoint->events.closed(conn->handle, cause, conn->context);
	end_first_attempt(conn, cause != NULL ? cause : &closed_first);

	conn->transport->trim(conn);
	timer_stop(&worker->loop.timers, &conn->step);
	budget_give(&worker->rpcdp->conn_budget, conn->heap.used);
	if (conn->heap.used > 0)
		regions_forget(&worker->rpcdp->regions, conn->heap.base, SHARED_HEAP_SIZE);
	shared_heap_fini(&conn->heap);
	TAILQ_REMOVE(&worker->conns, conn, in_worker);
	conn_slot_release(conn);
	worker_trim_soon(worker);
	endpoint_drop(endpoint);
	free(conn);
}

/* @cause is NULL for an orderly end. */
static void finish(struct conn *conn, const struct rpcdp_error *cause)
{
	conn->state = CONN_CLOSED;
	conn->cause = cause != NULL ? *cause : (struct rpcdp_error){0};
	atomic_store(&conn->handle.slot->closing, true);
	dial_cancel(conn);
	drop_link(conn);
	conn->transport->give_up(conn);
	conn->step.fire = conclude;
	conclude(&conn->step);
}

static void dial(struct timer *timer)
{
	struct conn *conn = OWNER_OF(timer, struct conn, step);

	if (!dial_start(conn)) {
		error_set_system(&conn->cause, -ENOMEM, "cannot dial");
		conn_dial_ended(conn, NULL, &conn->cause);
	}
}

/* At a random moment, so that the clients of a restarted server do not all come at once. */
static void dial_later(struct conn *conn)
{
	conn->back_off = RTE_MIN(RTE_MAX(conn->back_off * 2, BACK_OFF_MIN), BACK_OFF_MAX);
	timer_start(&loop_of(conn)->timers, &conn->step,
		    loop_of(conn)->now + conn->back_off / 2 +
			    arc4random_uniform((uint32_t)conn->back_off / 2));
}

static void lose_link(struct job *job)
{
	struct conn *conn = OWNER_OF(job, struct conn, break_job);
	const struct endpoint *endpoint = conn->endpoint;
	struct rpcdp_error cause = conn->cause;
	bool orderly = conn->state == CONN_SHUT_DOWN ||
		       (cause.code == -ESHUTDOWN && conn->transport->activity(conn) == 0);

	if (!orderly)
		conn_note_failure(conn, &cause);
	if (!conn->dialled || !endpoint->settings.reconnect || conn->state != CONN_OPEN) {
		finish(conn, orderly ? NULL : &cause);
		return;
	}
	/* A link that dies young does not end the back-off. */
	if (loop_of(conn)->now - conn->link_changed > BACK_OFF_MAX)
		conn->back_off = 0;
	conn->state = CONN_CONNECTING;
	dial_later(conn);
	drop_link(conn);
	conn_slot_publish(conn);
	if (endpoint->events.lost != NULL)
		endpoint->events.lost(conn->handle, &cause, conn->context);
}

void conn_break(struct conn *conn, int code, const char *cause)
{
	if (conn->qp == NULL || conn->break_job.queued)
		return;
	error_set(&conn->cause, code, "%s", cause);
	loop_defer(loop_of(conn), &conn->break_job);
}

static void open_link(struct conn *conn, struct qp *qp)
{
	static const struct rpcdp_error success;
	struct counters *counters = &conn->worker->counters;
	int result = link_attach(conn, qp);

	if (result < 0) {
		error_set_system(&conn->cause, result, "cannot watch the connection");
		conn_dial_ended(conn, NULL, &conn->cause);
		return;
	}
	if (conn->links_made++ > 0)
		gauge_add(&counters->reconnects, 1);
	else if (conn->dialled)
		gauge_add(&counters->connections_dialled, 1);
	else
		gauge_add(&counters->connections_accepted, 1);
	conn->state = CONN_OPEN;
	conn->link_changed = loop_of(conn)->now;
	conn->transport->link_up(conn);
	conn_slot_publish(conn);
	if (conn->endpoint->events.opened != NULL)
		conn->endpoint->events.opened(conn->handle, conn->context);
	end_first_attempt(conn, &success);
}

void conn_dial_ended(struct conn *conn, struct qp *qp, const struct rpcdp_error *error)
{
	if (qp != NULL) {
		open_link(conn, qp);
	} else if (conn->links_made == 0) {
		gauge_add(&conn->worker->counters.connections_failed, 1);
		finish(conn, error);
	} else {
		dial_later(conn);
		if (loop_of(conn)->now - conn->link_changed >=
		    conn->endpoint->settings.reconnect_timeout)
			conn->transport->give_up(conn);
	}
}

static void shut_down(struct conn *conn)
{
	if (conn->transport->farewell != NULL)
		conn->transport->farewell(conn);
	conn->qp->ops->flush(conn->qp);
	conn->qp->ops->shutdown(conn->qp);
}

static void step_towards_end(struct timer *timer)
{
	struct conn *conn = OWNER_OF(timer, struct conn, step);
	unsigned int activity = conn->transport->activity(conn);
	uint64_t now = loop_of(conn)->now;

	if (conn->qp == NULL || (conn->state == CONN_SHUT_DOWN && now >= conn->step_deadline)) {
		finish(conn, NULL);
		return;
	}
	if ((conn->state == CONN_DRAINING && activity == 0) ||
	    (conn->state == CONN_FLUSHING && !(activity & CONN_TRANSFERRING))) {
		shut_down(conn);
		conn->state = CONN_SHUT_DOWN;
		conn->step_deadline = now + LINGER_NS;
		conn_pause_receiving(conn, false);
		loop_heat(loop_of(conn), &conn->poller);
	}
	timer_start(&loop_of(conn)->timers, timer, now + END_STEP_NS);
}

void conn_end(struct conn *conn, enum conn_state state)
{
	if (conn->state >= state)
		return;
	conn->state = state;
	conn->step.fire = step_towards_end;
	dial_cancel(conn);
	if (conn->started) {
		timer_start(&loop_of(conn)->timers, &conn->step, 0);
		conn_slot_publish(conn);
	}
}

static void start(struct mail *mail)
{
	struct conn *conn = OWNER_OF(mail, struct conn, start);
	struct qp *accepted = conn->accepted;

	conn->started = true;
	TAILQ_INSERT_TAIL(&conn->worker->conns, conn, in_worker);
	if (conn->state != CONN_CONNECTING || atomic_load(&conn->worker->rpcdp->draining)) {
		if (accepted != NULL)
			accepted->ops->close(accepted);
		finish(conn, NULL);
	} else if (accepted != NULL) {
		open_link(conn, accepted);
	} else {
		dial(&conn->step);
	}
}

int conn_create(struct rpcdp_worker *worker, struct endpoint *endpoint, struct qp *qp,
		struct conn_waiter *waiter, rpcdp_conn_t *handle, struct rpcdp_error *error)
{
	struct conn *conn = calloc(1, endpoint->transport->conn_size);
	int result;

	if (conn == NULL)
		return error_set_system(error, -ENOMEM, "cannot make a connection");
	*conn = (struct conn){
		.worker = worker,
		.transport = endpoint->transport,
		.dialled = qp == NULL,
		.endpoint = endpoint,
		.context = endpoint->context,
		.accepted = qp,
		.start.deliver = start,
		.waiter = waiter,
		.step.fire = dial,
		.break_job.run = lose_link,
	};
	result = conn_slot_take(conn, error);
	if (result < 0) {
		free(conn);
		return result;
	}
	endpoint_hold(endpoint);
	link_init(conn);
	conn->transport->init(conn);
	*handle = conn->handle;
	loop_post(&worker->loop, &conn->start);
	return 0;
}

void conns_drain(struct rpcdp_worker *worker)
{
	struct conn *conn;

	TAILQ_FOREACH(conn, &worker->conns, in_worker)
		if (!conn->endpoint->outlasts_drain)
			conn_end(conn, CONN_DRAINING);
}

void conns_abort(struct rpcdp_worker *worker)
{
	for (struct conn *conn = TAILQ_FIRST(&worker->conns), *next; conn != NULL; conn = next) {
		next = TAILQ_NEXT(conn, in_worker);
		if (conn->qp != NULL && conn->state != CONN_SHUT_DOWN)
			shut_down(conn);
		if (conn->state != CONN_CLOSED)
			finish(conn, NULL);
	}
}
