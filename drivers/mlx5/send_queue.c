/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing send queue entries, and ringing the doorbell. */

#include "core/copy.h"
#include "mlx5/queues.h"

/* A window is one piece of one registration, in a list that is padded to a whole block. */
#define BIND_LIST_SEGMENTS (BLOCK_SIZE / SEGMENT_SIZE)
#define NO_QUEUE_PAIR QP_NUMBER_MASK

_Static_assert(REQUEST_SEND == 0 && INLINE_MAX <= COPY_SHORT_MAX, "the tuned path relies on these");
_Static_assert(sizeof(struct mlx5_wqe_ctrl_seg) == SEGMENT_SIZE, "one segment");
_Static_assert(sizeof(struct mlx5_wqe_umr_ctrl_seg) == BLOCK_SIZE - SEGMENT_SIZE, "ends a block");
_Static_assert(sizeof(struct mlx5_wqe_mkey_context_seg) == BLOCK_SIZE, "one block");
_Static_assert(2 * SEGMENT_SIZE + sizeof(uint32_t) + INLINE_MAX <= ENTRY_BLOCKS_MAX * BLOCK_SIZE,
	       "an inline Write fits an entry");

/* An entry may run over the end of the ring, and goes on at its start. */
struct ring {
	uint8_t *start;
	uint32_t size;
};

static __rte_always_inline uint8_t *block_at(struct ring ring, uint32_t index)
{
	return ring.start + ((index * BLOCK_SIZE) & (ring.size - 1));
}

/* Returns how many segments it and the bytes after it take. */
static __rte_always_inline uint32_t put_inline_length(uint8_t *segment, uint32_t length)
{
	*(rte_be32_t *)(void *)segment = rte_cpu_to_be_32(length | MLX5_INLINE_SEG);
	return ((uint32_t)sizeof(struct mlx5_wqe_inl_data_seg) + length + SEGMENT_SIZE - 1) /
	       SEGMENT_SIZE;
}

/* @segment is in the entry's first block. Returns how many segments the data takes. */
static uint32_t put_data(struct ring ring, uint8_t *segment, const struct send_request *request,
			 uint32_t max_inline)
{
	uint8_t *bytes = segment + sizeof(struct mlx5_wqe_inl_data_seg);
	uint32_t length = request->length,
		 before_end = RTE_MIN(length, (uint32_t)(ring.start + ring.size - bytes));

	/* In a pointer, a length of 0 would mean 2 GiB. */
	if (length == 0)
		return 0;
	if (length > max_inline) {
		mlx5dv_set_data_seg((void *)segment, length, request->lkey,
				    (uintptr_t)request->local);
		return 1;
	}
	copy_short(bytes, request->local, before_end);
	copy_short(ring.start, (const uint8_t *)request->local + before_end, length - before_end);
	return put_inline_length(segment, length);
}

static void put_remote(uint8_t *segment, const struct send_request *request)
{
	*(struct mlx5_wqe_raddr_seg *)(void *)segment =
		(struct mlx5_wqe_raddr_seg){.raddr = rte_cpu_to_be_64(request->offset),
					    .rkey = rte_cpu_to_be_32(request->handle)};
}

static uint8_t window_access(unsigned int access)
{
	return ((access & IBV_ACCESS_REMOTE_READ) ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ
						  : 0) |
	       ((access & IBV_ACCESS_REMOTE_WRITE) ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE
						   : 0);
}

/*
 * A UMR entry rewrites those fields of a key that its mask names. A bind asks that the window be
 * free, and an invalidation that it be this queue pair's. Returns its segments after the first.
 */
