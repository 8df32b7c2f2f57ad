/* SPDX-License-Identifier: BSD-3-Clause */

/* Sorting what arrives. Plain calls and plain successes, nearly everything, end right here. */

#include "transport/rpc/receive.h"

#define RPC_TYPE_OFFSET 4

static void take_faulty(struct rpc_conn *rpc, const struct rpcrdma_header *header,
			enum rpcrdma_fault fault)
{
	if (fault == RPCRDMA_TOO_SHORT) {
		RPC_COUNT(rpc, dropped_short, 1);
		return;
	}
	RPC_COUNT(rpc, dropped_malformed, 1);
	if (rpc->conn.dialled)
		requester_take_malformed(rpc, header->xid);
	else if (fault == RPCRDMA_OTHER_VERSION)
		responder_send_error(rpc, header->xid, header->version, RDMA_ERR_VERS);
	/* An error is never answered with an error; and RDMA_DONE is to be ignored. */
	else if (header->procedure != RDMA_ERROR && header->procedure != RDMA_DONE)
		responder_send_error(rpc, header->xid, header->version, RDMA_ERR_CHUNK);
}

/* RFC 8167 section 4.1: only the RPC message tells the direction, if it is there to be read. */
static bool is_reply(const struct rpc_conn *rpc, const struct rpcrdma_header *header,
		     struct rpcdp_xdr message)
{
	if (header->procedure == RDMA_ERROR)
		return true;
	if (header->procedure == RDMA_NOMSG || message.left < ONCRPC_PREFIX_SIZE)
		return rpc->conn.dialled;
	return get_be32(message.next + RPC_TYPE_OFFSET) == ONCRPC_REPLY;
}

static __rte_noinline void take_any(struct rpc_conn *rpc, const struct qp_event *event)
{
	struct rpcrdma_segment segments[SETTINGS_SEGMENTS_MAX];
	struct rpcrdma_header header = {.segments = segments};
	struct rpcdp_xdr message = rpcdp_xdr_reader(event->data, event->length);
	enum rpcrdma_fault fault = RPCRDMA_WELL_FORMED;

	if (rpc->header_size != 0) {
		fault = rpcrdma_parse(&message, &header, (uint32_t)rpc_settings(rpc)->max_segments);
	} else if (message.left >= ONCRPC_PREFIX_SIZE) {
		header.xid = get_be32(message.next);
		header.credits = UINT32_MAX;
	} else {
		fault = RPCRDMA_TOO_SHORT;
	}
	RPC_COUNT(rpc, remote_invalidations, event->invalidated != 0);
	if (fault != RPCRDMA_WELL_FORMED)
		take_faulty(rpc, &header, fault);
	else if (is_reply(rpc, &header, message))
		requester_take_reply(rpc, &header, message);
	else
		responder_take_call(rpc, &header, message);
}

static __rte_always_inline bool take_plain_success(struct rpc_conn *rpc, struct call_entry *entry,
						   uint32_t credits, struct rpcdp_xdr results)
{
	struct requester *requester = &rpc->requester;
	struct rpcdp_result result;

	if (unlikely(entry == NULL || entry->state != CALL_PENDING || entry->call != NULL))
		return false;
	result = (struct rpcdp_result){
		.xdr = results, .sinks = entry->sinks, .sink_count = entry->sink_count};
	call_table_remove(&requester->table, entry);
	if (unlikely(credits != requester->window.size || requester->queued > 0)) {
		credit_window_update(&requester->window, credits);
		requester_resume(rpc);
	}
	RPC_COUNT(rpc, calls_completed, 1);
	entry->done(&result, entry->context);
	return true;
}

static __rte_always_inline bool start_request(struct rpc_conn *rpc, uint32_t xid,
					      const struct oncrpc_call *call,
					      rpcdp_handler_fn *handler, struct rpcdp_xdr args)
{
	struct responder *responder = &rpc->responder;
	struct rpcdp_request *request =
		likely(responder->spare != NULL) ? responder->spare : responder_make_spare(rpc);

	if (unlikely(request == NULL || rpc->conn.state != CONN_OPEN ||
		     rpc->send_backlog > SEND_BACKLOG_MAX))
		return false;
	request->xid = xid;
	request->program = call->program;
	request->procedure = call->procedure;
	request->has_auth_sys = false;
	rpc_use_credit(rpc);
	RPC_COUNT(rpc, requests_received, 1);
	request_hand_over(request, handler, args);
	return true;
}

