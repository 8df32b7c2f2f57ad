/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing send queue entries, and ringing the doorbell. */

#include "core/copy.h"
#include "mlx5/queues.h"

/* A window is one piece of one registration, in a list that is padded to a whole block. */
#define BIND_LIST_SEGMENTS (BLOCK_SIZE / SEGMENT_SIZE)
#define NO_QUEUE_PAIR QP_NUMBER_MASK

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

static __rte_noinline void copy_around(struct ring ring, uint8_t *to, const uint8_t *from,
				       uint32_t length)
{
	uint32_t before_end = RTE_MIN(length, (uint32_t)(ring.start + ring.size - to));

	memcpy(to, from, before_end);
	memcpy(ring.start, from + before_end, length - before_end);
}

/* @segment is in the entry's first block. Returns how many segments the data takes. */
static __rte_always_inline uint32_t put_data(struct ring ring, uint8_t *segment,
					     const struct send_request *request,
					     uint32_t max_inline)
{
	uint32_t length = request->length;
	uint8_t *bytes = segment + sizeof(struct mlx5_wqe_inl_data_seg);

	/* In a pointer, a length of 0 would mean 2 GiB. */
	if (unlikely(length == 0))
		return 0;
	if (length > max_inline) {
		mlx5dv_set_data_seg((void *)segment, length, request->lkey,
				    (uintptr_t)request->local);
		return 1;
	}
	*(rte_be32_t *)(void *)segment = rte_cpu_to_be_32(length | MLX5_INLINE_SEG);
	if (likely(bytes + length <= ring.start + ring.size))
		copy_bytes(bytes, request->local, length);
	else
		copy_around(ring, bytes, request->local, length);
	return (sizeof(struct mlx5_wqe_inl_data_seg) + length + SEGMENT_SIZE - 1) / SEGMENT_SIZE;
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
		context->start_addr = piece->address = rte_cpu_to_be_64((uintptr_t)binding->start);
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
	uint8_t opcode, segments;
	/* The key that it changes or invalidates. */
	uint32_t handle;
};

static __rte_noinline struct entry_body put_other(const struct direct_qp *direct, struct ring ring,
						  uint32_t block,
						  const struct send_request *request)
{
	uint8_t *second = block_at(ring, block) + SEGMENT_SIZE;
	uint32_t max_inline = direct->card.max_inline, earlier;

	switch (request->kind) {
	case REQUEST_SEND_INVALIDATE:
		return (struct entry_body){MLX5_OPCODE_SEND_INVAL,
					   put_data(ring, second, request, max_inline),
					   request->handle};
	case REQUEST_WRITE:
		put_remote(second, request);
		return (struct entry_body){
			MLX5_OPCODE_RDMA_WRITE,
			1 + put_data(ring, second + SEGMENT_SIZE, request, max_inline), 0};
	case REQUEST_READ:
		put_remote(second, request);
		return (struct entry_body){MLX5_OPCODE_RDMA_READ,
					   1 + put_data(ring, second + SEGMENT_SIZE, request, 0),
					   0};
	case REQUEST_BIND:
		earlier = request->key->window->rkey;
		request->key->window->rkey = request->handle;
		return (struct entry_body){
			MLX5_OPCODE_UMR,
			put_key_change(ring, block, direct->card.number, request->key), earlier};
	default:
		return (struct entry_body){MLX5_OPCODE_UMR,
					   put_key_change(ring, block, direct->card.number, NULL),
					   request->handle};
	}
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
	uint32_t block = direct->blocks, last = block, number = card->posted;
	uint8_t fence = direct->fence;

	for (const struct send_request *request = requests; request < requests + count; request++) {
		rte_be32_t *control = (void *)block_at(ring, block);
		struct entry_body body = {.opcode = MLX5_OPCODE_SEND};

		if (likely(request->kind == REQUEST_SEND))
			body.segments = put_data(ring, (uint8_t *)control + SEGMENT_SIZE, request,
						 card->max_inline);
		else
			body = put_other(direct, ring, block, request);
		/* A `struct mlx5_wqe_ctrl_seg`, in words, so that its reserved bytes are zeroed
		 * too. */
		control[0] = rte_cpu_to_be_32((block & UINT16_MAX) << 8 | body.opcode);
		control[1] = rte_cpu_to_be_32(card->number << 8 | (1 + body.segments));
		control[2] = rte_cpu_to_be_32(fence |
					      (request->signalled ? MLX5_WQE_CTRL_CQ_UPDATE : 0));
		control[3] = rte_cpu_to_be_32(body.handle);
		fence = body.opcode == MLX5_OPCODE_UMR ? MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE : 0;
		direct->request_at[block % BLOCKS_IN_FLIGHT] = (uint8_t)number++;
		last = block;
		block += 1 + body.segments / (BLOCK_SIZE / SEGMENT_SIZE);
	}
	direct->fence = fence;
	direct->blocks = (uint16_t)block;
	/* libmlx5 never hands over an entry that is only its first segment, so neither do we. */
	ring_doorbell(direct, ring, last,
		      count == 1 &&
			      (requests->length > 0 || requests->kind > REQUEST_SEND_INVALIDATE));
	return 0;
}
