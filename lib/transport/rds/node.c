/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rds/node.h"

#include <inttypes.h>

#include "core/error.h"
#include "core/record_qp.h"
#include "transport/rds/link.h"
#include "transport/rds/socket.h"

#define LINGER_CHECK_NS RPCDP_NS_PER_MS
/* Of "bulk_memory". */
#define MEMORY_SHARE 4

static void end(struct rds_node *node)
{
	node_stop_timer(node, &node->linger);
	node_stop_timer(node, &node->unblock);
	while (!TAILQ_EMPTY(&node->peers))
		peer_free(TAILQ_FIRST(&node->peers));
	rpcdp_listener_close(node->listener);
	node->listener = NULL;
	LIST_REMOVE(&node->resident, in_worker);
	free(node->ports);
	endpoint_drop(&node->base.endpoint);
}

static void end_when_delivered(struct timer *timer)
{
	struct rds_node *node = OWNER_OF(timer, struct rds_node, linger);
	bool delivering = false;
	struct rds_peer *peer;

	if (!TAILQ_EMPTY(&node->sockets))
		return;
	TAILQ_FOREACH(peer, &node->peers, in_node)
		delivering |= peer_has_datagrams(peer) && (peer->link != NULL || !node->draining);
	if (delivering && loop_time(&node->worker->loop) < node->linger_deadline)
		node_start_timer(node, timer, LINGER_CHECK_NS);
	else
		end(node);
}

void node_leave(struct rds_node *node)
{
	node->linger_deadline = loop_time(&node->worker->loop) + node_settings(node)->drain_timeout;
	end_when_delivered(&node->linger);
}

static void drain(struct resident *resident)
{
	struct rds_node *node = OWNER_OF(resident, struct rds_node, resident);

	node->draining = true;
	node_unblock(node);
}

static void close_sockets(struct resident *resident)
{
	struct rds_node *node = OWNER_OF(resident, struct rds_node, resident);
	struct rpcdp_rds *socket;

	node->draining = true;
	TAILQ_FOREACH(socket, &node->sockets, in_node)
		socket_close(socket);
}

struct rds_node *node_of(struct resident *resident)
{
	return resident->drain == drain ? OWNER_OF(resident, struct rds_node, resident) : NULL;
}

struct rds_node *node_find(struct rpcdp_worker *worker, const struct endpoint *parsed,
			   const struct rds_node_id *id)
{
	struct resident *resident;

	LIST_FOREACH(resident, &worker->residents, in_worker) {
		struct rds_node *node = node_of(resident);

		if (node != NULL && node_driver(node) == parsed->driver &&
		    (id != NULL ? node_id_is(id, node->id.bytes) : node->is_anonymous) &&
		    node->base.endpoint.address.port == naming_carrier(parsed, &node->id))
			return node;
	}
	return NULL;
}

static void explain_refusal(const struct rds_node *node, struct rpcdp_error *error)
{
	char url[RPCDP_RDS_URL_MAX];

	if (error->code == -EADDRINUSE)
		error_set(error, -EADDRINUSE,
			  "the node %s is in use by another process or worker%s: stop that, or "
			  "choose another node",
			  naming_format(node, node->id.bytes, -1, url),
			  node_driver(node)->uses_ports ? ", or by the kernel's RDS" : "");
}

struct rds_node *node_open(struct rpcdp_worker *worker, const struct endpoint *parsed,
			   const struct rds_node_id *id, struct rpcdp_error *error)
{
	struct rds_node *node = calloc(1, sizeof(*node));
	struct rpcdp_rds **ports = calloc(PORT_COUNT, sizeof(struct rpcdp_rds *));
	struct endpoint *endpoint;

	if (node == NULL || ports == NULL) {
		free(node);
		free(ports);
		error_set_system(error, -ENOMEM, "cannot make a node");
		return NULL;
	}
	node->base = (struct rds_endpoint){.endpoint = *parsed, .node = node};
	endpoint = &node->base.endpoint;
	atomic_init(&endpoint->holders, 1);
	endpoint->rpcdp = worker->rpcdp;
	endpoint->worker = node->worker = worker;
	naming_aim(endpoint, id);
	naming_socket_address(id, &node->source);
	node->counters = &worker->counters;
	node->id = *id;
	node->ports = ports;
	node->memory_limit = endpoint->settings.bulk_memory / MEMORY_SHARE;
	node->resident = (struct resident){.drain = drain, .end = close_sockets};
	node->linger.fire = end_when_delivered;
	node->unblock.fire = sockets_unblock;
	TAILQ_INIT(&node->sockets);
	TAILQ_INIT(&node->blocked);
	TAILQ_INIT(&node->peers);
	node->listener = listener_open(endpoint_hold(endpoint), error);
	if (node->listener != NULL) {
		LIST_INSERT_HEAD(&worker->residents, &node->resident, in_worker);
		return node;
	}
	explain_refusal(node, error);
	free(ports);
	endpoint_drop(endpoint);
	return NULL;
}

void node_note_uncongested(struct rds_node *node, uint64_t mask)
{
	struct rpcdp_rds *socket;

	TAILQ_FOREACH(socket, &node->sockets, in_node) {
		if ((socket->monitored & mask) == 0)
			continue;
		socket->uncongested |= socket->monitored & mask;
		socket->monitored &= ~mask;
		socket_stir(socket);
	}
	node_unblock(node);
}

void node_set_congested(struct rds_node *node, uint16_t port, bool congested)
{
	struct rds_peer *peer;

	port_map_set(&node->congested, port, congested);
	TAILQ_FOREACH(peer, &node->peers, in_node)
		if (peer->link != NULL)
			transmit_map_soon(peer->link);
	if (!congested)
		node_note_uncongested(node, port_mask(port));
}
