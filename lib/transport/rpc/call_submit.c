/* SPDX-License-Identifier: BSD-3-Clause */

/* From rpcdp_call() to the lane or the queue, on any thread. */

#include "transport/rpc/rpc_conn.h"

static inline struct call_entry entry_for(const struct rpcdp_call *call)
{
	return (struct call_entry){.state = CALL_PENDING,
				   .sink_count = (uint16_t)call->sink_count,
				   .program = call->program,
				   .procedure = call->procedure,
				   .done = call->done,
				   .context = call->context,
				   .sinks = call->sinks};
}

static inline bool is_well_formed(const struct rpcdp_call *call)
{
	return call->done != NULL && call->sink_count <= SETTINGS_SEGMENTS_MAX &&
	       (call->sink_count == 0 || !call->sinks[0].more) &&
	       (call->credential == NULL || call->credential->length <= ONCRPC_AUTH_BODY_MAX);
}

static inline void clear_sinks(struct rpcdp_sink *sinks, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		sinks[i].placed = 0;
}

static __rte_always_inline bool reply_fits_inline(const struct rpc_conn *rpc,
						  const struct rpcdp_call *call,
						  unsigned int sink_count)
{
	return RPCRDMA_HEADER_MIN + REPLY_HEADER_ROOM + (uint64_t)results_limit(call) +
		       sinks_inline_length(call->sinks, sink_count) <=
	       rpc->conn.inline_receive;
}

/* The tuned path. False if anything about the call or the connection is out of the ordinary. */
static __rte_always_inline bool send_at_once(struct rpc_conn *rpc, const struct rpcdp_call *call,
					     unsigned int sink_count, enum path path)
{
	struct requester *requester = &rpc->requester;
	const struct loop *loop = &rpc->conn.worker->loop;
	unsigned int arg_count = path == BRIEF ? 1 : call->arg_count;
	struct call_entry *entry;
	uint64_t length, now, deadline;
	uint32_t xid;
	uint8_t *to;

	if (unlikely(requester->table.count >= requester->fast_limit ||
		     rpc->conn.state != CONN_OPEN || call->repeatable || call->done == NULL ||
		     (path == BRIEF ? call->credential != NULL || !loop->in_turn
				    : !is_well_formed(call)) ||
		     !reply_fits_inline(rpc, call, sink_count)))
		return false;
	now = loop_time(loop);
	deadline = time_after(now, call->timeout_ns != 0 ? call->timeout_ns
							 : requester->default_timeout);
	length = rpc->header_size + oncrpc_call_size(call) +
		 parts_plain_length(call->args, arg_count);
	if (unlikely((path == BRIEF && deadline < requester->next_deadline) ||
		     !rpc_has_lane_for(rpc, length, path)))
		return false;
	if (path == FULL)
		deadlines_advance(rpc, deadline);

	xid = call_table_new_xid(&requester->table);
	entry = call_table_place(&requester->table, xid);
	*entry = entry_for(call);
	entry->xid = xid;
	entry->since = now;
	entry->deadline = deadline;
	requester->table.count++;
	clear_sinks(call->sinks, sink_count);
	RPC_COUNT(rpc, calls_sent, 1);

	to = rpc_put_plain_header(rpc, qp_lane_take(rpc->conn.qp, (uint32_t)length), xid,
				  requester->window.limit);
	to = oncrpc_put_call(to, xid, call, path == BRIEF ? NULL : call->credential);
	parts_put_plain(to, call->args, arg_count, path == BRIEF);
	return true;
}

static int measure(rpcdp_conn_t handle, const struct rpcdp_call *call, struct parts_size *size)
{
	uint64_t max_message = gauge_get(&handle.slot->max_message);

	if (!is_well_formed(call) || !parts_measure(call->args, call->arg_count, size))
		return -EINVAL;
	return message_is_allowed(max_message, size->payload, oncrpc_call_size(call) + size->length)
		       ? 0
		       : -EMSGSIZE;
}

static bool pay(rpcdp_conn_t handle, struct rpc_conn *owned, size_t cost)
{
	if (owned != NULL && cost <= owned->requester.prepaid) {
		owned->requester.prepaid -= cost;
		return true;
	}
	return budget_take(&handle.slot->worker->rpcdp->send_budget, cost);
}

/* @owned is the connection if this thread is its owner, and else NULL. */
static int capture(rpcdp_conn_t handle, struct rpc_conn *owned, const struct rpcdp_call *from,
		   struct call **captured)
{
	uint64_t max_results = gauge_get(&handle.slot->max_message) + MESSAGE_OVERHEAD_MAX;
	struct parts_size size;
	struct buffer *memory;
	struct call *call;
	size_t bytes, cost;
	int result = measure(handle, from, &size);

