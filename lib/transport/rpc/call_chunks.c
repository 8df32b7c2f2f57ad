/* SPDX-License-Identifier: BSD-3-Clause */

/* The chunks of a call (RFC 8166 section 3.5): choosing and offering them, and what came back. */

#include "transport/rpc/offer.h"
#include "transport/rpc/send.h"

static void plan_results(const struct rpc_conn *rpc, const struct call *call,
			 struct rpcrdma_header *header)
{
	const struct call_entry *entry = &call->entry;
	uint64_t rest = REPLY_HEADER_ROOM + (uint64_t)call->max_results;

	if (rpc_carries_whole(rpc)) {
		header->reply_segments = header->has_reply_chunk =
			whole_needs_reply_chunk(rpc, entry->sinks);
		return;
	}
	if (RPCRDMA_HEADER_MIN + rest + sinks_inline_length(entry->sinks, entry->sink_count) <=
	    rpc->conn.inline_receive)
		return;
	for (unsigned int i = 0; i < entry->sink_count; i++) {
		header->write_chunks += !entry->sinks[i].more;
		header->write_segments += entry->sinks[i].size > 0;
	}
	header->has_reply_chunk =
		rpcrdma_size(header) + rest + header->write_chunks * sizeof(uint32_t) >
		rpc->conn.inline_receive;
	header->reply_segments = header->has_reply_chunk;
}

static bool header_fits(const struct rpc_conn *rpc, const struct rpcrdma_header *header,
			uint32_t inline_length)
{
	return rpcrdma_size(header) + inline_length <= rpc->conn.inline_send &&
	       rpcrdma_segment_count(header) <= rpc_settings(rpc)->max_segments;
}

static void set_items_apart(struct body *body, bool apart)
{
	for (uint32_t i = 0; i < body->piece_count; i++)
		body->pieces[i].apart = apart;
}

/* Takes the first form that fits: short, chunked, long with chunks, or long and flat. */
static bool plan_arguments(const struct rpc_conn *rpc, struct body *body,
			   struct rpcrdma_header *header)
{
	set_items_apart(body, false);
	if (header_fits(rpc, header, body->whole_length))
		return true;
	for (uint32_t i = 0; i < body->piece_count; i++)
		header->read_segments += body->pieces[i].length > 0;
	set_items_apart(body, true);
	if (header_fits(rpc, header, body->stream_length))
		return true;
	header->procedure = RDMA_NOMSG;
	header->read_segments++;
	if (header_fits(rpc, header, 0))
		return true;
	set_items_apart(body, false);
	header->read_segments = 1;
	return header_fits(rpc, header, 0);
}

static bool has_items_inline(const struct body *body)
{
	return body->piece_count > 0 && !body->pieces[0].apart;
}

static bool expose(struct rpc_conn *rpc, struct offer *offer, const void *start, uint32_t length,
		   enum qp_access access, uint32_t chunk)
{
	struct qp *qp = rpc->conn.qp;
	struct qp_key key;
	int result = qp->ops->expose(qp, (void *)start, length,
				     access | (offer->exposed > 0 ? QP_SAME_MESSAGE : 0), &key);

	rpc->requester.must_wait_for_keys = result == -EAGAIN;
	if (result < 0)
		return false;
	offer->header.segments[offer->exposed++] =
		(struct rpcrdma_segment){key.offset, key.handle, length, chunk};
	return true;
}

static bool expose_position_zero(struct rpc_conn *rpc, struct offer *offer, const struct body *body)
{
	RPC_COUNT(rpc, long_calls, 1);
	if (!has_items_inline(body))
		return expose(rpc, offer, body->stream, body->stream_length, QP_REMOTE_READ, 0);
	offer->flat = buffer_get(rpc_pool(rpc), body->whole_length);
	if (offer->flat == NULL)
		return false;
	body_put(offer->flat->data, body);
	return expose(rpc, offer, offer->flat->data, body->whole_length, QP_REMOTE_READ, 0);
}

