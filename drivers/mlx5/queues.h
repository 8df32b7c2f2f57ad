/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MLX5_QUEUES_H
#define RPCDP_MLX5_QUEUES_H

/*
 * The queues as the card sees them. libmlx5 makes them and is never asked to post or poll, since it
 * would not know where we are in them. The layouts are <infiniband/mlx5dv.h>'s, all big-endian.
 */

#include <infiniband/mlx5dv.h>

#include <rte_atomic.h>
#include <rte_byteorder.h>

#include "verbs/card_qp.h"

/* A send queue entry is up to four blocks of 64 bytes, made of segments of 16. */
#define SEGMENT_SIZE 16U
#define BLOCK_SIZE 64U
#define ENTRY_BLOCKS_MAX 4U
/* Blocks that requests in flight can take up. A power of two. */
#define BLOCKS_IN_FLIGHT (SEND_DEPTH * ENTRY_BLOCKS_MAX)
#define QP_NUMBER_MASK 0xffffffU

struct direct_hub {
	struct hub hub;
	struct mlx5dv_cq cq;
	/* Completions taken, and events taken. */
	uint32_t consumed, events;

	/* Gives the members one doorbell register that no other thread writes. May be NULL. */
	struct ibv_td *thread_domain;
	struct ibv_pd *parent_domain;
	/* The register has two halves, which take turns. */
	uint32_t register_offset;

	/* The shared queue is a linked list, from `head` to `tail`; the card may finish in any
	 * order. */
	struct mlx5dv_srq srq;
	uint16_t receives_posted;
	struct message_buffer **buffer_of_entry;
};

struct direct_qp {
	struct card_qp card;
	struct mlx5dv_qp queues;
	/* Blocks, and receives, that have been written. The card counts both in 16 bits. */
	uint16_t blocks, receives;
	/* What the next entry must have, so as not to overtake a change to a key. */
	uint8_t fence;
	/* What every Send has, as its entry holds it. */
	rte_be32_t send_flags;
	/* The low byte of the number of the request that starts at each block. */
	uint8_t request_at[BLOCKS_IN_FLIGHT];
};

static inline struct direct_hub *direct_hub_of(struct hub *hub)
{
	return OWNER_OF(hub, struct direct_hub, hub);
}

static inline struct direct_qp *direct_qp_of(struct card_qp *card)
{
	return OWNER_OF(card, struct direct_qp, card);
}

static inline struct mlx5_wqe_srq_next_seg *shared_entry(const struct mlx5dv_srq *srq,
							 uint32_t index)
{
	return (void *)((uint8_t *)srq->buf + (size_t)index * srq->stride);
}

/* The operations of `struct data_path`: send_queue.c, receive_queue.c and completion_queue.c. */
int direct_post_sends(struct card_qp *card, const struct send_request *requests,
		      unsigned int count);
int direct_post_receives(struct receive_queue *queue, struct message_buffer *const *buffers,
			 unsigned int count);
unsigned int direct_reap(struct hub *hub);
void direct_arm(struct hub *hub);
void direct_woken(struct hub *hub);

/* Returns a finished entry of the shared queue to its list, and gives the buffer that it had. */
struct message_buffer *direct_take_shared(struct direct_hub *direct, uint16_t index);

#endif
