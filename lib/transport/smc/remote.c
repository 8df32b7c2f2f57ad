/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection on RDMA: its bytes go by Write, and its reports as CDC messages behind them. */

#include "transport/smc/group.h"
#include "transport/smc/handshake.h"

#define FLIGHTS_MAX 4
/* More reports than can be in flight and in a peer's receive queue together. */
#define REPORTS_AT_RISK 4096

/* After our reset nothing new goes; but what it announced must be there, even after a failover. */
static __rte_noinline void stop_writing(struct smc_buffer *buffer, struct flow *flow)
{
	flow->uncorked = flow->announced;
	flow->state |= flow->written > flow->announced ? FLOW_ABORTED : 0;
	if (buffer->peer_has_withdrawn || (flow->peer_state & FLOW_ENDED))
		buffer->posted = flow->announced;
}

static void write_up_to(struct smc_flight *flight, const struct rpcdp_smc *socket, uint64_t end)
{
	struct smc_buffer *buffer = flight->buffer;
	struct smc_key key = buffer->peer_keys.on[buffer->link->index];
	uint32_t size = flow_out_size(&socket->flow);

	for (struct qp_work *work = flight->writes; buffer->posted < end; work++) {
		uint32_t offset = buffer->posted & (size - 1);

		*work = (struct qp_work){
			.opcode = QP_WRITE,
			.length = (uint32_t)RTE_MIN(end - buffer->posted, (uint64_t)size - offset),
			.local = socket->out + offset,
			.remote = {key.handle, key.offset + buffer->peer_offset + offset}};
		buffer->posted += work->length;
		buffer->link->qp->ops->post(buffer->link->qp, work);
	}
}

/* Small writes gather while an earlier one is on its way. */
static bool is_due(const struct rpcdp_smc *socket)
{
	const struct smc_buffer *buffer = socket->buffer;
	const struct flow *flow = &socket->flow;
	uint64_t waiting = flow_announceable(flow) - buffer->posted;

	if (buffer->flights >= FLIGHTS_MAX)
		return false;
	return flow_has_news(flow) ||
	       (waiting > 0 && (buffer->flights == 0 || socket->no_delay ||
				waiting >= RTE_MIN(CORK_BYTES_MAX, flow_out_size(flow) / 2U)));
}

static void push(struct rpcdp_smc *socket)
{
	struct smc_buffer *buffer = socket->buffer;
	struct flow *flow = &socket->flow;
	struct smc_flight *flight;
	struct cdc message;

	if (unlikely(buffer->link == NULL || buffer->link->qp == NULL))
		return;
	if (unlikely(buffer->peer_has_withdrawn || (flow->peer_state & FLOW_ENDED) ||
		     (flow->reported_state & FLOW_ABORTED)))
		stop_writing(buffer, flow);
	flight = is_due(socket) ? flight_create(buffer->link, buffer, LLC_SIZE) : NULL;
	if (flight == NULL)
		return;
	message = (struct cdc){++buffer->sequence, buffer->peer_token, flow_report(flow)};
	write_up_to(flight, socket, flow->announced);
	cdc_put(flight->message, &message);
	flight_send(flight, LLC_SIZE);
}

void remote_take_landing(struct smc_buffer *buffer)
{
	buffer->flights--;
	if (unlikely(buffer->peer_has_withdrawn))
		group_stir(buffer->group);
	if (unlikely(buffer->socket == NULL)) {
		if (buffer->flights == 0)
			buffer_retire(buffer);
		return;
	}
	if (unlikely(buffer->socket->step == STEP_KEY)) {
		handshake_go_on(buffer->socket);
		return;
	}
	rings_push_soon(buffer->socket);
	if (unlikely(buffer->socket->closed))
		smc_socket_stir(buffer->socket);
}

/* RFC 7609 section 4.6.1: the peer has changed links, and what it will not send again must be here.
 */
static void validate(struct smc_buffer *buffer, uint16_t sequence)
{
	if ((int16_t)(buffer->peer_sequence - sequence) < 0)
		group_catch_up(buffer->group);
	if ((int16_t)(buffer->peer_sequence - sequence) < 0 && buffer->socket != NULL)
		socket_fail(buffer->socket, -ECONNRESET, "data was lost when an RDMA link broke");
}

