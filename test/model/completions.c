/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues: writing their entries, and the events that arming asks for. */

#include "parts.h"

#define INDEX_MASK 0xffffffU
#define SEQUENCE_SHIFT 28
/* The request's record holds this once it has been read, so that any new request shows. */
#define NO_REQUEST UINT32_MAX
/* Fills the fields that have no meaning, so that a driver cannot rely on them. */
#define JUNK 0xa5

enum { CONSUMER_RECORD, ARM_RECORD };

/* In the last 64 bytes of an entry. */
enum {
	CQE_INVALIDATED = 36,
	CQE_LENGTH = 44,
	CQE_SYNDROME = 55,
	CQE_REQUEST_OPCODE = 56,
	CQE_QP = 57,
	CQE_INDEX = 60,
	CQE_OPCODE_AND_OWNER = 63,
};

struct channel {
	struct ibv_comp_channel channel;
	struct event_queue queue;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = model_create(KIND_CHANNEL, sizeof(*channel));

	if (channel == NULL)
		return NULL;
	if (model_events_open(&channel->queue) < 0) {
		model_destroy(channel);
		return NULL;
	}
	channel->channel = (struct ibv_comp_channel){.context = context, .fd = channel->queue.fd};
	model_use(channel, context_of(context));
	return &channel->channel;
}

static struct event_queue *queue_of(struct ibv_comp_channel *channel)
{
	return &((struct channel *)channel)->queue;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	if (model_is_in_use(channel))
		return EBUSY;
	model_events_close(queue_of(channel));
	return model_destroy(channel);
}

static uint8_t *entry_at(const struct completion_queue *cq, uint32_t position)
{
	return cq->ring + (size_t)(position % cq->count + 1) * cq->stride - BLOCK;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct completion_queue *cq;

	if (cqe <= 0 || cqe > COMPLETIONS_MAX || comp_vector < 0 ||
	    comp_vector >= context->num_comp_vectors)
		return refuse(EINVAL);
	cq = model_create(KIND_CQ, sizeof(*cq));
	if (cq == NULL)
		return NULL;
	cq->count = power_of_two_from((uint32_t)cqe + 1);
	cq->stride = model_knobs.wide_completions ? 2 * BLOCK : BLOCK;
	cq->number = ++model_state.serial & INDEX_MASK;
	cq->ring = model_alloc((size_t)cq->count * cq->stride);
	for (uint32_t i = 0; i < cq->count; i++)
		entry_at(cq, i)[CQE_OPCODE_AND_OWNER] = MLX5_CQE_INVALID << 4;
	cq->records[ARM_RECORD] = NO_REQUEST;
	cq->cq = (struct ibv_cq){.context = context,
				 .channel = channel,
				 .cq_context = cq_context,
				 .cqe = (int)cq->count - 1};
	model_use(cq, context_of(context));
	model_use(cq, channel);
	LIST_INSERT_HEAD(&context_of(context)->cqs, cq, in_context);
	return &cq->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct completion_queue *own = (struct completion_queue *)cq;

	if (model_is_in_use(cq))
		return EBUSY;
	if (own->events_acknowledged != own->events_taken)
		model_fault("CQ %#x was destroyed with events to acknowledge", own->number);
	model_take_arming(context_of(cq->context));
	if (cq->channel != NULL)
		model_events_drop(queue_of(cq->channel), cq);
	LIST_REMOVE(own, in_context);
	free(own->ring);
	return model_destroy(cq);
}

static void raise_event(struct completion_queue *cq)
{
	cq->armed = false;
	cq->events_raised++;
	model_counters.completion_events++;
	if (cq->cq.channel != NULL)
		model_events_raise(queue_of(cq->cq.channel), cq, 0);
}

void model_complete(struct ibv_cq *cq, const struct queue_pair *qp, struct completion completion)
{
	struct completion_queue *own = (struct completion_queue *)cq;
	uint32_t consumed = be32toh(own->records[CONSUMER_RECORD]);
	uint8_t *entry = entry_at(own, own->produced);

	if (consumed > INDEX_MASK || ((own->produced - consumed) & INDEX_MASK) >= own->count) {
		model_fault(
			"CQ %#x overran: it has %u entries, %u were written, its record says %u",
			own->number, own->count, own->produced, consumed);
		return;
	}
	memset(entry + BLOCK - own->stride, JUNK, own->stride);
	if (completion.syndrome != 0)
		entry[CQE_SYNDROME] = completion.syndrome;
	else if (completion.opcode != MLX5_CQE_REQ ||
		 completion.request_opcode == MLX5_OPCODE_RDMA_READ)
		store(entry + CQE_LENGTH, 4, completion.length);
	if (completion.opcode == MLX5_CQE_RESP_SEND_INV)
		store(entry + CQE_INVALIDATED, 4, completion.invalidated);
	if (completion.opcode == MLX5_CQE_REQ || completion.opcode == MLX5_CQE_REQ_ERR)
		entry[CQE_REQUEST_OPCODE] = completion.request_opcode;
	store(entry + CQE_QP, 3, qp->qp.qp_num);
	store(entry + CQE_INDEX, 2, completion.index);
	entry[CQE_OPCODE_AND_OWNER] =
		(uint8_t)(completion.opcode << 4 | own->produced / own->count % 2);
	own->produced++;
	model_counters.error_completions += completion.syndrome != 0;
	if (own->armed)
		raise_event(own);
}

static void arm(struct completion_queue *cq, uint32_t request)
{
	uint32_t unread = (cq->produced - request) & INDEX_MASK;

	/* The card would take a wrong sequence number for a repeat, and stay silent. */
	if ((request & ~INDEX_MASK) != cq->events_taken % 4 << SEQUENCE_SHIFT)
		model_fault("CQ %#x was armed with %#x after %u events", cq->number, request,
			    cq->events_taken);
	else if (unread > cq->count)
		model_fault("CQ %#x was armed at %u, and has written %u entries", cq->number,
			    request & INDEX_MASK, cq->produced);
	else if (cq->events_raised != cq->events_taken)
		return;
	else if (unread > 0)
		raise_event(cq);
	else
		cq->armed = true;
}

/* A context's queues share one doorbell, so only the last to ring can be compared with it. */
void model_take_arming(struct context *context)
{
	uint8_t *doorbell = context->arm_page + MLX5_CQ_DOORBELL;
	bool requested = false, matched = false;
	struct completion_queue *cq;

	if (model_state.removed)
		return;
	LIST_FOREACH(cq, &context->cqs, in_context) {
		uint32_t request = be32toh(cq->records[ARM_RECORD]);

		if (request == NO_REQUEST)
			continue;
		cq->records[ARM_RECORD] = NO_REQUEST;
		requested = true;
		matched |= load(doorbell, 4) == request && load(doorbell + 4, 4) == cq->number;
		arm(cq, request);
	}
	if (!requested && is_all(context->arm_page, sizeof(context->arm_page), UNWRITTEN))
		return;
	if (!matched)
		model_fault("the arming doorbell agrees with no CQ's record");
	memset(context->arm_page, UNWRITTEN, sizeof(context->arm_page));
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct completion_queue *own;
	struct event *event;

	/* A request made before this event is judged by the sequence number before it. */
	model_take_arming(context_of(channel->context));
	event = model_events_take(queue_of(channel), NULL);
	if (event == NULL)
		return fail(model_state.removed ? EIO : EAGAIN);
	own = event->subject;
	free(event);
	own->events_taken++;
	*cq = &own->cq;
	*cq_context = own->cq.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	((struct completion_queue *)cq)->events_acknowledged += nevents;
}
