/* SPDX-License-Identifier: BSD-3-Clause */

/* The card's turn: each send queue runs in order, one entry at a time, straight into its peer. */

#include <time.h>

#include "parts.h"

#define BYTES_PER_TURN (128 * 1024)
/* What an entry counts for besides its data. */
#define ENTRY_COST 1024
#define RETRY_FOR_EVER 7
/* A card takes seconds. This is short, but lets the connection manager's news come first. */
#define RETRIES_LAST_NS 100000000

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A later queue pair with the peer's number expects other sequence numbers, and stays silent. */
static struct queue_pair *answering_peer(const struct queue_pair *qp)
{
	struct queue_pair *peer = model_find_qp(qp->attributes.dest_qp_num);

	if (peer == NULL || (peer->qp.state != IBV_QPS_RTR && peer->qp.state != IBV_QPS_RTS) ||
	    peer->attributes.dest_qp_num != qp->qp.qp_num ||
	    peer->attributes.rq_psn != qp->attributes.sq_psn ||
	    peer->attributes.ah_attr.grh.sgid_index !=
		    model_find_gid(&qp->attributes.ah_attr.grh.dgid))
		return NULL;
	return peer;
}

static int await_answer(struct queue_pair *qp)
{
	if (qp->unanswered_since == 0)
		qp->unanswered_since = now_ns();
	return now_ns() - qp->unanswered_since < RETRIES_LAST_NS
		       ? UNFINISHED
		       : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
}

static int await_receive(struct queue_pair *qp)
{
	model_counters.receiver_not_ready++;
	return qp->attributes.rnr_retry == RETRY_FOR_EVER ||
			       qp->not_ready_tries++ < qp->attributes.rnr_retry
		       ? UNFINISHED
		       : MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
}

static int reject(struct queue_pair *peer, enum ibv_event_type event, int syndrome)
{
	model_raise(peer, event);
	model_stop(peer);
	return syndrome;
}

/* The keys are checked again for each piece, so that one that goes stops the transfer. */
static int transfer(struct queue_pair *qp, struct queue_pair *peer, const struct request *request,
		    uint8_t *local, int64_t *budget)
{
	bool reads = request->opcode == MLX5_OPCODE_RDMA_READ;
	unsigned int access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	uint32_t piece = request->length - qp->moved;
	uint8_t *remote;

	if (!(peer->attributes.qp_access_flags & access) ||
	    (reads && peer->attributes.max_dest_rd_atomic == 0))
		return reject(peer, IBV_EVENT_QP_REQ_ERR, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	/* An empty transfer needs no key. */
	if (request->length == 0)
		return DONE;
	remote = model_remote_memory(peer, request->rkey, request->remote, request->length, access);
	if (remote == NULL)
		return reject(peer, IBV_EVENT_QP_ACCESS_ERR, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	if (piece > *budget)
		piece = (uint32_t)*budget;
	memmove((reads ? local : remote) + qp->moved, (reads ? remote : local) + qp->moved, piece);
	qp->moved += piece;
	*budget -= piece;
	return qp->moved == request->length ? DONE : UNFINISHED;
}

static int execute(struct queue_pair *qp, const struct request *request, int64_t *budget)
{
	bool reads = request->opcode == MLX5_OPCODE_RDMA_READ;
	uint8_t *local = (uint8_t *)request->inline_data;
	struct queue_pair *peer = answering_peer(qp);

	if (request->opcode == MLX5_OPCODE_UMR)
		return model_change_window(qp, request);
	if (local == NULL && request->length > 0 &&
	    (local = model_local_memory(qp->domain, request->lkey, request->local, request->length,
					reads ? IBV_ACCESS_LOCAL_WRITE : 0)) == NULL) {
		model_fault("QP %#x: lkey %#x does not cover the data of the entry at %u",
			    qp->qp.qp_num, request->lkey, qp->executed);
		return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	if (reads && qp->attributes.max_rd_atomic == 0) {
		model_fault("QP %#x was given a Read, and may have none in flight", qp->qp.qp_num);
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	}
	if (peer == NULL)
		return await_answer(qp);
	qp->unanswered_since = 0;
	if (reads || request->opcode == MLX5_OPCODE_RDMA_WRITE)
		return transfer(qp, peer, request, local, budget);
	if (!model_has_receive(peer->receives))
		return await_receive(qp);
	*budget -= request->length;
	return model_deliver(peer, request, local);
}

static void retire(struct queue_pair *qp, const struct request *request, int syndrome)
{
	uint16_t position = qp->executed;

	qp->executed += request->blocks;
	qp->moved = qp->not_ready_tries = 0;
	qp->follows_umr = request->opcode == MLX5_OPCODE_UMR;
	if (syndrome != DONE || request->signalled) {
		model_complete(qp->qp.send_cq, qp,
			       (struct completion){.opcode = syndrome != DONE ? MLX5_CQE_REQ_ERR
									      : MLX5_CQE_REQ,
						   .request_opcode = request->opcode,
						   .syndrome = (uint8_t)syndrome,
						   .index = position,
						   .length = request->length});
		qp->reported = qp->executed;
	}
	if (syndrome != DONE) {
		model_stop(qp);
		return;
	}
	model_counters.entries++;
	model_counters.blocks += request->blocks;
	model_counters.inline_entries += request->inline_data != NULL;
	model_counters.wrapped_entries +=
		position % qp->block_count + request->blocks > qp->block_count;
}

static unsigned int run(struct queue_pair *qp)
{
	int64_t budget = BYTES_PER_TURN;
	struct request request;

	while (budget > 0 && qp->executed != qp->rung) {
		int result = model_decode(qp, &request) ? DONE : MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

		if (qp->qp.state == IBV_QPS_ERR)
			result = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
		if (result == DONE)
			result = execute(qp, &request, &budget);
		if (result == UNFINISHED)
			break;
		retire(qp, &request, result);
		budget -= ENTRY_COST;
	}
	return (budget < BYTES_PER_TURN) +
	       (qp->qp.state == IBV_QPS_ERR ? model_flush_receives(qp) : 0);
}

unsigned int model_turn(void)
{
	struct send_register *send_register;
	struct context *context;
	struct queue_pair *qp;
	unsigned int work = 0;

	if (model_state.removed)
		return 0;
	LIST_FOREACH(context, &model_state.contexts, in_model)
		model_take_arming(context);
	LIST_FOREACH(send_register, &model_state.registers, in_model) {
		model_take_doorbells(send_register);
		LIST_FOREACH(qp, &send_register->qps, in_register)
			work += run(qp);
	}
	return work;
}