void remote_take_message(struct smc_group *group, const struct cdc *message)
{
	uint8_t index = (uint8_t)message->token;
	struct smc_buffer *buffer = index < CONNECTIONS_MAX ? group->buffers[index] : NULL;
	struct rpcdp_smc *socket =
		buffer != NULL && buffer->token == message->token ? buffer->socket : NULL;

	if (unlikely(socket == NULL))
		return;
	if (unlikely(message->report.flags & CDC_VALIDATION)) {
		validate(buffer, message->sequence);
		return;
	}
	if (unlikely((int16_t)(message->sequence - buffer->peer_sequence) < 0))
		return;
	buffer->peer_sequence = message->sequence;
	if (likely(socket->error.code == 0))
		rings_take_report(socket, &message->report);
	else if (socket->closed || (message->report.state & FLOW_ABORTED))
		socket->flow.peer_state |= message->report.state & FLOW_ENDED;
	else
		socket->flow.peer_state |= (message->report.state & FLOW_CLOSED) ? FLOW_ABORTED : 0;
	if (likely(socket->mode == RPCDP_SMC_RDMA)) {
		socket_wake(socket);
		rings_push_soon(socket);
	}
}

/* All that the peer has not read is written again, with a report that says all that the lost ones
 * did. */
void remote_fail_over(struct smc_buffer *buffer, struct smc_link *link)
{
	struct rpcdp_smc *socket = buffer->socket;
	struct smc_flight *flight = flight_create(link, buffer, LLC_SIZE);

	gauge_add(&socket->worker->counters.smc_failovers, 1);
	buffer->link = link;
	buffer->posted = socket->flow.peer_consumed;
	socket->flow.update_forced = true;
	if (flight == NULL)
		return;
	cdc_put(flight->message, &(struct cdc){buffer->sequence - REPORTS_AT_RISK,
					       buffer->peer_token,
					       {.flags = CDC_VALIDATION}});
	flight_send(flight, LLC_SIZE);
	push(socket);
}

/* The TCP connection carries nothing now, but ends if the peer's process does. */
static void tcp_ready(struct watch *watch, uint32_t events)
{
	struct rpcdp_smc *socket = OWNER_OF(watch, struct rpcdp_smc, tcp);
	uint8_t byte;

	if (!(events & (EPOLLIN | EPOLLERR)) || (socket->flow.peer_state & FLOW_ENDED))
		return;
	if ((events & EPOLLERR) || recv(watch->fd, &byte, sizeof(byte), MSG_PEEK) > 0)
		socket_fail(socket, -ECONNRESET, "the peer gave up the connection on its TCP side");
	else
		links_test(socket->buffer->group);
}

void remote_start(struct rpcdp_smc *socket)
{
	/* Anew, since the handshake may have used up the edge of an end. */
	loop_unwatch(&socket->worker->loop, &socket->tcp);
	socket_take_tcp(socket, socket->tcp.fd, tcp_ready);
}

static bool is_settled(const struct rpcdp_smc *socket)
{
	const struct smc_buffer *buffer = socket->buffer;
	const struct flow *flow = &socket->flow;

	return buffer->link == NULL ||
	       (buffer->flights == 0 && (flow->reported_state & FLOW_ENDED) &&
		!flow->update_forced &&
		((flow->peer_state & FLOW_ENDED) || buffer->peer_has_withdrawn));
}

static void release(struct rpcdp_smc *socket)
{
	struct smc_buffer *buffer = socket->buffer;
	bool was_forming =
		buffer->group->state == GROUP_FORMING && buffer->key_state == KEY_CONFIRMED;

	buffer->socket = NULL;
	if (was_forming)
		group_end(buffer->group, -ECONNABORTED,
			  "the first connection of the link group failed");
	if (buffer->flights == 0)
		buffer_retire(buffer);
}

const struct smc_path remote_path = {push, is_settled, release};
