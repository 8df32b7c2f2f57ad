/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/attempt.h"

#include "core/error.h"
#include "core/tcp.h"

/* Reads that we answer at once, if the device can: Linux's NFS server uses all that it is given. */
#define READS_IN_MAX 128

static int move_to(struct attempt *attempt, enum ibv_qp_state state, struct rpcdp_error *error)
{
	struct ibv_qp_attr attributes = {.qp_state = state};
	struct card_qp *card = attempt->card;
	int mask, result;

	if (rdma_init_qp_attr(attempt->id, &attributes, &mask) < 0)
		return error_set_system(error, -errno, "cannot set up the queue pair");
	/* The connection manager's own pause is 655 ms, and its depths are the peer's wishes. */
	attributes.min_rnr_timer = RNR_TIMER_640_US;
	attributes.max_rd_atomic = (uint8_t)card->qp.read_depth;
	attributes.max_dest_rd_atomic =
		RTE_MIN(attributes.max_dest_rd_atomic, card->device->limits.max_qp_rd_atom);
	result = -ibv_modify_qp(card->queues, &attributes, mask);
	return result < 0 ? error_set_system(error, result, "cannot set up the queue pair") : 0;
}

int attempt_build(struct attempt *attempt, bool accepted,
		  void (*enlisted)(void *attempt, const struct rpcdp_error *error),
		  struct rpcdp_error *error)
{
	struct qp_setup *setup = attempt->setup;
	struct card_qp *card = card_qp_create(attempt->path, attempt->cards,
					      attempt->id->verbs->device, setup, accepted, error);

	if (card == NULL)
		return error->code;
	attempt->card = card;
	attempt_name_peer(attempt, card->qp.peer_name);
	card->qp.read_depth =
		RTE_MIN(setup->read_depth, (unsigned int)card->device->limits.max_qp_init_rd_atom);
	if (move_to(attempt, IBV_QPS_INIT, error) < 0)
		return error->code;
	card_qp_enlist(card, enlisted, attempt);
	return 0;
}

struct rdma_conn_param attempt_offer(struct attempt *attempt, const struct rdma_conn_param *peer)
{
	const struct card_qp *card = attempt->card;
	struct qp_setup *setup = attempt->setup;
	int reads_in = RTE_MIN(card->device->limits.max_qp_rd_atom, READS_IN_MAX);

	if (setup->adapt != NULL)
		setup->adapt(setup, card->qp.capabilities);
	return (struct rdma_conn_param){
		.private_data = setup->private_data,
		.private_data_len = (uint8_t)setup->private_length,
		.responder_resources =
			(uint8_t)(peer != NULL ? RTE_MIN(reads_in, (int)peer->responder_resources)
					       : reads_in),
		.initiator_depth = (uint8_t)card->qp.read_depth,
		.retry_count = TRANSPORT_RETRIES,
		.rnr_retry_count = (uint8_t)setup->not_ready_retries,
		.srq = card->hub->srq != NULL,
		.qp_num = card->number,
	};
}

void attempt_take_offer(struct attempt *attempt, const struct rdma_conn_param *peer)
{
	struct qp *qp = &attempt->card->qp;

	qp->read_depth = RTE_MIN(qp->read_depth, (unsigned int)peer->initiator_depth);
	qp->private_length = peer->private_data_len;
	memcpy(qp->private_data, peer->private_data, peer->private_data_len);
}

int attempt_activate(struct attempt *attempt, struct rpcdp_error *error)
{
	/* The first again, since remote access is only allowed once the peer's offer is known. */
	static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

	for (size_t i = 0; i < RTE_DIM(states); i++)
		if (move_to(attempt, states[i], error) < 0)
			return error->code;
	return 0;
}

static void handle_established(struct cm_handler *handler, const struct cm_event *event)
{
	struct card_qp *card = OWNER_OF(handler, struct card_qp, cm_handler);

	if (event->type == RDMA_CM_EVENT_DISCONNECTED) {
		/* A fault at this end also disconnects, and is the better cause. */
		device_take_events(card->device);
		rdma_disconnect(card->id);
		card_qp_tell(card, -ESHUTDOWN, "the peer closed the connection");
	} else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		device_fail(card->device, "was removed");
	} else if (event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
		card_qp_tell(card, -ENETRESET, "the address has moved to another port");
	} else if (event->type == RDMA_CM_EVENT_REJECTED ||
		   event->type == RDMA_CM_EVENT_CONNECT_ERROR) {
		card_qp_tell(card, -ECONNRESET, "the peer gave up on the handshake");
	}
}

static struct card_qp *hand_over(struct attempt *attempt)
{
	struct card_qp *card = attempt->card;

	card->on_enlisted = NULL;
	card->id = attempt->id;
	card->cm_handler.handle = handle_established;
	card->id->context = &card->cm_handler;
	attempt->card = NULL;
	attempt->id = NULL;
	return card;
}

struct qp *attempt_conclude(struct attempt *attempt)
{
	return &hand_over(attempt)->qp;
}

void attempt_clear(struct attempt *attempt)
{
	if (attempt->card != NULL)
		card_qp_close(&hand_over(attempt)->qp);
	if (attempt->id != NULL)
		rdma_destroy_id(attempt->id);
	attempt->id = NULL;
}

void attempt_name_peer(const struct attempt *attempt, char name[QP_PEER_NAME_MAX])
{
	tcp_name_socket(rdma_get_peer_addr(attempt->id), sizeof(struct sockaddr_in6), name,
			QP_PEER_NAME_MAX);
}
