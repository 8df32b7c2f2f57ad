/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_SOCKET_H
#define RPCDP_RDS_SOCKET_H

/* The insides of a socket. All of it is its worker's. */

#include "core/beacon.h"
#include "core/errand.h"
#include "transport/rds/peer.h"

/* It begins a block of the pool, which is freed when the notification has been taken. */
struct rds_notice {
	struct rpcdp_rds_notification notification;
	size_t block_size;
	STAILQ_ENTRY(rds_notice) in_socket;
};

/* A datagram that is queued, or that the program holds. A short one's bytes follow it. */
struct rds_held {
	struct rpcdp_rds_message message;
	union {
		struct {
			STAILQ_ENTRY(rds_held) in_inbox;
			/* The peer that sent it while the port was congested, or NULL. */
			struct rds_peer *overrunner;
		};
		struct mail release;
	};
	atomic_uint references;
	struct rpcdp_worker *worker;
	struct buffer *buffer;
};

struct rpcdp_rds {
	struct rds_node *node;
	struct rpcdp_worker *worker;
	struct rpcdp_rds_address local, remote;
	bool has_remote;
	/* It has given up its port, and is freed in a moment. */
	bool closed;
	struct rpcdp_rds_events events;

	STAILQ_HEAD(, rds_held) inbox;
	size_t queued_bytes, queued_count, receive_buffer;
	/* `receive` has left datagrams in the inbox; and it is being offered those there. */
	bool congested, stalled, offering;

	STAILQ_HEAD(, rds_notice) notices;
	unsigned int notice_count;
	/* Masks: of the congested ports that refused a send, and of those that are free again. */
	uint64_t monitored, uncongested;
	bool monitors;
	unsigned int op_count, region_count;

	/* Runs what a change to the socket calls for, outside the function that made the change. */
	struct timer stir;
	uint64_t last_stir;
	struct errands errands;
	bool is_blocked;
	/* -1 until it is asked for. */
	struct beacon beacon;
	bool fd_owes_writable;
	TAILQ_ENTRY(rpcdp_rds) in_node, in_blocked;
};

static inline bool socket_has_notifications(const struct rpcdp_rds *socket)
{
	return socket->notice_count > 0 || socket->uncongested != 0;
}

/* socket.c */

void socket_init(struct rpcdp_rds *socket, struct rds_node *node, uint16_t port);
void socket_stir(struct rpcdp_rds *socket);
void socket_close(struct rpcdp_rds *socket);
/* Makes the descriptor, if there is one, say what is so. */
void socket_update_fd(struct rpcdp_rds *socket);
/* Has it told when to try again, and returns @code. */
int socket_block(struct rpcdp_rds *socket, int code);
/* Has the node's blocked sockets told, by its `unblock` timer, which runs the second. */
void node_unblock(struct rds_node *node);
void sockets_unblock(struct timer *timer);

/* notices.c */

void notices_add(struct rpcdp_rds *socket, struct rds_notice *notice);
/* To `notify`, if the socket has that. */
void notices_offer(struct rpcdp_rds *socket);
void notices_clear(struct rpcdp_rds *socket);

/* inbox.c */

/* To `receive` or the inbox. @whole, if not NULL, has the only one, and is no longer the caller's.
 * Returns how many there was memory for.
 */
unsigned int inbox_deliver(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			   unsigned int count, struct rds_peer *from, struct buffer *whole);
/* Queues a datagram whose bytes the caller then writes. NULL without memory. */
uint8_t *inbox_add(struct rpcdp_rds *socket, const struct rpcdp_rds_address *from, uint32_t length);
/* To `receive`, if the socket has that and it has not stalled. */
void inbox_offer(struct rpcdp_rds *socket);
void inbox_update_congestion(struct rpcdp_rds *socket);
void inbox_clear(struct rpcdp_rds *socket);

ERRANDS_FOR(rds, rpcdp_rds)

#endif
