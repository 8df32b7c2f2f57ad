/* SPDX-License-Identifier: BSD-3-Clause */

/* From the wire to the sockets: checks, acknowledgements, reassembly, duplicates, maps and pings.
 */

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"
#include "transport/rds/socket.h"

/* A run of datagrams for one socket. */
struct burst {
	struct rds_link *link;
	struct rds_peer *peer;
	struct rds_node *node;
	uint64_t peer_ack;
	/* The link is, or the node is draining and the peer can send to its successor. */
	bool refusing;
	struct rpcdp_rds *socket;
	unsigned int count;
	struct rpcdp_rds_message messages[QP_BURST_MAX];
};

static __rte_noinline void refuse(struct rds_link *link, gauge_t *counter, const char *cause)
{
	gauge_add(counter, 1);
	link->faulty = true;
	conn_break(&link->conn, -EPROTO, cause);
}

#define REFUSE(burst, counter, what)                                                               \
	refuse((burst)->link, &(burst)->node->counters->rds_dropped_##counter,                     \
	       "the peer sent " what)

/* The peer sends again. @sequence is the first that was counted as received but is not, or 0. */
static __rte_noinline void run_out_of_memory(struct burst *burst, uint64_t sequence)
{
	if (sequence != 0)
		burst->peer->expected = RTE_MIN(burst->peer->expected, sequence);
	burst->link->ack = 0;
	burst->link->faulty = true;
	gauge_add(&burst->node->counters->rds_dropped_no_memory, 1);
	conn_break(&burst->link->conn, -ENOMEM, "there is no memory for a datagram");
}

static bool is_refusing(const struct rds_link *link)
{
	return (link->refusing || link->peer->node->draining) && link->peer_acknowledges;
}

/* @whole is NULL, or has the only datagram, and is freed unless the socket keeps it. */
static inline void deliver(struct burst *burst, struct buffer *whole)
{
	unsigned int delivered = 0;

	link_take_ack(burst->link, burst->peer_ack);
	if (burst->count > 0)
		delivered = inbox_deliver(burst->socket, burst->messages, burst->count, burst->peer,
					  whole);
	if (unlikely(delivered < burst->count))
		run_out_of_memory(burst, burst->messages[delivered].sequence);
	burst->count = 0;
}

/* False for a duplicate. */
static inline bool take_sequence(struct burst *burst, const struct rds_header *header)
{
	uint64_t sequence = header->datagram.sequence;

	burst->link->ack = sequence;
	if (unlikely(sequence < burst->peer->expected)) {
		if (header->flags & RDS_RETRANSMITTED) {
			gauge_add(&burst->node->counters->rds_dropped_old_sequence, 1);
			return false;
		}
		gauge_add(&burst->node->counters->rds_peer_restarts, 1);
	}
	burst->peer->expected = sequence + 1;
	return true;
}

/* NULL if no socket has its port. */
static inline struct rpcdp_rds_message *
add_message(struct burst *burst, const struct rds_datagram *datagram, const uint8_t *bytes)
{
	struct rpcdp_rds *socket = burst->node->ports[datagram->port];
	struct rpcdp_rds_message *message;

	if (unlikely(socket == NULL)) {
		gauge_add(&burst->node->counters->rds_dropped_no_socket, 1);
		return NULL;
	}
	if (socket != burst->socket && burst->count > 0) {
		deliver(burst, NULL);
		if (unlikely(burst->link->faulty))
			return NULL;
	}
	burst->socket = socket;
	message = &burst->messages[burst->count++];
	message->data = bytes;
	message->length = datagram->length;
	memcpy(message->address.node, &burst->peer->id, sizeof(message->address.node));
	message->address.port = datagram->source_port;
	message->cookie = 0;
	message->sequence = datagram->sequence;
	return message;
}

static void answer_ping(struct burst *burst, uint16_t port)
{
	const struct port_map *congested = burst->peer->congested;
	bool is_probe = port == RDS_PROBE_PORT;

	if (port == RDS_PING_PORT || (!is_probe && !node_settings(burst->node)->ping) ||
	    (congested != NULL && port_map_test(congested, port))) {
		gauge_add(&burst->node->counters->rds_dropped_ping, 1);
		return;
	}
	gauge_add(&burst->node->counters->rds_pings_answered, !is_probe);
	peer_send_empty(burst->peer, RDS_PING_PORT, port, is_probe && burst->link->is_stream);
}

