/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_REQUEST_H
#define RPCDP_RPC_REQUEST_H

/*
 * The responder. A call without chunks that its handler answers at once borrows the connection's
 * spare request, and reads its arguments where they arrived. Any other request is *held*: it has
 * its own copy of them, and is on the connection's list until its reply has gone.
 */

#include <rpcdp/rpc_server.h>

#include "cong/credits.h"
#include "core/conn.h"
#include "msg/body.h"
#include "msg/oncrpc.h"
#include "msg/rpcrdma.h"

/* Answers up to this size need no memory of their own. */
#define ANSWER_SMALL_MAX 128

struct rpc_conn;

/* What a request is answered with, from the moment that it is given until it has gone. */
struct answer {
	/* 0, or the negative errno that rpcdp_reply() gave in place of a body. */
	int failure;
	struct body body;
	struct buffer *memory;
	rpcdp_task_fn *released;
	void *released_context;
};

struct rpcdp_request {
	/* For the owner only; NULL once the link has gone. */
	struct rpc_conn *rpc;
	rpcdp_conn_t handle;
	uint32_t xid, program, procedure;
	bool held, has_auth_sys;
	/* While its handler runs: where to note that it was answered or deferred. */
	bool *settled;
	struct rpcdp_auth_sys *auth_sys;

	/* The rest is for held requests. */
	TAILQ_ENTRY(rpcdp_request) in_conn;
	STAILQ_ENTRY(rpcdp_request) in_waiting;
	uint64_t since;
	/* Its segments, and then the inline part of the call, are in `memory`. */
	struct rpcrdma_header chunks;
	struct buffer *memory;
	/* What is left to read of the call. */
	struct rpcdp_xdr xdr;
	/* Taken from the receive budget; and to be taken before it may start. */
	size_t cost, wanted;

	/* To a service worker, and back. */
	struct mail mail;
	struct rpcdp_worker *service_worker;
	rpcdp_handler_fn *handler;
	void *handler_context;
	struct answer answer;
	_Alignas(8) uint8_t small_answer[ANSWER_SMALL_MAX];
};

struct responder {
	struct rpcdp_request *spare;
	/* The program that was called last, if AUTH_NONE may call it. */
	const struct rpcdp_program *recent;
	struct credit_grant grant;
	/* Where this burst's requests go, if the service has workers of its own. */
	struct rpcdp_worker *service_worker;

	TAILQ_HEAD(, rpcdp_request) held;
	uint32_t held_count;
	/* The peer has far more calls outstanding than it was granted. */
	bool flooded;
	/* Held requests that wait for memory, or for replies before them to leave. */
	STAILQ_HEAD(, rpcdp_request) waiting;
	struct budget_waiter budget_waiter;
	struct job admit_job;
	/* What started requests have taken from the budget. */
	size_t reserved;
};

/* responder.c: the requests that a connection holds. */
void responder_init(struct rpc_conn *rpc);
void responder_link_up(struct rpc_conn *rpc);
void responder_link_down(struct rpc_conn *rpc);
void responder_trim(struct rpc_conn *rpc);
void responder_report(const struct rpc_conn *rpc, struct conn_report *report);
/* Something has ended that others may have waited for. */
void responder_resume(struct rpc_conn *rpc);
/* NULL without memory. */
struct rpcdp_request *responder_make_spare(struct rpc_conn *rpc);
/* Makes the spare a held request with a copy of @xdr, and of the chunks of @header if given. */
bool request_hold(struct rpcdp_request *request, const struct rpcrdma_header *header,
		  struct rpcdp_xdr xdr);
/* Starts a held request once @wanted bytes of the budget are to be had, in its turn. */
void request_admit(struct rpcdp_request *request, size_t wanted);
/* Ends a held request. */
void request_free(struct rpcdp_request *request);

/* request_pull.c: from a call's arrival until all of it is here. */
void responder_take_call(struct rpc_conn *rpc, const struct rpcrdma_header *header,
			 struct rpcdp_xdr message);
void request_start(struct rpcdp_request *request);

/* dispatch.c: reads the RPC header from @message, and runs the handler or rejects the call. */
void request_dispatch(struct rpcdp_request *request, struct rpcdp_xdr message,
		      const uint8_t *pulled);

/* The handler of procedure 0, where a program has none. */
rpcdp_handler_fn request_answer_null;
void request_send_to_service(struct rpcdp_request *request, rpcdp_handler_fn *handler,
			     struct rpcdp_xdr args);

static inline void request_run(struct rpcdp_request *request, rpcdp_handler_fn *handler,
			       struct rpcdp_xdr *args, void *context)
{
	bool settled = false;

	request->settled = &settled;
	handler(request, args, context);
	/* Once settled, the request may be gone or another thread's. */
	if (unlikely(!settled))
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
}

static inline uint32_t request_write_chunks(const struct rpcdp_request *request)
{
	return request->held ? request->chunks.write_chunks : 0;
}

static inline void request_settle(struct rpcdp_request *request)
{
	if (request->settled != NULL)
		*request->settled = true;
	request->settled = NULL;
}

/* reply.c */
int request_refuse(struct rpcdp_request *request, struct oncrpc_rejection rejection);
void responder_send_error(struct rpc_conn *rpc, uint32_t xid, uint32_t version,
			  enum rpcrdma_error error);

/*
 * reply_chunks.c: sends `answer.body` by the chunks that the caller offered, and frees the request
 * when that is done. After -EMSGSIZE or -ENOMEM nothing was sent, and the request is still held.
 */
int reply_send_chunked(struct rpcdp_request *request);

#endif
