/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rpc/whole.h"

#include "transport/rpc/send.h"

#define PROGRAM_OFFSET 12
#define PROCEDURE_OFFSET 20

static struct call_entry entry_for(const struct whole_call *call)
{
	const uint8_t *message = call->message;
	bool has_header = call->length >= ONCRPC_CALL_MIN;

	return (struct call_entry){.xid = get_be32(message),
				   .state = CALL_PENDING,
				   .sink_count = call->reply != NULL,
				   .program = has_header ? get_be32(message + PROGRAM_OFFSET) : 0,
				   .procedure =
					   has_header ? get_be32(message + PROCEDURE_OFFSET) : 0,
				   .done = call->done,
				   .context = call->context,
				   .sinks = call->reply};
}

static bool send_at_once(struct rpc_conn *rpc, const struct whole_call *call)
{
	const struct rpcdp_part part = {call->message, call->length, RPCDP_PART_ENCODED};
	uint64_t length = rpc->header_size + rpcdp_xdr_padded(call->length);
	struct requester *requester = &rpc->requester;
	struct call_entry entry = entry_for(call);

	if (requester->table.count >= requester->fast_limit || rpc->conn.state != CONN_OPEN ||
	    rpc->send_backlog > 0 || whole_needs_reply_chunk(rpc, call->reply) ||
	    !rpc_has_lane_for(rpc, length, FULL))
		return false;
	entry.since = loop_time(&rpc->conn.worker->loop);
	entry.deadline = time_after(
		entry.since, call->timeout_ns != 0 ? call->timeout_ns : requester->default_timeout);
	deadlines_advance(rpc, entry.deadline);
	call_table_insert(&requester->table, &entry);
	RPC_COUNT(rpc, calls_sent, 1);
	parts_put_plain(rpc_put_plain_header(rpc, qp_lane_take(rpc->conn.qp, (uint32_t)length),
					     entry.xid, requester->window.limit),
			&part, 1, false);
	return true;
}

static struct call *capture(struct rpc_conn *rpc, const struct whole_call *from)
{
	const struct rpcdp_part part = {from->message, from->length, RPCDP_PART_ENCODED};
	bool borrows = from->lent && rpc->header_size == 0 && from->length % 4 == 0;
	uint32_t length = (uint32_t)rpcdp_xdr_padded(from->length);
	struct buffer *memory =
		buffer_get(rpc_pool(rpc), sizeof(struct call) + (borrows ? 0 : length));
	struct call *call;

	if (memory == NULL)
		return NULL;
	memory->owner = call = (struct call *)memory->data;
	*call = (struct call){
		.handle = rpc->conn.handle,
		.entry = entry_for(from),
		.body = {.stream = borrows ? (uint8_t *)from->message : (uint8_t *)(call + 1),
			 .stream_length = length,
			 .whole_length = length},
		.borrows_body = borrows,
		.memory = memory};
	call->entry.deadline = from->timeout_ns;
	if (!borrows)
		parts_put_plain(call->body.stream, &part, 1, false);
	return call;
}

int whole_call(struct rpc_conn *rpc, const struct whole_call *call)
{
	const struct settings *settings = rpc_settings(rpc);
	struct call *captured;

	if (call->length < ONCRPC_PREFIX_SIZE)
		return -EINVAL;
	if (send_at_once(rpc, call))
		return 0;
	if (!requester_takes_calls(&rpc->conn))
		return -ENOTCONN;
	if (!message_is_allowed(settings->max_message, 0, call->length))
		return -EMSGSIZE;
	if (rpc->requester.queued >= settings->max_queued_calls)
		return -EAGAIN;
	captured = capture(rpc, call);
	if (captured == NULL)
		return -ENOMEM;
	atomic_fetch_add_explicit(&rpc->conn.handle.slot->backlog, 1, memory_order_relaxed);
	requester_enqueue(rpc, captured);
	return 0;
}

void whole_forget_sent(struct rpc_conn *rpc)
{
	struct call_table *table = &rpc->requester.table;

	if (rpc->header_size != 0 || table->count == 0)
		return;
	for (uint32_t i = 0; i < table->capacity && table->count > 0; i++) {
		struct call_entry entry = table->entries[i];

		if (entry.state != CALL_PENDING || entry.call != NULL)
			continue;
		call_table_remove(table, &table->entries[i]);
		call_entry_fail(&entry, RPCDP_CANCELLED);
	}
	requester_resume(rpc);
}

struct buffer *whole_keep(struct rpc_conn *rpc, struct rpcdp_xdr message)
{
	struct qp *qp = rpc->conn.qp;

	return qp != NULL && qp->ops->detach != NULL ? qp->ops->detach(qp, message.next) : NULL;
}

void whole_drop(struct rpcdp_request *request)
{
	uint8_t prefix[ONCRPC_PREFIX_SIZE];

	if (request->rpc == NULL || request->rpc->header_size == 0) {
		request_settle(request);
		request_free(request);
		return;
	}
	put_be64(prefix, word_pair(request->xid, ONCRPC_REPLY));
	whole_reply(request, &(struct rpcdp_part){prefix, sizeof(prefix), RPCDP_PART_ENCODED}, 1,
		    false, NULL, NULL);
}
