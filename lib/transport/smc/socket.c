/* SPDX-License-Identifier: BSD-3-Clause */

/* A socket's life in any mode: telling the program of changes, failing, and closing. */

#include <inttypes.h>

#include "core/error.h"
#include "core/tcp.h"
#include "transport/smc/handshake.h"

void smc_socket_stir(struct rpcdp_smc *socket)
{
	/* Once in a turn, or a callback that always asks for more would never let go. */
	if (!socket->stir.running)
		timer_start(&socket->worker->loop.timers, &socket->stir, socket->last_stir + 1);
}

void socket_wake(struct rpcdp_smc *socket)
{
	if (unlikely(socket->closed)) {
		smc_socket_stir(socket);
		return;
	}
	if (unlikely(socket->parent != NULL)) {
		backlog_note_change(socket);
		return;
	}
	if (!TAILQ_EMPTY(&socket->errands))
		errands_retry(&socket->errands, &socket->closed);
	if (socket->events.ready != NULL && !socket->closed)
		socket->events.ready(socket, socket->events.context);
	socket_update_beacon(socket);
}

void socket_drop_tcp(struct rpcdp_smc *socket)
{
	if (socket->tcp.fd < 0)
		return;
	loop_unwatch(&socket->worker->loop, &socket->tcp);
	close(socket->tcp.fd);
	socket->tcp.fd = -1;
}

int socket_take_tcp(struct rpcdp_smc *socket, int fd,
		    void (*ready)(struct watch *watch, uint32_t events))
{
	socket->tcp = (struct watch){ready, fd};
	return loop_watch(&socket->worker->loop, &socket->tcp,
			  EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET);
}

static void destroy(struct rpcdp_smc *socket)
{
	struct rpcdp_worker *worker = socket->worker;

	if (socket->path != NULL)
		socket->path->release(socket);
	if (socket->listener != NULL) {
		listener_free(socket);
	} else {
		gauge_add(&worker->counters.smc_closed, 1);
		atomic_fetch_sub(&worker->rpcdp->conn_count, 1);
	}
	socket_drop_tcp(socket);
	loop_cancel_job(&worker->loop, &socket->push_job);
	socket_stop_timer(socket, &socket->stir);
	socket_stop_timer(socket, &socket->cork_timer);
	socket_stop_timer(socket, &socket->deadline);
	TAILQ_REMOVE(&socket->home->sockets, socket, in_home);
	endpoint_drop(&socket->place->endpoint);
	worker_trim_soon(worker);
	free(socket);
}

static void run_stir(struct timer *timer)
{
	struct rpcdp_smc *socket = OWNER_OF(timer, struct rpcdp_smc, stir);

	socket->last_stir = socket->worker->loop.now;
	if (!socket->closed) {
		socket_wake(socket);
		return;
	}
	if (!socket->farewell_said) {
		socket->farewell_said = true;
		errands_abandon(&socket->errands);
		beacon_close(&socket->beacon);
		if (socket->events.closed != NULL)
			socket->events.closed(socket->events.context);
	}
	if (socket->abandoned || socket->path == NULL || socket->path->is_settled(socket))
		destroy(socket);
}

static int count_connection(struct rpcdp *rpcdp, struct rpcdp_error *error)
{
	if (atomic_fetch_add(&rpcdp->conn_count, 1) < rpcdp->settings.max_connections)
		return 0;
	atomic_fetch_sub(&rpcdp->conn_count, 1);
	return error_set(error, -EMFILE,
			 "%" PRIu64 " connections are open already: raise max_connections",
			 rpcdp->settings.max_connections);
}

