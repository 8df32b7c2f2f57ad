/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking datagrams back out of an outbox. */

#include "transport/rds/cancel.h"

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"

struct cancelling {
	struct rpcdp_rds *socket;
	struct rds_peer *peer;
	/* 0 for any. */
	uint16_t port;
	bool ops_only;
	/* That of a datagram which is partly on the wire, and so must be finished; or 0. */
	uint64_t begun;
};

static bool is_cancelled(struct rds_datagram *datagram, void *context)
{
	const struct cancelling *cancelling = context;
	bool had_op;

	if (datagram->source_port != cancelling->socket->local.port ||
	    datagram->sequence == cancelling->begun ||
	    (cancelling->port != 0 && datagram->port != cancelling->port))
		return false;
	had_op = rds_has_extensions(datagram) && op_cancel(cancelling->peer, datagram->sequence);
	return had_op || !cancelling->ops_only;
}

static unsigned int cancel_for_peer(struct cancelling *cancelling)
{
	struct rds_peer *peer = cancelling->peer;
	struct rds_link *link = peer->link;
	unsigned int count;

	if (link != NULL && link->offset > 0 && !link->sending_map)
		cancelling->begun = peer->outbox.unsent->sequence;
	count = outbox_discard(&peer->outbox, is_cancelled, cancelling);
	gauge_add(&peer->node->counters->rds_cancelled, count);
	if (count > 0)
		node_unblock(peer->node);
	return count;
}

void cancel_ops(struct rpcdp_rds *socket)
{
	struct rds_peer *peer;

	if (socket->op_count == 0)
		return;
	TAILQ_FOREACH(peer, &socket->node->peers, in_node)
		if (!STAILQ_EMPTY(&peer->waiting_ops))
			cancel_for_peer(&(struct cancelling){socket, peer, .ops_only = true});
}

static int cancel(struct rpcdp_rds *socket, void *arguments)
{
	const struct rpcdp_rds_address *to = arguments;
	unsigned int count = 0;
	struct rds_peer *peer;

	if (to == NULL) {
		TAILQ_FOREACH(peer, &socket->node->peers, in_node)
			count += cancel_for_peer(
				&(struct cancelling){.socket = socket, .peer = peer});
		return (int)count;
	}
	peer = peer_find(socket->node, to->node);
	return peer != NULL
		       ? (int)cancel_for_peer(&(struct cancelling){socket, peer, .port = to->port})
		       : 0;
}

int rpcdp_rds_cancel(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to)
{
	return rds_run(socket, cancel, (void *)to, 0);
}
