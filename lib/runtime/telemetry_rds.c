/* SPDX-License-Identifier: BSD-3-Clause */

#include "runtime/telemetry_ask.h"

#include "runtime/telemetry_report.h"
#include "transport/rds/link.h"
#include "transport/rds/socket.h"

/* Only the oldest datagrams are listed: this many of each queue, and of each node. */
#define LISTED_PER_QUEUE 32
#define LISTED_PER_NODE 1024

struct listing {
	const struct rds_node *node;
	const struct rds_peer *peer;
	json_t *datagrams;
	unsigned int room;
};

static json_t *address_text(const struct rds_node *node, const uint8_t *id, int port)
{
	char url[RPCDP_RDS_URL_MAX];

	return telemetry_text(naming_format(node, id, port, url));
}

static json_t *list_datagram(struct listing *listing, uint32_t length, json_t *from, json_t *to)
{
	json_t *datagram =
		json_pack("{sI so so}", "length", (json_int_t)length, "from", from, "to", to);

	json_array_append_new(listing->datagrams, datagram);
	listing->room--;
	return datagram;
}

static bool has_room(const struct listing *listing)
{
	return listing->room > 0 && json_array_size(listing->datagrams) < LISTED_PER_QUEUE;
}

static json_t *describe_socket(struct listing *listing, const struct rpcdp_rds *socket)
{
	const struct rds_node *node = listing->node;

	listing->datagrams = json_array();
	for (const struct rds_held *held = STAILQ_FIRST(&socket->inbox);
	     held != NULL && has_room(listing); held = STAILQ_NEXT(held, in_inbox))
		json_object_set_new(
			list_datagram(listing, held->message.length,
				      address_text(node, held->message.address.node,
						   held->message.address.port),
				      address_text(node, node->id.bytes, socket->local.port)),
			"sequence", json_integer((json_int_t)held->message.sequence));
	return json_pack("{si sI sI sI sb sb si si so}", "port", socket->local.port,
			 "receive_buffer", (json_int_t)socket->receive_buffer, "queued_bytes",
			 (json_int_t)socket->queued_bytes, "queued_count",
			 (json_int_t)socket->queued_count, "congested", socket->congested,
			 "send_blocked", socket->is_blocked, "regions", socket->region_count,
			 "rdma_operations", socket->op_count, "queued", listing->datagrams);
}

static bool list_outgoing(struct rds_datagram *datagram, void *context)
{
	struct listing *listing = context;
	const struct rds_peer *peer = listing->peer;

	if (!has_room(listing))
		return false;
	json_object_update_new(
		list_datagram(
			listing, datagram->length,
			address_text(listing->node, listing->node->id.bytes, datagram->source_port),
			address_text(listing->node, peer->id.bytes, datagram->port)),
		json_pack("{sI sb}", "sequence", (json_int_t)datagram->sequence, "transmitted",
			  datagram->sequence <=
				  RTE_MAX(peer->transmitted,
					  peer->link != NULL ? peer->link->sent : 0)));
	return true;
}

static json_t *congested_ports(const struct port_map *map)
{
	json_t *ports = json_array();

	for (uint32_t port = 0;
	     map != NULL && port < PORT_COUNT && json_array_size(ports) < LISTED_PER_QUEUE; port++)
		if (port_map_test(map, (uint16_t)port))
			json_array_append_new(ports, json_integer(port));
	return ports;
}

static const char *state_of(const struct rds_peer *peer)
{
	if (peer->link != NULL)
		return peer->link->conn.qp->receive_paused ? "paused" : "open";
	return peer_needs_link(peer) ? "connecting" : "down";
}

static json_t *describe_peer(struct listing *listing, const struct rds_peer *peer)
{
	listing->peer = peer;
	listing->datagrams = json_array();
	outbox_each(&peer->outbox, list_outgoing, listing);
	return json_pack("{so ss so* sI sI sI sI sI sI so so}", "peer",
			 address_text(listing->node, peer->id.bytes, -1), "state", state_of(peer),
			 "failure",
			 peer->failure.code != 0 && peer->link == NULL
				 ? telemetry_text(peer->failure.message)
				 : NULL,
			 "links_made", (json_int_t)peer->links_made, "next_sequence",
			 (json_int_t)peer->outbox.next_sequence, "acknowledged",
			 (json_int_t)peer->outbox.acknowledged, "expected_sequence",
			 (json_int_t)peer->expected, "send_memory", (json_int_t)peer->outbox.bytes,
			 "overrun", (json_int_t)peer->overrun, "congested_ports",
			 congested_ports(peer->congested), "queued", listing->datagrams);
}

static json_t *describe_node(const struct rds_node *node)
{
	struct listing listing = {.node = node, .room = LISTED_PER_NODE};
	json_t *sockets = json_array(), *peers = json_array();
	const struct rpcdp_rds *socket;
	const struct rds_peer *peer;

	TAILQ_FOREACH(socket, &node->sockets, in_node)
		json_array_append_new(sockets, describe_socket(&listing, socket));
	TAILQ_FOREACH(peer, &node->peers, in_node)
		json_array_append_new(peers, describe_peer(&listing, peer));
	return json_pack("{so si so so}", "address", address_text(node, node->id.bytes, -1),
			 "worker", node->worker->index, "sockets", sockets, "connections", peers);
}

static void describe_worker(struct rpcdp_worker *worker, json_t *nodes)
{
	struct resident *resident;

	LIST_FOREACH(resident, &worker->residents, in_worker)
		if (node_of(resident) != NULL)
			json_array_append_new(nodes, describe_node(node_of(resident)));
}

json_t *telemetry_rds(struct rpcdp *rpcdp)
{
	return telemetry_ask_workers(rpcdp, "nodes", describe_worker);
}
