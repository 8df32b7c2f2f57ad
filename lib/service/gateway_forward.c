/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls from a client to its back end, callbacks the other way, and the replies to both. */

#include "msg/nfs.h"
#include "service/gateway.h"

/* One call, from when it has all arrived until its reply has left. */
struct forward {
	struct rpcdp_request *request;
	struct pair *pair;
	struct rpcdp_worker *worker;
	/* Version 0 if the call is not NFS in plain XDR. */
	struct nfs_procedure procedure;
	uint64_t arrived, forwarded, answered;
	/* The reply, while RDMA Writes read from it. */
	struct buffer *reply;
};

/* Leaves @message at the arguments, if they are NFS's and neither signed nor sealed. */
static struct nfs_procedure identify(struct rpcdp_xdr *message)
{
	struct oncrpc_call call;

	if (!oncrpc_find_plain_arguments(message, &call) || call.program != RPCDP_NFS_PROGRAM)
		return (struct nfs_procedure){0};
	return (struct nfs_procedure){call.version, call.procedure};
}

bool gateway_is_eligible(struct rpcdp_xdr message, size_t offset)
{
	size_t whole = message.left;
	struct nfs_procedure procedure = identify(&message);
	rpcdp_eligible_fn *eligible =
		rpcdp_nfs_eligible_argument(procedure.version, procedure.number);
	size_t header = whole - message.left;

	return eligible != NULL && offset >= header && eligible(message, offset - header);
}

static void forward_free(struct forward *forward)
{
	buffer_put(&forward->worker->pool, forward->reply);
	pool_free(&forward->worker->pool, forward, sizeof(*forward));
}

/* Holds @request, and sends @message on as a call. After a failure the request is still held. */
static int forward_start(struct rpcdp_request *request, struct rpcdp_xdr message, rpcdp_conn_t to,
			 rpcdp_done_fn *done)
{
	struct conn *from = &request->rpc->conn, *onward = conn_of(to);
	/* A small call is copied as it is sent. A large one is kept, and so counts in the budget.
	 */
	struct whole_call call = {.lent = request->held || buffer_cost(message.left) > 0,
				  .done = done};
	struct forward *forward;
	int result;

	if (!request->held) {
		if (!request_hold(request, NULL, call.lent ? message : rpcdp_xdr_reader(NULL, 0)))
			return -ENOMEM;
		message = call.lent ? request->xdr : message;
	}
	call.message = message.next;
	call.length = (uint32_t)message.left;
	request_settle(request);
	if (onward == NULL)
		return -ENOTCONN;
	call.context = forward = pool_alloc(&from->worker->pool, sizeof(*forward));
	if (forward == NULL)
		return -ENOMEM;
	/* NULL has nothing to find. */
	*forward = (struct forward){request,
				    from->context,
				    from->worker,
				    request->procedure != 0 ? identify(&message)
							    : (struct nfs_procedure){0},
				    .arrived = request->since,
				    .forwarded = from->worker->loop.now};
	result = whole_call(rpc_conn_from(onward), &call);
	if (result < 0)
		forward_free(forward);
	return result;
}

static void abandon(struct rpcdp_request *request)
{
	request_settle(request);
	if (request->held)
		request_free(request);
}

static void reply_has_left(void *context)
{
	struct forward *forward = context;
	struct counters *counters = &forward->worker->counters;

	gauge_add(&counters->gateway_calls, 1);
	gauge_add(&counters->gateway_backend_ns, forward->answered - forward->forwarded);
	gauge_add(&counters->gateway_own_ns, forward->forwarded - forward->arrived +
						     forward->worker->loop.now - forward->answered);
	forward_free(forward);
}