static void take_generation(struct burst *burst, uint32_t generation)
{
	struct rds_peer *peer = burst->peer;

	if (peer->generation != 0 && peer->generation != generation) {
		gauge_add(&burst->node->counters->rds_peer_restarts, 1);
		peer->expected = 0;
	}
	peer->generation = generation;
}

static void take_map(struct burst *burst, const uint8_t *bytes)
{
	gauge_add(&burst->node->counters->rds_maps_received, 1);
	if (!peer_take_map(burst->peer, (const struct port_map *)bytes))
		conn_break(&burst->link->conn, -ENOMEM, "there is no memory for a congestion map");
}

/* Any whole datagram. Returns its message, if it is for a socket. */
static struct rpcdp_rds_message *take_datagram(struct burst *burst, const struct rds_header *header,
					       const uint8_t *bytes)
{
	const struct rds_datagram *datagram = &header->datagram;
	struct rpcdp_rds_message *message;
	struct rds_extensions extensions;

	if (header->flags & RDS_CONGESTION_MAP) {
		take_map(burst, bytes);
		return NULL;
	}
	if (!rds_extensions_get(datagram, &extensions)) {
		REFUSE(burst, bad_extension, "an extension that runs past its header");
		return NULL;
	}
	burst->link->ack_due |= header->flags & RDS_ACK_REQUIRED;
	if (burst->refusing) {
		burst->link->has_refused = true;
		gauge_add(&burst->node->counters->rds_refused,
			  datagram->source_port > RDS_PROBE_PORT);
		return NULL;
	}
	if (extensions.generation != 0)
		take_generation(burst, extensions.generation);
	if (!take_sequence(burst, header) ||
	    (datagram->source_port == RDS_PING_PORT && datagram->port == RDS_PROBE_PORT))
		return NULL;
	if (datagram->port == RDS_PING_PORT) {
		answer_ping(burst, datagram->source_port);
		return NULL;
	}
	if (extensions.has_rdma)
		region_note_use(burst->node, burst->link, extensions.used_key);
	message = add_message(burst, datagram, bytes);
	if (message != NULL && !burst->link->is_stream)
		message->cookie = extensions.cookie;
	return message;
}

/* Its socket can keep @whole, and so save a copy. */
static void take_buffered(struct burst *burst, const struct rds_header *header,
			  const uint8_t *bytes, struct buffer *whole)
{
	deliver(burst, NULL);
	if (!burst->link->faulty && take_datagram(burst, header, bytes) != NULL)
		deliver(burst, whole);
	else
		buffer_put(&burst->node->worker->pool, whole);
}

static bool begin_assembly(struct burst *burst, const struct rds_header *header)
{
	struct rds_link *link = burst->link;

	if (burst->node->assembly_bytes < burst->node->memory_limit)
		link->assembly = buffer_get(&burst->node->worker->pool, header->datagram.length);
	if (link->assembly == NULL) {
		run_out_of_memory(burst, 0);
		return false;
	}
	link->assembly_header = *header;
	link->assembled = 0;
	burst->node->assembly_bytes += link->assembly->size;
	return true;
}

static struct buffer *end_assembly(struct rds_link *link)
{
	struct buffer *whole = link->assembly;

	link->peer->node->assembly_bytes -= whole->size;
	link->assembly = NULL;
	return whole;
}

void receive_drop_assembly(struct rds_link *link)
{
	if (link->assembly != NULL)
		buffer_put(&link->conn.worker->pool, end_assembly(link));
}

static bool is_same_datagram(const struct rds_datagram *one, const struct rds_datagram *other)
{
	return one->sequence == other->sequence && one->length == other->length &&
	       one->source_port == other->source_port && one->port == other->port;
}

static void take_fragment(struct burst *burst, const struct rds_header *header,
			  const uint8_t *bytes, uint32_t length)
{
	struct rds_link *link = burst->link;
	const struct rds_header *first = link->assembly != NULL ? &link->assembly_header : header;
	uint32_t left = first->datagram.length - (link->assembly != NULL ? link->assembled : 0);
	struct buffer *whole;

	if (!is_same_datagram(&first->datagram, &header->datagram) ||
	    length != RTE_MIN(left, link->fragment_size)) {
		REFUSE(burst, bad_fragment, "a fragment that does not fit its datagram");
		return;
	}
	if (link->assembly == NULL && !begin_assembly(burst, header))
		return;
	copy_bytes(link->assembly->data + link->assembled, bytes, length);
	link->assembled += length;
	link->conn.qp->transferred++;
	if (length < left)
		return;
	whole = end_assembly(link);
	take_buffered(burst, &link->assembly_header, whole->data, whole);
}

