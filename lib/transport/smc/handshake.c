/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/handshake.h"

#include <stdio.h>

#include "core/error.h"
#include "core/tcp.h"
#include "transport/smc/group.h"
#include "transport/smc/host.h"

static void time_out(struct timer *timer)
{
	struct rpcdp_smc *socket = OWNER_OF(timer, struct rpcdp_smc, deadline);
	char name[ADDRESS_TEXT_MAX];
	struct rpcdp_error error;

	tcp_name_address(&socket->place->endpoint.address, name, sizeof(name));
	dial_explain(name, -ETIMEDOUT, &error);
	/* The peer is waiting for us, and can still be told. */
	if (socket->step == STEP_GROUP || socket->step == STEP_KEY || socket->step == STEP_JOIN)
		handshake_decline(socket, REASON_link_failed);
	/* Told to assume SMC, a listener has met a client that waits for it to speak first. */
	else if (socket->step == STEP_PROPOSAL && socket->handshake->received == 0 &&
		 socket_settings(socket)->assume_smc)
		handshake_fall_back(socket, REASON_peer_not_smc);
	else
		socket_fail(socket, -ETIMEDOUT,
			    socket->step == STEP_TCP
				    ? error.message
				    : "the peer did not finish the handshake within "
				      "handshake_timeout: it is stopped or overloaded");
}

int handshake_begin(struct rpcdp_smc *socket)
{
	socket->handshake = calloc(1, sizeof(*socket->handshake));
	if (socket->handshake == NULL)
		return -ENOMEM;
	socket->handshake->socket = socket;
	socket->handshake->meeting.fd = -1;
	socket->handshake->version = socket->place->version;
	socket->step = STEP_TCP;
	socket->deadline.fire = time_out;
	socket_start_timer(socket, &socket->deadline, socket_settings(socket)->handshake_timeout);
	return 0;
}

void handshake_end(struct rpcdp_smc *socket)
{
	struct smc_handshake *handshake = socket->handshake;

	if (handshake->meeting.fd >= 0) {
		loop_unwatch(&socket->worker->loop, &handshake->meeting);
		close(handshake->meeting.fd);
	}
	if (socket->mode <= RPCDP_SMC_TCP && socket->path != NULL) {
		socket->path->release(socket);
		socket->path = NULL;
	}
	socket_stop_timer(socket, &socket->deadline);
	free(handshake);
	socket->handshake = NULL;
	socket->step = STEP_DONE;
}

void handshake_conclude(struct rpcdp_smc *socket, enum rpcdp_smc_mode mode)
{
	struct counters *counters = &socket->worker->counters;
	gauge_t *const counts[] = {NULL, &counters->smc_on_tcp, &counters->smc_on_shm,
				   &counters->smc_on_rdma};

	if (mode == RPCDP_SMC_RDMA)
		remote_start(socket);
	socket->mode = mode;
	handshake_end(socket);
	gauge_add(counts[mode], 1);
	if (mode == RPCDP_SMC_TCP)
		plain_start(socket);
	else
		socket->reason = REASON_NONE;
	/* Reports may have come already. */
	if (mode == RPCDP_SMC_RDMA)
		rings_push_soon(socket);
	smc_socket_stir(socket);
}

void handshake_fall_back(struct rpcdp_smc *socket, enum smc_reason reason)
{
	char peer[QP_PEER_NAME_MAX];

	socket->reason = reason;
	socket->home->fallbacks[reason]++;
	if (reason != REASON_forced_tcp && reason != REASON_peer_not_smc) {
		tcp_name_socket((struct sockaddr *)&socket->remote_name,
				sizeof(socket->remote_name), peer, sizeof(peer));
		log_line(&socket->worker->rpcdp->log, RPCDP_LOG_INFO,
			 "the connection with %s stays on TCP: %s, diagnosis %#010x", peer,
			 reason_name(reason), socket->peer_diagnosis);
	}
	handshake_conclude(socket, RPCDP_SMC_TCP);
}

