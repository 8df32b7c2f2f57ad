/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/hub.h"

#include <fcntl.h>

#include "verbs/card_qp.h"
#include "verbs/memlock.h"

/* Queues are locked memory, so a worker's first hub is small. Devices round up past these. */
#define FIRST_COMPLETIONS 4095U
#define LATER_COMPLETIONS 16383U

static unsigned int poll_hub(struct poller *poller)
{
	struct hub *hub = OWNER_OF(poller, struct hub, poller);

	return hub->path->reap(hub);
}

static bool arm_hub(struct poller *poller)
{
	struct hub *hub = OWNER_OF(poller, struct hub, poller);

	if (!hub->armed)
		hub->path->arm(hub);
	hub->armed = true;
	/* What completed just before makes no event. */
	return hub->path->reap(hub) == 0;
}

static void channel_ready(struct watch *watch, uint32_t events __rte_unused)
{
	struct hub *hub = OWNER_OF(watch, struct hub, watch);
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(hub->channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		if (hub->path->woken != NULL)
			hub->path->woken(hub);
		hub->armed = false;
	}
	loop_heat(hub->loop, &hub->poller);
}

void hub_catch_up(struct hub *hub)
{
	/* Bounded, since the other members may keep it filled. */
	for (unsigned int left = (unsigned int)hub->cq->cqe / HUB_BURST + 1; left > 0; left--)
		if (hub->path->reap(hub) < HUB_BURST)
			break;
}

int hub_enter(struct hub *hub, struct card_qp *card)
{
	int result = 0;

	/* An earlier queue pair with the same number may have left completions behind. */
	hub_catch_up(hub);
	if (hub->member_count == 0)
		result = loop_watch(hub->loop, &hub->watch, EPOLLIN | EPOLLET);
	if (result < 0)
		return result;
	hub->member_count++;
	LIST_INSERT_HEAD(&hub->members[card->number % HUB_BUCKETS], card, in_hub);
	loop_heat(hub->loop, &hub->poller);
	return 0;
}

void hub_leave(struct hub *hub, struct card_qp *card)
{
	LIST_REMOVE(card, in_hub);
	if (--hub->member_count > 0)
		return;
	loop_unwatch(hub->loop, &hub->watch);
	loop_forget(hub->loop, &hub->poller);
}

static void close_hub(struct hub *hub)
{
	if (hub->path->close_hub != NULL)
		hub->path->close_hub(hub);
	if (hub->srq != NULL)
		ibv_destroy_srq(hub->srq);
	if (hub->cq != NULL)
		ibv_destroy_cq(hub->cq);
	if (hub->channel != NULL)
		ibv_destroy_comp_channel(hub->channel);
	buffers_fini(&hub->buffers);
	LIST_REMOVE(hub, in_device);
	free(hub);
}

static int open_shared_receives(struct hub *hub, const struct hub_needs *needs)
{
	uint32_t depth = RTE_MAX(hub->completion_room / 2, needs->receives + SHARED_RECEIVE_BATCH);
	struct ibv_srq_init_attr attributes = {.attr.max_sge = 1};

	attributes.attr.max_wr = RTE_MIN(depth, (uint32_t)hub->device->limits.max_srq_wr);
	hub->receive_room = attributes.attr.max_wr - SHARED_RECEIVE_BATCH;
	hub->srq = ibv_create_srq(hub->device->shared_pd, &attributes);
	return hub->srq != NULL ? 0 : -errno;
}

static int open_queues(struct hub *hub, const struct hub_needs *needs, uint32_t completions)
{
	struct ibv_context *context = hub->device->context;
	int result = 0;

	completions = RTE_MAX(completions, needs->sends + needs->receives + SHARED_RECEIVE_BATCH);
	completions = RTE_MIN(completions, (uint32_t)hub->device->limits.max_cqe);
	hub->completion_room = completions - SHARED_RECEIVE_BATCH;
	hub->channel = ibv_create_comp_channel(context);
	if (hub->channel == NULL)
		return -errno;
	hub->watch = (struct watch){channel_ready, hub->channel->fd};
	fcntl(hub->watch.fd, F_SETFL, O_NONBLOCK);
	/* Its interrupts go by the worker, so that they spread. */
	hub->cq = ibv_create_cq(context, (int)completions, hub, hub->channel,
				hub->loop->epoll_fd % RTE_MAX(context->num_comp_vectors, 1));
	if (hub->cq == NULL)
		return -errno;
	if (needs->shares_receives)
		result = open_shared_receives(hub, needs);
	return result == 0 && hub->path->open_hub != NULL ? hub->path->open_hub(hub) : result;
}

static struct hub *open_hub(struct device *device, const struct hub_needs *needs,
			    uint32_t completions, struct rpcdp_error *error)
{
	struct hub *hub = calloc(1, needs->path->hub_size);
	int result = -ENOMEM;

	if (hub != NULL) {
		*hub = (struct hub){.path = needs->path,
				    .device = device,
				    .loop = needs->loop,
				    .poller = {.poll = poll_hub, .arm = arm_hub},
				    .receives = {.batch = SHARED_RECEIVE_BATCH,
						 .message_size = needs->message_size,
						 .buffers = &hub->buffers,
						 .path = needs->path}};
		buffers_init(&hub->buffers, device->shared_pd, needs->message_size);
		LIST_INSERT_HEAD(&device->hubs, hub, in_device);
		result = open_queues(hub, needs, completions);
		if (result == 0)
			return hub;
		close_hub(hub);
	}
	memlock_explain(error, result, "cannot make a completion queue");
	return NULL;
}

static bool has_room(const struct hub *hub, const struct hub_needs *needs)
{
	return hub->completion_room >= needs->sends + needs->receives &&
	       (hub->srq == NULL || hub->receive_room >= needs->receives);
}

struct hub *hub_hold(struct device *device, const struct hub_needs *needs,
		     struct rpcdp_error *error)
{
	uint32_t completions = FIRST_COMPLETIONS;
	struct hub *hub;

	LIST_FOREACH(hub, &device->hubs, in_device) {
		if (hub->loop != needs->loop || hub->path != needs->path ||
		    hub->receives.message_size != needs->message_size ||
		    (hub->srq != NULL) != needs->shares_receives)
			continue;
		if (has_room(hub, needs))
			break;
		completions = LATER_COMPLETIONS;
	}
	if (hub == NULL && (hub = open_hub(device, needs, completions, error)) == NULL)
		return NULL;
	hub->holders++;
	hub->completion_room -= needs->sends + needs->receives;
	hub->receive_room -= needs->shares_receives ? needs->receives : 0;
	return hub;
}

void hub_drop(struct hub *hub, const struct hub_needs *needs)
{
	hub->completion_room += needs->sends + needs->receives;
	hub->receive_room += needs->shares_receives ? needs->receives : 0;
	if (--hub->holders == 0)
		close_hub(hub);
}
