/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_NODE_H
#define RPCDP_RDS_NODE_H

/* A node: an address that one worker owns and listens at, with its ports and its peers. */

#include <rpcdp/rds.h>

#include "cong/port_map.h"
#include "core/conn.h"
#include "msg/rds.h"

#define PEER_BUCKETS 1024
#define REGION_BUCKETS 1024

/* Whether a node listens or dials, its endpoint starts like this. */
struct rds_endpoint {
	struct endpoint endpoint;
	/* A dial's endpoint holds the node's. */
	struct rds_node *node;
	struct rds_node_id remote;
};

/* Connections hold its endpoint, so it outlasts them, though it may have ended. */
struct rds_node {
	struct rds_endpoint base;
	struct rpcdp_worker *worker;
	struct counters *counters;
	struct rds_node_id id;
	/* The same for a dial to come from. */
	struct sockaddr_in6 source;
	/* It was made up for a socket that named none, and may serve others like that. */
	bool is_anonymous;
	bool draining;
	/* NULL once it has ended. */
	struct rpcdp_listener *listener;
	struct resident resident;
	/* After the last socket, it stays until what they sent has been acknowledged. */
	struct timer linger;
	uint64_t linger_deadline;

	struct rpcdp_rds **ports;
	TAILQ_HEAD(, rpcdp_rds) sockets;
	/* Those that were told to wait, and the timer that has them try again. */
	TAILQ_HEAD(, rpcdp_rds) blocked;
	unsigned int blocked_count;
	struct timer unblock;

	/* The latest that was looked up. */
	struct rds_peer *recent_peer;
	/* Those that lost a link longest ago come first. */
	TAILQ_HEAD(, rds_peer) peers;
	unsigned int peer_count;
	/* Over all its peers; and the most that each of the three may be. */
	size_t outbox_bytes, overrun, assembly_bytes, memory_limit;

	struct port_map congested;
	LIST_HEAD(, rds_peer) peer_buckets[PEER_BUCKETS];
	LIST_HEAD(, rds_region) regions[REGION_BUCKETS];
};

static inline const struct settings *node_settings(const struct rds_node *node)
{
	return &node->base.endpoint.settings;
}

static inline const struct driver *node_driver(const struct rds_node *node)
{
	return node->base.endpoint.driver;
}

static inline bool node_id_is(const struct rds_node_id *id, const uint8_t *bytes)
{
	return memcmp(id->bytes, bytes, sizeof(id->bytes)) == 0;
}

static inline void node_start_timer(struct rds_node *node, struct timer *timer, uint64_t delay)
{
	timer_start(&node->worker->loop.timers, timer, loop_time(&node->worker->loop) + delay);
}

static inline void node_stop_timer(struct rds_node *node, struct timer *timer)
{
	timer_stop(&node->worker->loop.timers, timer);
}

/* node.c */

/* The node of @worker's that is at @id, or NULL. With NULL for @id, any anonymous one. */
struct rds_node *node_find(struct rpcdp_worker *worker, const struct endpoint *parsed,
			   const struct rds_node_id *id);
/* It ends when node_leave() finds it without sockets. NULL on failure. */
struct rds_node *node_open(struct rpcdp_worker *worker, const struct endpoint *parsed,
			   const struct rds_node_id *id, struct rpcdp_error *error);
void node_leave(struct rds_node *node);
/* NULL if @resident is something else. */
struct rds_node *node_of(struct resident *resident);
void node_set_congested(struct rds_node *node, uint16_t port, bool congested);
/* The ports of @mask, here or on a peer, take datagrams again. */
void node_note_uncongested(struct rds_node *node, uint64_t mask);

/* naming.c */

/* Parses @url, on top of the settings that @parsed has, without looking anything up. */
int naming_parse(struct endpoint *parsed, const char *url, struct rpcdp_error *error);
/* May block on a host name. */
int naming_resolve(const struct driver *driver, const char *host, struct rds_node_id *id,
		   struct rpcdp_error *error);
bool naming_is_loopback(const struct rds_node_id *id);
/* Whether a node of @node's kind could be at @id. */
bool naming_fits(const struct rds_node *node, const struct rds_node_id *id);
/* Makes the address of @endpoint that of the carrier at the node @id. */
void naming_aim(struct endpoint *endpoint, const struct rds_node_id *id);
uint16_t naming_carrier(const struct endpoint *parsed, const struct rds_node_id *id);
void naming_socket_address(const struct rds_node_id *id, struct sockaddr_in6 *address);
/* Whether nodes that reach @remote can be made up; if so, @id is a random one. */
bool naming_invent(const struct driver *driver, const struct rds_node_id *remote,
		   struct rds_node_id *id);
/* The address from which this host reaches @remote, which people know as @host. */
int naming_route(const char *host, const struct rds_node_id *remote, struct rds_node_id *id,
		 struct rpcdp_error *error);
/* Without a port if @port is negative. */
const char *naming_format(const struct rds_node *node, const uint8_t *id, int port,
			  char url[RPCDP_RDS_URL_MAX]);

#endif
