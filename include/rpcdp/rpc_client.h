/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_CLIENT_H
#define RPCDP_RPC_CLIENT_H

/**
 * @file
 * Making calls: a client's to its server, and a server's back to its client on the same
 * connection. Reverse calls and their replies must fit the inline threshold.
 */

#include <rpcdp/rpc.h>

struct rpcdp_service;

/** Your memory for one result item that is eligible for direct placement. */
struct rpcdp_sink {
	void *data;
	uint32_t size;
	/** Whether this continues the sink before it: a vector of buffers for one item. */
	bool more;
	/** The library's own: bytes that the peer placed here. */
	uint32_t placed;
};

struct rpcdp_result {
	enum rpcdp_status status;
	/** The versions on offer, after PROG_MISMATCH, RPC_MISMATCH or ERR_VERS. */
	uint32_t low, high;
	/** RFC 5531's auth_stat, after AUTH_ERROR. */
	uint32_t auth_stat;
	/** The results, after OK. Read eligible items with rpcdp_result_get_direct(). */
	struct rpcdp_xdr xdr;
	/** The call's sinks that have not been read yet. */
	struct rpcdp_sink *sinks;
	unsigned int sink_count;
	/** The library's own: what rpcdp_result_release() frees. */
	void *copy;
};

/** Runs on the worker. @p result and its bytes are lent until it returns. It may make calls. */
typedef void rpcdp_done_fn(struct rpcdp_result *result, void *context);

/** Zero is a good default for every field that you have no use for. */
struct rpcdp_call {
	uint32_t program, version, procedure;
	/** The call may run twice, so after a broken link it is sent again, with the same XID. */
	bool repeatable;

	/** The bytes of DIRECT items are the library's until `done`; all the rest is copied. */
	const struct rpcdp_part *args;
	unsigned int arg_count;

	/** One for each eligible result, in order. Array and memory are lent until `done`. */
	unsigned int sink_count;
	struct rpcdp_sink *sinks;

	/** The most bytes of results apart from those that go to sinks. 0 means 512. */
	uint32_t max_results;
	/** 0 means the setting "call_timeout". */
	uint64_t timeout_ns;
	/** NULL means AUTH_NONE. */
	const struct rpcdp_credential *credential;

	rpcdp_done_fn *done;
	void *context;
};

/**
 * Starts to connect, and returns a handle on which calls can be made at once. If the first attempt
 * fails, they fail and `closed` tells why. A link that breaks later is dialled again.
 *
 * @param service the events, and the programs that answer reverse calls; may be NULL. It is copied.
 * @param context the connection's context.
 * Any thread. Fails with -EINVAL for a bad address, and -EMFILE past "max_connections".
 */
RPCDP_API int rpcdp_connect(struct rpcdp_worker *worker, const char *url,
			    const struct rpcdp_service *service, void *context, rpcdp_conn_t *conn,
			    struct rpcdp_error *error);

/**
 * rpcdp_connect(), but it returns when the link is up or the first attempt has failed. On the
 * worker's owner it polls meanwhile, so there it must not be called from a callback (-EDEADLK).
 */
RPCDP_API int rpcdp_connect_wait(struct rpcdp_worker *worker, const char *url,
				 const struct rpcdp_service *service, void *context,
				 rpcdp_conn_t *conn, struct rpcdp_error *error);

/**
 * Submits a call; the worker's current or next turn sends it. Any thread; never blocks.
 *
 * @return 0, and then `done` runs exactly once, never before this returns on the owner. Otherwise
 * it never runs: -EAGAIN (the queue or the budget is full, and `writable` will follow), -ENOTCONN,
 * -EMSGSIZE, -EINVAL or -ENOMEM.
 */
RPCDP_API int rpcdp_call(rpcdp_conn_t conn, const struct rpcdp_call *call);

/**
 * Submits calls in order, more cheaply than one by one. Any thread; never blocks.
 * @return how many were taken or, if the first was not, its error as from rpcdp_call().
 */
RPCDP_API int rpcdp_call_burst(rpcdp_conn_t conn, const struct rpcdp_call *calls,
			       unsigned int count);

/**
 * Makes a call and waits for its end; `done` is not used. @p result then reads a copy of the
 * results, until you give it to rpcdp_result_release().
 * Any thread. On the worker's owner it polls meanwhile, so there not from a callback.
 */
RPCDP_API enum rpcdp_status rpcdp_call_wait(rpcdp_conn_t conn, const struct rpcdp_call *call,
					    struct rpcdp_result *result);

/** Frees what rpcdp_call_wait() left in @p result, whatever its status was. Any thread. */
RPCDP_API void rpcdp_result_release(struct rpcdp_result *result);

/**
 * Ends, as RPCDP_CANCELLED and in the worker's next turn, the calls made so far with this
 * @p context. Any thread; -ENOTCONN or -ENOMEM.
 */
RPCDP_API int rpcdp_cancel(rpcdp_conn_t conn, const void *context);

/**
 * Decodes the next eligible `opaque<>`. However it travelled, its bytes are then in the next sink.
 * When no sink is left they are read in place. Any thread that holds @p result.
 * @return the start of the bytes; NULL, with `xdr.failed` set, if they are missing or too many.
 */
RPCDP_API const void *rpcdp_result_get_direct(struct rpcdp_result *result, uint32_t *length);

/** Passes over a sink whose chunk the binding leaves unused. Any thread that holds @p result. */
RPCDP_API void rpcdp_result_skip_sink(struct rpcdp_result *result);

#endif