static void hint_at_port(struct forward *forward, const struct conn *backend,
			 const struct rpcdp_result *reply)
{
	bool denied = reply->status == RPCDP_OK ? nfs_denies_export(forward->procedure, reply->xdr)
						: reply->status == RPCDP_AUTH_ERROR &&
							  reply->auth_stat == ONCRPC_AUTH_TOOWEAK;

	if (likely(!denied) || forward->pair->port_hint_given ||
	    backend->endpoint->settings.reserved_port)
		return;
	forward->pair->port_hint_given = true;
	log_line(&forward->worker->rpcdp->log, RPCDP_LOG_WARNING,
		 "gateway: %s denied access to an export. If it wants a reserved source port, add "
		 "?reserved_port=on to the backend's address, or export with `insecure`",
		 backend->endpoint->address.host);
}

static void pass_reply_on(struct forward *forward, struct conn *backend, struct rpcdp_xdr message)
{
	struct rpcdp_part parts[NFS_PARTS_MAX];
	struct rpcdp_result reply = {0};
	unsigned int count = 1;
	bool understood = true;

	parts[0] = (struct rpcdp_part){message.next, (uint32_t)message.left, RPCDP_PART_ENCODED};
	if (forward->procedure.version != 0) {
		oncrpc_parse_reply(message, forward->request->xid, &reply);
		hint_at_port(forward, backend, &reply);
		if (reply.status == RPCDP_OK)
			count = nfs_split_results(forward->procedure, message.next, reply.xdr,
						  request_write_chunks(forward->request), parts,
						  &understood);
	}
	gauge_add(&forward->worker->counters.gateway_unparsed_replies, !understood);
	if (count > 1)
		forward->reply = whole_keep(rpc_conn_from(backend), message);
	forward->answered = forward->worker->loop.now;
	whole_reply(forward->request, parts, count, forward->reply != NULL, reply_has_left,
		    forward);
}

static void call_ended(struct rpcdp_result *result, void *context)
{
	struct forward *forward = context;
	struct conn *backend = conn_of(forward->pair->backend);

	if (likely(result->status == RPCDP_OK)) {
		pass_reply_on(forward, backend, result->xdr);
		return;
	}
	/* An answer of ours would be taken for the server's, and the call may have run. */
	if (result->status == RPCDP_TIMED_OUT)
		conn_break(backend, -ETIMEDOUT,
			   "the back end did not answer a call within call_timeout");
	rpcdp_conn_close(forward->pair->client);
	abandon(forward->request);
	forward_free(forward);
}

void gateway_forward_call(struct rpcdp_request *request, struct rpcdp_xdr *message,
			  void *context __rte_unused)
{
	const struct pair *pair = request->rpc->conn.context;
	int result = forward_start(request, *message, pair->backend, call_ended);

	if (likely(result == 0))
		return;
	/* The client would only send such a call again. */
	if (result == -EMSGSIZE) {
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
		return;
	}
	pair_close(pair);
	abandon(request);
}

static void callback_ended(struct rpcdp_result *result, void *context)
{
	struct forward *forward = context;
	const struct rpcdp_part whole = {result->xdr.next, (uint32_t)result->xdr.left,
					 RPCDP_PART_ENCODED};

	/* It keeps its credit, which may be the only one: later callbacks would be lost in silence.
	 */
	if (result->status == RPCDP_TIMED_OUT)
		conn_break(conn_of(forward->pair->client), -ETIMEDOUT,
			   "the client did not answer a callback within call_timeout");
	gauge_add(&forward->worker->counters.gateway_callbacks, result->status == RPCDP_OK);
	if (result->status == RPCDP_OK)
		whole_reply(forward->request, &whole, 1, false, NULL, NULL);
	else if (result->status == RPCDP_TOO_LARGE)
		rpcdp_reject(forward->request, RPCDP_SYSTEM_ERR);
	else
		abandon(forward->request);
	forward_free(forward);
}

void gateway_forward_callback(struct rpcdp_request *request, struct rpcdp_xdr *message,
			      void *context __rte_unused)
{
	const struct pair *pair = request->rpc->conn.context;

	if (forward_start(request, *message, pair->client, callback_ended) < 0)
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
}
