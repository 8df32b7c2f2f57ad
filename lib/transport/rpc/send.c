/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rpc/send.h"

static struct budget *budget_of(const struct rpc_conn *rpc)
{
	return &rpc->conn.worker->rpcdp->receive_budget;
}

struct transfer *transfer_create(struct rpc_conn *rpc, uint32_t works, size_t message_size)
{
	size_t head = sizeof(struct transfer) + works * sizeof(struct qp_work);
	struct buffer *memory = buffer_get(rpc_pool(rpc), head + message_size);
	struct transfer *transfer;

	if (memory == NULL)
		return NULL;
	transfer = (struct transfer *)memory->data;
	*transfer = (struct transfer){.rpc = rpc, .message = memory->data + head, .memory = memory};
	memory->owner = transfer;
	TAILQ_INSERT_TAIL(&rpc->transfers, transfer, in_conn);
	rpc->transfer_count++;
	return transfer;
}

static void end(struct transfer *transfer, bool completed)
{
	struct rpc_conn *rpc = transfer->rpc;

	TAILQ_REMOVE(&rpc->transfers, transfer, in_conn);
	rpc->transfer_count--;
	rpc->send_backlog -= transfer->backlog;
	budget_give(budget_of(rpc), transfer->cost);
	if (transfer->ended != NULL)
		transfer->ended(transfer->owner, completed);
	buffer_put(rpc_pool(rpc), transfer->memory);
}

static void last_completed(struct qp_work *work)
{
	struct transfer *transfer = OWNER_OF(work, struct transfer, last);
	struct rpc_conn *rpc = transfer->rpc;

	end(transfer, true);
	requester_resume(rpc);
	responder_resume(rpc);
}

static void post(struct rpc_conn *rpc, struct qp_work *work)
{
	if (work->opcode == QP_READ)
		RPC_COUNT(rpc, rdma_read_bytes, work->length);
	else if (work->opcode == QP_WRITE)
		RPC_COUNT(rpc, rdma_write_bytes, work->length);
	rpc->conn.qp->ops->post(rpc->conn.qp, work);
}

void transfer_post(struct transfer *transfer, struct qp_work work)
{
	transfer->works[transfer->posted] = work;
	post(transfer->rpc, &transfer->works[transfer->posted++]);
}

void transfer_post_last(struct transfer *transfer, struct qp_work work)
{
	transfer->last = work;
	transfer->last.flags |= QP_SIGNALLED;
	transfer->last.completed = last_completed;
	post(transfer->rpc, &transfer->last);
	conn_flush_later(&transfer->rpc->conn);
}

void transfers_abort(struct rpc_conn *rpc)
{
	while (!TAILQ_EMPTY(&rpc->transfers))
		end(TAILQ_FIRST(&rpc->transfers), false);
}

struct send send_reserve(struct rpc_conn *rpc, uint32_t length)
{
	struct send send = {.length = length};

	/* The lane could overtake an earlier Send that had to be posted. */
	if (!(rpc->send_backlog > 0 && rpc_carries_whole(rpc)) &&
	    qp_lane_make_room(rpc->conn.qp, length))
		send.bytes = qp_lane_take(rpc->conn.qp, length);
	else
		send.transfer = transfer_create(rpc, 0, length);
	if (send.transfer != NULL)
		send.bytes = send.transfer->message;
	return send;
}

void send_charge(struct rpc_conn *rpc, const struct send *send)
{
	if (send->transfer == NULL)
		return;
	send->transfer->cost = buffer_cost(send->length);
	budget_overdraw(budget_of(rpc), send->transfer->cost);
}

void send_commit(struct rpc_conn *rpc, const struct send *send)
{
	if (send->transfer == NULL) {
		conn_flush_later(&rpc->conn);
		return;
	}
	send->transfer->backlog = send->length;
	rpc->send_backlog += send->length;

	transfer_post_last(send->transfer, (struct qp_work){.opcode = QP_SEND,
							    .flags = QP_UNORDERED,
							    .length = send->length,
							    .local = send->bytes});
}
