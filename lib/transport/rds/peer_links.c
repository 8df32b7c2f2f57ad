/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One link at a time joins two nodes, though either may dial. On TCP, Linux's rule settles it: the
 * lower address makes the link, and the higher only knocks, with a connection that it closes at
 * once. Elsewhere, of two links that were dialled from opposite ends, the lower node's stays.
 */

#include <inttypes.h>

#include "core/error.h"
#include "core/record_qp.h"
#include "transport/rds/link.h"
#include "transport/rds/rdma.h"
#include "transport/rds/socket.h"

#define BACK_OFF_MIN (4 * RPCDP_NS_PER_MS)
#define BACK_OFF_MAX RPCDP_NS_PER_S
/* Time for the lower node to answer a knock. */
#define KNOCK_PATIENCE_NS (50 * RPCDP_NS_PER_MS)
/* A first refusal may only mean that the peer was dialling too. */
#define FIRST_CONTACT_NS RPCDP_NS_PER_S
#define NEXT_LINKS_MAX 16

static uint64_t now_at(const struct rds_peer *peer)
{
	return loop_time(&peer->node->worker->loop);
}

static bool we_are_lower(const struct rds_peer *peer)
{
	return memcmp(&peer->node->id, &peer->id, sizeof(peer->id)) < 0;
}

static bool is_on_tcp(const struct rds_peer *peer)
{
	return node_driver(peer->node) == &record_driver;
}

bool peer_needs_link(const struct rds_peer *peer)
{
	return !peer->node->draining &&
	       (peer->link_wanted || peer->link_owed || peer->congested != NULL ||
		!outbox_is_empty(&peer->outbox));
}

/* At a random moment, so that two nodes whose attempts collided do not collide again. */
static void dial_later(struct rds_peer *peer, uint64_t at_least)
{
	peer->back_off = RTE_MIN(RTE_MAX(peer->back_off * 2, BACK_OFF_MIN), BACK_OFF_MAX);
	node_start_timer(peer->node, &peer->redial,
			 at_least + peer->back_off / 2 +
				 arc4random_uniform((uint32_t)peer->back_off / 2));
}

static void dial(struct rds_peer *peer)
{
	uint64_t patience = node_settings(peer->node)->reconnect_timeout;

	if (peer->report_due == 0)
		peer->report_due =
			now_at(peer) +
			(peer->links_made > 0 ? patience : RTE_MIN(patience, FIRST_CONTACT_NS));
	peer->dialling = link_dial(peer, &peer->failure);
	if (peer->dialling == NULL)
		dial_later(peer, 0);
}

void peer_seek_link(struct rds_peer *peer)
{
	if (peer->link == NULL && peer->dialling == NULL && !peer->redial.running &&
	    peer_needs_link(peer))
		dial(peer);
}

/* Nobody is left who could cancel it. */
static bool is_orphan(struct rds_datagram *datagram, void *context)
{
	struct rds_node *node = context;
	bool orphan = node->ports[datagram->source_port] == NULL;

	gauge_add(&node->counters->rds_dropped_undeliverable,
		  orphan && datagram->source_port > RDS_PROBE_PORT);
	return orphan;
}

static void report_unreachable(struct rds_peer *peer)
{
	struct rds_node *node = peer->node;
	struct rpcdp_rds_address address = {0};
	struct rpcdp_error cause = peer->failure;
	char url[RPCDP_RDS_URL_MAX];
	bool matters = peer->link_wanted || peer->congested != NULL || peer_has_datagrams(peer);
	bool is_first = !peer->reported;
	struct rpcdp_rds *socket;

	peer->report_due = now_at(peer) + node_settings(node)->reconnect_timeout;
	if (is_first && peer_has_datagrams(peer))
		log_line(&node->worker->rpcdp->log, RPCDP_LOG_WARNING, "datagrams for %s wait: %s",
			 naming_format(node, peer->id.bytes, -1, url), cause.message);
	peer->reported = peer->is_reporting = true;
	memcpy(address.node, &peer->id, sizeof(address.node));
	TAILQ_FOREACH(socket, &node->sockets, in_node)
		if (matters && !socket->closed && socket->events.unreachable != NULL)
			socket->events.unreachable(socket, &address, &cause,
						   socket->events.context);
	peer->is_reporting = peer->link_wanted = false;
	/* Without sockets the node has a deadline of its own. */
	if (!TAILQ_EMPTY(&node->sockets) && (!is_first || !peer_has_datagrams(peer)))
		outbox_discard(&peer->outbox, is_orphan, node);
	/* A host that is only silent may still have datagrams for us. */
	peer->link_owed &= cause.code != -ECONNREFUSED;
	peer_take_map(peer, NULL);
	node_unblock(node);
}

static void forget_failures(struct rds_peer *peer)
{
	peer->report_due = peer->back_off = 0;
	peer->failure.code = 0;
	peer->reported = false;
}

static void redial(struct timer *timer)
{
	struct rds_peer *peer = OWNER_OF(timer, struct rds_peer, redial);

	if (peer_needs_link(peer) && peer->failure.code != 0 && now_at(peer) >= peer->report_due) {
		/* So that no callback has it dialled. */
		dial_later(peer, 0);
		report_unreachable(peer);
		node_stop_timer(peer->node, timer);
	}
	if (peer_needs_link(peer)) {
		dial(peer);
		return;
	}
	forget_failures(peer);
	if (outbox_is_empty(&peer->outbox))
		outbox_clear(&peer->outbox);
	worker_trim_soon(peer->node->worker);
}

static void stop_dialling(struct rds_peer *peer)
{
	node_stop_timer(peer->node, &peer->redial);
	if (peer->dialling != NULL)
		link_dismiss(peer->dialling);
	peer->dialling = NULL;
}

