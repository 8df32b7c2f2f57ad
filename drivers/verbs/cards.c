/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/cards.h"

#include <fcntl.h>

#include "core/error.h"

#define EVENTS_PER_TURN 32

static bool take_event(struct cards *cards, struct cm_event *copy)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(cards->channel, &event) < 0)
		return false;
	*copy = (struct cm_event){.type = event->event,
				  .status = event->status,
				  .id = event->id,
				  .offer = event->param.conn};
	if (copy->offer.private_data_len > 0)
		memcpy(copy->private_data, copy->offer.private_data, copy->offer.private_data_len);
	copy->offer.private_data = copy->private_data;
	rdma_ack_cm_event(event);
	return true;
}

static void channel_ready(struct watch *watch, uint32_t events __rte_unused)
{
	struct cards *cards = OWNER_OF(watch, struct cards, watch);
	struct cm_event event;

	cards->holders++;
	for (unsigned int i = 0; i < EVENTS_PER_TURN && take_event(cards, &event); i++) {
		struct cm_handler *handler = event.id->context;

		handler->handle(handler, &event);
	}
	cards_drop(cards);
}

int cards_explain_channel(int code, struct rpcdp_error *error)
{
	if (code != -ENODEV && code != -ENOENT && code != -EACCES && code != -EPERM)
		return error_set_system(error, code, "cannot open the RDMA connection manager");
	return error_set(error, -ENODEV,
			 "/dev/infiniband/rdma_cm is missing or closed to this user: run `modprobe "
			 "rdma_ucm`, and install rdma-core for its udev rules");
}

static int open_channel(struct cards *cards)
{
	int result;

	cards->channel = rdma_create_event_channel();
	if (cards->channel == NULL)
		return -errno;
	cards->watch = (struct watch){channel_ready, cards->channel->fd};
	fcntl(cards->watch.fd, F_SETFL, O_NONBLOCK);
	result = loop_watch(&cards->control->loop, &cards->watch, EPOLLIN);
	if (result < 0)
		rdma_destroy_event_channel(cards->channel);
	return result;
}

struct cards *cards_hold(struct control *control, struct rpcdp_error *error)
{
	struct cards *cards = control->cards;
	int result = -ENOMEM;

	if (cards != NULL) {
		cards->holders++;
		return cards;
	}
	cards = malloc(sizeof(*cards));
	if (cards != NULL) {
		*cards = (struct cards){.control = control, .holders = 1};
		result = open_channel(cards);
	}
	if (result < 0) {
		free(cards);
		cards_explain_channel(result, error);
		return NULL;
	}
	control->cards = cards;
	return cards;
}

void cards_drop(struct cards *cards)
{
	if (--cards->holders > 0)
		return;
	cards->control->cards = NULL;
	loop_unwatch(&cards->control->loop, &cards->watch);
	rdma_destroy_event_channel(cards->channel);
	free(cards);
}

int cards_create_id(struct cards *cards, struct cm_handler *handler, struct rdma_cm_id **id,
		    struct rpcdp_error *error)
{
	if (rdma_create_id(cards->channel, id, handler, RDMA_PS_TCP) < 0)
		return error_set_system(error, -errno, "cannot use the RDMA connection manager");
	return 0;
}
