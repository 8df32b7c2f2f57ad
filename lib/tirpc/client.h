/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TIRPC_CLIENT_H
#define RPCDP_TIRPC_CLIENT_H

/*
 * A CLIENT. The transport never times its calls out: that would withdraw their chunks, and on a
 * card the late reply would then end the link. A call that nobody waits for is *detached* instead,
 * and stays in flight with its memory until its reply comes.
 */

#include "tirpc/engine.h"
#include "tirpc/mapping.h"
#include "tirpc/socket_address.h"

/* The Reply chunk of one call after another, until one is detached and takes it along. */
struct reply_room {
	struct client *client;
	struct mapping mapping;
	struct rpcdp_sink sink;
};

/* The call that clnt_call() waits for. */
struct awaited {
	xdrproc_t decode;
	void *results;
	/* It has left the transport; and `error` has its outcome. A dropped call has none. */
	bool ended, has_outcome;
	/* The server refused it, and the credential has been renewed for another try. */
	bool may_refresh, refreshed;
	size_t reply_length;
};

struct client {
	CLIENT handle;
	/* Guards all that follows. */
	pthread_mutex_t lock;
	struct engine engine;
	struct endpoint *endpoint;
	/* NULL once the link has gone. */
	struct rpc_conn *rpc;
	struct socket_address server;

	uint32_t program, version, last_xid;
	struct timeval timeout;
	/* By CLSET_TIMEOUT, which overrides the timeout of each call. */
	bool timeout_is_set;
	struct rpc_err error;

	struct mapping arguments;
	/* NULL until a call needs one. */
	struct reply_room *room;
	struct awaited awaited;
	unsigned int detached;
	/* The next call could overtake a detached one, or has its XID: it must wait for them. */
	bool must_settle;
	/* No reply has shown yet that the latest one-way call arrived. */
	bool has_unconfirmed;
};

static inline struct client *client_of(CLIENT *handle)
{
	return OWNER_OF(handle, struct client, handle);
}

/* libtirpc's own bounds. */
static inline bool timeout_is_valid(struct timeval timeout)
{
	return timeout.tv_sec >= 0 && timeout.tv_sec <= 100000000 && timeout.tv_usec >= 0 &&
	       timeout.tv_usec <= 1000000;
}

/* clnt_call(). */
enum clnt_stat client_call(CLIENT *handle, rpcproc_t procedure, xdrproc_t encode, void *arguments,
			   xdrproc_t decode, void *results, struct timeval timeout);

/* Before the end: lets one-way calls arrive, and frees the Reply chunk. */
void client_finish_calls(struct client *client);

#endif