static uint32_t put_key_change(struct ring ring, uint32_t block, uint32_t qp_number,
			       const struct key *binding)
{
	struct mlx5_wqe_umr_ctrl_seg control = {.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE |
							 MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET};
	struct mlx5_wqe_mkey_context_seg *context =
		memset(block_at(ring, block + 1), 0, BLOCK_SIZE);
	uint64_t mask = MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN;
	uint32_t segments = (sizeof(control) + sizeof(*context)) / SEGMENT_SIZE;

	if (binding == NULL) {
		control.flags |= MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN;
		context->free = MLX5_WQE_MKEY_CONTEXT_FREE;
		context->qpn_mkey = rte_cpu_to_be_32(NO_QUEUE_PAIR << 8);
	} else {
		struct mlx5_wqe_umr_klm_seg *piece =
			memset(block_at(ring, block + 2), 0, BLOCK_SIZE);

		control.flags |= MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE;
		control.klm_octowords = rte_cpu_to_be_16(BIND_LIST_SEGMENTS);
		mask |= MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC;
		context->access_flags = window_access(binding->access);
		context->qpn_mkey =
			rte_cpu_to_be_32(qp_number << 8 | (binding->handle & UINT8_MAX));
		context->start_addr = piece->address = rte_cpu_to_be_64(binding->offset);
		context->len = rte_cpu_to_be_64(binding->length);
		piece->byte_count = rte_cpu_to_be_32(binding->length);
		piece->mkey = rte_cpu_to_be_32(binding->mr->lkey);
		segments += BIND_LIST_SEGMENTS;
	}
	control.mkey_mask = rte_cpu_to_be_64(mask);
	memcpy(block_at(ring, block) + SEGMENT_SIZE, &control, sizeof(control));
	return segments;
}

/* What the first segment says of the rest. */
struct entry_body {
	uint32_t opcode, segments;
	/* The key that it changes or invalidates. */
	uint32_t handle;
};

static struct entry_body put_body(const struct card_qp *card, struct ring ring, uint32_t block,
				  const struct send_request *request)
{
	uint8_t *second = block_at(ring, block) + SEGMENT_SIZE, *third = second + SEGMENT_SIZE;
	uint32_t earlier;

	switch (request->kind) {
	case REQUEST_SEND:
		return (struct entry_body){MLX5_OPCODE_SEND,
					   put_data(ring, second, request, card->max_inline), 0};
	case REQUEST_SEND_INVALIDATE:
		return (struct entry_body){MLX5_OPCODE_SEND_INVAL,
					   put_data(ring, second, request, card->max_inline),
					   request->handle};
	case REQUEST_WRITE:
		put_remote(second, request);
		return (struct entry_body){MLX5_OPCODE_RDMA_WRITE,
					   1 + put_data(ring, third, request, card->max_inline), 0};
	case REQUEST_READ:
		put_remote(second, request);
		return (struct entry_body){MLX5_OPCODE_RDMA_READ,
					   1 + put_data(ring, third, request, 0), 0};
	case REQUEST_BIND:
		earlier = request->key->window->rkey;
		request->key->window->rkey = request->handle;
		return (struct entry_body){MLX5_OPCODE_UMR,
					   put_key_change(ring, block, card->number, request->key),
					   earlier};
	default:
		return (struct entry_body){MLX5_OPCODE_UMR,
					   put_key_change(ring, block, card->number, NULL),
					   request->handle};
	}
}

/* A `struct mlx5_wqe_ctrl_seg`, in words, so that its reserved bytes are zeroed too. Returns the
 * entry's blocks. */
static __rte_always_inline uint32_t put_control(uint8_t *entry, uint16_t block, uint32_t qp_number,
						uint32_t flags, struct entry_body body)
{
	rte_be32_t *control = (void *)entry;

	control[0] = rte_cpu_to_be_32((uint32_t)block << 8 | body.opcode);
	control[1] = rte_cpu_to_be_32((qp_number << 8) + 1 + body.segments);
	control[2] = rte_cpu_to_be_32(flags);
	control[3] = rte_cpu_to_be_32(body.handle);
	return 1 + body.segments / (BLOCK_SIZE / SEGMENT_SIZE);
}

/* Any request, at `blocks`. */
static __rte_noinline void put_entry(struct direct_qp *direct, struct ring ring,
				     const struct send_request *request)
{
	uint16_t block = direct->blocks;
	struct entry_body body = put_body(&direct->card, ring, block, request);
	uint32_t flags = direct->fence | (request->signalled ? MLX5_WQE_CTRL_CQ_UPDATE : 0);

	if (request->kind == REQUEST_SEND)
		flags |= rte_be_to_cpu_32(direct->send_flags);
	direct->blocks +=
		put_control(block_at(ring, block), block, direct->card.number, flags, body);
	direct->fence = body.opcode == MLX5_OPCODE_UMR ? MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE : 0;
}

