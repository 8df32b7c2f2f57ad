/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_OFFER_H
#define RPCDP_RPC_OFFER_H

/* The chunks that a call has on offer. */

#include "transport/rpc/rpc_conn.h"

/* The header as it was sent. Its segments follow: [position zero][Reads][Writes][Reply]. */
struct offer {
	struct rpcrdma_header header;
	/* The second is NULL unless the Reply chunk is the library's. */
	struct buffer *memory, *reply;
	/* The whole call, if it has more pieces than a header can list. */
	struct buffer *flat;
	/* Segments that have a key. */
	uint32_t exposed;
	/* The reply, if it has come and had to wait for the keys to be revoked. */
	struct held_reply *held;
};

struct revocation {
	struct qp_work work;
	struct held_reply *reply;
};

/* The reply's segments and inline bytes follow the revocations. */
struct held_reply {
	struct rpc_conn *rpc;
	struct buffer *memory;
	struct rpcrdma_header header;
	struct rpcdp_xdr message;
	uint32_t awaited;
	struct revocation revocations[];
};

static inline const struct held_reply *call_held_reply(const struct call *call)
{
	return call != NULL && call->offer != NULL ? call->offer->held : NULL;
}

#endif
