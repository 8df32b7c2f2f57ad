/* SPDX-License-Identifier: BSD-3-Clause */

/* What goes out on a link until it completes, and where what comes in belongs. */

#include "transport/smc/group.h"

static void end_flight(struct smc_flight *flight)
{
	struct smc_buffer *buffer = flight->buffer;

	LIST_REMOVE(flight, in_link);
	pool_free(&flight->link->worker->pool, flight, flight->size);
	if (buffer != NULL)
		remote_take_landing(buffer);
}

static void land(struct qp_work *work)
{
	struct smc_flight *flight = OWNER_OF(work, struct smc_flight, send);
	struct smc_link *link = flight->link;

	end_flight(flight);
	if (unlikely(link->is_dropped) && LIST_EMPTY(&link->flights))
		timer_start(&link->worker->loop.timers, &link->last_moment, 0);
}

void link_abandon_flights(struct smc_link *link)
{
	while (!LIST_EMPTY(&link->flights))
		end_flight(LIST_FIRST(&link->flights));
}

struct smc_flight *flight_create(struct smc_link *link, struct smc_buffer *buffer, size_t room)
{
	struct smc_flight *flight = pool_alloc(&link->worker->pool, sizeof(*flight) + room);

	if (unlikely(flight == NULL)) {
		conn_break(link->conn, -ENOMEM, "there is no memory for a message");
		return NULL;
	}
	flight->link = link;
	flight->buffer = buffer;
	flight->size = sizeof(*flight) + room;
	LIST_INSERT_HEAD(&link->flights, flight, in_link);
	if (buffer != NULL)
		buffer->flights++;
	return flight;
}

void flight_send(struct smc_flight *flight, uint32_t length)
{
	struct smc_link *link = flight->link;

	flight->send =
		(struct qp_work){QP_SEND, QP_SIGNALLED, length, flight->message, .completed = land};
	link->qp->ops->post(link->qp, &flight->send);
	conn_flush_later(link->conn);
	/* The program may not poll again for a while. */
	if (unlikely(!link->worker->loop.in_turn))
		link->qp->ops->flush(link->qp);
}

void link_send(struct smc_link *link, struct llc *message)
{
	struct smc_flight *flight = flight_create(
		link, NULL, message->type == LLC_ADD_LINK ? LLC_MESSAGE_MAX : LLC_HEAD_MAX);

	message->version = link->group->version;
	if (flight != NULL)
		flight_send(flight, llc_put(flight->message, message));
}

static __rte_noinline void take_llc(struct smc_link *link, const struct qp_event *event)
{
	struct llc message;

	if (link->is_dropped)
		return;
	if (!llc_get(event->data, event->length, &message)) {
		/* RFC 7609 appendix A.3: a type with its top bits 10 may be ignored. */
		if (event->length > 0 && event->data[0] >> 6 == 2)
			return;
		gauge_add(&link->worker->counters.smc_bad_messages, 1);
		conn_break(link->conn, -EPROTO,
			   "the peer sent what is neither an LLC nor a CDC message");
	} else if (message.type == LLC_CONFIRM_KEY || message.type == LLC_DELETE_KEY) {
		keys_take_message(link, &message);
	} else {
		links_take_message(link, &message);
	}
}

void link_receive(struct smc_link *link, const struct qp_event *events, unsigned int count)
{
	struct cdc message;

	link->is_receiving = true;
	for (const struct qp_event *event = events; event < events + count; event++) {
		if (event->data == NULL)
			event->work->completed(event->work);
		else if (likely(cdc_get(event->data, event->length, &message)))
			remote_take_message(link->group, &message);
		else
			take_llc(link, event);
	}
	link->is_receiving = false;
}