/* Whatever is not a plain datagram, whole in one event. */
static __rte_noinline void take_unusual(struct burst *burst, const struct qp_event *event,
					struct rds_header header)
{
	const struct rds_datagram *datagram = &header.datagram;
	const uint8_t *bytes = event->data + RDS_HEADER_SIZE;
	uint32_t length = event->length - RDS_HEADER_SIZE;
	struct rds_link *link = burst->link;
	struct qp *qp = link->conn.qp;
	struct buffer *whole;

	if (!link->heard) {
		link->heard = true;
		link->peer_acknowledges = !link->is_stream || header.has_checksum;
		burst->refusing = is_refusing(link);
	}
	if ((header.flags & RDS_CONGESTION_MAP) && datagram->length != sizeof(struct port_map))
		REFUSE(burst, bad_map, "a congestion map of the wrong size");
	else if (datagram->length > node_settings(burst->node)->max_datagram)
		REFUSE(burst, bad_header,
		       "a datagram larger than max_datagram, or does not speak RDS");
	else if (datagram->source_port == 0 && datagram->port == 0 && datagram->length == 0 &&
		 length == 0)
		return;
	else if (link->assembly != NULL || length != datagram->length)
		take_fragment(burst, &header, bytes, length);
	else if (qp->ops->detach != NULL && link->is_stream &&
		 (whole = qp->ops->detach(qp, event->data)) != NULL)
		take_buffered(burst, &header, bytes, whole);
	else
		take_datagram(burst, &header, bytes);
}

static __rte_always_inline bool is_plain(const struct burst *burst, const struct rds_header *header,
					 uint32_t length)
{
	const struct rds_link *link = burst->link;

	return (header->flags & RDS_CONGESTION_MAP) == 0 && header->datagram.length == length &&
	       length <= RDS_FRAGMENT_SIZE && header->datagram.port > RDS_PROBE_PORT &&
	       !rds_has_extensions(&header->datagram) && link->heard && link->assembly == NULL &&
	       !burst->refusing;
}

static __rte_always_inline void take_send(struct burst *burst, const struct qp_event *event)
{
	struct rds_link *link = burst->link;
	struct rds_header header;

	if (unlikely(event->length < RDS_HEADER_SIZE)) {
		REFUSE(burst, bad_header, "a message that is shorter than a header");
		return;
	}
	if (unlikely(!rds_header_get(event->data, &header))) {
		REFUSE(burst, bad_checksum, "a header with a wrong checksum");
		return;
	}
	send_credits_note(&link->credits, header.credits);
	/* Linux repeats an old one in fragments, between which it may send a newer one. */
	burst->peer_ack = RTE_MAX(burst->peer_ack, header.ack);
	if (unlikely(!is_plain(burst, &header, event->length - RDS_HEADER_SIZE))) {
		take_unusual(burst, event, header);
		return;
	}
	link->ack_due |= header.flags & RDS_ACK_REQUIRED;
	if (likely(take_sequence(burst, &header)))
		add_message(burst, &header.datagram, event->data + RDS_HEADER_SIZE);
}

static void end_batch(struct rds_link *link)
{
	transmit_drop_batch(link);
	if (link->peer != NULL)
		ops_note_transferred(link->peer);
}

void receive_burst(struct conn *conn, const struct qp_event *events, unsigned int count)
{
	struct rds_link *link = link_of(conn);
	struct rds_peer *peer = link->peer;
	bool in_use = peer != NULL && peer->link == link;
	struct burst burst;

	burst.link = link;
	burst.peer = peer;
	burst.node = in_use ? peer->node : NULL;
	burst.socket = NULL;
	burst.peer_ack = burst.count = 0;
	burst.refusing = in_use && is_refusing(link);
	for (const struct qp_event *event = events; event < events + count; event++) {
		if (unlikely(event->data == NULL))
			end_batch(link);
		else if (likely(in_use && !link->faulty))
			take_send(&burst, event);
	}
	if (unlikely(!in_use))
		return;
	conn->messages_received += count;
	gauge_add(&conn->worker->counters.messages_received, count);
	deliver(&burst, NULL);
	if (unlikely(peer->clear_link == NULL))
		transmit_waiting(link);
	if (link->ack_due || send_credits_are_due(&link->credits))
		transmit_ack(link);
}