static __rte_always_inline bool take_plain_call(struct rpc_conn *rpc, uint32_t xid,
						const struct oncrpc_call *call,
						struct rpcdp_xdr args)
{
	const struct rpcdp_program *program = rpc->responder.recent;
	rpcdp_handler_fn *handler;

	if (unlikely(program == NULL || program->program != call->program ||
		     program->version != call->version ||
		     call->procedure >= program->procedure_count))
		return false;
	handler = program->procedures[call->procedure].handler;
	return likely(handler != NULL || call->procedure == 0) &&
	       start_request(rpc, xid, call, handler != NULL ? handler : request_answer_null, args);
}

/* The same for whole messages, whatever their RPC headers say. Calls on a stream have a price. */
static __rte_noinline bool take_plain_whole(struct rpc_conn *rpc, const uint8_t *data,
					    uint32_t length)
{
	struct rpcdp_xdr message =
		rpcdp_xdr_reader(data + rpc->header_size, length - rpc->header_size);
	uint32_t xid, credits = rpc->requester.window.size;
	struct oncrpc_call call;
	uint64_t prefix;

	if (length < rpc->header_size + ONCRPC_SUCCESS_SIZE)
		return false;
	prefix = get_be64(message.next);
	xid = (uint32_t)(prefix >> 32);
	if (rpc->header_size != 0 && !rpcrdma_get_plain(data, &xid, &credits))
		return false;
	if (prefix == word_pair(xid, ONCRPC_REPLY))
		return take_plain_success(rpc, call_table_search(&rpc->requester.table, xid),
					  credits, message);
	if (prefix != word_pair(xid, ONCRPC_CALL) || message.left < ONCRPC_CALL_MIN ||
	    rpc->header_size == 0 || rpc->responder.flooded)
		return false;
	oncrpc_get_plain_call(message.next, xid, &call);
	return start_request(rpc, xid, &call, rpc_endpoint_of(rpc)->whole.handler, message);
}

static __rte_always_inline bool take_plain(struct rpc_conn *rpc, const uint8_t *data,
					   uint32_t length)
{
	const uint8_t *message = data + RPCRDMA_HEADER_MIN;
	struct oncrpc_call call;
	uint32_t xid, credits;

	if (unlikely(length < RPCRDMA_HEADER_MIN + ONCRPC_SUCCESS_SIZE ||
		     !rpcrdma_get_plain(data, &xid, &credits)))
		return false;
	length -= RPCRDMA_HEADER_MIN;
	if (get_be32(message + RPC_TYPE_OFFSET) == ONCRPC_REPLY)
		return oncrpc_is_plain_success(message, xid) &&
		       take_plain_success(rpc, call_table_find(&rpc->requester.table, xid), credits,
					  rpcdp_xdr_reader(message + ONCRPC_SUCCESS_SIZE,
							   length - ONCRPC_SUCCESS_SIZE));
	return length >= ONCRPC_CALL_MIN && oncrpc_get_plain_call(message, xid, &call) &&
	       take_plain_call(
		       rpc, xid, &call,
		       rpcdp_xdr_reader(message + ONCRPC_CALL_MIN, length - ONCRPC_CALL_MIN));
}

static void choose_service_worker(struct rpc_conn *rpc)
{
	struct rpcdp_worker *worker = rpc->conn.worker;

	rpc->responder.service_worker =
		worker_next(worker->rpcdp, RPCDP_WORKER_SERVICE, worker->service_turn);
	worker->service_turn = rpc->responder.service_worker->index;
}

void rpc_receive(struct conn *conn, const struct qp_event *events, unsigned int count)
{
	struct rpc_conn *rpc = rpc_conn_from(conn);
	bool may_be_plain = rpc->header_size != 0 && !rpc->requester.table.has_foreign_xids;
	unsigned int messages = count;

	if (rpc_endpoint_of(rpc)->service_workers)
		choose_service_worker(rpc);
	for (const struct qp_event *event = events; event < events + count; event++) {
		if (unlikely(event->data == NULL)) {
			messages--;
			event->work->completed(event->work);
		} else if (unlikely(!may_be_plain ||
				    !take_plain(rpc, event->data, event->length))) {
			if (!rpc_carries_whole(rpc) ||
			    !take_plain_whole(rpc, event->data, event->length))
				take_any(rpc, event);
		}
	}
	conn->messages_received += messages;
	RPC_COUNT(rpc, messages_received, messages);
	if (unlikely(rpc->responder.held_count > 0 || rpc->transfer_count > 0))
		responder_resume(rpc);
}
