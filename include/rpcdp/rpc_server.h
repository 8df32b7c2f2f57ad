/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_SERVER_H
#define RPCDP_RPC_SERVER_H

/** @file Answering calls: a server's forward ones, and a client's reverse ones. */

#include <rpcdp/rpc.h>

struct rpcdp_request;

/**
 * Answers or defers @p request before it returns; if it does neither, the caller gets SYSTEM_ERR.
 * @p args reads the whole arguments, with any Read chunks back in place; they are lent until the
 * handler returns or answers. @p context is the service's.
 */
typedef void rpcdp_handler_fn(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context);

/**
 * The binding for arguments: whether an eligible item's bytes start at @p offset in @p args.
 * It is asked about each Read chunk, and "no" gives the caller GARBAGE_ARGS.
 */
typedef bool rpcdp_eligible_fn(struct rpcdp_xdr args, size_t offset);

struct rpcdp_procedure {
	/** NULL gives PROC_UNAVAIL, except that procedure 0 then answers as NULL. */
	rpcdp_handler_fn *handler;
	/** NULL if no argument is eligible for direct placement. */
	rpcdp_eligible_fn *eligible_argument;
};

/** One version of one program. */
struct rpcdp_program {
	uint32_t program, version;
	/** Indexed by procedure number. */
	const struct rpcdp_procedure *procedures;
	uint32_t procedure_count;
	/** Refuse AUTH_NONE as too weak, except for procedure 0. */
	bool needs_auth_sys;
};

struct rpcdp_service {
	/** These must last as long as the context. */
	const struct rpcdp_program *programs;
	unsigned int program_count;
	struct rpcdp_conn_events events;
	void *context;
	/** Run handlers on the RPCDP_WORKER_SERVICE workers, not on each connection's own. */
	bool service_workers;
};

/**
 * Listens at @p url, and spreads connections over the context's RPCDP_WORKER_IO workers.
 * Clients can connect once it returns. @p service is copied. Any thread but the control thread.
 * @return NULL on failure: -EINVAL for a bad address or missing workers, -EADDRINUSE, and so on.
 */
RPCDP_API struct rpcdp_listener *rpcdp_listen(struct rpcdp *rpcdp, const char *url,
					      const struct rpcdp_service *service,
					      struct rpcdp_error *error);

/**
 * Keeps the request past its handler, to be answered exactly once, later, from any thread, even if
 * the connection has closed by then. @p args is moved to memory that lasts until the answer.
 * Only from the request's handler. After -ENOMEM the request is not deferred.
 */
RPCDP_API int rpcdp_request_defer(struct rpcdp_request *request, struct rpcdp_xdr *args);

/**
 * Answers with results. DIRECT items go to the caller's Write chunks in order, and inline where it
 * offered none. The parts may point into the arguments, and are yours again on return.
 *
 * Whatever it returns, the request is over. -EMSGSIZE (the caller gets ERR_CHUNK), -ENOMEM or
 * -EINVAL (it gets SYSTEM_ERR), -ENOTCONN (it is gone). On any thread but the owner, a failure that
 * shows only later is counted and not returned.
 */
RPCDP_API int rpcdp_reply(struct rpcdp_request *request, const struct rpcdp_part *parts,
			  unsigned int count);

/**
 * rpcdp_reply() that sends the bytes of DIRECT items from where they are. They are the library's
 * until @p released runs: exactly once whatever this returns, on the worker, and perhaps before
 * this returns. @p released may be NULL for memory that outlasts the connection.
 */
RPCDP_API int rpcdp_reply_lent(struct rpcdp_request *request, const struct rpcdp_part *parts,
			       unsigned int count, rpcdp_task_fn *released, void *context);

/**
 * Answers with RPCDP_PROC_UNAVAIL, RPCDP_GARBAGE_ARGS, RPCDP_AUTH_ERROR ("too weak") or, for any
 * other @p status, RPCDP_SYSTEM_ERR. Otherwise as rpcdp_reply().
 */
RPCDP_API int rpcdp_reject(struct rpcdp_request *request, enum rpcdp_status status);

/* These work on any thread that holds an unanswered request. */

/** The connection that the request came on: the one to call back on. */
RPCDP_API rpcdp_conn_t rpcdp_request_conn(const struct rpcdp_request *request);

RPCDP_API uint32_t rpcdp_request_xid(const struct rpcdp_request *request);

RPCDP_API uint32_t rpcdp_request_procedure(const struct rpcdp_request *request);

/** The caller's credential, lasting as long as the request; NULL for AUTH_NONE. */
RPCDP_API const struct rpcdp_auth_sys *rpcdp_request_auth_sys(const struct rpcdp_request *request);

#endif
