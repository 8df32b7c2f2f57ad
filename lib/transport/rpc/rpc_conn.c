/* SPDX-License-Identifier: BSD-3-Clause */

/* RPC as the connection manager sees it. */
#include "core/record_qp.h"
#include "transport/rpc/receive.h"
#include "transport/rpc/send.h"

#define RPCRDMA_PORT 20049
#define NFS_PORT 2049
#define READ_DEPTH 16
/* Credits keep a peer from needing these, but on a shared queue a flood could take its receive. */
#define RETRY_FOR_EVER 7

static bool is_stream(const struct endpoint *endpoint)
{
	return !(endpoint->driver->capabilities & QP_CAN_RDMA);
}

static bool allows_invalidation(const struct settings *settings, unsigned int capabilities)
{
	return settings->remote_invalidation && (capabilities & QP_CAN_INVALIDATE);
}

static uint32_t first_room(uint64_t credits)
{
	return (uint32_t)RTE_MIN(credits, (uint64_t)CREDIT_GRANT_FIRST);
}

static void put_private_data(struct qp_setup *setup, unsigned int capabilities)
{
	const struct rpcrdma_private own = {setup->receive_size, setup->receive_size,
					    allows_invalidation(setup->settings, capabilities)};

	setup->private_length = RPCRDMA_PRIVATE_LENGTH;
	rpcrdma_private_put(setup->private_data, &own);
}

static void describe(const struct endpoint *endpoint, struct qp_setup *setup)
{
	const struct settings *settings = &endpoint->settings;
	setup->first_receive_depth =
		first_room(settings->credits) + first_room(settings->reverse_credits);

	setup->receive_depth = (uint32_t)(settings->credits + settings->reverse_credits);
	if (is_stream(endpoint)) {
		setup->framing = &record_marking;
		setup->receive_size = (uint32_t)(settings->max_message + MESSAGE_OVERHEAD_MAX);
		return;
	}
	setup->receive_size = (uint32_t)settings->inline_threshold;
	setup->read_depth = READ_DEPTH;
	setup->not_ready_retries = RETRY_FOR_EVER;
	setup->adapt = put_private_data;
	put_private_data(setup, endpoint->driver->capabilities);
}

bool rpc_make_room(struct rpc_conn *rpc, uint32_t *room, uint32_t wanted)
{
	struct qp *qp = rpc->conn.qp;

	if (wanted <= *room)
		return true;
	if (qp->ops->expect != NULL &&
	    !qp->ops->expect(qp, rpc->room_for_replies + rpc->room_for_calls - *room + wanted))
		return false;
	*room = wanted;
	return true;
}

static void init(struct conn *conn)
{
	struct rpc_conn *rpc = rpc_conn_from(conn);

	rpc->header_size = is_stream(conn->endpoint) ? 0 : RPCRDMA_HEADER_MIN;
	TAILQ_INIT(&rpc->transfers);
	requester_init(rpc);
	responder_init(rpc);
}

static void link_up(struct conn *conn)
{
	struct rpc_conn *rpc = rpc_conn_from(conn);
	const struct settings *settings = rpc_settings(rpc);
	struct rpcrdma_private peer =
		rpcrdma_private_find(conn->qp->private_data, conn->qp->private_length);

	if (rpc->header_size == 0) {
		conn->inline_send = (uint32_t)(settings->max_message + MESSAGE_OVERHEAD_MAX);
		conn->inline_receive = conn->inline_send;
	} else {
		conn->inline_send =
			RTE_MIN((uint32_t)settings->inline_threshold, peer.receive_size);
		conn->inline_receive =
			RTE_MIN((uint32_t)settings->inline_threshold, peer.send_size);
	}
	rpc->may_invalidate =
		peer.takes_invalidation && allows_invalidation(settings, conn->qp->capabilities);
	responder_link_up(rpc);
	rpc->room_for_calls = rpc->responder.grant.value;
	rpc->room_for_replies = first_room(rpc->requester.window.limit);
	requester_link_up(rpc);
}

static void link_down(struct conn *conn)
{
	struct rpc_conn *rpc = rpc_conn_from(conn);

	/* Before any callback, which could make a call or answer a request. */
	rpc->requester.fast_limit = 0;
	responder_link_down(rpc);
	transfers_abort(rpc);
	requester_link_down(rpc);
}

static void give_up(struct conn *conn)
{
	requester_give_up(rpc_conn_from(conn));
}

static void blocked(struct conn *conn, size_t memory)
{
	requester_blocked(rpc_conn_from(conn), memory);
}

static unsigned int activity(const struct conn *conn)
{
	const struct rpc_conn *rpc = rpc_conn_from(conn);
	bool busy = rpc->requester.table.count > rpc->requester.abandoned ||
		    rpc->requester.queued > 0 || rpc->responder.held_count > 0;

	return (busy ? CONN_BUSY : 0) |
	       (rpc->transfer_count + rpc->requester.held_replies > 0 ? CONN_TRANSFERRING : 0);
}

static void report(const struct conn *conn, struct conn_report *report)
{
	requester_report(rpc_conn_from(conn), report);
	responder_report(rpc_conn_from(conn), report);
}

static void trim(struct conn *conn)
{
	requester_trim(rpc_conn_from(conn));
	responder_trim(rpc_conn_from(conn));
}

const struct transport rpc_transport = {
	.protocol = "rpc",
	.default_port = RPCRDMA_PORT,
	.stream_driver = &record_driver,
	.stream_port = NFS_PORT,
	.conn_size = sizeof(struct rpc_conn),
	.describe = describe,
	.init = init,
	.link_up = link_up,
	.receive = rpc_receive,
	.link_down = link_down,
	.give_up = give_up,
	.blocked = blocked,
	.activity = activity,
	.report = report,
	.trim = trim,
};