struct rpcdp_smc *socket_create(struct rpcdp_worker *worker, struct smc_place *place,
				bool is_listener, struct rpcdp_error *error)
{
	static _Atomic uint64_t made;
	struct smc_home *home = home_get(worker);
	struct rpcdp_smc *socket = home != NULL ? malloc(sizeof(*socket)) : NULL;
	int result = socket != NULL ? 0 : error_set_system(error, -ENOMEM, "cannot make a socket");

	if (socket != NULL && home->draining)
		result = error_set(error, -ESHUTDOWN,
				   "cannot make a socket: the context is draining");
	if (result == 0 && !is_listener)
		result = count_connection(worker->rpcdp, error);
	if (result != 0 || socket == NULL) {
		free(socket);
		return NULL;
	}
	*socket = (struct rpcdp_smc){.worker = worker,
				     .stir.fire = run_stir,
				     .home = home,
				     .place = place,
				     .tcp.fd = -1,
				     .id = ++made,
				     .receive_buffer = place->endpoint.settings.stream_buffer,
				     .step = STEP_DONE};
	rings_init(socket);
	TAILQ_INIT(&socket->errands);
	TAILQ_INSERT_TAIL(&home->sockets, socket, in_home);
	endpoint_hold(&place->endpoint);
	return socket;
}

void socket_fail(struct rpcdp_smc *socket, int code, const char *cause)
{
	if (socket->error.code != 0)
		return;
	error_set(&socket->error, code, "%s", cause);
	gauge_add(&socket->worker->counters.smc_failed, 1);
	if (socket->step != STEP_DONE) {
		handshake_end(socket);
		plain_close(socket, true);
	} else if (socket->mode > RPCDP_SMC_TCP) {
		socket->flow.state |= FLOW_ABORTED;
		rings_push_soon(socket);
	}
	smc_socket_stir(socket);
}

/* The peer has not closed in its turn, or has not taken the last bytes. */
static void stop_waiting(struct timer *timer)
{
	struct rpcdp_smc *socket = OWNER_OF(timer, struct rpcdp_smc, deadline);

	if (socket->flow.reported_state & FLOW_ENDED) {
		socket->abandoned = true;
		smc_socket_stir(socket);
	} else {
		socket_start_timer(socket, timer, socket_settings(socket)->stall_timeout);
		socket->abandoned = socket->error.code != 0;
		socket_fail(socket, -ETIMEDOUT,
			    "the peer did not take the last bytes within stall_timeout");
		smc_socket_stir(socket);
	}
}

void smc_socket_close(struct rpcdp_smc *socket, bool resets)
{
	if (socket->closed)
		return;
	socket->closed = true;
	if (socket->parent != NULL)
		backlog_leave(socket);
	if (socket->listener != NULL) {
		listener_stop(socket);
	} else if (socket->step != STEP_DONE) {
		handshake_end(socket);
		plain_close(socket, true);
	} else if (socket->mode == RPCDP_SMC_TCP) {
		plain_close(socket, resets);
	} else if (socket->mode != RPCDP_SMC_UNDECIDED) {
		rings_close(socket, resets);
		socket->deadline.fire = stop_waiting;
		socket_start_timer(socket, &socket->deadline,
				   socket_settings(socket)->stall_timeout);
	}
	smc_socket_stir(socket);
}

static int close_on_worker(struct rpcdp_smc *socket, void *resets)
{
	smc_socket_close(socket, *(bool *)resets);
	return 0;
}

void rpcdp_smc_close(struct rpcdp_smc *socket)
{
	if (socket != NULL)
		smc_run(socket, close_on_worker, &(bool){false}, 0);
}

void rpcdp_smc_abort(struct rpcdp_smc *socket)
{
	if (socket != NULL)
		smc_run(socket, close_on_worker, &(bool){true}, 0);
}

static int set_events(struct rpcdp_smc *socket, void *events)
{
	if (events != NULL)
		socket->events = *(const struct rpcdp_smc_events *)events;
	smc_socket_stir(socket);
	return 0;
}

void rpcdp_smc_set_events(struct rpcdp_smc *socket, const struct rpcdp_smc_events *events)
{
	smc_run(socket, set_events,
		(void *)(events != NULL ? events : &(struct rpcdp_smc_events){0}), 0);
}

void rpcdp_smc_wake(struct rpcdp_smc *socket)
{
	smc_run(socket, set_events, NULL, 0);
}
