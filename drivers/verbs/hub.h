/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_HUB_H
#define RPCDP_VERBS_HUB_H

/*
 * What a worker's queue pairs on one device share: a completion queue with its channel and, where
 * the device allows, buffers and a receive queue. Each member is promised room for every completion
 * that it could cause, so the queue cannot overflow; when a hub is full the worker gets another.
 */

#include "verbs/pins.h"
#include "verbs/receive_queue.h"

#define HUB_BUCKETS 64
#define HUB_BURST 64U

/* What a queue pair needs of a hub. */
struct hub_needs {
	const struct data_path *path;
	struct loop *loop;
	uint32_t message_size, sends, receives;
	bool shares_receives;
};

struct hub {
	const struct data_path *path;
	struct device *device;
	struct loop *loop;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	/* NULL if each member has a receive queue of its own. */
	struct ibv_srq *srq;

	/* The worker's. */
	struct poller poller;
	bool armed;
	LIST_HEAD(, card_qp) members[HUB_BUCKETS];
	unsigned int member_count;
	struct watch watch;
	struct buffers buffers;
	struct receive_queue receives;
	struct pin_memory pins;

	/* The control thread's. */
	unsigned int holders;
	uint32_t completion_room, receive_room;
	LIST_ENTRY(hub) in_device;
};

/* On the control thread: finds or makes a hub with room, and gives the room back. */
struct hub *hub_hold(struct device *device, const struct hub_needs *needs,
		     struct rpcdp_error *error);
void hub_drop(struct hub *hub, const struct hub_needs *needs);

/* The rest runs on the worker. */
int hub_enter(struct hub *hub, struct card_qp *card);
void hub_leave(struct hub *hub, struct card_qp *card);

/* Takes every completion that is there. */
void hub_catch_up(struct hub *hub);

#endif
