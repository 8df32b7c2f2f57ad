/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting: TCP first, and then whichever way the peer has shown that it knows. */

#include "core/error.h"
#include "core/tcp.h"
#include "transport/smc/handshake.h"
#include "transport/smc/local.h"
#include "transport/smc/tcp_option.h"

struct dialling {
	struct errand errand;
	struct rpcdp_worker *worker;
	struct smc_place *place, *from;
	const struct rpcdp_smc_events *events;
	struct rpcdp_error *error;
	struct rpcdp_smc *socket;
};

static void try_next_address(struct rpcdp_smc *socket, int code);

static void leave_meeting(struct rpcdp_smc *socket, bool keeps_fd)
{
	struct watch *meeting = &socket->handshake->meeting;

	if (meeting->fd < 0)
		return;
	loop_unwatch(&socket->worker->loop, meeting);
	if (!keeps_fd)
		close(meeting->fd);
	meeting->fd = -1;
}

static void begin_clc(struct rpcdp_smc *socket)
{
	socket->tcp.ready = handshake_tcp_ready;
	client_propose(socket);
}

static void take_memory(struct rpcdp_smc *socket, const struct meeting_note *verdict, int memory_fd)
{
	int doorbell = socket->handshake->meeting.fd, result;
	struct rpcdp_error error;

	leave_meeting(socket, true);
	socket->flow.in_shift = place_buffer_shift(socket->place, socket->receive_buffer);
	socket->flow.out_shift = verdict->shift;
	result = memory_fd >= 0 ? local_start(socket, memory_fd, doorbell) : -EMFILE;
	if (result == 0) {
		handshake_conclude(socket, RPCDP_SMC_SHM);
		return;
	}
	close(doorbell);
	socket_fail(socket, error_set_system(&error, result, "cannot take the connection's memory"),
		    error.message);
}

/* The verdict goes out before any byte on TCP, so once TCP has spoken there will be none. */
static void await_verdict(struct rpcdp_smc *socket, bool tcp_has_spoken)
{
	struct meeting_note verdict;
	int memory_fd,
		result = meeting_receive(socket->handshake->meeting.fd, &verdict, &memory_fd);

	if (result == -EAGAIN && !tcp_has_spoken)
		return;
	if (result < 0) {
		handshake_fall_back(socket, REASON_peer_not_smc);
	} else if (verdict.kind == VERDICT_MEMORY && !place_uses_rdma(socket->place)) {
		take_memory(socket, &verdict, memory_fd);
	} else if (verdict.kind == VERDICT_CLC && place_uses_rdma(socket->place)) {
		leave_meeting(socket, false);
		begin_clc(socket);
	} else {
		socket->peer_diagnosis = verdict.diagnosis;
		handshake_fall_back(socket, REASON_peer_declined);
	}
	if (memory_fd >= 0)
		close(memory_fd);
}

static void meeting_ready(struct watch *watch, uint32_t events __rte_unused)
{
	struct rpcdp_smc *socket = OWNER_OF(watch, struct smc_handshake, meeting)->socket;

	if (socket->step == STEP_VERDICT)
		await_verdict(socket, false);
}

static void tcp_connected(struct rpcdp_smc *socket)
{
	int fd = socket->tcp.fd;

	getsockname(fd, (struct sockaddr *)&socket->local_name,
		    &(socklen_t){sizeof(socket->local_name)});
	if (place_is_plain(socket->place))
		handshake_fall_back(socket, REASON_forced_tcp);
	else if (socket->handshake->meeting.fd >= 0)
		socket->step = STEP_VERDICT;
	else if (place_uses_rdma(socket->place) &&
		 (tcp_option_was_echoed(fd) || socket_settings(socket)->assume_smc))
		begin_clc(socket);
	else
		handshake_fall_back(socket, socket->reason != REASON_NONE ? socket->reason
									  : REASON_peer_not_smc);
}

static void tcp_ready(struct watch *watch, uint32_t events)
{
	struct rpcdp_smc *socket = OWNER_OF(watch, struct rpcdp_smc, tcp);
	int code = 0;

	if (socket->step == STEP_TCP) {
		if (events & EPOLLERR)
			getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &code,
				   &(socklen_t){sizeof(code)});
		/* A reset comes only after connecting, and a verdict may have come before it. */
		if (code != 0 && (code != ECONNRESET || socket->handshake->meeting.fd < 0)) {
			try_next_address(socket, -code);
			return;
		}
		tcp_connected(socket);
	}
	if (socket->step == STEP_VERDICT)
		await_verdict(socket, events & (EPOLLIN | EPOLLRDHUP));
	/* The kernel reports it only once. */
	if (code != 0 && socket->mode != RPCDP_SMC_SHM)
		socket_fail(socket, -ECONNRESET, "the peer reset the connection");
}

