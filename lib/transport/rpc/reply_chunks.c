/* SPDX-License-Identifier: BSD-3-Clause */

/* A reply that uses the caller's Write and Reply chunks (RFC 8166 sections 3.4.6 and 3.5.3). */

#include "transport/rpc/send.h"

/* The segments of one chunk, and how far they are filled. */
struct chunk {
	struct rpcrdma_segment *segment, *end;
	uint32_t filled;
};

/* Steps from one Write chunk to the next, which has @index. */
static void next_chunk(struct chunk *chunk, const struct rpcrdma_header *header, uint32_t index)
{
	*chunk = (struct chunk){chunk->end, chunk->end, 0};
	while (chunk->end < rpcrdma_reply_chunk(header) && chunk->end->chunk == index)
		chunk->end++;
}

static uint64_t chunk_size(const struct chunk *chunk)
{
	return rpcrdma_total_length(chunk->segment, (uint32_t)(chunk->end - chunk->segment));
}

/* Pairs items with chunks, and gives the length of what is left. False if an item is too large. */
static bool pair_items(struct body *body, const struct rpcrdma_header *header, uint32_t *left)
{
	struct chunk chunk = {.end = rpcrdma_write_list(header)};

	*left = body->whole_length;
	for (uint32_t i = 0, index = 0, span, length;
	     i < body->piece_count && index < header->write_chunks; i += span) {
		span = body_item(body, i, &length);
		next_chunk(&chunk, header, index++);
		/* A chunk without segments asks for its item inline. */
		if (chunk.segment == chunk.end)
			continue;
		if (length > chunk_size(&chunk))
			return false;
		body->pieces[i].apart = true;
		*left -= (uint32_t)rpcdp_xdr_padded(length);
	}
	return true;
}

static void fill(struct transfer *transfer, struct chunk *chunk, const uint8_t *data,
		 uint32_t length)
{
	while (length > 0) {
		const struct rpcrdma_segment *segment = chunk->segment;
		uint32_t step = RTE_MIN(length, segment->length - chunk->filled);

		if (step == 0) {
			chunk->segment++;
			chunk->filled = 0;
			continue;
		}
		transfer_post(transfer,
			      (struct qp_work){.opcode = QP_WRITE,
					       .length = step,
					       .local = (void *)data,
					       .remote = {segment->handle,
							  segment->offset + chunk->filled}});
		chunk->filled += step;
		data += step;
		length -= step;
	}
}

/* Segments go back with the lengths that were written. */
static void close_chunk(struct chunk *chunk)
{
	for (; chunk->segment < chunk->end; chunk->filled = 0)
		chunk->segment++->length = chunk->filled;
}

static void write_items(struct transfer *transfer, const struct body *body,
			const struct rpcrdma_header *header)
{
	struct chunk chunk = {.end = rpcrdma_write_list(header)};

	for (uint32_t index = 0, i = 0, span, length; index < header->write_chunks; index++) {
		next_chunk(&chunk, header, index);
		span = i < body->piece_count ? body_item(body, i, &length) : 0;
		for (uint32_t j = i; j < i + span && body->pieces[i].apart; j++)
			fill(transfer, &chunk, body->pieces[j].data, body->pieces[j].length);
		close_chunk(&chunk);
		i += span;
	}
}

static void answered(void *owner, bool completed __rte_unused)
{
	request_free(owner);
}

int reply_send_chunked(struct rpcdp_request *request)
{
	struct rpc_conn *rpc = request->rpc;
	struct body *body = &request->answer.body;
	struct rpcrdma_header header = request->chunks;
	struct chunk reply = {rpcrdma_reply_chunk(&header),
			      rpcrdma_reply_chunk(&header) + header.reply_segments, 0};
	struct qp_work send = {.opcode = QP_SEND};
	struct transfer *transfer;
	uint32_t left;
	bool is_long, flatten;
	uint8_t *end;

	if (rpc->may_invalidate && rpcrdma_segment_count(&header) > 0) {
		send.flags = QP_INVALIDATE;
		send.remote.handle = header.segments[0].handle;
	}
	header.segments = rpcrdma_write_list(&header);
	header.read_segments = 0;
	header.credits = rpc->responder.grant.value;
	send.length = (uint32_t)rpcrdma_size(&header);
	if (!pair_items(body, &header, &left) || send.length > rpc->conn.inline_send)
		return -EMSGSIZE;
	is_long = left > rpc->conn.inline_send - send.length;
	if (is_long && left > chunk_size(&reply))
		return -EMSGSIZE;
	flatten = !is_long || left != body->stream_length;
	transfer = transfer_create(rpc, body->piece_count + rpcrdma_segment_count(&header) + 1,
				   send.length + (flatten ? left : 0));
	if (transfer == NULL)
		return -ENOMEM;
	transfer->ended = answered;
	transfer->owner = request;

	write_items(transfer, body, &header);
	end = transfer->message + send.length;
	if (flatten)
		body_put(end, body);
	if (is_long)
		fill(transfer, &reply, flatten ? end : body->stream, left);
	close_chunk(&reply);
	RPC_COUNT(rpc, long_replies, is_long);
	header.procedure = is_long ? RDMA_NOMSG : RDMA_MSG;
	rpcrdma_put(transfer->message, &header);
	send.length += is_long ? 0 : left;
	send.local = transfer->message;
	/* With nothing written, it need not wait behind other requests' transfers. */
	if (transfer->posted == 0)
		send.flags |= QP_UNORDERED;
	transfer_post_last(transfer, send);
	return 0;
}
