/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_DATA_PATH_H
#define RPCDP_VERBS_DATA_PATH_H

/* The part of a card's driver that writes to its queues and reads its completions. */

#include <infiniband/verbs.h>

#include "verbs/buffers.h"

/* Requests that a send queue holds, if the device allows that many. A power of two. */
#define SEND_DEPTH 128U
/* With its headers, an inline Write fills four cache lines: the most that BlueFlame takes. */
#define INLINE_MAX 220U

struct card_qp;
struct hub;
struct key;
struct receive_queue;

enum request_kind {
	REQUEST_SEND,
	REQUEST_SEND_INVALIDATE,
	REQUEST_WRITE,
	REQUEST_READ,
	REQUEST_BIND,
	REQUEST_INVALIDATE,
};

/* A Send or Write of up to the queue pair's `max_inline` bytes goes inline, and has no `lkey`. */
struct send_request {
	uint8_t kind;
	bool signalled;
	uint32_t length, lkey, handle;
	const void *local;
	union {
		uint64_t offset;
		/* To bind. */
		const struct key *key;
	};
};

struct data_path {
	const char *name;
	/* Of the structures that start with a `struct hub` and a `struct card_qp`. */
	size_t hub_size, qp_size;
	/* NULL if any device will do. */
	bool (*drives)(struct ibv_device *device);
	/* What to say when there are devices, but none that it drives. */
	const char *other_devices_only;

	/* On the control thread. The hub's queues exist before the first and after the second. */
	int (*open_hub)(struct hub *hub);
	void (*close_hub)(struct hub *hub);
	/* As ibv_create_qp_ex(). */
	struct ibv_qp *(*create_qp)(struct card_qp *card, struct ibv_qp_init_attr_ex *attributes);

	/* On the worker. The queue has room, and the first request is number `card->posted`. */
	int (*post_sends)(struct card_qp *card, const struct send_request *requests,
			  unsigned int count);
	int (*post_receives)(struct receive_queue *queue, struct message_buffer *const *buffers,
			     unsigned int count);
	/* Hands a burst of completions to hub_sent() and hub_received(), and returns how many. */
	unsigned int (*reap)(struct hub *hub);
	/* Asks for an event on the hub's channel; and such an event has been taken. */
	void (*arm)(struct hub *hub);
	void (*woken)(struct hub *hub);
};

#endif