static void announce(struct rpcdp_smc *socket, int fd, const struct addrinfo *server)
{
	struct smc_handshake *handshake = socket->handshake;

	handshake->meeting = (struct watch){
		meeting_ready, meeting_announce(socket, fd, server, handshake->from_length > 0)};
	if (handshake->meeting.fd >= 0)
		loop_watch(&socket->worker->loop, &handshake->meeting, EPOLLIN | EPOLLET);
	else if (place_uses_rdma(socket->place) &&
		 !tcp_option_offer(fd, &socket->worker->rpcdp->log))
		socket->reason = REASON_no_tcp_option;
}

static int dial(struct rpcdp_smc *socket, const struct addrinfo *server)
{
	const struct smc_handshake *handshake = socket->handshake;
	int fd = tcp_socket(server->ai_family, socket_settings(socket)), code;

	if (fd < 0)
		return fd;
	memcpy(&socket->remote_name, server->ai_addr, server->ai_addrlen);
	if (handshake->from_length == 0 ||
	    bind(fd, (const struct sockaddr *)&handshake->from, handshake->from_length) == 0) {
		if (!place_is_plain(socket->place))
			announce(socket, fd, server);
		if (connect(fd, server->ai_addr, server->ai_addrlen) == 0 || errno == EINPROGRESS)
			return socket_take_tcp(socket, fd, tcp_ready);
	}
	code = -errno;
	close(fd);
	return code;
}

/* @code is why the address before it failed. */
static void try_next_address(struct rpcdp_smc *socket, int code)
{
	struct smc_handshake *handshake = socket->handshake;
	char name[ADDRESS_TEXT_MAX];
	struct rpcdp_error error;

	while (handshake->untried != NULL) {
		const struct addrinfo *server = handshake->untried;

		handshake->untried = server->ai_next;
		leave_meeting(socket, false);
		socket_drop_tcp(socket);
		code = dial(socket, server);
		if (code == 0)
			return;
	}
	tcp_name_address(&socket->place->endpoint.address, name, sizeof(name));
	socket_fail(socket, dial_explain(name, code, &error), error.message);
}

struct rpcdp_smc *connect_to_place(struct rpcdp_worker *worker, struct smc_place *place,
				   const struct addrinfo *from,
				   const struct rpcdp_smc_events *events, struct rpcdp_error *error)
{
	struct rpcdp_smc *socket = socket_create(worker, place, false, error);

	if (socket == NULL)
		return NULL;
	socket->dialled = true;
	if (handshake_begin(socket) < 0) {
		error_set_system(error, -ENOMEM, "cannot connect");
		smc_socket_close(socket, true);
		return NULL;
	}
	if (events != NULL)
		socket->events = *events;
	if (from != NULL) {
		memcpy(&socket->handshake->from, from->ai_addr, from->ai_addrlen);
		socket->handshake->from_length = from->ai_addrlen;
	}
	socket->handshake->untried = place->found;
	try_next_address(socket, 0);
	return socket;
}

static int connect_on_worker(struct errand *errand)
{
	struct dialling *dialling = OWNER_OF(errand, struct dialling, errand);

	dialling->socket = connect_to_place(dialling->worker, dialling->place,
					    dialling->from != NULL ? dialling->from->found : NULL,
					    dialling->events, dialling->error);
	return 0;
}

struct rpcdp_smc *rpcdp_smc_connect(struct rpcdp_worker *worker, const char *url, const char *from,
				    const struct rpcdp_smc_events *events,
				    struct rpcdp_error *error)
{
	struct dialling dialling = {{&worker->loop, .attempt = connect_on_worker},
				    worker,
				    place_create(worker->rpcdp, url, error),
				    .events = events,
				    .error = error};

	if (dialling.place == NULL)
		return NULL;
	if (from != NULL)
		dialling.from = place_create(worker->rpcdp, from, error);
	if (from == NULL || dialling.from != NULL)
		errand_run_once(&dialling.errand);
	if (dialling.from != NULL)
		endpoint_drop(&dialling.from->endpoint);
	endpoint_drop(&dialling.place->endpoint);
	return dialling.socket;
}
