/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/rds_script.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "core/copy.h"
#include "core/record_qp.h"

/* For all that a test moves in one direction. */
#define STREAM_MAX (4 * MIB)

static uint16_t carrier_port(const struct rpcdp_rds *socket)
{
	return socket->node->base.endpoint.address.port;
}

static struct rds_node_id id_of(enum host host)
{
	struct rpcdp_rds_address address = rds_address(host, 0);
	struct rds_node_id id;

	memcpy(&id, address.node, sizeof(id));
	return id;
}

static struct sockaddr *place_of(struct rds_node_id id, uint16_t port)
{
	struct sockaddr_in6 *place = test_alloc(sizeof(*place));

	naming_socket_address(&id, place);
	place->sin6_port = htons(port);
	return (struct sockaddr *)place;
}

static void prepare_raw(struct script *script, uint32_t credits)
{
	const struct rds_node *node = script->socket->node;
	const struct rds_greeting greeting = {id_of(script->host), node->id, credits, 0};
	struct qp_setup *setup;

	snprintf(script->rig->url, sizeof(script->rig->url), "rpc+%s://%.64s:%u",
		 node_driver(node)->name, node->base.endpoint.address.host,
		 carrier_port(script->socket));
	script->raw = raw_create(script->rig, "");
	script->sums = true;
	setup = &script->raw->setup;
	if (node_driver(node)->uses_ports)
		setup->source = place_of(greeting.source, 0);
	setup->receive_size = RDS_HEADER_SIZE + RDS_FRAGMENT_SIZE;
	setup->not_ready_retries = 7;
	setup->peer_ignores_credits = true;
	setup->private_length = rds_greeting_put(setup->private_data, &greeting);
}

void script_push(struct script *script)
{
	struct script_bytes *out = &script->out;
	ssize_t count = send(script->fd, out->bytes + out->start, out->end - out->start,
			     MSG_DONTWAIT | MSG_NOSIGNAL);

	out->start += (size_t)RTE_MAX(count, 0);
	if (out->start < out->end && (count >= 0 || errno == EAGAIN))
		timer_start(&script->rig->worker->loop.timers, &script->pump, clock_now() + 1);
}

static void pump(struct timer *timer)
{
	script_push(OWNER_OF(timer, struct script, pump));
}

struct script *script_create(struct rig *rig, enum host host, struct rpcdp_rds *socket,
			     uint32_t credits)
{
	struct script *script = test_alloc(sizeof(*script));

	*script = (struct script){rig, host, socket, .fd = -1, .pump.fire = pump};
	if (node_driver(socket->node) != &record_driver) {
		prepare_raw(script, credits);
	} else {
		script->in.bytes = test_alloc(STREAM_MAX);
		script->out.bytes = test_alloc(STREAM_MAX);
	}
	return script;
}

