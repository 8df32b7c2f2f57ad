/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_WHOLE_H
#define RPCDP_RPC_WHOLE_H

/*
 * Whole RPC messages, for code that writes and reads RPC headers itself: the gateway, and libtirpc.
 * The transport then looks at nothing but the XID and the direction, so any credential passes. A
 * connection carries either such messages or ordinary calls. All of this is for its worker alone.
 */

#include "transport/rpc/rpc_conn.h"

struct whole_call {
	/* From the XID on. The caller chooses the XID. */
	const void *message;
	uint32_t length;
	/* `message` lasts until `done`, so a stream may send it from where it is. */
	bool lent;
	/* Offered as a Reply chunk if it is above the inline threshold; lent until `done`. May be
	 * NULL. */
	struct rpcdp_sink *reply;
	/* As in `struct rpcdp_call`; but RPCDP_OK means any reply, and `xdr` reads all of it. */
	uint64_t timeout_ns;
	rpcdp_done_fn *done;
	void *context;
};

/* As rpcdp_call(). Calls without Read chunks arrive in the order in which they were made. */
int whole_call(struct rpc_conn *rpc, const struct whole_call *call);

/*
 * On a stream, ends the calls that have been sent as RPCDP_CANCELLED, and frees their places: no
 * reply need ever come. Elsewhere a call holds a credit until its reply, and this does nothing.
 */
void whole_forget_sent(struct rpc_conn *rpc);

/*
 * From `done`: takes over the memory of a reply's @message, for buffer_put(). NULL if the driver
 * cannot give it up.
 */
struct buffer *whole_keep(struct rpc_conn *rpc, struct rpcdp_xdr message);

/*
 * As rpcdp_reply_lent() for a held request, but the parts start at the XID. DIRECT items are copied
 * unless @lent.
 */
int whole_reply(struct rpcdp_request *request, const struct rpcdp_part *parts, unsigned int count,
		bool lent, rpcdp_task_fn *released, void *context);

/*
 * Ends a held request with no answer. Where only a reply returns the credit, the caller gets one
 * that ends after its XID and direction.
 */
void whole_drop(struct rpcdp_request *request);

static inline bool whole_reply_is_dropped(struct rpcdp_xdr message)
{
	return message.left == ONCRPC_PREFIX_SIZE;
}

#endif
