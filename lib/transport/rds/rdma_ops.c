/* SPDX-License-Identifier: BSD-3-Clause */

/* An operation waits with its datagram, goes just ahead of it, and ends when that is acknowledged.
 */

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"

#define PIECES_MAX 512
#define BYTES_MAX GIB

static int check(const struct rpcdp_rds_rdma *rdma)
{
	size_t length = 0;

	if (rdma->local_count > PIECES_MAX)
		return -EMSGSIZE;
	for (unsigned int i = 0; i < rdma->local_count; length += rdma->local[i++].iov_len)
		if (rdma->local[i].iov_len > BYTES_MAX - length)
			return -EMSGSIZE;
	return rdma->cookie != 0 && length > 0 ? 0 : -EINVAL;
}

int op_create(struct rpcdp_rds *socket, const struct rpcdp_rds_rdma *rdma, struct rds_op **made)
{
	struct qp_key remote = {(uint32_t)rdma->cookie, (rdma->cookie >> 32) + rdma->offset};
	size_t size = sizeof(struct rds_op) + rdma->local_count * sizeof(struct qp_work);
	int result = check(rdma);
	struct rds_op *op;

	if (result < 0)
		return result;
	op = pool_alloc(&socket->worker->pool, size);
	if (op == NULL)
		return -ENOMEM;
	*op = (struct rds_op){.notice = {.notification.value = rdma->token, .block_size = size},
			      .socket = socket,

			      .fence = rdma->fence,
			      .notify = rdma->notify};
	for (const struct iovec *piece = rdma->local; piece < rdma->local + rdma->local_count;
	     piece++) {
		if (piece->iov_len > 0)
			op->works[op->work_count++] =
				(struct qp_work){.opcode = rdma->write ? QP_WRITE : QP_READ,
						 .length = (uint32_t)piece->iov_len,
						 .local = piece->iov_base,
						 .remote = remote};
		remote.offset += piece->iov_len;
	}
	*made = op;
	return 0;
}

void op_free(struct rds_op *op)
{
	if (op != NULL)
		pool_free(&op->socket->worker->pool, op, op->notice.block_size);
}

void op_queue(struct rds_op *op, struct rds_peer *peer, struct rds_extensions *extensions)
{
	op->sequence = peer->outbox.next_sequence;
	STAILQ_INSERT_TAIL(&peer->waiting_ops, op, in_peer);
	op->socket->op_count++;
	extensions->has_rdma = true;
	extensions->used_key = op->works[0].remote.handle;
}

uint8_t op_start(struct rds_op *op, struct rds_link *link)
{
	struct qp *qp = link->conn.qp;
	/*
	 * InfiniBand answers a Read before it takes the next Send. Elsewhere that Send could free a
	 * use-once region while it is still being read.
	 */
	bool fenced = op->fence || !(qp->capabilities & QP_RETRIES_SENDS);

	STAILQ_REMOVE_HEAD(&link->peer->waiting_ops, in_peer);
	STAILQ_INSERT_TAIL(&link->peer->started_ops, op, in_peer);
	for (struct qp_work *work = op->works; work < op->works + op->work_count; work++) {
		gauge_add(work->opcode == QP_READ ? &link->conn.worker->counters.rdma_read_bytes
						  : &link->conn.worker->counters.rdma_write_bytes,
			  work->length);
		qp->ops->post(qp, work);
	}
	return fenced ? QP_FENCED : 0;
}

static void end(struct rds_op *op, enum rpcdp_rds_notice outcome)
{
	struct rpcdp_rds *socket = op->socket;

	socket->op_count--;
	gauge_add(&socket->node->counters->rds_rdma_failed, outcome == RPCDP_RDS_RDMA_DROPPED);
	op->notice.notification.notice = outcome;
	if (op->notify || outcome != RPCDP_RDS_RDMA_DONE)
		notices_add(socket, &op->notice);
	else
		op_free(op);
	if (socket->closed)
		socket_stir(socket);
}

static void end_first(struct rds_op_queue *queue, enum rpcdp_rds_notice outcome)
{
	struct rds_op *op = STAILQ_FIRST(queue);

	STAILQ_REMOVE_HEAD(queue, in_peer);
	end(op, outcome);
}

bool op_cancel(struct rds_peer *peer, uint64_t sequence)
{
	struct rds_op *op = STAILQ_FIRST(&peer->waiting_ops);

	while (op != NULL && op->sequence < sequence)
		op = STAILQ_NEXT(op, in_peer);
	if (op == NULL || op->sequence != sequence)
		return false;
	STAILQ_REMOVE(&peer->waiting_ops, op, rds_op, in_peer);
	end(op, RPCDP_RDS_RDMA_CANCELLED);
	return true;
}

void ops_settle(struct rds_peer *peer)
{
	const struct rds_op *op;

	while ((op = STAILQ_FIRST(&peer->started_ops)) != NULL && op->transferred &&
	       op->sequence <= peer->outbox.acknowledged)
		end_first(&peer->started_ops, RPCDP_RDS_RDMA_DONE);
}

void ops_note_transferred(struct rds_peer *peer)
{
	struct rds_op *op;

	STAILQ_FOREACH(op, &peer->started_ops, in_peer)
		op->transferred = true;
	ops_settle(peer);
}

void ops_drop(struct rds_peer *peer)
{
	while (!STAILQ_EMPTY(&peer->started_ops))
		end_first(&peer->started_ops, RPCDP_RDS_RDMA_DROPPED);
	while (!STAILQ_EMPTY(&peer->waiting_ops))
		end_first(&peer->waiting_ops, RPCDP_RDS_RDMA_DROPPED);
}
