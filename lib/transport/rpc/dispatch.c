/* SPDX-License-Identifier: BSD-3-Clause */

/* From a whole call to its handler, or to the rejection that RFC 5531 has for it. */

#include "core/pipe.h"
#include "transport/rpc/rpc_conn.h"

static struct oncrpc_rejection because(enum rpcdp_status status, uint32_t detail)
{
	return (struct oncrpc_rejection){status, detail, 0};
}

void request_answer_null(struct rpcdp_request *request, struct rpcdp_xdr *args __rte_unused,
			 void *context __rte_unused)
{
	rpcdp_reply(request, NULL, 0);
}

static struct oncrpc_rejection take_credential(struct rpcdp_request *request,
					       const struct oncrpc_call *call)
{
	request->has_auth_sys = call->flavor == ONCRPC_AUTH_SYS;
	if (!request->has_auth_sys)
		return because(RPCDP_OK, 0);
	if (request->auth_sys == NULL)
		request->auth_sys = pool_alloc(rpc_pool(request->rpc), sizeof(*request->auth_sys));
	if (request->auth_sys == NULL)
		return because(RPCDP_SYSTEM_ERR, 0);
	return oncrpc_parse_auth_sys(call->credential, request->auth_sys)
		       ? because(RPCDP_OK, 0)
		       : because(RPCDP_AUTH_ERROR, ONCRPC_AUTH_BADCRED);
}

static struct oncrpc_rejection find_program(const struct rpc_endpoint *endpoint,
					    const struct oncrpc_call *call,
					    const struct rpcdp_program **found)
{
	struct oncrpc_rejection missing = {RPCDP_PROG_UNAVAIL, UINT32_MAX, 0};

	for (unsigned int i = 0; i < endpoint->program_count; i++) {
		const struct rpcdp_program *program = &endpoint->programs[i];

		if (program->program != call->program)
			continue;
		*found = program;
		if (program->version == call->version)
			return because(RPCDP_OK, 0);
		missing = (struct oncrpc_rejection){RPCDP_PROG_MISMATCH,
						    RTE_MIN(missing.low, program->version),
						    RTE_MAX(missing.high, program->version)};
	}
	return missing;
}

static struct oncrpc_rejection find_procedure(struct rpc_conn *rpc, const struct oncrpc_call *call,
					      struct rpcdp_procedure *procedure)
{
	const struct rpcdp_program *program = NULL;
	struct oncrpc_rejection rejection = find_program(rpc_endpoint_of(rpc), call, &program);

	if (rejection.status != RPCDP_OK)
		return rejection;
	if (!program->needs_auth_sys)
		rpc->responder.recent = program;
	else if (call->flavor != ONCRPC_AUTH_SYS && call->procedure != 0)
		return because(RPCDP_AUTH_ERROR, ONCRPC_AUTH_TOOWEAK);
	if (call->procedure < program->procedure_count)
		*procedure = program->procedures[call->procedure];
	if (procedure->handler != NULL)
		return because(RPCDP_OK, 0);
	procedure->handler = request_answer_null;
	return because(call->procedure == 0 ? RPCDP_OK : RPCDP_PROC_UNAVAIL, 0);
}

/* RFC 8166 section 6.1: only what the binding names may be taken out of a call. */
static bool are_chunks_eligible(const struct rpcrdma_header *chunks, rpcdp_eligible_fn *eligible,
				struct rpcdp_xdr args, size_t args_position)
{
	for (uint32_t i = 0, checked = 0; i < chunks->read_segments; i++) {
		uint32_t position = chunks->segments[i].chunk;

		if (position == checked)
			continue;
		if (eligible == NULL || position < args_position ||
		    !eligible(args, position - args_position))
			return false;
		checked = position;
	}
	return true;
}

static void run_on_service_worker(struct mail *mail)
{
	struct rpcdp_request *request = OWNER_OF(mail, struct rpcdp_request, mail);
	struct rpcdp_xdr args = request->xdr;

	request_run(request, request->handler, &args, request->handler_context);
}

void request_send_to_service(struct rpcdp_request *request, rpcdp_handler_fn *handler,
			     struct rpcdp_xdr args)
{
	struct rpc_conn *rpc = request->rpc;

	if (request->held) {
		request->xdr = args;
	} else if (!request_hold(request, NULL, args)) {
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
		return;
	}
	request->service_worker = rpc->responder.service_worker;
	request->handler = handler;
	request->handler_context = rpc->conn.endpoint->context;
	request->mail.deliver = run_on_service_worker;
	if (!pipe_send(rpc->conn.worker, request->service_worker, &request->mail)) {
		RPC_COUNT(rpc, service_ring_full, 1);
		credit_grant_hold_back(&rpc->responder.grant);
	}
}

static struct oncrpc_rejection read_header(struct rpcdp_request *request, struct rpcdp_xdr *message,
					   struct oncrpc_call *call,
					   struct rpcdp_procedure *procedure)
{
	struct rpc_conn *rpc = request->rpc;
	struct rpcdp_xdr whole = *message;
	struct oncrpc_rejection rejection = oncrpc_parse_call(message, call);

	if (rpc_carries_whole(rpc) && rejection.status != RPCDP_GARBAGE_ARGS) {
		*message = whole;
		*procedure = rpc_endpoint_of(rpc)->whole;
		return because(RPCDP_OK, 0);
	}
	if (rejection.status == RPCDP_OK)
		rejection = take_credential(request, call);
	return rejection.status == RPCDP_OK ? find_procedure(rpc, call, procedure) : rejection;
}

void request_dispatch(struct rpcdp_request *request, struct rpcdp_xdr message,
		      const uint8_t *pulled)
{
	struct rpc_conn *rpc = request->rpc;
	struct rpcdp_procedure procedure = {0};
	struct oncrpc_call call = {0};
	struct oncrpc_rejection rejection = read_header(request, &message, &call, &procedure);

	request->program = call.program;
	request->procedure = call.procedure;
	if (call.xid != request->xid) {
		responder_send_error(rpc, request->xid, RPCRDMA_VERSION, RDMA_ERR_CHUNK);
		if (request->held)
			request_free(request);
		return;
	}
	if (rejection.status == RPCDP_OK && pulled != NULL &&
	    !are_chunks_eligible(&request->chunks, procedure.eligible_argument, message,
				 (size_t)(message.next - pulled))) {
		log_line(&rpc->conn.worker->rpcdp->log, RPCDP_LOG_WARNING,
			 "%s sent procedure %u a Read chunk that its eligible_argument does not "
			 "allow",
			 rpc->conn.qp->peer_name, call.procedure);
		rejection.status = RPCDP_GARBAGE_ARGS;
	}

	if (rejection.status != RPCDP_OK)
		request_refuse(request, rejection);
	else
		request_hand_over(request, procedure.handler, message);
}