static bool expose_arguments(struct rpc_conn *rpc, struct offer *offer, const struct body *body)
{
	/* Positions count the items that were taken out before. */
	uint32_t taken_out = 0;

	if (offer->header.procedure == RDMA_NOMSG && !expose_position_zero(rpc, offer, body))
		return false;
	for (uint32_t i = 0, span, length; i < body->piece_count && body->pieces[i].apart;
	     i += span) {
		span = body_item(body, i, &length);
		for (const struct piece *piece = &body->pieces[i]; piece < &body->pieces[i + span];
		     piece++)
			if (piece->length > 0 && !expose(rpc, offer, piece->data, piece->length,
							 QP_REMOTE_READ, piece->at + taken_out))
				return false;
		taken_out += (uint32_t)rpcdp_xdr_padded(length);
	}
	return true;
}

static bool expose_results(struct rpc_conn *rpc, struct offer *offer, const struct call *call)
{
	uint32_t size = REPLY_HEADER_ROOM + call->max_results +
			offer->header.write_chunks * (uint32_t)sizeof(uint32_t);

	for (uint32_t i = 0, chunks = 0; i < call->entry.sink_count; i++) {
		const struct rpcdp_sink *sink = &call->entry.sinks[i];

		chunks += !sink->more;
		if (offer->header.write_chunks > 0 && sink->size > 0 &&
		    !expose(rpc, offer, sink->data, sink->size, QP_REMOTE_WRITE, chunks - 1))
			return false;
	}
	if (!offer->header.has_reply_chunk)
		return true;
	if (rpc_carries_whole(rpc))
		return expose(rpc, offer, call->entry.sinks->data, call->entry.sinks->size,
			      QP_REMOTE_WRITE, 0);
	offer->reply = buffer_get(rpc_pool(rpc), size);
	/* A peer could claim bytes that it never wrote, and so replay another's reply. */
	return offer->reply != NULL &&
	       expose(rpc, offer, memset(offer->reply->data, 0, size), size, QP_REMOTE_WRITE, 0);
}

static bool make_offer(struct rpc_conn *rpc, struct call *call, const struct rpcrdma_header *plan)
{
	struct buffer *memory =
		buffer_get(rpc_pool(rpc), sizeof(struct offer) + rpcrdma_segment_count(plan) *
									 sizeof(*plan->segments));
	struct offer *offer;

	if (memory == NULL)
		return false;
	call->offer = offer = (struct offer *)memory->data;
	*offer = (struct offer){.header = *plan, .memory = memory};
	offer->header.segments = (struct rpcrdma_segment *)(offer + 1);
	return expose_arguments(rpc, offer, &call->body) && expose_results(rpc, offer, call);
}

static void borrowed_body_sent(void *call, bool completed __rte_unused)
{
	((struct call *)call)->is_being_sent = false;
}

static enum rpcdp_status send_borrowed(struct rpc_conn *rpc, struct call *call)
{
	struct transfer *transfer = transfer_create(rpc, 0, 0);

	if (transfer == NULL)
		return RPCDP_NO_MEMORY;
	transfer->ended = borrowed_body_sent;
	transfer->owner = call;
	call->is_being_sent = true;
	send_commit(rpc, &(struct send){call->body.stream, call->body.whole_length, transfer});
	return RPCDP_OK;
}

static enum rpcdp_status send_short(struct rpc_conn *rpc, struct call *call)
{
	uint32_t length = rpc->header_size + call->body.whole_length;
	struct send send;

	if (length > rpc->conn.inline_send)
		return RPCDP_TOO_LARGE;
	if (call->borrows_body &&
	    (rpc->send_backlog > 0 || !qp_lane_make_room(rpc->conn.qp, length)))
		return send_borrowed(rpc, call);
	send = send_reserve(rpc, length);
	if (send.bytes == NULL)
		return RPCDP_NO_MEMORY;
	body_put(
		rpc_put_plain_header(rpc, send.bytes, call->entry.xid, rpc->requester.window.limit),
		&call->body);
	send_commit(rpc, &send);
	return RPCDP_OK;
}

