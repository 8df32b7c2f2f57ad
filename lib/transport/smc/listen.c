/* SPDX-License-Identifier: BSD-3-Clause */

/* Listening: taking TCP connections, starting the handshake that each wants, and the backlog. */

#include "core/error.h"
#include "core/tcp.h"
#include "transport/smc/handshake.h"
#include "transport/smc/local.h"
#include "transport/smc/tcp_option.h"

#define ACCEPTS_PER_TURN 32
/* Nothing announces a free descriptor: look again. */
#define PAUSE_NS (20 * RPCDP_NS_PER_MS)

struct smc_listener {
	struct rpcdp_smc *socket;
	struct meeting_point meeting;
	/* Connections that shake hands or wait for their first data; and those that can be
	 * accepted. */
	TAILQ_HEAD(, rpcdp_smc) pending, acceptable;
	unsigned int pending_count, count, backlog;
	uint64_t defer_ns;
	/* Runs when there may be connections that no edge will announce. */
	struct timer resume;
	bool offers_option;
	char url[ADDRESS_TEXT_MAX];
};

struct listening {
	struct errand errand;
	struct rpcdp_worker *worker;
	struct smc_place *place;
	unsigned int backlog;
	const struct rpcdp_smc_events *events;
	struct rpcdp_error *error;
	struct rpcdp_smc *socket;
};

struct accepting {
	const struct rpcdp_smc_events *events;
	struct rpcdp_smc **socket;
};

void backlog_leave(struct rpcdp_smc *socket)
{
	struct smc_listener *listener = socket->parent->listener;

	if (socket->is_acceptable) {
		TAILQ_REMOVE(&listener->acceptable, socket, in_backlog);
	} else {
		TAILQ_REMOVE(&listener->pending, socket, in_backlog);
		listener->pending_count--;
	}
	/* It may be waiting for its first data. */
	if (socket->step == STEP_DONE)
		socket_stop_timer(socket, &socket->deadline);
	if (listener->count-- == listener->backlog)
		socket_start_timer(listener->socket, &listener->resume, 0);
	socket->parent = NULL;
}

static void make_acceptable(struct timer *deadline)
{
	struct rpcdp_smc *socket = OWNER_OF(deadline, struct rpcdp_smc, deadline);
	struct smc_listener *listener = socket->parent->listener;

	socket_stop_timer(socket, deadline);
	TAILQ_REMOVE(&listener->pending, socket, in_backlog);
	listener->pending_count--;
	TAILQ_INSERT_TAIL(&listener->acceptable, socket, in_backlog);
	socket->is_acceptable = true;
	smc_socket_stir(listener->socket);
}

void backlog_note_change(struct rpcdp_smc *socket)
{
	const struct smc_listener *listener = socket->parent->listener;
	char peer[QP_PEER_NAME_MAX];

	if (socket->is_acceptable || socket->step != STEP_DONE)
		return;
	if (socket->mode == RPCDP_SMC_UNDECIDED) {
		tcp_name_socket((struct sockaddr *)&socket->remote_name,
				sizeof(socket->remote_name), peer, sizeof(peer));
		gauge_add(&socket->worker->counters.handshakes_failed, 1);
		log_line(&socket->worker->rpcdp->log, RPCDP_LOG_WARNING,
			 "%s: no handshake with %s: %s", listener->url, peer,
			 socket->error.message);
		smc_socket_close(socket, true);
	} else if (listener->defer_ns == 0 || (socket_events(socket) & (POLLIN | POLLPRI))) {
		make_acceptable(&socket->deadline);
	} else if (!socket->deadline.running) {
		socket->deadline.fire = make_acceptable;
		socket_start_timer(socket, &socket->deadline, listener->defer_ns);
	}
}

static enum smc_reason share_memory(struct rpcdp_smc *socket, int fd,
				    const struct meeting_note *note)
{
	struct flow *flow = &socket->flow;
	int memory_fd;

	flow->in_shift = place_buffer_shift(socket->place, socket->receive_buffer);
	flow->out_shift = note->shift;
	memory_fd = local_memory_create(flow->out_shift, flow->in_shift);
	if (memory_fd < 0)
		return REASON_no_memory;
	if (local_start(socket, memory_fd, fd) == 0) {
		/* If the client has gone, the doorbell will say so. */
		meeting_send(fd,
			     (struct meeting_note){.kind = VERDICT_MEMORY, .shift = flow->in_shift},
			     memory_fd);
		handshake_conclude(socket, RPCDP_SMC_SHM);
	}
	close(memory_fd);
	return socket->mode == RPCDP_SMC_SHM ? REASON_NONE : REASON_no_memory;
}

