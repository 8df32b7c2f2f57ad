/* SPDX-License-Identifier: BSD-3-Clause */

/* One attempt to connect: the worker asks, the control loop dials, and the worker is told. */

#include "core/conn.h"

struct dial {
	/* The connection, and the attempt until its outcome has been delivered. */
	atomic_uint holders;
	struct endpoint *endpoint;
	struct rpcdp_worker *worker;
	/* The worker's; NULL once it has cancelled. */
	struct conn *conn;
	/* There and back; and there again, to cancel. */
	struct mail attempt, cancel;

	struct qp_setup setup;
	bool dialling;
	struct qp *qp;
	struct rpcdp_error error;
};

static void drop(struct dial *dial, unsigned int holds)
{
	if (atomic_fetch_sub(&dial->holders, holds) > holds)
		return;
	endpoint_drop(dial->endpoint);
	free(dial);
}

static void deliver_outcome(struct mail *mail)
{
	struct dial *dial = OWNER_OF(mail, struct dial, attempt);
	struct conn *conn = dial->conn;

	if (conn != NULL) {
		conn->dial = NULL;
		conn_dial_ended(conn, dial->qp, &dial->error);
	} else if (dial->qp != NULL) {
		dial->qp->ops->close(dial->qp);
	}
	drop(dial, conn != NULL ? 2 : 1);
}

static void post_outcome(struct dial *dial)
{
	dial->dialling = false;
	dial->attempt.deliver = deliver_outcome;
	loop_post(&dial->worker->loop, &dial->attempt);
}

static void connected(struct qp_setup *setup, struct qp *qp)
{
	struct dial *dial = OWNER_OF(setup, struct dial, setup);

	dial->qp = qp;
	post_outcome(dial);
}

static void failed(struct qp_setup *setup, const struct rpcdp_error *error)
{
	struct dial *dial = OWNER_OF(setup, struct dial, setup);

	dial->error = *error;
	post_outcome(dial);
}

static struct loop *place(struct qp_setup *setup)
{
	return &OWNER_OF(setup, struct dial, setup)->worker->loop;
}

static void begin_on_control(struct mail *mail)
{
	struct dial *dial = OWNER_OF(mail, struct dial, attempt);

	dial->dialling = true;
	if (dial->endpoint->driver->dial(&dial->setup, &dial->error) < 0)
		post_outcome(dial);
}

static void cancel_on_control(struct mail *mail)
{
	struct dial *dial = OWNER_OF(mail, struct dial, cancel);

	if (dial->dialling)
		dial->setup.cancel(&dial->setup);
	drop(dial, dial->dialling ? 2 : 1);
}

bool dial_start(struct conn *conn)
{
	struct dial *dial = malloc(sizeof(*dial));

	if (dial == NULL)
		return false;
	*dial = (struct dial){
		.holders = 2,
		.endpoint = endpoint_hold(conn->endpoint),
		.worker = conn->worker,
		.conn = conn,
		.attempt.deliver = begin_on_control,
		.cancel.deliver = cancel_on_control,
		.setup = endpoint_setup(conn->endpoint),
	};
	dial->setup.place = place;
	dial->setup.connected = connected;
	dial->setup.failed = failed;
	conn->dial = dial;
	loop_post(&dial->setup.control->loop, &dial->attempt);
	return true;
}

void dial_cancel(struct conn *conn)
{
	struct dial *dial = conn->dial;

	if (dial == NULL)
		return;
	conn->dial = NULL;
	dial->conn = NULL;
	loop_post(&dial->setup.control->loop, &dial->cancel);
}