static int bound_socket(enum host host, uint16_t port, int flags)
{
	int fd = socket(AF_INET, SOCK_STREAM | flags, 0);

	CHECK(fd >= 0 && bind(fd, place_of(id_of(host), port), sizeof(struct sockaddr_in)) == 0);
	CHECK_EQUAL(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
	return fd;
}

void script_dial(struct script *script)
{
	if (script->raw != NULL) {
		CHECK_EQUAL(script->raw->endpoint.driver->dial(&script->raw->setup, NULL), 0);
		RIG_RUN_UNTIL(script->rig, script->raw->qp != NULL || script_has_ended(script));
		/* On iWARP, the end that listens must not speak first. */
		if (script->raw->qp != NULL)
			script_send(script, (struct rds_header){0}, "");
		return;
	}
	script->fd = bound_socket(script->host, 0, 0);
	CHECK_EQUAL(connect(script->fd,
			    place_of(script->socket->node->id, carrier_port(script->socket)),
			    sizeof(struct sockaddr_in)),
		    0);
}

struct script *script_connect(struct rig *rig, enum host host, struct rpcdp_rds *socket)
{
	struct script *script = script_create(rig, host, socket, 0);

	script_dial(script);
	CHECK_EQUAL(script_next(script).header.flags, RDS_CONGESTION_MAP);
	return script;
}

void script_close(struct script *script)
{
	timer_stop(&script->rig->worker->loop.timers, &script->pump);
	if (script->raw != NULL)
		raw_close(script->raw);
	else
		close(script->fd);
}

int script_listen(enum host host, const struct rpcdp_rds *socket)
{
	int fd = bound_socket(host, carrier_port(socket), SOCK_NONBLOCK);

	CHECK_EQUAL(listen(fd, 16), 0);
	return fd;
}

void script_accept(struct script *script, int listener)
{
	const struct sockaddr_in *node = (void *)place_of(script->socket->node->id, 0);
	struct sockaddr_in from = {0};
	socklen_t length = sizeof(from);

	RIG_RUN_UNTIL(script->rig,
		      (script->fd = accept(listener, (struct sockaddr *)&from, &length)) >= 0);
	CHECK_EQUAL(from.sin_addr.s_addr, node->sin_addr.s_addr);
}

void script_send_bytes(struct script *script, const void *bytes, uint32_t length)
{
	struct script_bytes *out = &script->out;

	if (script->raw != NULL) {
		/* Never by the lane, which could overtake. */
		raw_post(script->raw,
			 (struct qp_work){.opcode = QP_SEND,
					  .flags = QP_SIGNALLED,
					  .length = length,
					  .local = memcpy(test_alloc(length), bytes, length)});
		return;
	}
	CHECK(length <= STREAM_MAX - out->end);
	memcpy(out->bytes + out->end, bytes, length);
	out->end += length;
	timer_start(&script->rig->worker->loop.timers, &script->pump, 0);
}

void script_send_fragment(struct script *script, struct rds_header header, const void *bytes,
			  uint32_t length)
{
	uint8_t *send = test_alloc(RDS_HEADER_SIZE + length);

	copy_bytes(rds_header_put(send, &header), bytes, length);
	if (!script->sums)
		put_be16(send + 30, 0);
	script_send_bytes(script, send, RDS_HEADER_SIZE + length);
}

static uint32_t fragment_of(const struct script *script, uint32_t left)
{
	return script->raw != NULL ? RTE_MIN(left, RDS_FRAGMENT_SIZE) : left;
}

void script_send(struct script *script, struct rds_header header, const void *bytes)
{
	uint32_t offset = 0;

	do {
		uint32_t length = fragment_of(script, header.datagram.length - offset);

		script_send_fragment(script, header, (const uint8_t *)bytes + offset, length);
		offset += length;
	} while (offset < header.datagram.length);
}

struct rds_header script_header(const struct script *script, uint64_t sequence, uint32_t length,
				uint8_t flags)
{
	return (struct rds_header){
		.datagram = {sequence, length, SCRIPT_PORT, script->socket->local.port, {0}},
		.flags = flags};
}

void script_say(struct script *script, uint64_t sequence, uint32_t length, uint8_t flags)
{
	script_send(script, script_header(script, sequence, length, flags), noise(sequence));
}

void script_send_map(struct script *script, const struct port_map *map)
{
	script_send(
		script,
		(struct rds_header){.datagram.length = sizeof(*map), .flags = RDS_CONGESTION_MAP},
		map);
}

static void read_stream(struct script *script)
{
	struct script_bytes *in = &script->in;
	ssize_t count = recv(script->fd, in->bytes + in->end, STREAM_MAX - in->end, MSG_DONTWAIT);

	in->end += (size_t)RTE_MAX(count, 0);
	CHECK(in->end < STREAM_MAX);
	script->ended |= count == 0 || (count < 0 && errno != EAGAIN);
}

static struct rds_header parse(const uint8_t *bytes)
{
	struct rds_header header;

	CHECK(rds_header_get(bytes, &header) && header.has_checksum);
	return header;
}

static bool poll_stream(struct script *script, struct script_message *message)
{
	struct script_bytes *in = &script->in;

	read_stream(script);
	if (in->end - in->start < RDS_HEADER_SIZE)
		return false;
	*message = (struct script_message){parse(in->bytes + in->start),
					   in->bytes + in->start + RDS_HEADER_SIZE};
	if (in->end - in->start < RDS_HEADER_SIZE + message->header.datagram.length)
		return false;
	in->start += RDS_HEADER_SIZE + message->header.datagram.length;
	return true;
}

static bool poll_sends(struct script *script, struct script_message *message)
{
	struct raw *raw = script->raw;
	uint32_t offset = 0, length;
	uint8_t *data;

	if (raw->taken == raw->received)
		return false;
	message->header = parse(raw->messages[raw->taken].data);
	length = message->header.datagram.length;
	if ((raw->received - raw->taken) * RDS_FRAGMENT_SIZE < length)
		return false;
	message->data = data = test_alloc(length);
	do {
		struct raw_message send = raw_next(raw);
		struct rds_header header = parse(send.data);
		uint32_t piece = fragment_of(script, length - offset);

		CHECK_EQUAL(header.datagram.sequence, message->header.datagram.sequence);
		CHECK_EQUAL(send.length, RDS_HEADER_SIZE + piece);
		memcpy(data + offset, send.data + RDS_HEADER_SIZE, piece);
		offset += piece;
		script->credits += header.credits;
	} while (offset < length);
	return true;
}

bool script_poll(struct script *script, struct script_message *message)
{
	return script->raw != NULL ? poll_sends(script, message) : poll_stream(script, message);
}

struct script_message script_next(struct script *script)
{
	struct script_message message;

	RIG_RUN_UNTIL(script->rig, script_poll(script, &message));
	return message;
}

struct script_message script_next_for(struct script *script, uint16_t port)
{
	struct script_message message;

	do
		message = script_next(script);
	while (message.header.datagram.port != port);
	return message;
}

bool script_has_ended(struct script *script)
{
	if (script->raw != NULL)
		return script->raw->error.code != 0;
	read_stream(script);
	return script->ended;
}
