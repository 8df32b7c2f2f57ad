/* SPDX-License-Identifier: BSD-3-Clause */

/* Answering a request, from any thread. */

#include "core/pipe.h"
#include "transport/rpc/send.h"
#include "transport/rpc/whole.h"

void responder_send_error(struct rpc_conn *rpc, uint32_t xid, uint32_t version,
			  enum rpcrdma_error error)
{
	const struct rpcrdma_header header = {.xid = xid,
					      .version = version,
					      .credits = rpc->responder.grant.value,
					      .procedure = RDMA_ERROR,
					      .error = error,
					      .low = RPCRDMA_VERSION,
					      .high = RPCRDMA_VERSION};
	struct send send = send_reserve(rpc, (uint32_t)rpcrdma_size(&header));

	if (send.bytes == NULL) {
		conn_break(&rpc->conn, -ENOMEM, "there is no memory for a reply");
		return;
	}
	rpcrdma_put(send.bytes, &header);
	send_commit(rpc, &send);
	RPC_COUNT(rpc, transport_errors_sent, 1);
}

/* Reserves a reply without chunks, and returns where its @length bytes of RPC message go. */
static uint8_t *begin_short(struct rpc_conn *rpc, uint32_t xid, uint32_t length, struct send *send)
{
	*send = send_reserve(rpc, rpc->header_size + length);
	if (send->bytes == NULL)
		return NULL;
	send_charge(rpc, send);
	return rpc_put_plain_header(rpc, send->bytes, xid, rpc->responder.grant.value);
}

static int send_body(struct rpc_conn *rpc, uint32_t xid, const struct body *body)
{
	struct send send;
	uint8_t *to;

	if (rpc->header_size + body->whole_length > rpc->conn.inline_send)
		return -EMSGSIZE;
	to = begin_short(rpc, xid, body->whole_length, &send);
	if (to == NULL)
		return -ENOMEM;
	body_put(to, body);
	send_commit(rpc, &send);
	return 0;
}

static struct body rejection_body(uint8_t *memory, uint32_t xid, struct oncrpc_rejection rejection)
{
	uint32_t length = (uint32_t)(oncrpc_put_rejection(memory, xid, &rejection) - memory);

	return (struct body){.stream = memory, .stream_length = length, .whole_length = length};
}

/* The caller must not be left waiting for a reply that could not be made. */
static void send_failure(struct rpc_conn *rpc, uint32_t xid, int failure)
{
	uint8_t bytes[ONCRPC_REJECTION_MAX];
	struct body body =
		rejection_body(bytes, xid, (struct oncrpc_rejection){.status = RPCDP_SYSTEM_ERR});

	RPC_COUNT(rpc, marshal_failures, 1);
	if (failure == -EMSGSIZE && rpc->header_size != 0)
		responder_send_error(rpc, xid, RPCRDMA_VERSION, RDMA_ERR_CHUNK);
	else if (send_body(rpc, xid, &body) < 0)
		conn_break(&rpc->conn, -ENOMEM, "there is no memory for a reply");
}

static bool offers_chunks(const struct rpcdp_request *request)
{
	return request->held && rpcrdma_has_chunks(&request->chunks);
}

static bool can_be_answered(const struct rpcdp_request *request)
{
	return request->rpc != NULL && request->rpc->conn.state < CONN_SHUT_DOWN;
}

/* On the owner. */
static int send_answer(struct rpcdp_request *request)
{
	struct counters *counters = &request->handle.slot->worker->counters;
	int result = request->answer.failure;

	if (!can_be_answered(request)) {
		gauge_add(&counters->dropped_reply_after_close, 1);
		request_free(request);
		return -ENOTCONN;
	}
	gauge_add(&counters->replies_sent, 1);
	if (result == 0 && offers_chunks(request)) {
		result = reply_send_chunked(request);
		if (result == 0)
			return 0;
	} else if (result == 0) {
		result = send_body(request->rpc, request->xid, &request->answer.body);
	}
	if (result < 0)
		send_failure(request->rpc, request->xid, result);
	if (request->held)
		request_free(request);
	return result;
}

static void deliver_answer(struct mail *mail)
{
	send_answer(OWNER_OF(mail, struct rpcdp_request, mail));
}

static bool is_mine(const struct rpcdp_request *request)
{
	return !request->held || loop_is_mine(&request->handle.slot->worker->loop);
}

