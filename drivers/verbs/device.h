/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_DEVICE_H
#define RPCDP_VERBS_DEVICE_H

/* One RDMA device as one context has it open: its limits, and its asynchronous events. */

#include <pthread.h>

#include "verbs/cards.h"

struct device {
	struct cards *cards;
	/* Not librdmacm's, whose events the whole process would share. */
	struct ibv_context *context;
	struct ibv_device_attr limits;
	bool is_iwarp, is_soft_roce, is_soft_iwarp, has_windows;
	/* For all connections; NULL where a key could be used by any of a domain's connections. */
	struct ibv_pd *shared_pd;
	/* Nothing new may use it, and nothing posted to it will complete. */
	atomic_bool failed;

	/* The control thread's. */
	unsigned int holders;
	uint32_t inline_to_ask;
	struct watch watch;
	struct timer roll_call;
	ino_t node;
	LIST_HEAD(, hub) hubs;
	LIST_ENTRY(device) in_cards;

	pthread_mutex_t lock;
	LIST_HEAD(, card_qp) qps;
};

/* These two run on the control thread. NULL on failure. */
struct device *device_hold(struct cards *cards, struct ibv_device *which,
			   struct rpcdp_error *error);
void device_drop(struct device *device);

/* The rest runs on any thread. */
void device_take_events(struct device *device);
/* Ends every link on it. */
void device_fail(struct device *device, const char *what_happened);

/* How often a device is looked for. rxe and siw wait in silence for their users when removed. */
#define ROLL_CALL_NS RPCDP_NS_PER_S
/* Its entry in sysfs, which a successor of the same name does not share; or 0 if it has none. */
ino_t device_node(const struct ibv_context *context);

bool device_has_windows(const struct ibv_device_attr *limits);

static inline const char *device_name(const struct device *device)
{
	return device->context->device->name;
}

/* As ibv_open_device(), with a message. */
struct ibv_context *device_open(struct ibv_device *which, struct rpcdp_error *error);

#endif
