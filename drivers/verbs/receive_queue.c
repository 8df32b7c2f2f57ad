/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/receive_queue.h"

static int post(struct receive_queue *queue, uint32_t count)
{
	struct message_buffer *buffers[SHARED_RECEIVE_BATCH];
	int result;

	for (uint32_t i = 0; i < count; i++) {
		buffers[i] = buffers_get(queue->buffers);
		if (queue->owner != NULL)
			STAILQ_INSERT_TAIL(&queue->in_order, buffers[i], in_queue);
	}
	/* Only a queue that has failed refuses, and its buffers go with it. */
	result = queue->path->post_receives(queue, buffers, count);
	queue->posted += count;
	return result;
}

int receive_queue_fill(struct receive_queue *queue)
{
	uint32_t missing = queue->wanted + queue->batch - queue->posted;
	int shortage = buffers_stock(queue->buffers, missing), result = 0;

	missing = RTE_MIN(missing, queue->buffers->free_count);
	for (uint32_t step; missing > 0 && result == 0; missing -= step) {
		step = RTE_MIN(missing, SHARED_RECEIVE_BATCH);
		result = post(queue, step);
	}
	return queue->posted < queue->wanted && result == 0 ? shortage : result;
}