static int submit_answer(struct rpcdp_request *request)
{
	struct rpcdp_worker *owner = request->handle.slot->worker, *from;
	int result = request->answer.failure;

	if (is_mine(request))
		return send_answer(request);
	if (!conn_handle_is_live(request->handle))
		result = -ENOTCONN;
	from = request->service_worker;
	request->mail.deliver = deliver_answer;
	if (from != NULL && loop_is_mine(&from->loop))
		pipe_send(from, owner, &request->mail);
	else
		loop_post(&owner->loop, &request->mail);
	return result;
}

int request_refuse(struct rpcdp_request *request, struct oncrpc_rejection rejection)
{
	request_settle(request);
	if (is_mine(request))
		gauge_add(&request->handle.slot->worker->counters.requests_rejected, 1);
	request->answer.failure = 0;
	request->answer.body = rejection_body(request->small_answer, request->xid, rejection);
	return submit_answer(request);
}

int rpcdp_reject(struct rpcdp_request *request, enum rpcdp_status status)
{
	if (status != RPCDP_PROC_UNAVAIL && status != RPCDP_GARBAGE_ARGS &&
	    status != RPCDP_AUTH_ERROR)
		status = RPCDP_SYSTEM_ERR;
	return request_refuse(request, (struct oncrpc_rejection){status, ONCRPC_AUTH_TOOWEAK, 0});
}

static bool is_in_request(const struct rpcdp_request *request, const void *data, uint32_t length)
{
	uintptr_t offset = (uintptr_t)data - (uintptr_t)request->memory->data;

	return offset <= request->memory->size && length <= request->memory->size - offset;
}

/* The bytes of DIRECT items that will not outlast this function call. */
static size_t bytes_to_copy(const struct rpcdp_request *request, const struct rpcdp_part *parts,
			    unsigned int count)
{
	size_t total = 0;
	bool direct = false;

	for (unsigned int i = 0; i < count; i++) {
		direct = parts[i].kind == RPCDP_PART_DIRECT ||
			 (direct && parts[i].kind == RPCDP_PART_MORE);
		if (direct && !is_in_request(request, parts[i].data, parts[i].length))
			total += parts[i].length;
	}
	return total;
}

/* @header is ONCRPC_SUCCESS_SIZE, or 0 if the parts have their own. */
static int capture_answer(struct rpcdp_request *request, uint32_t header,
			  const struct rpcdp_part *parts, unsigned int count,
			  const struct parts_size *size, bool lent)
{
	struct answer *answer = &request->answer;
	size_t bytes = body_size(header, size);
	size_t copied = lent ? 0 : bytes_to_copy(request, parts, count);
	uint8_t *memory = request->small_answer;

	if (bytes + copied > sizeof(request->small_answer)) {
		answer->memory =
			buffer_get(is_mine(request) ? &request->handle.slot->worker->pool : NULL,
				   bytes + copied);
		if (answer->memory == NULL)
			return -ENOMEM;
		answer->memory->owner = request;
		memory = answer->memory->data;
	}
	body_capture(&answer->body, memory, header, parts, count, size);
	if (header != 0)
		oncrpc_put_success(answer->body.stream, request->xid);
	memory += bytes;
	for (uint32_t i = 0; copied > 0 && i < answer->body.piece_count; i++) {
		struct piece *piece = &answer->body.pieces[i];

		if (is_in_request(request, piece->data, piece->length))
			continue;
		copy_bytes(memory, piece->data, piece->length);
		piece->data = memory;
		memory += piece->length;
	}
	return 0;
}

static int measure(const struct rpcdp_request *request, const struct rpcdp_part *parts,
		   unsigned int count, struct parts_size *size)
{
	if (!parts_measure(parts, count, size))
		return -EINVAL;
	return message_is_allowed(gauge_get(&request->handle.slot->max_message), size->payload,
				  ONCRPC_SUCCESS_SIZE + size->length)
		       ? 0
		       : -EMSGSIZE;
}

/* For a request that is not held: its handler is running, so the link is up. */
static int send_parts(struct rpcdp_request *request, const struct rpcdp_part *parts,
		      unsigned int count, const struct parts_size *size)
{
	struct rpc_conn *rpc = request->rpc;
	uint32_t length = ONCRPC_SUCCESS_SIZE + (uint32_t)size->length;
	struct send send;
	uint8_t *to;

	if (rpc->header_size + length > rpc->conn.inline_send)
		return -EMSGSIZE;
	to = begin_short(rpc, request->xid, length, &send);
	if (to == NULL)
		return -ENOMEM;
	parts_put_reduced(oncrpc_put_success(to, request->xid), parts, count, NULL, NULL);
	send_commit(rpc, &send);
	return 0;
}

