/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_LINK_H
#define RPCDP_RDS_LINK_H

/* One connection between two nodes, on any carrier. It ends for good when it breaks. */

#include "cong/send_credits.h"
#include "core/copy.h"
#include "transport/rds/peer.h"

struct rds_link {
	struct conn conn;
	/* NULL once the link is of no more use to it. */
	struct rds_peer *peer;
	/* On TCP a datagram has one header, however long it is. */
	bool is_stream;
	/* The most bytes of a datagram that one Send carries. */
	uint32_t fragment_size;
	struct send_credits credits;
	/* Of the latest datagram that came on this link; and whether the peer asked to hear it. */
	uint64_t ack;
	bool ack_due;
	/* Known once `heard`: Linux, on TCP, does not. */
	bool peer_acknowledges;
	bool heard, has_delivered, faulty, is_next;
	/* Datagrams are left unacknowledged, for the next link to bring again; and some have been.
	 */
	bool refusing, has_refused;
	uint64_t began;
	unsigned int region_count;
	TAILQ_ENTRY(rds_link) in_peer;

	/* Transmitting. Of the latest datagram that has gone whole, and that asked for an answer.
	 */
	uint64_t sent, asked;
	/* The bytes that may go before one asks again. */
	int64_t until_asking;
	uint64_t stream_bytes;
	/* How much of the map, or else of the outbox's `unsent`, has gone; and with which flags. */
	uint32_t offset;
	uint8_t flags;
	bool map_due, sending_map;
	struct job map_job;
	/* Sends that the lane had no room for. Nothing else goes until they have completed. */
	struct rds_batch *batch;
	/* Runs while datagrams are unacknowledged, and sees that they get to be. */
	struct timer ack_timer;
	uint64_t ack_period, watched_sequence, watched_bytes;

	/* Receiving: a datagram in fragments. */
	struct buffer *assembly;
	struct rds_header assembly_header;
	uint32_t assembled;
};

extern const struct transport rds_transport;

static inline struct rds_link *link_of(const struct conn *conn)
{
	return OWNER_OF(conn, struct rds_link, conn);
}

/* link.c */

/* NULL on failure. */
struct rds_link *link_dial(struct rds_peer *peer, struct rpcdp_error *error);
/* Takes the link from its peer, which hears no more of it, and ends it. */
void link_dismiss(struct rds_link *link);
/* Ends it for the sake of a newer one, once nothing that the other end counts on can be lost. */
void link_retire(struct rds_link *link);

/* receive.c */
/* Frees the datagram that is half there. */
void receive_drop_assembly(struct rds_link *link);
void receive_burst(struct conn *conn, const struct qp_event *events, unsigned int count);

/* transmit.c */

void transmit_init(struct rds_link *link);
/* Begins with the map, and then sends again what has not been acknowledged. */
void transmit_start(struct rds_link *link);
/* Transmits what waits, as far as the link allows. */
void transmit_waiting(struct rds_link *link);
void transmit_map_soon(struct rds_link *link);
/* Sends a header alone, if the peer needs to hear. */
void transmit_ack(struct rds_link *link);
/* The batch has completed, or never will. */
void transmit_drop_batch(struct rds_link *link);
void transmit_stop(struct rds_link *link);

/* acks.c: getting acknowledgements. */

void acks_init(struct rds_link *link);
/* `until_asking` has run out, so the datagram with @sequence carries RDS_ACK_REQUIRED. */
void acks_ask(struct rds_link *link, uint64_t sequence);
/* Starts `ack_timer`, unless it runs. */
void acks_watch(struct rds_link *link);
/* Someone waits for all that has gone to be acknowledged. */
void acks_hurry(struct rds_link *link);

/* What this link has not carried, the peer cannot mean. */
static inline void link_take_ack(struct rds_link *link, uint64_t ack)
{
	if (ack > link->peer->outbox.acknowledged && ack <= link->sent) {
		link->has_delivered = true;
		link->conn.qp->transferred++;
		peer_take_ack(link->peer, ack);
	}
}

/* The flags for a datagram that is about to go. */
static inline uint8_t acks_flags(struct rds_link *link, uint64_t sequence, uint32_t length)
{
	link->until_asking -= RDS_HEADER_SIZE + length;
	if (likely(link->until_asking >= 0))
		return 0;
	acks_ask(link, sequence);
	return RDS_ACK_REQUIRED;
}

/* Commits a Send that fits, with its padding cleared. */
static __rte_always_inline uint8_t *link_take_lane(struct rds_link *link, uint32_t length)
{
	struct qp *qp = link->conn.qp;
	uint8_t *to = qp_lane_take(qp, length);

	memset(to + RTE_ALIGN_FLOOR(length - 1, 4), 0, 4);
	if (link->is_stream) {
		qp->lane = to + length;
		link->stream_bytes += length;
	}
	return to;
}

/* Each header pays a credit, and carries the latest acknowledgement. */
static __rte_always_inline uint8_t *link_put_header(struct rds_link *link, uint8_t *to,
						    struct rds_datagram datagram, uint8_t flags)
{
	const struct rds_header header = {datagram, link->ack, flags,
					  send_credits_spend(&link->credits), true};

	link->ack_due = false;
	return rds_header_put(to, &header);
}

/* The short way for the outbox's latest, on a `clear_link`. False if it must take the long one. */
static __rte_always_inline bool transmit_at_once(struct rds_link *link,
						 struct rds_datagram datagram, const void *bytes)
{
	uint32_t length = RDS_HEADER_SIZE + datagram.length;
	uint8_t flags;

	if (unlikely(datagram.length > link->fragment_size || !send_credits_allow(&link->credits) ||
		     !qp_lane_make_room(link->conn.qp, length)))
		return false;
	flags = acks_flags(link, datagram.sequence, datagram.length);
	link->sent = datagram.sequence;
	copy_bytes(link_put_header(link, link_take_lane(link, length), datagram, flags), bytes,
		   datagram.length);
	conn_flush_later(&link->conn);
	return true;
}

#endif
