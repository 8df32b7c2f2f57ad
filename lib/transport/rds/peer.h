/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_PEER_H
#define RPCDP_RDS_PEER_H

/* Another node, and all that outlasts the links to it: numbering, the outbox, its congested ports.
 */

#include "transport/rds/node.h"
#include "transport/rds/outbox.h"

struct rds_peer {
	struct rds_node_id id;
	struct rds_node *node;
	/* The link in use, or NULL. It is also `clear_link` while nothing waits to be transmitted.
	 */
	struct rds_link *link, *clear_link;
	/* NULL if none is congested. */
	struct port_map *congested;
	struct outbox outbox;
	/* The highest sequence number that an earlier link transmitted. */
	uint64_t transmitted;
	uint64_t expected;
	uint32_t generation;
	/* A socket waits for the outbox to shrink. */
	bool awaited;
	/* The memory of what it sent to congested ports, while that is queued. */
	size_t overrun;
	/* Runs while its link is paused for that. */
	struct timer pause_timer;
	/* For a link on TCP that is paused before it can show this for itself. */
	bool acknowledged_last_time;
	/* Both are in order of sequence. */
	STAILQ_HEAD(rds_op_queue, rds_op) waiting_ops, started_ops;

	/* Links that take over, in turn, when the one in use has been drained. */
	TAILQ_HEAD(, rds_link) next_links;
	struct rds_link *dialling;
	/* Even with an empty outbox: a socket waits for a link; or the peer may, and cannot make
	 * one. */
	bool link_wanted, link_owed;
	struct timer redial;
	/* When to call it unreachable, or 0. Only a link that does some good puts this off. */
	uint64_t report_due;
	uint64_t back_off, links_made;
	bool reported, is_reporting;
	/* Why the latest attempt failed, if it has. */
	struct rpcdp_error failure;

	LIST_ENTRY(rds_peer) in_bucket;
	TAILQ_ENTRY(rds_peer) in_node;
};

/* peer.c */

/* Finds or makes it; NULL without memory. */
struct rds_peer *peer_get(struct rds_node *node, const struct rds_node_id *id);
struct rds_peer *peer_find(struct rds_node *node, const uint8_t *id);
void peer_free(struct rds_peer *peer);
/* Whether the outbox has more than probes and answers to pings. */
bool peer_has_datagrams(const struct rds_peer *peer);
/* Makes room for @length bytes in the outbox. -EAGAIN if that has @limit already; -ENOMEM. */
int peer_make_room(struct rds_peer *peer, size_t length, size_t limit);
/* Transmits the outbox's latest, as soon as it can. */
void peer_push(struct rds_peer *peer, struct rds_datagram *latest);
/* Queues an empty datagram of the node's own: a probe, or the answer to a ping. */
void peer_send_empty(struct rds_peer *peer, uint16_t source_port, uint16_t port, bool with_paths);
void peer_take_ack(struct rds_peer *peer, uint64_t ack);
/* Takes @map, which may be NULL, as its congested ports. False without memory. */
bool peer_take_map(struct rds_peer *peer, const struct port_map *map);
/* overrun.c: stops or resumes taking its datagrams. */
void peer_pace(struct rds_peer *peer);
/* @memory of @peer's overrun has been taken from a socket's queue. */
void node_forgive_overrun(struct rds_node *node, struct rds_peer *peer, size_t memory);

/* peer_links.c: which link is in use, and dialling when there is none. */

void peer_links_init(struct rds_peer *peer);
void peer_links_fini(struct rds_peer *peer);
bool peer_needs_link(const struct rds_peer *peer);
/* Dials, unless there is a link or one is on its way. */
void peer_seek_link(struct rds_peer *peer);
void peer_link_up(struct rds_peer *peer, struct rds_link *link);
/* Also for a dial that failed. */
void peer_link_down(struct rds_peer *peer, struct rds_link *link);

#endif
