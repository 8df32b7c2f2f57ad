/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/device.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/error.h"
#include "verbs/card_qp.h"

#define SOFT_ROCE_VENDOR 0xffffff
#define SOFT_IWARP_VENDOR 0x626d74

void device_fail(struct device *device, const char *what_happened)
{
	struct rpcdp_error cause;
	struct card_qp *card;

	error_set(&cause, -ENODEV, "the RDMA device %s %s", device_name(device), what_happened);
	atomic_store(&device->failed, true);
	pthread_mutex_lock(&device->lock);
	LIST_FOREACH(card, &device->qps, in_device)
		card_qp_tell(card, cause.code, cause.message);
	pthread_mutex_unlock(&device->lock);
}

/* An event keeps its queue pair from being destroyed until it is acknowledged. */
static void take_event(struct device *device, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		card_qp_has_stopped_receiving(event->element.qp->qp_context);
		break;
	case IBV_EVENT_QP_ACCESS_ERR:
		card_qp_tell(event->element.qp->qp_context, -EPROTO,
			     "the peer reached for memory that was not on offer");
		break;
	case IBV_EVENT_QP_REQ_ERR:
		card_qp_tell(event->element.qp->qp_context, -EPROTO,
			     "the peer sent a request that the device refused");
		break;
	case IBV_EVENT_QP_FATAL:
		card_qp_tell(event->element.qp->qp_context, -EPROTO,
			     "the device ended the link after a fault at one of its ends");
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		device_fail(device, "reported a fault in a shared queue");
		break;
	case IBV_EVENT_DEVICE_FATAL:
		device_fail(device, "has failed or was removed");
		break;
	default:
		/* A port that goes down may be back before the links' retries run out. */
		break;
	}
}

void device_take_events(struct device *device)
{
	struct ibv_async_event event;

	while (ibv_get_async_event(device->context, &event) == 0) {
		take_event(device, &event);
		ibv_ack_async_event(&event);
	}
	if (errno == EIO)
		device_fail(device, "was removed");
}

static void events_ready(struct watch *watch, uint32_t events __rte_unused)
{
	device_take_events(OWNER_OF(watch, struct device, watch));
}

ino_t device_node(const struct ibv_context *context)
{
	struct stat status;

	return stat(context->device->dev_path, &status) == 0 ? status.st_ino : 0;
}

static void call_the_roll(struct timer *timer)
{
	struct device *device = OWNER_OF(timer, struct device, roll_call);
	struct loop *loop = &device->cards->control->loop;

	if (device_node(device->context) != device->node)
		device_fail(device, "was removed");
	else
		timer_start(&loop->timers, timer, loop->now + ROLL_CALL_NS);
}

bool device_has_windows(const struct ibv_device_attr *limits)
{
	return limits->max_mw > 0 && (limits->device_cap_flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A |
								  IBV_DEVICE_MEM_WINDOW_TYPE_2B));
}

struct ibv_context *device_open(struct ibv_device *which, struct rpcdp_error *error)
{
	struct ibv_context *context = ibv_open_device(which);

	if (context == NULL && (errno == EACCES || errno == EPERM || errno == ENOENT))
		error_set(error, -EACCES,
			  "cannot open the RDMA device %s: let this user read and write "
			  "/dev/infiniband/%s",
			  which->name, which->dev_name);
	else if (context == NULL)
		error_set_system(error, -errno, "cannot open the RDMA device %s", which->name);
	return context;
}

static int start(struct device *device)
{
	int result = -ibv_query_device(device->context, &device->limits);

	if (result < 0)
		return result;
	device->is_iwarp = device->context->device->transport_type == IBV_TRANSPORT_IWARP;
	device->has_windows = device_has_windows(&device->limits);
	device->is_soft_roce = device->limits.vendor_id == SOFT_ROCE_VENDOR;
	device->is_soft_iwarp = device->limits.vendor_id == SOFT_IWARP_VENDOR;
	/* On iWARP, the destination of a Read is open to writes from the whole domain. */
	if (device->has_windows && !device->is_iwarp &&
	    (device->shared_pd = ibv_alloc_pd(device->context)) == NULL)
		return -errno;
	device->node = device_node(device->context);
	call_the_roll(&device->roll_call);
	device->watch = (struct watch){events_ready, device->context->async_fd};
	fcntl(device->watch.fd, F_SETFL, O_NONBLOCK);
	return loop_watch(&device->cards->control->loop, &device->watch, EPOLLIN | EPOLLET);
}

struct device *device_hold(struct cards *cards, struct ibv_device *which, struct rpcdp_error *error)
{
	struct ibv_context *context;
	struct device *device;
	int result;

	LIST_FOREACH(device, &cards->devices, in_cards) {
		if (device->context->device == which && !atomic_load(&device->failed)) {
			device->holders++;
			return device;
		}
	}
	context = device_open(which, error);
	if (context == NULL)
		return NULL;
	device = malloc(sizeof(*device));
	if (device == NULL) {
		ibv_close_device(context);
		error_set_system(error, -ENOMEM, "cannot use the RDMA device %s", which->name);
		return NULL;
	}
	*device = (struct device){.cards = cards,
				  .context = context,
				  .holders = 1,
				  .inline_to_ask = INLINE_MAX,
				  .watch.fd = -1,
				  .roll_call.fire = call_the_roll};
	cards->holders++;
	pthread_mutex_init(&device->lock, NULL);
	LIST_INSERT_HEAD(&cards->devices, device, in_cards);
	result = start(device);
	if (result < 0) {
		error_set_system(error, result, "cannot use the RDMA device %s", which->name);
		device_drop(device);
		return NULL;
	}
	return device;
}

void device_drop(struct device *device)
{
	struct cards *cards = device->cards;

	if (--device->holders > 0)
		return;
	LIST_REMOVE(device, in_cards);
	loop_unwatch(&cards->control->loop, &device->watch);
	timer_stop(&cards->control->loop.timers, &device->roll_call);
	if (device->shared_pd != NULL) {
		regions_unpin(cards->control->regions, device);
		ibv_dealloc_pd(device->shared_pd);
	}
	ibv_close_device(device->context);
	pthread_mutex_destroy(&device->lock);
	free(device);
	cards_drop(cards);
}