/* The tuned path: an unsignalled inline Send that needs no fence, and is not near the ring's end.
 */
static __rte_always_inline bool put_small_send(struct direct_qp *direct, struct ring ring,
					       const struct send_request *request)
{
	uint16_t block = direct->blocks;
	uint32_t offset = (block * BLOCK_SIZE) & (ring.size - 1), length = request->length;
	uint8_t *entry = ring.start + offset;

	if (unlikely((request->kind | request->signalled | direct->fence) != REQUEST_SEND ||
		     length - 1 >= direct->card.max_inline ||
		     offset + ENTRY_BLOCKS_MAX * BLOCK_SIZE > ring.size))
		return false;
	direct->blocks =
		block +
		put_control(entry, block, direct->card.number, rte_be_to_cpu_32(direct->send_flags),
			    (struct entry_body){MLX5_OPCODE_SEND,
						put_inline_length(entry + SEGMENT_SIZE, length),
						0});
	copy_short(entry + SEGMENT_SIZE + sizeof(struct mlx5_wqe_inl_data_seg), request->local,
		   length);
	return true;
}

/* Whole blocks, in order, in stores that the CPU can combine into one write each. */
static void copy_to_register(volatile uint64_t *to, struct ring ring, uint32_t block,
			     uint32_t blocks)
{
	for (; blocks > 0; blocks--, block++, to += BLOCK_SIZE / sizeof(*to)) {
		const uint64_t *from = (const void *)block_at(ring, block);

#pragma GCC unroll 8
		for (unsigned int i = 0; i < BLOCK_SIZE / sizeof(*to); i++)
			to[i] = from[i];
	}
}

/* @last is the first block of the latest entry. BlueFlame hands a lone entry over with the ring. */
static __rte_always_inline void ring_doorbell(struct direct_qp *direct, struct ring ring,
					      uint32_t last, bool is_alone)
{
	struct direct_hub *hub = direct_hub_of(direct->card.hub);
	uint32_t blocks = (uint16_t)(direct->blocks - last), half = direct->queues.bf.size;
	volatile uint64_t *to = (void *)((uint8_t *)direct->queues.bf.reg + hub->register_offset);

	/* The card may read the entries as soon as it sees the record. */
	rte_io_wmb();
	*(volatile rte_be32_t *)&direct->queues.dbrec[MLX5_SND_DBR] =
		rte_cpu_to_be_32(direct->blocks);
	/* The register is write-combining memory, whose stores could pass the record's. */
	rte_wmb();
	if (is_alone && blocks * BLOCK_SIZE <= half)
		copy_to_register(to, ring, last, blocks);
	else
		*to = *(const uint64_t *)(const void *)block_at(ring, last);
	/* Pushes them out of the CPU, where they might otherwise wait. */
	rte_wmb();
	hub->register_offset ^= half;
}

int direct_post_sends(struct card_qp *card, const struct send_request *requests, unsigned int count)
{
	struct direct_qp *direct = direct_qp_of(card);
	const struct ring ring = {direct->queues.sq.buf, direct->queues.sq.wqe_cnt * BLOCK_SIZE};
	uint8_t number = (uint8_t)card->posted;
	uint16_t last = 0;

	for (const struct send_request *request = requests; request < requests + count; request++) {
		last = direct->blocks;
		direct->request_at[last % BLOCKS_IN_FLIGHT] = number++;
		if (!put_small_send(direct, ring, request))
			put_entry(direct, ring, request);
	}
	/* libmlx5 never hands over an entry that is only its first segment, so neither do we. */
	ring_doorbell(direct, ring, last,
		      count == 1 &&
			      (requests->length > 0 || requests->kind > REQUEST_SEND_INVALIDATE));
	return 0;
}