static void use_link(struct rds_peer *peer, struct rds_link *link)
{
	stop_dialling(peer);
	peer->link = link;
	peer->links_made++;
	link->began = now_at(peer);
	peer->link_wanted = peer->reported = false;
	gauge_add(&peer->node->counters->rds_links_made, 1);
	link->peer_acknowledges |= peer->overrun > 0 && peer->acknowledged_last_time;
	peer_pace(peer);
	transmit_start(link);
	node_unblock(peer->node);
}

/* If the link in use is dead, sending on it is what shows that. */
static void turn_away(struct rds_peer *peer, struct rds_link *link)
{
	link_dismiss(link);
	if (peer->link != NULL)
		peer_send_empty(peer, RDS_PROBE_PORT, RDS_PING_PORT, false);
}

static void take_knock(struct rds_peer *peer, struct rds_link *link)
{
	char url[RPCDP_RDS_URL_MAX];

	turn_away(peer, link);
	if (peer->link != NULL)
		return;
	if (link->conn.dialled) {
		error_set(&peer->failure, -ETIMEDOUT,
			  "%s takes connections but does not connect back: it is stopped, speaks "
			  "another protocol, or cannot reach our carrier port",
			  naming_format(peer->node, peer->id.bytes, -1, url));
		dial_later(peer, KNOCK_PATIENCE_NS);
	} else {
		peer->link_owed = true;
		node_stop_timer(peer->node, &peer->redial);
		peer_seek_link(peer);
	}
}

static void replace_link(struct rds_peer *peer, struct rds_link *link)
{
	struct rds_link *earlier;
	unsigned int count = 0;

	TAILQ_FOREACH(earlier, &peer->next_links, in_peer) {
		link_retire(earlier);
		count++;
	}
	link_retire(peer->link);
	if (count >= NEXT_LINKS_MAX) {
		link_dismiss(link);
		return;
	}
	link->is_next = true;
	TAILQ_INSERT_TAIL(&peer->next_links, link, in_peer);
	conn_pause_receiving(&link->conn, true);
}

void peer_link_up(struct rds_peer *peer, struct rds_link *link)
{
	bool from_higher = link->conn.dialled != we_are_lower(peer);
	const struct rds_link *rival = peer->link;

	if (peer->dialling == link)
		peer->dialling = NULL;
	link->peer = peer;
	if (from_higher && is_on_tcp(peer))
		take_knock(peer, link);
	else if (rival == NULL)
		use_link(peer, link);
	else if (from_higher && rival->conn.dialled != link->conn.dialled &&
		 !rival->conn.break_job.queued)
		turn_away(peer, link);
	else
		replace_link(peer, link);
}

/* Keys go with their link, so neither an operation nor a cookie is of use on the next. */
static bool dies_with_link(struct rds_datagram *datagram, void *context __rte_unused)
{
	struct rds_extensions extensions;

	if (datagram->source_port == RDS_PROBE_PORT)
		return true;
	if (!rds_has_extensions(datagram))
		return false;
	rds_extensions_get(datagram, &extensions);
	extensions.cookie = 0;
	rds_extensions_put(datagram, &extensions);
	return extensions.has_rdma;
}

/* A peer that takes links and breaks them, say for a datagram too large for it, is out of reach. */
static bool was_of_use(const struct rds_peer *peer, const struct rds_link *link)
{
	return (link->heard && !link->faulty &&
		(link->has_delivered || !peer_has_datagrams(peer))) ||
	       (link->heard && now_at(peer) - link->began > BACK_OFF_MAX);
}

static void lose_link(struct rds_peer *peer, const struct rds_link *link)
{
	struct rds_link *next = TAILQ_FIRST(&peer->next_links);
	struct rds_node *node = peer->node;

	peer->link = peer->clear_link = NULL;
	peer->transmitted = RTE_MAX(peer->transmitted, link->sent);
	peer->acknowledged_last_time = link->peer_acknowledges;
	/*
	 * A higher Linux node does not knock for the sake of what it must send again. Nor does it
	 * after it has reset a link unused, as it does while it still clears away the last.
	 */
	if (link->heard)
		peer->link_owed = we_are_lower(peer) && !link->peer_acknowledges;
	ops_drop(peer);
	outbox_discard(&peer->outbox, dies_with_link, NULL);
	node_unblock(node);
	TAILQ_REMOVE(&node->peers, peer, in_node);
	TAILQ_INSERT_TAIL(&node->peers, peer, in_node);
	if (was_of_use(peer, link))
		forget_failures(peer);
	else
		peer->failure = link->conn.cause;
	if (next != NULL) {
		TAILQ_REMOVE(&peer->next_links, next, in_peer);
		next->is_next = false;
		use_link(peer, next);
		return;
	}
	dial_later(peer, 0);
}

void peer_link_down(struct rds_peer *peer, struct rds_link *link)
{
	link->peer = NULL;
	if (link == peer->link) {
		lose_link(peer, link);
	} else if (link->is_next) {
		TAILQ_REMOVE(&peer->next_links, link, in_peer);
	} else {
		peer->dialling = NULL;
		peer->failure = link->conn.cause;
		dial_later(peer, 0);
	}
}

void peer_links_init(struct rds_peer *peer)
{
	TAILQ_INIT(&peer->next_links);
	peer->redial.fire = redial;
}

void peer_links_fini(struct rds_peer *peer)
{
	struct rds_link *link;

	stop_dialling(peer);
	TAILQ_FOREACH(link, &peer->next_links, in_peer)
		link_dismiss(link);
	if (peer->link != NULL)
		link_dismiss(peer->link);
}
