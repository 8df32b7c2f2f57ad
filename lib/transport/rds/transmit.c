/* SPDX-License-Identifier: BSD-3-Clause */

/* From the outbox to the wire: in fragments, as credits allow, and with maps between datagrams. */

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"

/* Posted Sends, each a `struct qp_work` and its bytes. The last one's completion stands for all. */
struct rds_batch {
	/* Not posted until it is known whether it is the last; NULL once that is posted. */
	struct qp_work *latest;
	size_t used;
	_Alignas(struct qp_work) uint8_t memory[];
};

#define BATCH_SIZE POOL_BLOCK_MAX

static void post_latest(struct rds_link *link)
{
	if (link->batch->latest != NULL)
		link->conn.qp->ops->post(link->conn.qp, link->batch->latest);
	link->batch->latest = NULL;
}

static uint8_t *add_to_batch(struct rds_link *link, uint32_t length, struct rds_op *op)
{
	size_t span = sizeof(struct qp_work) + RTE_ALIGN_CEIL(length, _Alignof(struct qp_work));
	struct rds_batch *batch = link->batch;
	struct qp_work *work;

	if (batch == NULL) {
		batch = link->batch = pool_alloc(&link->conn.worker->pool, BATCH_SIZE);
		if (batch == NULL) {
			conn_break(&link->conn, -ENOMEM, "there is no memory to send with");
			return NULL;
		}
		*batch = (struct rds_batch){0};
	}
	if (sizeof(*batch) + batch->used + span > BATCH_SIZE)
		return NULL;
	post_latest(link);
	work = (void *)(batch->memory + batch->used);
	*work = (struct qp_work){.opcode = QP_SEND, .length = length, .local = work + 1};
	if (op != NULL)
		work->flags = op_start(op, link);
	batch->latest = work;
	batch->used += span;
	link->stream_bytes += length;
	return work->local;
}

/* The memory of a Send that follows @op, which may be NULL; or NULL if no more can go yet. */
static uint8_t *take_send(struct rds_link *link, uint32_t length, struct rds_op *op)
{
	/* The lane would overtake what is posted. */
	if (link->batch == NULL && op == NULL && qp_lane_make_room(link->conn.qp, length))
		return link_take_lane(link, length);
	return add_to_batch(link, length, op);
}

static void end_sends(struct rds_link *link)
{
	struct rds_peer *peer = link->peer;

	if (link->batch != NULL) {
		link->batch->latest->flags |= QP_SIGNALLED;
		post_latest(link);
	}
	if (peer != NULL)
		peer->clear_link = link->batch == NULL && peer->outbox.unsent == NULL &&
						   !link->map_due && link->offset == 0
					   ? link
					   : NULL;
	conn_flush_later(&link->conn);
}

static uint8_t flags_for(struct rds_link *link, const struct rds_datagram *datagram, bool has_op)
{
	bool again = datagram->sequence <= link->peer->transmitted;

	gauge_add(&link->conn.worker->counters.rds_retransmitted, again);
	/* An operation ends with its acknowledgement, and probes are there to get one. */
	if (has_op || datagram->source_port == RDS_PROBE_PORT || datagram->port == RDS_PROBE_PORT)
		link->until_asking = 0;
	return acks_flags(link, datagram->sequence, datagram->length) |
	       (again ? RDS_RETRANSMITTED : 0);
}

/* The next piece of @datagram. False if it must wait. */
static bool put_piece(struct rds_link *link, const struct rds_datagram *datagram,
		      const uint8_t *bytes)
{
	uint32_t length = RTE_MIN(datagram->length - link->offset, link->fragment_size);
	bool is_first = link->offset == 0, has_header = is_first || !link->is_stream;
	struct rds_op *op = STAILQ_FIRST(&link->peer->waiting_ops);
	uint8_t *to;

	if (op != NULL && op->sequence != datagram->sequence)
		op = NULL;
	to = send_credits_allow(&link->credits)
		     ? take_send(link, has_header * RDS_HEADER_SIZE + length, op)
		     : NULL;
	if (to == NULL)
		return false;
	if (is_first)
		link->flags = link->sending_map ? RDS_CONGESTION_MAP
						: flags_for(link, datagram, op != NULL);
	if (has_header)
		to = link_put_header(link, to, *datagram, link->flags);
	copy_bytes(to, bytes + link->offset, length);
	link->offset += length;
	if (link->offset == datagram->length)
		link->offset = 0;
	return true;
}

static bool put_piece_of_map(struct rds_link *link)
{
	static const struct rds_datagram map = {.length = sizeof(struct port_map)};
	bool is_first = link->offset == 0;

	if (!put_piece(link, &map, link->peer->node->congested.bytes))
		return false;
	link->map_due &= !is_first;
	gauge_add(&link->conn.worker->counters.rds_maps_sent, is_first);
	return true;
}

static bool put_next(struct rds_link *link)
{
	struct outbox *outbox = &link->peer->outbox;

	if (link->offset == 0)
		link->sending_map = link->map_due;
	if (link->sending_map)
		return put_piece_of_map(link);
	if (outbox->unsent == NULL ||
	    !put_piece(link, outbox->unsent, datagram_bytes(outbox->unsent)))
		return false;
	if (link->offset > 0)
		return true;
	link->sent = outbox->unsent->sequence;
	outbox_advance(outbox);
	/* It may have begun long ago, while the timer still ran. */
	acks_watch(link);
	return true;
}

static bool may_transmit(const struct rds_link *link)
{
	return link->batch == NULL && link->conn.state < CONN_SHUT_DOWN;
}

void transmit_waiting(struct rds_link *link)
{
	if (!may_transmit(link))
		return;
	while (put_next(link))
		continue;
	end_sends(link);
}

void transmit_ack(struct rds_link *link)
{
	bool asked = link->ack_due && link->peer_acknowledges && send_credits_allow(&link->credits);
	uint8_t *to;

	if (!(asked || send_credits_are_due(&link->credits)) || !may_transmit(link) ||
	    (link->is_stream && link->offset > 0))
		return;
	to = take_send(link, RDS_HEADER_SIZE, NULL);
	if (to == NULL)
		return;
	link_put_header(link, to, (struct rds_datagram){0}, 0);
	gauge_add(&link->conn.worker->counters.rds_acks_sent, 1);
	end_sends(link);
}

void transmit_drop_batch(struct rds_link *link)
{
	if (link->batch != NULL)
		pool_free(&link->conn.worker->pool, link->batch, BATCH_SIZE);
	link->batch = NULL;
}

static void send_map(struct job *job)
{
	transmit_waiting(OWNER_OF(job, struct rds_link, map_job));
}

void transmit_map_soon(struct rds_link *link)
{
	link->map_due = true;
	link->peer->clear_link = NULL;
	loop_defer(&link->conn.worker->loop, &link->map_job);
}

void transmit_init(struct rds_link *link)
{
	link->map_job.run = send_map;
	acks_init(link);
}

void transmit_start(struct rds_link *link)
{
	struct rds_peer *peer = link->peer;

	link->sent = peer->outbox.acknowledged;
	link->map_due = true;
	outbox_seek(&peer->outbox, 0);
	transmit_waiting(link);
	/* Linux may remember more paths from an earlier owner of this address. */
	if (link->is_stream)
		peer_send_empty(peer, RDS_PROBE_PORT, RDS_PING_PORT, true);
}

void transmit_stop(struct rds_link *link)
{
	struct loop *loop = &link->conn.worker->loop;

	loop_cancel_job(loop, &link->map_job);
	timer_stop(&loop->timers, &link->ack_timer);
}
