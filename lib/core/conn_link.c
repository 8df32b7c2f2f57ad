/* SPDX-License-Identifier: BSD-3-Clause */

/* A queue pair in its worker's loop: polling, doorbells, and the watch for stalls and idleness. */

#include "core/conn.h"

#define TICK_NS RPCDP_NS_PER_S

static void start_ticking(struct conn *conn)
{
	struct loop *loop = &conn->worker->loop;
	uint64_t period = RTE_MIN(TICK_NS, conn->endpoint->settings.stall_timeout);

	timer_start(&loop->timers, &conn->tick, loop->now + period);
}

static inline void flush(struct conn *conn)
{
	conn->flush_due = false;
	conn->qp->ops->flush(conn->qp);
	gauge_add(&conn->worker->counters.doorbells, 1);
	if (unlikely(!conn->tick.running))
		start_ticking(conn);
}

static void flush_at_end_of_turn(struct job *job)
{
	struct conn *conn = OWNER_OF(job, struct conn, flush_job);

	if (conn->flush_due)
		flush(conn);
	loop_heat(&conn->worker->loop, &conn->poller);
}

static unsigned int poll_link(struct poller *poller)
{
	struct conn *conn = OWNER_OF(poller, struct conn, poller);
	struct qp *qp = conn->qp;
	struct qp_event events[QP_BURST_MAX];
	uint64_t progress = qp->progress;
	int count = qp->ops->poll(qp, events);

	if (count == 0 && qp->progress == progress)
		return 0;
	if (unlikely(count < 0)) {
		conn_break(conn, count, qp->error.message);
		return 1;
	}
	/* Whatever the burst sends goes at once, and needs no job. */
	conn->flush_due = true;
	conn->transport->receive(conn, events, (unsigned int)count);
	flush(conn);
	return RTE_MAX(count, 1);
}

static bool arm_link(struct poller *poller)
{
	struct qp *qp = OWNER_OF(poller, struct conn, poller)->qp;

	return qp->ops->arm(qp);
}

static void descriptor_ready(struct watch *watch, uint32_t events)
{
	struct conn *conn = OWNER_OF(watch, struct conn, watch);

	conn->qp->fd_events |= events;
	loop_heat(&conn->worker->loop, &conn->poller);
}

static void go_idle(struct conn *conn)
{
	if (conn->endpoint->events.idle != NULL)
		conn->endpoint->events.idle(conn->handle, conn->context);
	conn->transport->trim(conn);
	conn->qp->ops->trim(conn->qp);
	worker_trim_soon(conn->worker);
}

static void watch_for_stall(struct conn *conn, bool waits_for_peer)
{
	uint64_t now = conn->worker->loop.now;

	if (!waits_for_peer)
		conn->stalled_since = 0;
	else if (conn->stalled_since == 0 || conn->qp->transferred != conn->seen_transferred)
		conn->stalled_since = now;
	else if (now - conn->stalled_since >= conn->endpoint->settings.stall_timeout)
		conn_break(conn, -ETIMEDOUT,
			   "the peer stalled a transfer for longer than stall_timeout");
	conn->seen_transferred = conn->qp->transferred;
}

static void tick(struct timer *timer)
{
	struct conn *conn = OWNER_OF(timer, struct conn, tick);
	const struct qp *qp = conn->qp;
	bool transferring = (conn->transport->activity(conn) & CONN_TRANSFERRING) ||
			    (qp->receiving_bulk && !qp->receive_paused);

	conn_slot_publish(conn);
	watch_for_stall(conn, transferring && !(qp->must_stay_silent && conn->state == CONN_OPEN));
	if (!transferring && qp->progress == conn->seen_progress) {
		go_idle(conn);
		return;
	}
	conn->seen_progress = qp->progress;
	start_ticking(conn);
}

void link_init(struct conn *conn)
{
	conn->poller = (struct poller){.poll = poll_link, .arm = arm_link};
	conn->flush_job.run = flush_at_end_of_turn;
	conn->tick.fire = tick;
	conn->watch.ready = descriptor_ready;
}

int link_attach(struct conn *conn, struct qp *qp)
{
	struct rpcdp_worker *worker = conn->worker;
	int result;

	conn->watch.fd = qp->fd;
	result =
		qp->fd < 0 ? 0 : loop_watch(&worker->loop, &conn->watch, qp->fd_interest | EPOLLET);
	if (result < 0) {
		qp->ops->close(qp);
		return result;
	}
	qp->home = (struct qp_home){&worker->loop, &conn->poller, &worker->pool,
				    conn->dialled ? &worker->reply_queue : &worker->receive_queue,
				    &conn->heap};
	conn->stalled_since = 0;
	conn->qp = qp;
	conn->poller.costly = qp->capabilities & QP_COSTLY_POLL;
	conn->seen_progress = qp->progress;
	conn_flush_later(conn);
	return 0;
}

void link_detach(struct conn *conn)
{
	struct loop *loop = &conn->worker->loop;

	if (conn->watch.fd >= 0)
		loop_unwatch(loop, &conn->watch);
	loop_forget(loop, &conn->poller);
	loop_cancel_job(loop, &conn->flush_job);
	timer_stop(&loop->timers, &conn->tick);
	conn->flush_due = false;
	conn->qp->ops->close(conn->qp);
	conn->qp = NULL;
}

void conn_pause_receiving(struct conn *conn, bool paused)
{
	if (conn->qp == NULL || conn->qp->receive_paused == paused)
		return;
	conn->qp->receive_paused = paused;
	loop_heat(&conn->worker->loop, &conn->poller);
}
