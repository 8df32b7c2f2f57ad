/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking a call's memory out of the peer's reach before its caller hears of the end. */

#include "transport/rpc/offer.h"

static struct qp_work revocation_of(const struct offer *offer, uint32_t segment)
{
	return (struct qp_work){.opcode = QP_REVOKE,
				.remote.handle = offer->header.segments[segment].handle};
}

static void revoke_at_once(struct rpc_conn *rpc, const struct offer *offer, uint32_t first,
			   uint32_t end)
{
	struct qp *qp = rpc->conn.qp;

	for (uint32_t i = first; i < end; i++) {
		struct qp_work revoke = revocation_of(offer, i);

		qp->ops->revoke(qp, &revoke);
	}
	if (qp->error.code != 0)
		conn_break(&rpc->conn, qp->error.code, qp->error.message);
}

/* Half a record cannot be taken back from a stream. */
static bool stop_sending(struct rpc_conn *rpc, const struct call *call)
{
	if (call->is_being_sent)
		conn_break(&rpc->conn, -ECONNABORTED,
			   "a call ended before the peer had taken all of it");
	return !call->is_being_sent;
}

bool offer_abandon(struct rpc_conn *rpc, const struct call *call)
{
	const struct offer *offer = call->offer;

	if (offer == NULL)
		return stop_sending(rpc, call);
	if (offer->held != NULL)
		return false;
	revoke_at_once(rpc, offer, offer->header.procedure == RDMA_NOMSG,
		       offer->exposed - (offer->reply != NULL));
	/* An earlier error may hide that the peer is still reading. */
	return rpc->conn.qp->error.code == 0;
}

static void revoked(struct qp_work *work)
{
	struct held_reply *held = OWNER_OF(work, struct revocation, work)->reply;

	if (--held->awaited > 0)
		return;
	held->rpc->requester.held_replies--;
	requester_take_reply(held->rpc, &held->header, held->message);
}

/* Starts to revoke the keys in the background. False if none is left that needs it. */
static bool hold_reply(struct rpc_conn *rpc, struct offer *offer,
		       const struct rpcrdma_header *header, struct rpcdp_xdr message)
{
	size_t head = sizeof(struct held_reply) + offer->exposed * sizeof(struct revocation);
	size_t segments = rpcrdma_segment_count(header) * sizeof(*header->segments);
	struct buffer *memory = buffer_get(rpc_pool(rpc), head + segments + message.left);
	struct held_reply *held;

	if (memory == NULL)
		return false;
	held = (struct held_reply *)memory->data;
	*held = (struct held_reply){.rpc = rpc, .memory = memory, .header = *header};
	for (uint32_t i = 0; i < offer->exposed; i++) {
		struct revocation *revocation = &held->revocations[i];

		*revocation = (struct revocation){revocation_of(offer, i), held};
		revocation->work.flags = QP_SIGNALLED;
		revocation->work.completed = revoked;
		held->awaited += !rpc->conn.qp->ops->revoke(rpc->conn.qp, &revocation->work);
	}
	if (held->awaited == 0) {
		buffer_put(rpc_pool(rpc), memory);
		return false;
	}
	held->header.segments = (struct rpcrdma_segment *)(memory->data + head);
	held->message = rpcdp_xdr_reader(memory->data + head + segments, message.left);
	copy_bytes(memory->data + head, (const uint8_t *)header->segments, segments);
	copy_bytes(memory->data + head + segments, message.next, message.left);
	offer->held = held;
	rpc->requester.held_replies++;
	conn_flush_later(&rpc->conn);
	return true;
}

bool offer_close(struct rpc_conn *rpc, struct call *call, const struct rpcrdma_header *header,
		 struct rpcdp_xdr message)
{
	struct offer *offer = call->offer;
	struct qp *qp = rpc->conn.qp;

	if (offer == NULL)
		return stop_sending(rpc, call);
	if (offer->held != NULL && offer->held->awaited > 0) {
		RPC_COUNT(rpc, dropped_unknown_xid, 1);
		return false;
	}
	if (offer->held == NULL && (qp->capabilities & QP_REVOKES_LATER) &&
	    hold_reply(rpc, offer, header, message))
		return false;
	revoke_at_once(rpc, offer, 0, offer->exposed);
	offer_release_keys(rpc, offer);
	return qp->error.code != -ECONNABORTED;
}

void offer_release_keys(struct rpc_conn *rpc, const struct offer *offer)
{
	for (uint32_t i = 0; i < offer->exposed; i++)
		rpc->conn.qp->ops->release(rpc->conn.qp, offer->header.segments[i].handle);
}
