/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a send queue entry, which must be one that libmlx5 could have written. */

#include "parts.h"

/* The control segment. */
enum {
	OPCODE_MODIFIER = 0,
	POSITION = 1,
	OPCODE = 3,
	QP_NUMBER = 4,
	SEGMENT_COUNT = 7,
	RESERVED = 8,
	FLAGS = 11,
	KEY = 12,
};

const uint8_t *model_posted_block(const struct queue_pair *qp, uint16_t position)
{
	return qp->posted + position % qp->block_count * BLOCK;
}

/* At least 1 whatever the entry says, so that a walk over a corrupt queue ends. */
uint32_t model_blocks_at(const struct queue_pair *qp, uint16_t position)
{
	uint32_t size = model_posted_block(qp, position)[SEGMENT_COUNT] * SEGMENT;
	uint32_t blocks = (size + BLOCK - 1) / BLOCK;

	return size == 0 || size > ENTRY_MAX || blocks > (uint16_t)(qp->seen - position) ? 1
											 : blocks;
}

static const char *gather(const struct queue_pair *qp, struct request *request)
{
	const char *flaw = NULL;

	for (uint32_t i = 0; i < request->blocks; i++) {
		const uint8_t *block = model_posted_block(qp, (uint16_t)(qp->executed + i));

		if (memcmp(block, qp->ring + (block - qp->posted), BLOCK) != 0)
			flaw = "was overwritten before it had been executed";
		memcpy(request->bytes + i * BLOCK, block, BLOCK);
	}
	return flaw;
}

static const char *decode_control(const struct queue_pair *qp, struct request *request)
{
	const uint8_t *control = request->bytes;
	unsigned int fence = control[FLAGS] & ~(MLX5_WQE_CTRL_CQ_UPDATE | MLX5_WQE_CTRL_SOLICITED);

	request->signalled = control[FLAGS] & MLX5_WQE_CTRL_CQ_UPDATE;
	request->size = control[SEGMENT_COUNT] * SEGMENT;
	request->key = (uint32_t)load(control + KEY, 4);
	if (load(control + POSITION, 2) != qp->executed)
		return "has the wrong index";
	if (load(control + QP_NUMBER, 3) != qp->qp.qp_num)
		return "names another queue pair";
	if (request->size == 0 || request->size > request->blocks * BLOCK)
		return "has a size of 0, above the limit, or beyond the doorbell record";
	if (control[OPCODE_MODIFIER] != 0 || !is_all(control + RESERVED, FLAGS - RESERVED, 0))
		return "has reserved bytes that are not zero";
	if (fence == 0 && qp->follows_umr)
		return "follows a UMR entry without a fence";
	if (fence != 0 && fence != MLX5_WQE_CTRL_FENCE &&
	    (fence != MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE || !qp->follows_umr))
		return "has flags that do not belong";
	if (request->key != 0 && request->opcode != MLX5_OPCODE_SEND_INVAL &&
	    request->opcode != MLX5_OPCODE_UMR)
		return "has a key that its opcode does not use";
	return NULL;
}

/* An empty message has no data segment at all. */
static const char *decode_data(const struct queue_pair *qp, struct request *request,
			       uint32_t offset)
{
	const uint8_t *segment = request->bytes + offset;
	uint32_t room = request->size - offset, count;

	if (room == 0)
		return NULL;
	count = (uint32_t)load(segment, 4);
	request->length = count & ~(uint32_t)MLX5_INLINE_SEG;
	if (request->length == 0)
		return "has a data segment of length 0, which stands for 2 GiB";
	if (count == request->length) {
		request->lkey = (uint32_t)load(segment + 4, 4);
		request->local = load(segment + 8, 8);
		return room == SEGMENT ? NULL : "has more than one data segment";
	}
	request->inline_data = segment + INLINE_HEADER;
	if (request->opcode == MLX5_OPCODE_RDMA_READ)
		return "is an inline Read";
	if (request->length > qp->max_inline)
		return "has more inline data than its queue pair takes";
	if (room != (INLINE_HEADER + request->length + SEGMENT - 1) / SEGMENT * SEGMENT)
		return "has a size that does not suit its inline data";
	return NULL;
}

static const char *decode_body(const struct queue_pair *qp, struct request *request)
{
	const uint8_t *remote = request->bytes + SEGMENT;

	switch (request->opcode) {
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_INVAL:
		return decode_data(qp, request, SEGMENT);
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_READ:
		if (request->size < 2 * SEGMENT || load(remote + 12, 4) != 0)
			return "has no well-formed remote address";
		request->remote = load(remote, 8);
		request->rkey = (uint32_t)load(remote + 8, 4);
		return decode_data(qp, request, 2 * SEGMENT);
	case MLX5_OPCODE_UMR:
		return NULL;
	default:
		return "has an opcode that is not modelled";
	}
}

bool model_decode(const struct queue_pair *qp, struct request *request)
{
	const char *flaw;

	*request = (struct request){.opcode = model_posted_block(qp, qp->executed)[OPCODE],
				    .blocks = model_blocks_at(qp, qp->executed)};
	flaw = gather(qp, request);
	if (flaw == NULL)
		flaw = decode_control(qp, request);
	if (flaw == NULL)
		flaw = decode_body(qp, request);
	if (flaw != NULL)
		model_fault("QP %#x: the entry at %u, of opcode %#x, %s", qp->qp.qp_num,
			    qp->executed, request->opcode, flaw);
	return flaw == NULL;
}
