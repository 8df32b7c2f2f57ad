/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending: a short way for one small piece to the latest peer, and a long one for all the rest. */

#include "transport/rds/send.h"

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"

struct sending {
	const struct rpcdp_rds_address *to;
	const void *data;
	size_t length;
};

struct sending_burst {
	const struct rpcdp_rds_message *messages;
	unsigned int count;
};

int send_find_peer(struct rpcdp_rds *socket, const struct rpcdp_rds_address **to,
		   struct rds_peer **peer)
{
	struct rds_node *node = socket->node;
	struct rds_node_id id;

	*to = *to != NULL ? *to : rpcdp_rds_remote(socket);
	*peer = NULL;
	if (socket->closed)
		return -EBADF;
	if (*to == NULL)
		return -EDESTADDRREQ;
	if (node->draining)
		return -ESHUTDOWN;
	memcpy(&id, (*to)->node, sizeof(id));
	if (node_id_is(&node->id, id.bytes))
		return 0;
	if (!naming_fits(node, &id))
		return -EAFNOSUPPORT;
	*peer = peer_get(node, &id);
	return *peer != NULL ? 0 : -ENOMEM;
}

int send_need_link(struct rpcdp_rds *socket, struct rds_peer *peer)
{
	if (peer->link != NULL)
		return 0;
	peer->link_wanted = true;
	peer_seek_link(peer);
	return socket_block(socket, -EAGAIN);
}

static int refuse_congested(struct rpcdp_rds *socket, uint16_t port)
{
	gauge_add(&socket->node->counters->rds_sends_congested, 1);
	socket->monitored |= socket->monitors ? port_mask(port) : 0;
	return socket_block(socket, -ENOBUFS);
}

static void gather(uint8_t *to, const struct rpcdp_rds_outgoing *message)
{
	for (unsigned int i = 0; i < message->piece_count; to += message->pieces[i++].iov_len)
		copy_bytes(to, message->pieces[i].iov_base, message->pieces[i].iov_len);
}

static int ping_own_node(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to)
{
	struct counters *counters = socket->node->counters;

	if (!node_settings(socket->node)->ping || socket->congested) {
		gauge_add(&counters->rds_dropped_ping, 1);
		return 0;
	}
	gauge_add(&counters->rds_pings_answered, 1);
	return inbox_add(socket, to, 0) != NULL ? 0 : -ENOMEM;
}

static int send_within_node(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
			    const struct rpcdp_rds_outgoing *message, uint32_t length)
{
	struct rpcdp_rds *receiver = socket->node->ports[to->port];
	uint8_t *bytes;

	if (to->port == RDS_PING_PORT)
		return ping_own_node(socket, to);
	if (receiver == NULL) {
		gauge_add(&socket->node->counters->rds_dropped_no_socket, 1);
		return 0;
	}
	if (receiver->congested)
		return refuse_congested(socket, to->port);
	bytes = inbox_add(receiver, &socket->local, length);
	if (bytes == NULL)
		return -ENOMEM;
	gather(bytes, message);
	return 0;
}

static int make_room(struct rpcdp_rds *socket, struct rds_peer *peer, uint32_t length)
{
	int result = peer_make_room(peer, length, node_settings(socket->node)->send_buffer);

	if (result != -EAGAIN)
		return result;
	gauge_add(&socket->node->counters->rds_sends_queue_full, 1);
	peer->awaited = true;
	return socket_block(socket, -EAGAIN);
}

static int send_to_peer(struct rpcdp_rds *socket, struct rds_peer *peer, uint16_t port,
			const struct rpcdp_rds_outgoing *message, uint32_t length)
{
	struct rds_extensions extensions = {.cookie = message->cookie};
	struct rds_datagram *datagram;
	struct rds_op *op = NULL;
	int result;

	if (message->cookie != 0 && !region_is_for(socket, message->cookie, peer))
		return -EINVAL;
	if (peer->congested != NULL && port_map_test(peer->congested, port))
		return refuse_congested(socket, port);
	result = message->rdma != NULL ? op_create(socket, message->rdma, &op) : 0;
	/* Last, since a new page of the outbox must not stay empty. */
	if (result == 0)
		result = make_room(socket, peer, length);
	if (result < 0) {
		op_free(op);
		return result;
	}
	if (op != NULL)
		op_queue(op, peer, &extensions);
	datagram = outbox_add(&peer->outbox, socket->local.port, port, length);
	if (message->cookie != 0 || message->rdma != NULL)
		rds_extensions_put(datagram, &extensions);
	gather(datagram_bytes(datagram), message);
	peer_push(peer, datagram);
	return 0;
}

