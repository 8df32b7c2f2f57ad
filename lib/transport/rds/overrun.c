/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A peer that has sent too much to congested ports is no longer read from. But that also holds up
 * its acknowledgements and maps, which may be what the congested sockets wait for. So a long pause
 * turns into refusal: its datagrams are read and left unacknowledged, for a new link to bring
 * again.
 */

#include "transport/rds/link.h"

#define PAUSE_MAX_NS (20 * RPCDP_NS_PER_MS)

static void hear_again(struct timer *timer)
{
	struct rds_peer *peer = OWNER_OF(timer, struct rds_peer, pause_timer);
	struct rds_link *link = peer->link;

	if (link == NULL || !link->conn.qp->receive_paused)
		return;
	if (link->peer_acknowledges) {
		link->refusing =
			peer->node->blocked_count > 0 && (peer->congested != NULL || peer->awaited);
		conn_pause_receiving(&link->conn, !link->refusing);
	} else {
		/* Linux on TCP cannot be refused. TCP tells what it has, and its map may be stale.
		 */
		peer_take_map(peer, NULL);
	}
	node_start_timer(peer->node, timer, PAUSE_MAX_NS);
}

void node_forgive_overrun(struct rds_node *node, struct rds_peer *peer, size_t memory)
{
	size_t step = node->memory_limit / 2;
	bool has_passed_a_mark = (node->overrun - 1) / step !=
				 (RTE_MAX(node->overrun - memory, (size_t)1) - 1) / step;

	peer->overrun -= memory;
	node->overrun -= memory;
	peer_pace(peer);
	if (has_passed_a_mark)
		TAILQ_FOREACH(peer, &node->peers, in_node)
			peer_pace(peer);
}

void peer_pace(struct rds_peer *peer)
{
	struct rds_node *node = peer->node;
	struct rds_link *link = peer->link;
	uint64_t most = node_settings(node)->max_overrun;
	bool is_over =
		peer->overrun > most || (peer->overrun > 0 && node->overrun > node->memory_limit);

	if (link == NULL || link->conn.state >= CONN_SHUT_DOWN)
		return;
	if (link->refusing) {
		if (peer->overrun > most / 2 ||
		    (peer->overrun > 0 && node->overrun > node->memory_limit / 2))
			return;
		link->refusing = link->has_refused;
		if (link->has_refused)
			conn_break(&link->conn, -ESHUTDOWN,
				   "its datagrams past max_overrun are wanted again");
		return;
	}
	if (is_over && !link->conn.qp->receive_paused) {
		gauge_add(&node->counters->rds_links_paused, 1);
		peer->pause_timer.fire = hear_again;
		node_start_timer(node, &peer->pause_timer, PAUSE_MAX_NS);
	}
	conn_pause_receiving(&link->conn, is_over);
}
