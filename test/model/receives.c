/* SPDX-License-Identifier: BSD-3-Clause */

/* Receive queues, own and shared, and the delivery of a Send. An entry has one buffer. */

#include "parts.h"

/* A shared queue's entry starts with a segment that has only the next one's index. */
#define NEXT_INDEX 2

struct receive {
	uint16_t index;
	uint32_t length, lkey;
	uint64_t address;
};

void model_receives_init(struct receives *receives, const struct domain *domain, uint32_t count,
			 bool linked, const __be32 *record)
{
	uint32_t stride = linked ? 2 * SEGMENT : SEGMENT;

	*receives = (struct receives){.domain = domain,
				      .linked = linked,
				      .ring = model_alloc((size_t)count * stride),
				      .posted = model_alloc((size_t)count * stride),
				      .owned = model_alloc(count * sizeof(bool)),
				      .order = model_alloc(count * sizeof(uint16_t)),
				      .record = record,
				      .count = count,
				      .stride = stride};
}

void model_receives_fini(struct receives *receives)
{
	free(receives->ring);
	free(receives->posted);
	free(receives->owned);
	free(receives->order);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *size = &srq_init_attr->attr;
	struct shared_queue *srq;
	uint32_t count;

	if (size->max_wr == 0 || size->max_wr >= QUEUE_MAX || size->max_sge > 1)
		return refuse(EINVAL);
	srq = model_create(KIND_SRQ, sizeof(*srq));
	if (srq == NULL)
		return NULL;
	/* If there is room, libmlx5 keeps as many entries again, in a list of their own. */
	count = power_of_two_from(size->max_wr * (2 * size->max_wr + 1 < QUEUE_MAX ? 2 : 1) + 1);
	srq->tail = power_of_two_from(size->max_wr + 1) - 1;
	model_receives_init(&srq->receives, (struct domain *)pd, count, true, &srq->record);
	for (uint32_t i = 0; i < count - 1; i++)
		if (i != srq->tail)
			store(srq->receives.ring + i * srq->receives.stride + NEXT_INDEX, 2, i + 1);
	srq->srq = (struct ibv_srq){
		.context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
	size->max_wr = srq->tail;
	size->max_sge = 1;
	model_use(srq, pd);
	return &srq->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	if (model_is_in_use(srq))
		return EBUSY;
	model_receives_fini(&((struct shared_queue *)srq)->receives);
	return model_destroy(srq);
}

static const char *take_over_next(struct receives *receives)
{
	uint32_t index = receives->next_index;
	const uint8_t *entry;

	if (index >= receives->count)
		return "is linked to an entry that does not exist";
	if (receives->owned[index])
		return "was given an entry that it still has";
	entry = memcpy(receives->posted + index * receives->stride,
		       receives->ring + index * receives->stride, receives->stride);
	if (receives->linked && (!is_all(entry, NEXT_INDEX, 0) ||
				 !is_all(entry + NEXT_INDEX + 2, SEGMENT - NEXT_INDEX - 2, 0)))
		return "has reserved bytes that are not zero";
	receives->owned[index] = true;
	receives->order[receives->seen++ % receives->count] = (uint16_t)index;
	receives->next_index = receives->linked ? (uint32_t)load(entry + NEXT_INDEX, 2)
						: (index + 1) % receives->count;
	return NULL;
}

bool model_has_receive(struct receives *receives)
{
	uint32_t record = be32toh(*receives->record);
	const char *flaw = record > UINT16_MAX ? "has a record of more than 16 bits" : NULL;

	while (flaw == NULL && receives->seen != record)
		flaw = take_over_next(receives);
	if (flaw != NULL)
		model_fault("%s receive queue %s", receives->linked ? "a shared" : "a QP's", flaw);
	return receives->consumed != receives->seen;
}

static struct receive consume(struct receives *receives)
{
	uint16_t counter = receives->consumed++, index = receives->order[counter % receives->count];
	const uint8_t *entry = receives->posted + index * receives->stride;
	const uint8_t *buffer = entry + receives->stride - SEGMENT;

	if (memcmp(entry, receives->ring + index * receives->stride, receives->stride) != 0)
		model_fault("receive entry %u was changed while the card had it", index);
	receives->owned[index] = false;
	return (struct receive){.index = receives->linked ? index : counter,
				.length = (uint32_t)load(buffer, 4),
				.lkey = (uint32_t)load(buffer + 4, 4),
				.address = load(buffer + 8, 8)};
}

static void fail_receive(struct queue_pair *qp, uint16_t index, uint8_t syndrome)
{
	model_complete(qp->qp.recv_cq, qp,
		       (struct completion){
			       .opcode = MLX5_CQE_RESP_ERR, .syndrome = syndrome, .index = index});
	model_stop(qp);
}

int model_deliver(struct queue_pair *qp, const struct request *request, const uint8_t *data)
{
	bool invalidates = request->opcode == MLX5_OPCODE_SEND_INVAL;
	struct receive receive = consume(qp->receives);
	uint8_t *buffer = model_local_memory(qp->receives->domain, receive.lkey, receive.address,
					     receive.length, IBV_ACCESS_LOCAL_WRITE);

	/* A length of 0 stands for 2 GiB. */
	if (buffer == NULL || receive.length == 0) {
		model_fault("QP %#x: receive %u is not in writable, registered memory",
			    qp->qp.qp_num, receive.index);
		fail_receive(qp, receive.index, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
		return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
	}
	if (request->length > receive.length) {
		fail_receive(qp, receive.index, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
		return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
	}
	if (request->length > 0)
		memmove(buffer, data, request->length);
	if (invalidates && !model_invalidate_for_peer(qp, request->key)) {
		fail_receive(qp, receive.index, MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR);
		return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	}
	model_complete(qp->qp.recv_cq, qp,
		       (struct completion){.opcode = invalidates ? MLX5_CQE_RESP_SEND_INV
								 : MLX5_CQE_RESP_SEND,
					   .index = receive.index,
					   .length = request->length,
					   .invalidated = request->key});
	model_counters.shared_receives += qp->receives->linked;
	model_counters.own_receives += !qp->receives->linked;
	return DONE;
}

/* A shared queue's receives stay for its other members. */
unsigned int model_flush_receives(struct queue_pair *qp)
{
	unsigned int count = 0;

	for (; qp->qp.srq == NULL && model_has_receive(qp->receives); count++)
		fail_receive(qp, consume(qp->receives).index, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return count;
}
