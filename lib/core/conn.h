/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_CONN_H
#define RPCDP_CORE_CONN_H

/*
 * A connection of any protocol: its handle, its link, dialling again, stalls, idleness and its end.
 * A transport embeds this first in its own structure. All of it is the worker's, but for the slot.
 */

#include "core/endpoint.h"
#include "core/waiter.h"

/* What a handle points to. It stays with one worker, and outlives its connections. */
struct rpcdp_conn_slot {
	struct rpcdp_worker *worker;
	/* Changes when the connection has closed. */
	_Atomic uint64_t generation;
	struct conn *conn;
	/* Copies of the limits and of the driver's capabilities, for other threads. */
	gauge_t max_message, max_backlog, capabilities;

	/* Other threads write these. The backlog is what they and the owner have queued. */
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_uint backlog;
	/* Add to the backlog, then look at this: `closed` waits until the backlog is empty. */
	atomic_bool closing;
	_Atomic uint64_t generation_to_close;
	/* 1 more than the budget that a blocked sender wanted; 0 if none is blocked. */
	atomic_size_t blocked;
	atomic_bool nudged;
	struct mail nudge;

	/* Under the context's lock. `snapshot.id` is 0 while the slot is free. */
	struct conn_snapshot snapshot;
	struct rpcdp_conn_slot *next, *next_free;
};

enum conn_state {
	CONN_CONNECTING,
	CONN_OPEN,
	/* Takes no new work, and finishes what it has. */
	CONN_DRAINING,
	/* Sends what is posted. */
	CONN_FLUSHING,
	/* Has told the peer, and waits for it to close. */
	CONN_SHUT_DOWN,
	CONN_CLOSED,
};

/* A thread that waits for the first attempt to connect. */
struct conn_waiter {
	struct waiter waiter;
	struct rpcdp_error outcome;
};

struct conn {
	/* NULL while the link is down. */
	struct qp *qp;
	struct rpcdp_worker *worker;
	const struct transport *transport;
	rpcdp_conn_t handle;
	enum conn_state state;
	bool dialled, started, flush_due;
	struct poller poller;
	struct job flush_job;
	struct timer tick;
	uint64_t messages_received;

	struct endpoint *endpoint;
	void *context;
	/* Set by the transport when the link comes up. */
	uint32_t inline_send, inline_receive;
	struct watch watch;
	struct shared_heap heap;
	TAILQ_ENTRY(conn) in_worker;
	struct mail start;
	/* The queue pair of an accepted connection, until it starts. */
	struct qp *accepted;
	struct conn_waiter *waiter;

	/* What the last tick saw; and since when a transfer has stood still, or 0. */
	uint64_t seen_progress, seen_transferred, stalled_since;

	/* Dials again, or takes the next step of an orderly end. */
	struct timer step;
	struct dial *dial;
	uint64_t links_made, link_changed, back_off, step_deadline;
	/* Set to break the link at the end of the turn. */
	struct job break_job;
	struct rpcdp_error cause;
};

static inline bool conn_handle_is_live(rpcdp_conn_t handle)
{
	return handle.slot != NULL &&
	       atomic_load_explicit(&handle.slot->generation, memory_order_relaxed) ==
		       handle.generation;
}

/* NULL if the connection has closed, or if this thread is not its owner. */
static inline struct conn *conn_of(rpcdp_conn_t handle)
{
	return conn_handle_is_live(handle) && loop_is_mine(&handle.slot->worker->loop)
		       ? handle.slot->conn
		       : NULL;
}

/* Has the doorbell rung once, at the end of this burst or turn. */
static inline void conn_flush_later(struct conn *conn)
{
	if (!conn->flush_due) {
		conn->flush_due = true;
		loop_defer(&conn->worker->loop, &conn->flush_job);
	}
}

/*
 * Makes a connection that owns @qp or, if that is NULL, dials. Any thread. On failure @qp is still
 * the caller's. @waiter may be NULL.
 */
int conn_create(struct rpcdp_worker *worker, struct endpoint *endpoint, struct qp *qp,
		struct conn_waiter *waiter, rpcdp_conn_t *handle, struct rpcdp_error *error);

/* Breaks the link at the end of the turn. The first cause stands. */
void conn_break(struct conn *conn, int code, const char *cause);

/* Starts an orderly end at @state, CONN_DRAINING or CONN_FLUSHING. */
void conn_end(struct conn *conn, enum conn_state state);

void conn_pause_receiving(struct conn *conn, bool paused);

/* Any thread: has the transport's blocked() run. */
void conn_report_blocked(rpcdp_conn_t handle, size_t memory);

/* The rest is for core alone. */

/* conn.c */
void conn_dial_ended(struct conn *conn, struct qp *qp, const struct rpcdp_error *error);
void conns_drain(struct rpcdp_worker *worker);
void conns_abort(struct rpcdp_worker *worker);

/* conn_link.c: the queue pair's place in the worker's loop. */
void link_init(struct conn *conn);
int link_attach(struct conn *conn, struct qp *qp);
void link_detach(struct conn *conn);

/* conn_dial.c: one attempt, made on the control loop. */
bool dial_start(struct conn *conn);
void dial_cancel(struct conn *conn);

/* conn_slot.c */
int conn_slot_take(struct conn *conn, struct rpcdp_error *error);
void conn_slot_publish(struct conn *conn);
void conn_slot_release(struct conn *conn);
void conn_note_failure(struct conn *conn, const struct rpcdp_error *cause);
void conn_slots_free(struct rpcdp *rpcdp);

/* listener.c. The first takes over the caller's hold on @endpoint, even on failure. */
struct rpcdp_listener *listener_open(struct endpoint *endpoint, struct rpcdp_error *error);
void listeners_stop(struct rpcdp *rpcdp);
void listeners_free(struct rpcdp *rpcdp);

#endif