/* @fd is the Unix socket of a client on this host. */
static void give_verdict(struct rpcdp_smc *socket, int fd, const struct meeting_note *note)
{
	enum verdict_kind ours = place_uses_rdma(socket->place) ? VERDICT_CLC : VERDICT_MEMORY;
	enum smc_reason reason = note->kind != ours ? REASON_mode_mismatch : socket->reason;

	if (reason == REASON_NONE && ours == VERDICT_MEMORY) {
		reason = share_memory(socket, fd, note);
		if (reason == REASON_NONE)
			return;
	}
	meeting_send(fd,
		     (struct meeting_note){.kind = reason == REASON_NONE ? VERDICT_CLC
									 : VERDICT_DECLINED,
					   .shift = CLC_SHIFT_MIN,
					   .diagnosis = reason_code(reason)},
		     -1);
	close(fd);
	if (reason != REASON_NONE)
		handshake_fall_back(socket, reason);
}

static void begin_handshake(struct smc_listener *listener, struct rpcdp_smc *socket)
{
	const struct settings *settings = socket_settings(socket);
	bool uses_rdma = place_uses_rdma(socket->place);
	struct meeting_note note;
	int fd = meeting_point_find(&listener->meeting, socket, &note);

	socket->step = STEP_PROPOSAL;
	if (atomic_load(&socket->worker->rpcdp->limits_handshakes) &&
	    listener->pending_count > settings->max_queued_handshakes)
		socket->reason = REASON_too_many_handshakes;
	if (place_is_plain(socket->place))
		handshake_fall_back(socket, REASON_forced_tcp);
	else if (fd >= 0)
		give_verdict(socket, fd, &note);
	else if (uses_rdma && !settings->assume_smc && !listener->offers_option)
		handshake_fall_back(socket, REASON_no_tcp_option);
	else if (!uses_rdma || (!settings->assume_smc && !tcp_option_was_offered(socket->tcp.fd)))
		handshake_fall_back(socket, REASON_peer_not_smc);
}

static void refuse(struct smc_listener *listener, int fd, const char *peer, const char *cause)
{
	struct rpcdp_worker *worker = listener->socket->worker;

	gauge_add(&worker->counters.connections_refused, 1);
	log_line(&worker->rpcdp->log, RPCDP_LOG_WARNING, "%s: refused %s: %s", listener->url, peer,
		 cause);
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
		   sizeof(struct linger));
	close(fd);
}

static void take_connection(struct smc_listener *listener, int fd,
			    const struct sockaddr_storage *peer)
{
	struct rpcdp_smc *parent = listener->socket, *socket = NULL;
	struct rpcdp_error error = {.message = "its address is in no network of allow"};
	char name[QP_PEER_NAME_MAX];

	tcp_name_socket((const struct sockaddr *)peer, sizeof(*peer), name, sizeof(name));
	if (allow_list_admits(&parent->place->endpoint.allow, name))
		socket = socket_create(parent->worker, parent->place, false, &error);
	else
		gauge_add(&parent->worker->counters.connections_denied, 1);
	if (socket == NULL) {
		refuse(listener, fd, name, error.message);
		return;
	}
	socket->remote_name = *peer;
	getsockname(fd, (struct sockaddr *)&socket->local_name,
		    &(socklen_t){sizeof(socket->local_name)});
	socket->receive_buffer = parent->receive_buffer;
	socket->send_buffer = parent->send_buffer;
	socket->corked = parent->corked;
	socket->no_delay = parent->no_delay;
	socket->flow.urgent_inline = parent->flow.urgent_inline;
	socket->parent = parent;
	TAILQ_INSERT_TAIL(&listener->pending, socket, in_backlog);
	listener->pending_count++;
	listener->count++;
	if (socket_take_tcp(socket, fd, handshake_tcp_ready) < 0 || handshake_begin(socket) < 0)
		socket_fail(socket, -ENOMEM, "there is no memory");
	else
		begin_handshake(listener, socket);
}

static void accept_some(struct timer *timer)
{
	struct smc_listener *listener = OWNER_OF(timer, struct smc_listener, resume);
	struct rpcdp_smc *socket = listener->socket;
	struct rpcdp_error error;

	for (unsigned int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct sockaddr_storage peer = {0};
		int fd;

		if (socket->tcp.fd < 0 || listener->count >= listener->backlog)
			return;
		fd = accept4(socket->tcp.fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
			     SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd >= 0) {
			take_connection(listener, fd, &peer);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno != ECONNABORTED && errno != EINTR) {
			error_set_system(&error, -errno, "%s: new connections must wait",
					 listener->url);
			log_line(&socket->worker->rpcdp->log, RPCDP_LOG_ERROR, "%s", error.message);
			socket_start_timer(socket, timer, PAUSE_NS);
			return;
		}
	}
	socket_start_timer(socket, timer, 1);
}

static void tcp_ready(struct watch *watch, uint32_t events __rte_unused)
{
	accept_some(&OWNER_OF(watch, struct rpcdp_smc, tcp)->listener->resume);
}

