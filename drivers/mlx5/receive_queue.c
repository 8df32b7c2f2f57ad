/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing receive entries. The card finds them through a record in memory, with no doorbell. */

#include "mlx5/queues.h"

/* An entry has @room bytes of pointers. Where that is more than one, a false one ends the list. */
static inline void put_pointer(struct mlx5_wqe_data_seg *pointer, uint32_t room,
			       const struct message_buffer *buffer, uint32_t length)
{
	mlx5dv_set_data_seg(pointer, length, buffer->lkey, (uintptr_t)buffer->data);
	if (unlikely(room > sizeof(*pointer)))
		mlx5dv_set_data_seg(pointer + 1, 0, MLX5_INVALID_LKEY, 0);
}

static void publish(rte_be32_t *record, uint16_t posted)
{
	/* The card may read the entries as soon as it sees the record. */
	rte_io_wmb();
	*(volatile rte_be32_t *)record = rte_cpu_to_be_32(posted);
}

static void post_own(struct direct_qp *direct, struct message_buffer *const *buffers,
		     unsigned int count, uint32_t length)
{
	const struct mlx5dv_qp *queues = &direct->queues;

	for (unsigned int i = 0; i < count; i++) {
		size_t index = direct->receives++ & (queues->rq.wqe_cnt - 1);

		put_pointer((void *)((uint8_t *)queues->rq.buf + index * queues->rq.stride),
			    queues->rq.stride, buffers[i], length);
	}
	publish(&queues->dbrec[MLX5_RCV_DBR], direct->receives);
}

static void post_shared(struct direct_hub *direct, struct message_buffer *const *buffers,
			unsigned int count, uint32_t length)
{
	struct mlx5dv_srq *srq = &direct->srq;

	for (unsigned int i = 0; i < count; i++) {
		struct mlx5_wqe_srq_next_seg *entry = shared_entry(srq, srq->head);

		direct->buffer_of_entry[srq->head] = buffers[i];
		put_pointer((void *)(entry + 1), srq->stride - sizeof(*entry), buffers[i], length);
		srq->head = rte_be_to_cpu_16(entry->next_wqe_index);
	}
	direct->receives_posted += count;
	publish(srq->dbrec, direct->receives_posted);
}

int direct_post_receives(struct receive_queue *queue, struct message_buffer *const *buffers,
			 unsigned int count)
{
	if (queue->owner != NULL)
		post_own(direct_qp_of(queue->owner), buffers, count, queue->message_size);
	else
		post_shared(OWNER_OF(queue, struct direct_hub, hub.receives), buffers, count,
			    queue->message_size);
	return 0;
}

struct message_buffer *direct_take_shared(struct direct_hub *direct, uint16_t index)
{
	shared_entry(&direct->srq, direct->srq.tail)->next_wqe_index = rte_cpu_to_be_16(index);
	direct->srq.tail = index;
	return direct->buffer_of_entry[index];
}
