/* SPDX-License-Identifier: BSD-3-Clause */

/* The verbs driver: the data path through libibverbs' own calls, which suits any device. */

#include "verbs/verbs.h"

#include "verbs/card_qp.h"

/* A failed completion has no opcode, so `wr_id` says its kind. A receive's is its buffer. */
#define SEND_ID(number) ((uint64_t)(number) << 1 | 1)

static struct ibv_qp *create_qp(struct card_qp *card, struct ibv_qp_init_attr_ex *attributes)
{
	return ibv_create_qp_ex(card->device->context, attributes);
}

static void describe_bind(struct ibv_send_wr *wr, const struct key *key)
{
	wr->bind_mw.mw = key->window;
	wr->bind_mw.rkey = key->handle;
	wr->bind_mw.bind_info =
		(struct ibv_mw_bind_info){key->mr, key->offset, key->length, key->access};
}

static void describe(const struct card_qp *card, const struct send_request *request,
		     struct ibv_send_wr *wr)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[REQUEST_SEND] = IBV_WR_SEND,
		[REQUEST_SEND_INVALIDATE] = IBV_WR_SEND_WITH_INV,
		[REQUEST_WRITE] = IBV_WR_RDMA_WRITE,
		[REQUEST_READ] = IBV_WR_RDMA_READ,
		[REQUEST_BIND] = IBV_WR_BIND_MW,
		[REQUEST_INVALIDATE] = IBV_WR_LOCAL_INV,
	};

	wr->opcode = opcodes[request->kind];
	wr->num_sge = request->length > 0;
	wr->send_flags = request->signalled ? IBV_SEND_SIGNALED : 0;
	if (request->kind == REQUEST_SEND && card->solicits)
		wr->send_flags |= IBV_SEND_SOLICITED;
	if (request->kind != REQUEST_READ && request->length > 0 &&
	    request->length <= card->max_inline)
		wr->send_flags |= IBV_SEND_INLINE;
	if (request->kind == REQUEST_BIND) {
		describe_bind(wr, request->key);
	} else if (request->kind == REQUEST_WRITE || request->kind == REQUEST_READ) {
		wr->wr.rdma.remote_addr = request->offset;
		wr->wr.rdma.rkey = request->handle;
	} else if (request->kind != REQUEST_SEND) {
		wr->invalidate_rkey = request->handle;
	}
}

static int post_sends(struct card_qp *card, const struct send_request *requests, unsigned int count)
{
	struct ibv_send_wr wrs[SEND_DEPTH], *refused;
	struct ibv_sge pieces[SEND_DEPTH];
	int result;

	for (unsigned int i = 0; i < count; i++) {
		pieces[i] = (struct ibv_sge){(uintptr_t)requests[i].local, requests[i].length,
					     requests[i].lkey};
		wrs[i] = (struct ibv_send_wr){.wr_id = SEND_ID(card->posted + i),
					      .next = i + 1 < count ? &wrs[i + 1] : NULL,
					      .sg_list = &pieces[i]};
		describe(card, &requests[i], &wrs[i]);
	}
	result = ibv_post_send(card->queues, wrs, &refused);
	/* Providers read the old handle from the window, and leave it to us to note the new. */
	for (unsigned int i = 0; i < count; i++)
		if (requests[i].kind == REQUEST_BIND)
			requests[i].key->window->rkey = requests[i].handle;
	return -abs(result);
}

static int post_receives(struct receive_queue *queue, struct message_buffer *const *buffers,
			 unsigned int count)
{
	struct ibv_recv_wr wrs[SHARED_RECEIVE_BATCH], *refused;
	struct ibv_sge pieces[SHARED_RECEIVE_BATCH];

	for (unsigned int i = 0; i < count; i++) {
		pieces[i] = (struct ibv_sge){(uintptr_t)buffers[i]->data, queue->message_size,
					     buffers[i]->lkey};
		wrs[i] = (struct ibv_recv_wr){(uintptr_t)buffers[i],
					      i + 1 < count ? &wrs[i + 1] : NULL, &pieces[i], 1};
	}
	if (queue->owner != NULL)
		return -abs(ibv_post_recv(queue->owner->queues, wrs, &refused));
	return -abs(ibv_post_srq_recv(OWNER_OF(queue, struct hub, receives)->srq, wrs, &refused));
}

static unsigned int reap(struct hub *hub)
{
	struct ibv_wc completions[HUB_BURST];
	int count = ibv_poll_cq(hub->cq, HUB_BURST, completions);
	/* Soft-RoCE passes on the kernel's flag, whose value libibverbs has for something else. */
	unsigned int with_invalidate =
		IBV_WC_WITH_INV | (hub->device->is_soft_roce ? IBV_WC_IP_CSUM_OK : 0);

	if (unlikely(count < 0)) {
		device_fail(hub->device, "gave a completion that cannot be read");
		return 0;
	}
	for (const struct ibv_wc *wc = completions; wc < completions + count; wc++) {
		struct card_qp *card = hub_member(hub, wc->qp_num);
		bool invalidates = wc->status == IBV_WC_SUCCESS && (wc->wc_flags & with_invalidate);

		if (wc->wr_id & SEND_ID(0))
			hub_sent(card, (uint32_t)(wc->wr_id >> 1), wc->status);
		else
			hub_received(hub, card, (struct message_buffer *)wc->wr_id, wc->byte_len,
				     invalidates ? wc->invalidated_rkey : 0, wc->status);
	}
	return (unsigned int)count;
}

static void arm(struct hub *hub)
{
	if (ibv_req_notify_cq(hub->cq, 0) != 0)
		device_fail(hub->device, "has failed or was removed");
}

static const struct data_path verbs_path = {
	.name = "verbs",
	.hub_size = sizeof(struct hub),
	.qp_size = sizeof(struct card_qp),
	.create_qp = create_qp,
	.post_sends = post_sends,
	.post_receives = post_receives,
	.reap = reap,
	.arm = arm,
};

static void diagnose(const struct diagnosis *diagnosis)
{
	card_diagnose(&verbs_path, diagnosis);
	card_diagnose_ports(diagnosis);
}

static int listen_on(struct qp_setup *setup, struct rpcdp_error *error)
{
	return card_listen(&verbs_path, setup, error);
}

static int dial(struct qp_setup *setup, struct rpcdp_error *error)
{
	return card_dial(&verbs_path, setup, error);
}

static int prepare(struct qp_setup *setup, struct qp_identity *local, struct qp **qp,
		   struct rpcdp_error *error)
{
	return card_prepare(&verbs_path, setup, local, qp, error);
}

const struct driver verbs_driver = {
	.name = "verbs",
	.capabilities = CARD_CAPABILITIES,
	.inline_threshold = CARD_INLINE_THRESHOLD,
	.uses_ports = true,
	.before_eal = card_before_eal,
	.diagnose = diagnose,
	.listen = listen_on,
	.dial = dial,
	.prepare = prepare,
	.join = card_join,
};