static int answer_held(struct rpcdp_request *request, uint32_t header,
		       const struct rpcdp_part *parts, unsigned int count, bool lent,
		       rpcdp_task_fn *released, void *context)
{
	struct parts_size size;
	int result = measure(request, parts, count, &size);

	request_settle(request);
	request->answer.released = released;
	request->answer.released_context = context;
	request->answer.failure =
		result < 0 ? result : capture_answer(request, header, parts, count, &size, lent);
	return submit_answer(request);
}

static __rte_noinline int reply_in_general(struct rpcdp_request *request,
					   const struct rpcdp_part *parts, unsigned int count,
					   bool lent, rpcdp_task_fn *released, void *context)
{
	struct parts_size size;
	int result;

	if (request->held)
		return answer_held(request, ONCRPC_SUCCESS_SIZE, parts, count, lent, released,
				   context);
	result = measure(request, parts, count, &size);
	request_settle(request);
	RPC_COUNT(request->rpc, replies_sent, 1);
	if (result == 0)
		result = send_parts(request, parts, count, &size);
	if (result < 0)
		send_failure(request->rpc, request->xid, result);
	if (released != NULL)
		released(context);
	return result;
}

/* The tuned path: from the handler's parts straight into the lane. */
static __rte_always_inline bool reply_at_once(struct rpcdp_request *request,
					      const struct rpcdp_part *parts, unsigned int count,
					      enum path path)
{
	struct rpc_conn *rpc;
	uint64_t length;
	uint32_t xid;
	uint8_t *to;

	if (unlikely(request->held) && (path == BRIEF || !is_mine(request) ||
					offers_chunks(request) || !can_be_answered(request)))
		return false;
	rpc = request->rpc;
	length = rpc->header_size + ONCRPC_SUCCESS_SIZE + parts_plain_length(parts, count);
	if (unlikely(!rpc_has_lane_for(rpc, length, path)))
		return false;
	RPC_COUNT(rpc, replies_sent, 1);
	request_settle(request);
	xid = request->xid;
	to = rpc_put_plain_header(rpc, qp_lane_take(rpc->conn.qp, (uint32_t)length), xid,
				  rpc->responder.grant.value);
	parts_put_plain(oncrpc_put_success(to, xid), parts, count, path == BRIEF);
	if (path == FULL && request->held)
		request_free(request);
	return true;
}

static __rte_noinline int reply_in_full(struct rpcdp_request *request,
					const struct rpcdp_part *parts, unsigned int count)
{
	if (reply_at_once(request, parts, count, FULL))
		return 0;
	return reply_in_general(request, parts, count, false, NULL, NULL);
}

int rpcdp_reply(struct rpcdp_request *request, const struct rpcdp_part *parts, unsigned int count)
{
	if (likely(count == 1 && reply_at_once(request, parts, 1, BRIEF)))
		return 0;
	return reply_in_full(request, parts, count);
}

int rpcdp_reply_lent(struct rpcdp_request *request, const struct rpcdp_part *parts,
		     unsigned int count, rpcdp_task_fn *released, void *context)
{
	if (!reply_at_once(request, parts, count, FULL))
		return reply_in_general(request, parts, count, true, released, context);
	if (released != NULL)
		released(context);
	return 0;
}

int whole_reply(struct rpcdp_request *request, const struct rpcdp_part *parts, unsigned int count,
		bool lent, rpcdp_task_fn *released, void *context)
{
	struct rpc_conn *rpc = request->rpc;
	uint64_t length = parts_plain_length(parts, count);

	if (offers_chunks(request) || !can_be_answered(request) ||
	    !rpc_has_lane_for(rpc, rpc->header_size + length, FULL))
		return answer_held(request, 0, parts, count, lent, released, context);
	RPC_COUNT(rpc, replies_sent, 1);
	request_settle(request);
	parts_put_plain(rpc_put_plain_header(
				rpc,
				qp_lane_take(rpc->conn.qp, rpc->header_size + (uint32_t)length),
				request->xid, rpc->responder.grant.value),
			parts, count, false);
	request->answer.released = released;
	request->answer.released_context = context;
	request_free(request);
	return 0;
}