bool handshake_send(struct rpcdp_smc *socket, struct clc *message)
{
	uint8_t bytes[CLC_MESSAGE_MAX];
	size_t length;

	memcpy(message->peer_id, socket->home->peer_id, sizeof(message->peer_id));
	length = clc_put(bytes, message);
	/* The socket's buffer is empty, so this is never short. */
	if (send(socket->tcp.fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length)
		return true;
	socket_fail(socket, -ECONNRESET, "the peer went away during the handshake");
	return false;
}

void handshake_decline(struct rpcdp_smc *socket, enum smc_reason reason)
{
	struct clc decline = {CLC_DECLINE, socket->handshake->version,
			      .diagnosis = reason_code(reason),
			      .out_of_step = reason == REASON_out_of_step};

	if (handshake_send(socket, &decline))
		handshake_fall_back(socket, reason);
}

static void take_message(struct rpcdp_smc *socket, const struct clc *message)
{
	if (message->type == CLC_DECLINE) {
		struct smc_group *group = socket->path != NULL ? socket->buffer->group : NULL;

		socket->peer_diagnosis = message->diagnosis;
		handshake_fall_back(socket, REASON_peer_declined);
		if (message->out_of_step && group != NULL)
			group_end(group, -ECONNRESET, "the peer no longer knows the link group");
	} else if (message->type == CLC_PROPOSAL && socket->step == STEP_PROPOSAL) {
		socket->handshake->offer = *message;
		socket->handshake->version = RTE_MIN(message->version, 2);
		server_take_proposal(socket);
	} else if (message->type == CLC_ACCEPT && socket->step == STEP_ACCEPT) {
		socket->handshake->offer = *message;
		client_take_accept(socket);
	} else if (message->type == CLC_CONFIRM && socket->step == STEP_CONFIRM) {
		server_take_confirm(socket, message);
	} else {
		socket_fail(socket, -EPROTO, "the peer sent a CLC message out of turn");
	}
}

/* A client that turns out not to speak SMC must find its first bytes unread. False to wait. */
static bool may_be_proposal(struct rpcdp_smc *socket)
{
	uint8_t head[CLC_HEAD_SIZE];
	ssize_t got = recv(socket->tcp.fd, head, sizeof(head), MSG_PEEK);

	if (got < 0 && errno != EAGAIN) {
		socket_fail(socket, -ECONNRESET, "the peer went away during the handshake");
	} else if (got == 0 || (got > 0 && !clc_may_start(head, (size_t)got))) {
		handshake_fall_back(socket, REASON_peer_not_smc);
		return false;
	}
	return got == sizeof(head);
}

/* Never past the message's end, since the program's bytes may follow a Decline. */
static bool read_message(struct rpcdp_smc *socket, struct clc *message)
{
	struct smc_handshake *handshake = socket->handshake;

	for (;;) {
		size_t wanted = handshake->received < CLC_HEAD_SIZE ? CLC_HEAD_SIZE
								    : clc_length(handshake->bytes);
		ssize_t got;

		if (wanted > CLC_MESSAGE_MAX ||
		    !clc_may_start(handshake->bytes, handshake->received) ||
		    wanted <= handshake->received) {
			handshake->received = 0;
			if (wanted <= CLC_MESSAGE_MAX && clc_get(handshake->bytes, wanted, message))
				return true;
			gauge_add(&socket->worker->counters.smc_bad_messages, 1);
			socket_fail(
				socket, -EPROTO,
				"the peer's answer is not a CLC message: it does not speak SMC");
			return false;
		}
		got = recv(socket->tcp.fd, handshake->bytes + handshake->received,
			   wanted - handshake->received, 0);
		if (got <= 0) {
			if (got == 0 || errno != EAGAIN)
				socket_fail(socket, -ECONNRESET,
					    "the peer went away during the handshake");
			return false;
		}
		handshake->received += (size_t)got;
	}
}

/* Once a link is being confirmed, the peer may have connected, and even closed, ahead of us. */
static bool has_only_ended(const struct rpcdp_smc *socket)
{
	uint8_t byte;

	return socket->step == STEP_LINK &&
	       recv(socket->tcp.fd, &byte, sizeof(byte), MSG_PEEK) == 0;
}

void handshake_read(struct rpcdp_smc *socket)
{
	struct clc message;

	if (socket->step == STEP_PROPOSAL && socket->handshake->received == 0 &&
	    !may_be_proposal(socket))
		return;
	while (socket->step != STEP_DONE && !has_only_ended(socket) &&
	       read_message(socket, &message))
		take_message(socket, &message);
}

void handshake_tcp_ready(struct watch *watch, uint32_t events __rte_unused)
{
	struct rpcdp_smc *socket = OWNER_OF(watch, struct rpcdp_smc, tcp);

	if (socket->step != STEP_DONE)
		handshake_read(socket);
}

struct in6_addr handshake_link_address(const struct rpcdp_smc *socket, unsigned int index)
{
	const struct smc_place *place = socket->place;

	if (place->link_address_count == 0)
		return name_of((const struct sockaddr *)&socket->local_name).address;
	return place->link_addresses[RTE_MIN(index, place->link_address_count - 1)];
}

enum smc_reason handshake_obstacle(const struct rpcdp_smc *socket)
{
	return host_has_ipsec_policy(name_of((const struct sockaddr *)&socket->local_name),
				     name_of((const struct sockaddr *)&socket->remote_name))
		       ? REASON_ipsec
		       : REASON_NONE;
}

struct clc handshake_describe(const struct rpcdp_smc *socket, enum clc_type type,
			      bool first_contact)
{
	const struct smc_buffer *buffer = socket->buffer;
	const struct smc_group *group = buffer->group;
	struct clc message = {type,
			      group->version,
			      group->release,
			      .port = buffer->link->own,
			      .max_connections = group->max_connections,
			      .max_links = group->max_links,
			      .eid_count = 1,
			      .first_contact = first_contact,
			      .is_direct = group->is_direct,
			      .key = buffer->keys.on[buffer->link->index],
			      .index = 1,
			      .shift = socket->flow.in_shift,
			      .token = buffer->token};
	char host_name[sizeof(message.host_name) + 1] = "";

	memcpy(message.eids[0], socket->place->eid, CLC_EID_SIZE);
	gethostname(host_name, sizeof(host_name) - 1);
	memset(message.host_name, ' ', sizeof(message.host_name));
	memcpy(message.host_name, host_name, strlen(host_name));
	return message;
}

void handshake_go_on(struct rpcdp_smc *socket)
{
	const struct smc_buffer *buffer = socket->buffer;
	const struct smc_group *group = buffer->group;
	bool has_failed = group->state == GROUP_ENDED || buffer->key_state == KEY_REFUSED ||
			  (buffer->link == NULL && socket->step != STEP_GROUP);

	if (has_failed) {
		/* With its Confirm a client of a later contact has connected, and reads no Decline.
		 */
		if (socket->step == STEP_CONFIRM)
			socket_fail(socket, -ECONNRESET, "the link broke during the handshake");
		/* While a link is confirmed it is the server's turn: two Declines would cross. */
		else if (socket->step != STEP_LINK || !socket->dialled)
			handshake_decline(socket, buffer->key_state == KEY_REFUSED
							  ? REASON_key_refused
							  : REASON_link_failed);
	} else if (socket->step == STEP_GROUP && group->state == GROUP_READY) {
		socket->step = STEP_KEY;
		buffer_confirm(socket->buffer);
	} else if (socket->step == STEP_KEY && buffer->key_state == KEY_CONFIRMED &&
		   buffer->flights == 0) {
		(socket->dialled ? client_confirm : server_accept)(socket);
	} else if (socket->step == STEP_JOIN && buffer->link->qp != NULL) {
		client_confirm(socket);
	} else if (socket->step == STEP_LINK && group->state == GROUP_READY) {
		handshake_conclude(socket, RPCDP_SMC_RDMA);
	}
}
