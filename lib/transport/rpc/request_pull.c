/* SPDX-License-Identifier: BSD-3-Clause */

/* A call from its arrival until all of it is here: checking its chunks, and reading them. */

#include "msg/reassembly.h"
#include "transport/rpc/send.h"

struct pull {
	struct transfer *transfer;
	const uint8_t *inline_part;
	uint8_t *whole;
	uint32_t reads_left;
};

/* The budget that a call's chunks can come to need; false if they are unsound or too large. */
static bool price_chunks(const struct rpc_conn *rpc, const struct rpcrdma_header *header,
			 uint32_t inline_length, size_t *price)
{
	uint64_t max_message = rpc_settings(rpc)->max_message;
	uint64_t results = rpcrdma_total_length(rpcrdma_write_list(header),
						header->write_segments + header->reply_segments);
	struct reassembly call;

	if (!reassemble(header, inline_length, &call, NULL, NULL) ||
	    !message_is_allowed(max_message, call.item_bytes, call.length))
		return false;
	*price = (header->read_segments > 0 ? buffer_cost(call.length) : 0) +
		 buffer_cost(RTE_MIN(results, max_message));
	return true;
}

/*
 * Nothing tells how large a reply on a stream will be, so such replies overdraw the budget, and
 * meanwhile new calls wait for it. A call that itself holds a part of it must not.
 */
static size_t price_on_stream(const struct rpc_conn *rpc, size_t length)
{
	return buffer_cost(length) == 0 &&
	       budget_is_overdrawn(&rpc->conn.worker->rpcdp->receive_budget);
}

/* An answer of ours in place of a whole message's would be taken for its real responder's. */
static void turn_away(struct rpcdp_request *request)
{
	if (!rpc_carries_whole(request->rpc)) {
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
		return;
	}
	conn_break(&request->rpc->conn, -ENOMEM,
		   "there is no room for another of the peer's calls");
	if (request->held)
		request_free(request);
}

void responder_take_call(struct rpc_conn *rpc, const struct rpcrdma_header *header,
			 struct rpcdp_xdr message)
{
	struct rpcdp_request *request = rpc->responder.spare;
	bool chunked = rpcrdma_has_chunks(header);
	bool refused = rpc->responder.flooded && rpc->requester.table.count > 0;
	size_t price = rpc->header_size == 0 ? price_on_stream(rpc, message.left) : 0;

	if (rpc->conn.state != CONN_OPEN &&
	    !(rpc->conn.state == CONN_DRAINING && rpc->conn.dialled)) {
		RPC_COUNT(rpc, dropped_draining, 1);
		return;
	}
	if ((chunked || header->procedure == RDMA_NOMSG) &&
	    (rpc->conn.dialled || !price_chunks(rpc, header, (uint32_t)message.left, &price))) {
		responder_send_error(rpc, header->xid, RPCRDMA_VERSION, RDMA_ERR_CHUNK);
		return;
	}
	RPC_COUNT(rpc, requests_received, 1);
	rpc_use_credit(rpc);
	if (request == NULL && (request = responder_make_spare(rpc)) == NULL) {
		conn_break(&rpc->conn, -ENOMEM, "there is no memory for a request");
		return;
	}
	request->xid = header->xid;
	request->program = request->procedure = 0;
	if (!refused && !chunked && price == 0 && rpc->send_backlog <= SEND_BACKLOG_MAX)
		request_dispatch(request, message, NULL);
	else if (!refused && request_hold(request, header, message))
		request_admit(request, price);
	else
		turn_away(request);
}

static void make_move(const struct move *move, void *context)
{
	struct pull *pull = context;
	uint8_t *to = pull->whole + move->to;
	struct qp_work read = {.opcode = QP_READ, .length = move->length, .local = to};

	if (move->source == FROM_INLINE) {
		memcpy(to, pull->inline_part + move->skipped, move->length);
		return;
	}
	if (move->source == FROM_PADDING) {
		memset(to, 0, move->length);
		return;
	}
	read.remote = (struct qp_key){move->segment->handle, move->segment->offset + move->skipped};
	if (--pull->reads_left > 0)
		transfer_post(pull->transfer, read);
	else
		transfer_post_last(pull->transfer, read);
}

static void pulled(void *owner, bool completed)
{
	struct rpcdp_request *request = owner;

	if (completed)
		request_dispatch(request, request->xdr, request->xdr.next);
	else
		request_free(request);
}

/* Moves the request to memory that has room for the whole call, and starts to fill that. */
static bool start_pull(struct rpcdp_request *request)
{
	struct rpc_conn *rpc = request->rpc;
	struct rpcrdma_header *chunks = &request->chunks;
	size_t segments = rpcrdma_segment_count(chunks) * sizeof(*chunks->segments);
	struct pull pull = {.inline_part = request->xdr.next};
	struct reassembly call;
	struct buffer *memory;
	size_t skew;

	reassemble(chunks, (uint32_t)request->xdr.left, &call, NULL, NULL);
	memory = buffer_get(rpc_pool(rpc), segments + RTE_CACHE_LINE_SIZE + call.length);
	if (memory != NULL && call.reads > 0)
		pull.transfer = transfer_create(rpc, call.reads - 1, 0);
	if (memory == NULL || (call.reads > 0 && pull.transfer == NULL)) {
		buffer_put(rpc_pool(rpc), memory);
		return false;
	}
	/* The first item starts on a cache line, where copies run fastest. */
	skew = -(segments + chunks->segments[0].chunk) % RTE_CACHE_LINE_SIZE;
	pull.whole = memory->data + segments + skew;
	pull.reads_left = call.reads;
	reassemble(chunks, (uint32_t)request->xdr.left, &call, make_move, &pull);
	chunks->segments = memcpy(memory->data, chunks->segments, segments);
	buffer_put(rpc_pool(rpc), request->memory);
	memory->owner = request;
	request->memory = memory;
	request->xdr = rpcdp_xdr_reader(pull.whole, call.length);
	if (chunks->procedure == RDMA_NOMSG)
		RPC_COUNT(rpc, long_calls, 1);
	if (pull.transfer == NULL) {
		pulled(request, true);
	} else {
		pull.transfer->ended = pulled;
		pull.transfer->owner = request;
	}
	return true;
}

void request_start(struct rpcdp_request *request)
{
	if (request->chunks.read_segments == 0)
		request_dispatch(request, request->xdr, NULL);
	else if (!start_pull(request))
		turn_away(request);
}
