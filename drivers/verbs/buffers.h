/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_BUFFERS_H
#define RPCDP_VERBS_BUFFERS_H

/* Registered buffers of one size, each for one received message or for a lane. One thread's. */

#include <infiniband/verbs.h>

#include "core/util.h"

struct message_buffer {
	STAILQ_ENTRY(message_buffer) in_queue;
	uint8_t *data;
	uint32_t lkey, length;
	/* Of a received message. */
	uint32_t invalidated;
	/* Of a lane: how far it is posted, and whether the device reads any of that from here. */
	uint32_t posted;
	bool referenced;
};

STAILQ_HEAD(buffer_queue, message_buffer);

struct buffers {
	struct ibv_pd *pd;
	uint32_t size, free_count;
	/* The latest to come back is first, and so is still in the CPU's cache. */
	struct message_buffer *free;
	struct slab *slabs;
};

/* Each has room for a message of @message_size, also as a record in a lane. */
void buffers_init(struct buffers *buffers, struct ibv_pd *pd, uint32_t message_size);
void buffers_fini(struct buffers *buffers);

/* Sees to it that @count are free. */
int buffers_stock(struct buffers *buffers, uint32_t count);

/* NULL without memory. */
static inline struct message_buffer *buffers_get(struct buffers *buffers)
{
	struct message_buffer *buffer;

	if (unlikely(buffers->free == NULL) && buffers_stock(buffers, 1) < 0)
		return NULL;
	buffer = buffers->free;
	buffers->free = STAILQ_NEXT(buffer, in_queue);
	buffers->free_count--;
	return buffer;
}

static inline void buffers_put(struct buffers *buffers, struct message_buffer *buffer)
{
	STAILQ_NEXT(buffer, in_queue) = buffers->free;
	buffers->free = buffer;
	buffers->free_count++;
}

static inline struct message_buffer *buffer_queue_pop(struct buffer_queue *queue)
{
	struct message_buffer *buffer = STAILQ_FIRST(queue);

	if (buffer != NULL)
		STAILQ_REMOVE_HEAD(queue, in_queue);
	return buffer;
}

/* Empties @queue. */
static inline void buffers_put_all(struct buffers *buffers, struct buffer_queue *queue)
{
	for (struct message_buffer *buffer; (buffer = buffer_queue_pop(queue)) != NULL;)
		buffers_put(buffers, buffer);
}

#endif