void listener_stop(struct rpcdp_smc *socket)
{
	struct smc_listener *listener = socket->listener;

	if (listener->offers_option && socket->tcp.fd >= 0)
		tcp_option_stop_echoing(socket->tcp.fd);
	socket_drop_tcp(socket);
	meeting_point_close(&listener->meeting);
	while (!TAILQ_EMPTY(&listener->pending))
		smc_socket_close(TAILQ_FIRST(&listener->pending), true);
	while (!TAILQ_EMPTY(&listener->acceptable))
		smc_socket_close(TAILQ_FIRST(&listener->acceptable), true);
	smc_socket_stir(socket);
}

void listener_free(struct rpcdp_smc *socket)
{
	socket_stop_timer(socket, &socket->listener->resume);
	free(socket->listener);
}

bool listener_has_connection(const struct rpcdp_smc *listener)
{
	return !TAILQ_EMPTY(&listener->listener->acceptable);
}

void listener_defer_accept(struct rpcdp_smc *listener, uint64_t patience)
{
	listener->listener->defer_ns = patience;
}

const char *listener_url(const struct rpcdp_smc *listener)
{
	return listener->listener->url;
}

static int start_listening(struct rpcdp_smc *socket, struct rpcdp_error *error)
{
	struct smc_listener *listener = socket->listener;
	struct smc_place *place = socket->place;
	int fd = tcp_bind(&place->endpoint.address, socket_settings(socket), error);

	if (fd < 0)
		return fd;
	if (socket_take_tcp(socket, fd, tcp_ready) < 0)
		return error_set_system(error, -ENOMEM, "cannot listen");
	listener->offers_option = !place_is_plain(place) && place_uses_rdma(place) &&
				  tcp_option_echo(fd, &socket->worker->rpcdp->log);
	if (listen(fd, INT_MAX) < 0)
		return tcp_explain_listen(&place->endpoint.address, -errno, error);
	address_format(&place->endpoint.address, listener->url);
	getsockname(fd, (struct sockaddr *)&socket->local_name,
		    &(socklen_t){sizeof(socket->local_name)});
	if (!place_is_plain(place))
		meeting_point_open(&listener->meeting, socket);
	return 0;
}

static int listen_on_worker(struct errand *errand)
{
	struct listening *listening = OWNER_OF(errand, struct listening, errand);
	struct smc_listener *listener = malloc(sizeof(*listener));
	struct rpcdp_smc *socket =
		listener != NULL
			? socket_create(listening->worker, listening->place, true, listening->error)
			: NULL;

	if (socket == NULL) {
		if (listener == NULL)
			error_set_system(listening->error, -ENOMEM, "cannot listen");
		free(listener);
		return 0;
	}
	*listener = (struct smc_listener){socket, .meeting.watch.fd = -1,
					  .backlog = RTE_MAX(listening->backlog, 1U),
					  .resume.fire = accept_some};
	TAILQ_INIT(&listener->pending);
	TAILQ_INIT(&listener->acceptable);
	socket->listener = listener;
	if (start_listening(socket, listening->error) < 0) {
		smc_socket_close(socket, true);
		return 0;
	}
	if (listening->events != NULL)
		socket->events = *listening->events;
	listening->socket = socket;
	return 0;
}

struct rpcdp_smc *listen_at_place(struct rpcdp_worker *worker, struct smc_place *place,
				  unsigned int backlog, const struct rpcdp_smc_events *events,
				  struct rpcdp_error *error)
{
	struct listening listening = {{&worker->loop, .attempt = listen_on_worker},
				      worker,
				      place,
				      backlog,
				      events,
				      error,
				      NULL};

	errand_run_once(&listening.errand);
	return listening.socket;
}

struct rpcdp_smc *rpcdp_smc_listen(struct rpcdp_worker *worker, const char *url,
				   unsigned int backlog, const struct rpcdp_smc_events *events,
				   struct rpcdp_error *error)
{
	struct smc_place *place = place_create(worker->rpcdp, url, error);
	struct rpcdp_smc *socket;

	if (place == NULL)
		return NULL;
	socket = listen_at_place(worker, place, backlog, events, error);
	endpoint_drop(&place->endpoint);
	return socket;
}

static int accept_one(struct rpcdp_smc *listener, void *arguments)
{
	const struct accepting *accepting = arguments;
	struct rpcdp_smc *socket;

	if (listener->listener == NULL)
		return -EINVAL;
	socket = TAILQ_FIRST(&listener->listener->acceptable);
	if (socket == NULL)
		return listener->tcp.fd >= 0 ? -EAGAIN : -ESHUTDOWN;
	backlog_leave(socket);
	if (accepting->events != NULL)
		socket->events = *accepting->events;
	smc_socket_stir(socket);
	socket_update_beacon(listener);
	*accepting->socket = socket;
	return 0;
}

int rpcdp_smc_accept(struct rpcdp_smc *listener, const struct rpcdp_smc_events *events,
		     struct rpcdp_smc **socket, uint64_t timeout_ns)
{
	return smc_run(listener, accept_one, &(struct accepting){events, socket}, timeout_ns);
}