static int send_message(struct rpcdp_rds *socket, void *arguments)
{
	const struct rpcdp_rds_outgoing *message = arguments;
	const struct rpcdp_rds_address *to = message->to;
	size_t most = node_settings(socket->node)->max_datagram, length = 0;
	struct rds_peer *peer;
	int result = send_find_peer(socket, &to, &peer);

	if (result < 0)
		return result;
	for (unsigned int i = 0; i < message->piece_count; length += message->pieces[i++].iov_len)
		if (message->pieces[i].iov_len > most - length)
			return -EMSGSIZE;
	if ((message->cookie != 0 || message->rdma != NULL) && !rdma_is_possible(peer))
		return -EOPNOTSUPP;
	result = peer != NULL ? send_to_peer(socket, peer, to->port, message, (uint32_t)length)
			      : send_within_node(socket, to, message, (uint32_t)length);
	gauge_add(&socket->node->counters->rds_sent, result == 0);
	return result;
}

int rpcdp_rds_send_message(struct rpcdp_rds *socket, const struct rpcdp_rds_outgoing *message,
			   uint64_t timeout_ns)
{
	return rds_run(socket, send_message, (void *)message, timeout_ns);
}

static __rte_noinline int send_long_way(struct rpcdp_rds *socket,
					const struct rpcdp_rds_address *to, const void *data,
					size_t length)
{
	const struct iovec piece = {(void *)data, length};

	return send_message(socket, &(struct rpcdp_rds_outgoing){to, &piece, 1, 0, NULL});
}

static __rte_always_inline int send_piece(struct rpcdp_rds *socket,
					  const struct rpcdp_rds_address *to, const void *data,
					  size_t length)
{
	struct rds_node *node = socket->node;
	struct rds_peer *peer = node->recent_peer;
	struct rds_datagram *datagram, header;

	if (unlikely(peer == NULL || to == NULL || !node_id_is(&peer->id, to->node) ||
		     length > RDS_FRAGMENT_SIZE || (socket->closed | node->draining) ||
		     !outbox_fits(&peer->outbox, length) ||
		     (peer->congested != NULL && port_map_test(peer->congested, to->port))))
		return send_long_way(socket, to, data, length);
	datagram = outbox_add(&peer->outbox, socket->local.port, to->port, (uint32_t)length);
	header = *datagram;
	copy_bytes(datagram_bytes(datagram), data, length);
	gauge_add(&node->counters->rds_sent, 1);
	/* From our own copy: a peer on shm could change lent bytes between the two. */
	if (unlikely(peer->clear_link == NULL ||
		     !transmit_at_once(peer->clear_link, header, datagram_bytes(datagram))))
		peer_push(peer, datagram);
	return 0;
}

static __rte_always_inline int send_one(struct rpcdp_rds *socket, void *arguments)
{
	const struct sending *sending = arguments;

	return send_piece(socket, sending->to, sending->data, sending->length);
}

int rpcdp_rds_send(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to, const void *data,
		   size_t length, uint64_t timeout_ns)
{
	return rds_run(socket, send_one,
		       &(struct sending){to != NULL ? to : rpcdp_rds_remote(socket), data, length},
		       timeout_ns);
}

static int send_burst(struct rpcdp_rds *socket, void *arguments)
{
	const struct sending_burst *burst = arguments;
	const struct rpcdp_rds_message *message = burst->messages;
	int result = 0;

	while (message < burst->messages + burst->count &&
	       (result = send_piece(socket, &message->address, message->data, message->length)) ==
		       0)
		message++;
	return message > burst->messages ? (int)(message - burst->messages) : result;
}

int rpcdp_rds_send_burst(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			 unsigned int count, uint64_t timeout_ns)
{
	return rds_run(socket, send_burst, &(struct sending_burst){messages, count}, timeout_ns);
}

static int reach(struct rpcdp_rds *socket, void *arguments)
{
	const struct rpcdp_rds_address *to = arguments;
	struct rds_peer *peer;
	int result = send_find_peer(socket, &to, &peer);

	return result < 0 || peer == NULL ? result : send_need_link(socket, peer);
}

int rpcdp_rds_reach(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
		    uint64_t timeout_ns)
{
	return rds_run(socket, reach, (void *)to, timeout_ns);
}

/* Unless @patient is NULL, it also waits for peers that are unreachable. */
static int flush(struct rpcdp_rds *socket, void *patient)
{
	struct rds_peer *peer;
	int result = 0;

	TAILQ_FOREACH(peer, &socket->node->peers, in_node) {
		if (!peer_has_datagrams(peer) || (patient == NULL && peer->reported))
			continue;
		if (peer->link == NULL && socket->node->draining)
			return -ESHUTDOWN;
		if (peer->link != NULL)
			acks_hurry(peer->link);
		peer->awaited = true;
		result = socket_block(socket, -EAGAIN);
	}
	return result;
}

int rpcdp_rds_flush(struct rpcdp_rds *socket, uint64_t timeout_ns)
{
	return rds_run(socket, flush, socket, timeout_ns);
}

static int flush_if_last(struct rpcdp_rds *socket, void *arguments __rte_unused)
{
	const struct rpcdp_rds *other;

	TAILQ_FOREACH(other, &socket->node->sockets, in_node)
		if (other != socket && !other->closed)
			return 0;
	return flush(socket, NULL);
}

void send_linger(struct rpcdp_rds *socket)
{
	rds_run(socket, flush_if_last, NULL, node_settings(socket->node)->drain_timeout);
}
