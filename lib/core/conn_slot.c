/* SPDX-License-Identifier: BSD-3-Clause */

/* Handles: what other threads, and telemetry, can know of a connection and ask of it. */

#include <inttypes.h>

#include "core/conn.h"
#include "core/error.h"
#include "core/pipe.h"

static void deliver_nudge(struct mail *mail)
{
	struct rpcdp_conn_slot *slot = OWNER_OF(mail, struct rpcdp_conn_slot, nudge);
	struct conn *conn;
	size_t blocked;

	atomic_store(&slot->nudged, false);
	blocked = atomic_exchange(&slot->blocked, 0);
	pthread_mutex_lock(&slot->worker->rpcdp->lock);
	conn = slot->conn;
	pthread_mutex_unlock(&slot->worker->rpcdp->lock);
	if (conn == NULL)
		return;
	if (slot->generation_to_close == conn->handle.generation)
		conn_end(conn, CONN_FLUSHING);
	else if (blocked != 0)
		conn->transport->blocked(conn, blocked - 1);
}

/* From a service worker it goes behind that worker's replies, which a close must not overtake. */
static void nudge(struct rpcdp_conn_slot *slot)
{
	struct rpcdp *rpcdp = slot->worker->rpcdp;

	if (atomic_exchange(&slot->nudged, true))
		return;
	for (unsigned int i = 0; i < rpcdp->worker_count; i++) {
		struct rpcdp_worker *from = rpcdp->workers[i];

		if (loop_is_mine(&from->loop) && from->loop.in_turn &&
		    from->pipes[slot->worker->index] != NULL) {
			pipe_send(from, slot->worker, &slot->nudge);
			return;
		}
	}
	loop_post(&slot->worker->loop, &slot->nudge);
}

/* With the lock held. */
static struct rpcdp_conn_slot *free_slot_of(struct rpcdp_worker *worker)
{
	struct rpcdp_conn_slot *slot = worker->free_slots;

	if (slot != NULL) {
		worker->free_slots = slot->next_free;
		return slot;
	}
	slot = aligned_alloc(_Alignof(struct rpcdp_conn_slot), sizeof(*slot));
	if (slot == NULL)
		return NULL;
	*slot = (struct rpcdp_conn_slot){.worker = worker,
					 .generation = 1,
					 .nudge.deliver = deliver_nudge,
					 .next = worker->rpcdp->slots};
	worker->rpcdp->slots = slot;
	return slot;
}

static void occupy(struct rpcdp_conn_slot *slot, struct conn *conn)
{
	struct rpcdp *rpcdp = conn->worker->rpcdp;

	slot->conn = conn;
	atomic_store(&slot->closing, false);
	gauge_set(&slot->max_message, conn->endpoint->settings.max_message);
	gauge_set(&slot->max_backlog, conn->endpoint->settings.max_queued_calls);
	gauge_set(&slot->capabilities, conn->endpoint->driver->capabilities);
	slot->snapshot = (struct conn_snapshot){.id = ++rpcdp->conns_made,
						.worker = conn->worker->index,
						.dialled = conn->dialled,
						.state = "connecting",
						.created = clock_now()};
	address_format(&conn->endpoint->address, slot->snapshot.address);
	conn->handle = (rpcdp_conn_t){slot, slot->generation};
	atomic_fetch_add(&rpcdp->conn_count, 1);
	atomic_fetch_add(&conn->worker->conn_count, 1);
}

int conn_slot_take(struct conn *conn, struct rpcdp_error *error)
{
	struct rpcdp *rpcdp = conn->worker->rpcdp;
	struct rpcdp_conn_slot *slot = NULL;
	bool full;

	pthread_mutex_lock(&rpcdp->lock);
	full = rpcdp->conn_count >= rpcdp->settings.max_connections;
	if (!full)
		slot = free_slot_of(conn->worker);
	if (slot != NULL)
		occupy(slot, conn);
	pthread_mutex_unlock(&rpcdp->lock);
	if (full)
		return error_set(error, -EMFILE,
				 "%" PRIu64 " connections are open already: raise max_connections",
				 rpcdp->settings.max_connections);
	return slot != NULL ? 0 : error_set_system(error, -ENOMEM, "cannot make a connection");
}

void conn_slot_publish(struct conn *conn)
{
	struct conn_snapshot *snapshot = &conn->handle.slot->snapshot;
	struct conn_report report = {.inline_send = conn->inline_send,
				     .inline_receive = conn->inline_receive,
				     .messages_received = conn->messages_received,
				     .reconnects = conn->links_made - (conn->links_made > 0)};

	conn->transport->report(conn, &report);
	pthread_mutex_lock(&conn->worker->rpcdp->lock);
	snapshot->report = report;
	if (conn->state == CONN_CONNECTING)
		snapshot->state = "connecting";
	else
		snapshot->state = conn->state == CONN_OPEN ? "open" : "closing";
	if (conn->qp != NULL)
		memcpy(snapshot->peer, conn->qp->peer_name, sizeof(snapshot->peer));
	pthread_mutex_unlock(&conn->worker->rpcdp->lock);
}

void conn_note_failure(struct conn *conn, const struct rpcdp_error *cause)
{
	struct rpcdp *rpcdp = conn->worker->rpcdp;
	struct recent_close close = {.time = conn->worker->loop.now, .cause = *cause};

	address_format(&conn->endpoint->address, close.address);
	memcpy(close.peer, conn->qp->peer_name, sizeof(close.peer));
	gauge_add(&conn->worker->counters.connections_failed, 1);
	pthread_mutex_lock(&rpcdp->lock);
	rpcdp->closes[rpcdp->close_count++ % RECENT_CLOSES] = close;
	pthread_mutex_unlock(&rpcdp->lock);
	log_line(&rpcdp->log, RPCDP_LOG_WARNING, "%s: lost the link to %s: %s", close.address,
		 close.peer, cause->message);
}

void conn_slot_release(struct conn *conn)
{
	struct rpcdp_conn_slot *slot = conn->handle.slot;
	struct rpcdp_worker *worker = conn->worker;

	pthread_mutex_lock(&worker->rpcdp->lock);
	atomic_fetch_add(&slot->generation, 1);
	slot->conn = NULL;
	slot->snapshot.id = 0;
	slot->next_free = worker->free_slots;
	worker->free_slots = slot;
	atomic_fetch_sub(&worker->conn_count, 1);
	atomic_fetch_sub(&worker->rpcdp->conn_count, 1);
	pthread_mutex_unlock(&worker->rpcdp->lock);
}

void conn_slots_free(struct rpcdp *rpcdp)
{
	for (struct rpcdp_conn_slot *slot = rpcdp->slots, *next; slot != NULL; slot = next) {
		next = slot->next;
		free(slot);
	}
}

void conn_report_blocked(rpcdp_conn_t handle, size_t memory)
{
	atomic_store(&handle.slot->blocked, memory + 1);
	nudge(handle.slot);
}

void rpcdp_conn_close(rpcdp_conn_t handle)
{
	struct conn *conn = conn_of(handle);
	uint64_t asked;

	if (conn != NULL) {
		conn_end(conn, CONN_FLUSHING);
	} else if (conn_handle_is_live(handle)) {
		/* A stale handle must not undo the request of a newer one. */
		asked = atomic_load(&handle.slot->generation_to_close);
		while (asked < handle.generation &&
		       !atomic_compare_exchange_weak(&handle.slot->generation_to_close, &asked,
						     handle.generation))
			continue;
		nudge(handle.slot);
	}
}