	if (result < 0)
		return result;
	if (owned != NULL && !owned->conn.dialled &&
	    owned->header_size + oncrpc_call_size(from) + size.length > owned->conn.inline_send)
		return -EMSGSIZE;
	max_results = RTE_MIN(max_results, results_limit(from));
	bytes = sizeof(*call) + body_size(oncrpc_call_size(from), &size);
	/* Besides the body: a Reply chunk or, on a stream, the record. */
	cost = buffer_cost(bytes) +
	       buffer_cost((gauge_get(&handle.slot->capabilities) & QP_CAN_RDMA)
				   ? REPLY_HEADER_ROOM + max_results
				   : oncrpc_call_size(from) + size.length);
	if (!pay(handle, owned, cost)) {
		conn_report_blocked(handle, cost);
		return -EAGAIN;
	}
	memory = buffer_get(owned != NULL ? rpc_pool(owned) : NULL, bytes);
	if (memory == NULL) {
		budget_give(&handle.slot->worker->rpcdp->send_budget, cost);
		return -ENOMEM;
	}
	memory->owner = *captured = call = (struct call *)memory->data;
	call->handle = handle;
	call->entry = entry_for(from);
	call->entry.deadline = from->timeout_ns;
	call->max_results = (uint32_t)max_results;
	call->repeatable = from->repeatable;
	call->sent_before = call->borrows_body = call->is_being_sent = false;
	call->memory = memory;
	call->cost = cost;
	call->offer = NULL;
	body_capture(&call->body, call + 1, oncrpc_call_size(from), from->args, from->arg_count,
		     &size);
	oncrpc_put_call(call->body.stream, 0, from, from->credential);
	clear_sinks(from->sinks, from->sink_count);
	return 0;
}

/* How many of @count calls the queue has room for. Racing threads can overshoot a little. */
static unsigned int queue_room(rpcdp_conn_t handle, unsigned int count)
{
	uint64_t limit = gauge_get(&handle.slot->max_backlog);
	uint64_t backlog = atomic_load_explicit(&handle.slot->backlog, memory_order_relaxed);
	uint64_t room = backlog < limit ? limit - backlog : 0;

	if (room < count)
		conn_report_blocked(handle, 0);
	return (unsigned int)RTE_MIN(room, count);
}

static __rte_noinline int queue_on_owner(struct rpc_conn *rpc, const struct rpcdp_call *from)
{
	struct call *call;
	int result;

	if (!requester_takes_calls(&rpc->conn))
		return -ENOTCONN;
	if (queue_room(rpc->conn.handle, 1) == 0)
		return -EAGAIN;
	result = capture(rpc->conn.handle, rpc, from, &call);
	if (result < 0) {
		RPC_COUNT(rpc, marshal_failures, result != -EAGAIN);
		return result;
	}
	atomic_fetch_add_explicit(&rpc->conn.handle.slot->backlog, 1, memory_order_relaxed);
	requester_enqueue(rpc, call);
	return 0;
}

static void deliver_call(struct mail *mail)
{
	struct call *call = OWNER_OF(mail, struct call, mail);
	struct conn *conn = conn_of(call->handle);

	if (conn != NULL && requester_takes_calls(conn)) {
		requester_enqueue(rpc_conn_from(conn), call);
	} else {
		atomic_fetch_sub(&call->handle.slot->backlog, 1);
		call_fail(call, RPCDP_NOT_CONNECTED);
	}
}

static __rte_noinline int mail_calls(rpcdp_conn_t handle, const struct rpcdp_call *calls,
				     unsigned int count)
{
	struct mail *oldest = NULL, *newest = NULL;
	unsigned int room, taken = 0;
	int result = count > 0 ? -EAGAIN : 0;

	if (!conn_handle_is_live(handle))
		return -ENOTCONN;
	room = queue_room(handle, count);
	atomic_fetch_add(&handle.slot->backlog, room);
	if (atomic_load(&handle.slot->closing) || !conn_handle_is_live(handle))
		result = -ENOTCONN;
	for (; taken < room && result != -ENOTCONN; taken++) {
		struct call *call;

		result = capture(handle, NULL, &calls[taken], &call);
		if (result < 0)
			break;
		call->mail = (struct mail){deliver_call, newest};
		newest = &call->mail;
		if (oldest == NULL)
			oldest = newest;
	}
	if (taken < room)
		atomic_fetch_sub(&handle.slot->backlog, room - taken);
	if (taken == 0)
		return result;
	loop_post_chain(&handle.slot->worker->loop, newest, oldest);
	return (int)taken;
}

static __rte_noinline int submit_in_full(struct rpc_conn *rpc, const struct rpcdp_call *call)
{
	return send_at_once(rpc, call, call->sink_count, FULL) ? 0 : queue_on_owner(rpc, call);
}

static __rte_always_inline int submit(struct rpc_conn *rpc, const struct rpcdp_call *call)
{
	if (likely(call->arg_count == 1 && call->sink_count <= 1) &&
	    (call->sink_count == 0 ? send_at_once(rpc, call, 0, BRIEF)
				   : !call->sinks->more && send_at_once(rpc, call, 1, BRIEF)))
		return 0;
	return submit_in_full(rpc, call);
}

static __rte_noinline int mail_call(rpcdp_conn_t handle, const struct rpcdp_call *call)
{
	int result = mail_calls(handle, call, 1);

	return result < 0 ? result : 0;
}

int rpcdp_call(rpcdp_conn_t handle, const struct rpcdp_call *call)
{
	struct rpc_conn *rpc = rpc_conn_from(conn_of(handle));

	return likely(rpc != NULL) ? submit(rpc, call) : mail_call(handle, call);
}

int rpcdp_call_burst(rpcdp_conn_t handle, const struct rpcdp_call *calls, unsigned int count)
{
	struct rpc_conn *rpc = rpc_conn_from(conn_of(handle));

	if (unlikely(rpc == NULL))
		return mail_calls(handle, calls, count);
	for (unsigned int i = 0; i < count; i++) {
		int result = submit(rpc, &calls[i]);

		if (unlikely(result < 0))
			return i > 0 ? (int)i : result;
	}
	return (int)count;
}
