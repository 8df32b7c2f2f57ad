/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rds/peer.h"

#include <inttypes.h>
#include <time.h>

#include <isa-l/crc.h>

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"
#include "transport/rds/socket.h"

/* Probes and answers to pings may overfill the outbox, up to this many times "send_buffer". */
#define OWN_DATAGRAMS_ALLOWANCE 2

static unsigned int bucket_of(const uint8_t *id)
{
	return crc32_iscsi((uint8_t *)id, sizeof(struct rds_node_id), 0) % PEER_BUCKETS;
}

struct rds_peer *peer_find(struct rds_node *node, const uint8_t *id)
{
	struct rds_peer *peer;

	LIST_FOREACH(peer, &node->peer_buckets[bucket_of(id)], in_bucket)
		if (node_id_is(&peer->id, id))
			return node->recent_peer = peer;
	return NULL;
}

/*
 * Gaps are legal, so numbering starts from the time of day. A node that restarts is then ahead of
 * its former self, and no peer can take its datagrams for duplicates.
 */
static uint64_t first_sequence(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * RPCDP_NS_PER_S + (uint64_t)now.tv_nsec + 1;
}

/* A peer without a link is remembered, to tell duplicates by, until there are too many. */
static void forget_oldest(struct rds_node *node)
{
	struct rds_peer *peer;

	TAILQ_FOREACH(peer, &node->peers, in_node) {
		if (peer->link == NULL && !peer->link_wanted && !peer_has_datagrams(peer) &&
		    peer->overrun == 0 && !peer->is_reporting) {
			peer_free(peer);
			return;
		}
	}
}

struct rds_peer *peer_get(struct rds_node *node, const struct rds_node_id *id)
{
	struct rds_peer *peer = peer_find(node, id->bytes);

	if (peer != NULL)
		return peer;
	if (node->peer_count >= node_settings(node)->max_connections)
		forget_oldest(node);
	peer = malloc(sizeof(*peer));
	if (peer == NULL)
		return NULL;
	*peer = (struct rds_peer){.id = *id,
				  .node = node,
				  .outbox = {.next_sequence = first_sequence(),
					     .total_bytes = &node->outbox_bytes,
					     .pool = &node->worker->pool}};
	STAILQ_INIT(&peer->waiting_ops);
	STAILQ_INIT(&peer->started_ops);
	peer_links_init(peer);
	LIST_INSERT_HEAD(&node->peer_buckets[bucket_of(id->bytes)], peer, in_bucket);
	TAILQ_INSERT_TAIL(&node->peers, peer, in_node);
	node->peer_count++;
	return node->recent_peer = peer;
}

static bool count_from_sockets(struct rds_datagram *datagram, void *count)
{
	*(uint64_t *)count += datagram->source_port > RDS_PROBE_PORT;
	return true;
}

void peer_free(struct rds_peer *peer)
{
	struct rds_node *node = peer->node;
	char url[RPCDP_RDS_URL_MAX];
	uint64_t left = 0;

	outbox_each(&peer->outbox, count_from_sockets, &left);
	gauge_add(&node->counters->rds_dropped_undeliverable, left);
	if (left > 0)
		log_line(&node->worker->rpcdp->log, RPCDP_LOG_WARNING,
			 "gave up on %" PRIu64 " datagrams that %s had not acknowledged", left,
			 naming_format(node, peer->id.bytes, -1, url));
	peer_links_fini(peer);
	node_stop_timer(node, &peer->pause_timer);
	outbox_clear(&peer->outbox);
	worker_trim_soon(node->worker);
	LIST_REMOVE(peer, in_bucket);
	TAILQ_REMOVE(&node->peers, peer, in_node);
	node->peer_count--;
	node->recent_peer = NULL;
	free(peer->congested);
	free(peer);
}

static bool find_from_socket(struct rds_datagram *datagram, void *found)
{
	*(bool *)found = datagram->source_port > RDS_PROBE_PORT;
	return !*(bool *)found;
}

bool peer_has_datagrams(const struct rds_peer *peer)
{
	bool found = false;

	outbox_each(&peer->outbox, find_from_socket, &found);
	return found;
}

int peer_make_room(struct rds_peer *peer, size_t length, size_t limit)
{
	struct outbox *outbox = &peer->outbox;
	const struct rds_node *node = peer->node;

	if (outbox_fits(outbox, length))
		return 0;
	/* An empty outbox always takes one, since only its own acknowledgements wake its senders.
	 */
	if (!outbox_is_empty(outbox) &&
	    (outbox->bytes >= limit || node->outbox_bytes >= node->memory_limit))
		return -EAGAIN;
	return outbox_grow(outbox, length) ? 0 : -ENOMEM;
}

void peer_push(struct rds_peer *peer, struct rds_datagram *latest)
{
	outbox_keep_unsent(&peer->outbox, latest);
	if (peer->link != NULL)
		transmit_waiting(peer->link);
	else
		peer_seek_link(peer);
}

void peer_send_empty(struct rds_peer *peer, uint16_t source_port, uint16_t port, bool with_paths)
{
	size_t limit = OWN_DATAGRAMS_ALLOWANCE * (node_settings(peer->node)->send_buffer +
						  node_settings(peer->node)->max_datagram);
	bool is_full =
		!outbox_is_empty(&peer->outbox) &&
		(peer->outbox.bytes >= limit ||
		 (port != RDS_PING_PORT && peer->node->outbox_bytes >= peer->node->memory_limit));
	struct rds_datagram *datagram;

	if (!outbox_fits(&peer->outbox, 0) && (is_full || !outbox_grow(&peer->outbox, 0))) {
		gauge_add(&peer->node->counters->rds_dropped_ping, 1);
		return;
	}
	datagram = outbox_add(&peer->outbox, source_port, port, 0);
	/* One connection is as fast as its worker, and keeps all in one order. */
	if (with_paths)
		rds_extensions_put(datagram, &(struct rds_extensions){.paths = 1});
	peer_push(peer, datagram);
}

void peer_take_ack(struct rds_peer *peer, uint64_t ack)
{
	struct outbox *outbox = &peer->outbox;

	outbox->acknowledged = ack;
	outbox_settle(outbox);
	if (unlikely(!STAILQ_EMPTY(&peer->started_ops)))
		ops_settle(peer);
	if (unlikely(peer->awaited) &&
	    (outbox->bytes <= node_settings(peer->node)->send_buffer / 2 ||
	     outbox_is_empty(outbox))) {
		peer->awaited = false;
		node_unblock(peer->node);
	}
}

bool peer_take_map(struct rds_peer *peer, const struct port_map *map)
{
	struct port_map *old = peer->congested, *copy = NULL;
	uint64_t freed;

	/* The copy comes first, since on shm the peer can still change the original. */
	if (map != NULL) {
		copy = malloc(sizeof(*copy));
		if (copy == NULL)
			return false;
		memcpy(copy, map, sizeof(*copy));
	}
	freed = old != NULL ? port_map_without(old, copy) : 0;
	peer->congested = copy != NULL && port_map_without(copy, NULL) != 0 ? copy : NULL;
	if (peer->congested == NULL)
		free(copy);
	free(old);
	if (freed != 0)
		node_note_uncongested(peer->node, freed);
	return true;
}