static bool send_offer(struct rpc_conn *rpc, const struct call *call)
{
	const struct rpcrdma_header *header = &call->offer->header;
	size_t length = rpcrdma_size(header);
	struct send send;
	uint8_t *to;

	if (header->procedure == RDMA_MSG)
		length += has_items_inline(&call->body) ? call->body.whole_length
							: call->body.stream_length;
	send = send_reserve(rpc, (uint32_t)length);
	if (send.bytes == NULL)
		return false;
	to = rpcrdma_put(send.bytes, header);
	if (header->procedure == RDMA_MSG)
		body_put(to, &call->body);
	send_commit(rpc, &send);
	return true;
}

enum rpcdp_status call_send(struct rpc_conn *rpc, struct call *call)
{
	struct rpcrdma_header plan = {.xid = call->entry.xid,
				      .version = RPCRDMA_VERSION,
				      .credits = rpc->requester.window.limit};

	if (!call->borrows_body)
		put_be32(call->body.stream, call->entry.xid);
	/* Neither a stream nor the reverse direction has chunks. */
	if (rpc->header_size == 0 || !rpc->conn.dialled)
		return send_short(rpc, call);
	plan_results(rpc, call, &plan);
	if (!plan_arguments(rpc, &call->body, &plan))
		return RPCDP_TOO_LARGE;
	if (!rpcrdma_has_chunks(&plan))
		return send_short(rpc, call);
	if (make_offer(rpc, call, &plan) && send_offer(rpc, call))
		return RPCDP_OK;
	if (call->offer != NULL) {
		offer_release_keys(rpc, call->offer);
		offer_free(call);
	}
	return RPCDP_NO_MEMORY;
}

/* A chunk fills in order, and no segment comes back longer than it went. */
static bool settle_writes(struct call *call, const struct rpcrdma_header *reply)
{
	const struct rpcrdma_segment *sent = rpcrdma_write_list(&call->offer->header);
	const struct rpcrdma_segment *back = rpcrdma_write_list(reply);
	struct rpcdp_sink *sink = call->entry.sinks;

	for (uint32_t i = 0; i < reply->write_segments; i++, sink++) {
		bool follows_gap = i > 0 && sent[i].chunk == sent[i - 1].chunk &&
				   back[i - 1].length < sent[i - 1].length;

		if (back[i].chunk != sent[i].chunk || back[i].length > sent[i].length ||
		    (follows_gap && back[i].length > 0))
			return false;
		while (sink->size == 0)
			sink++;
		sink->placed = back[i].length;
	}
	return true;
}

bool offer_settle(struct call *call, const struct rpcrdma_header *reply, struct rpcdp_xdr *message)
{
	const struct rpcrdma_header *sent = &call->offer->header;

	if (reply->read_segments > 0 || reply->write_segments > sent->write_segments ||
	    !settle_writes(call, reply))
		return false;
	if (reply->procedure == RDMA_MSG)
		return true;
	if (reply->reply_segments != 1 || !sent->has_reply_chunk ||
	    rpcrdma_reply_chunk(reply)->length > rpcrdma_reply_chunk(sent)->length)
		return false;
	*message = rpcdp_xdr_reader(call->offer->reply != NULL ? call->offer->reply->data
							       : call->entry.sinks->data,
				    rpcrdma_reply_chunk(reply)->length);
	return true;
}

void offer_free(struct call *call)
{
	struct pool *pool = &call->handle.slot->worker->pool;

	if (call->offer->held != NULL)
		buffer_put(pool, call->offer->held->memory);
	buffer_put(pool, call->offer->flat);
	buffer_put(pool, call->offer->reply);
	buffer_put(pool, call->offer->memory);
	call->offer = NULL;
}
