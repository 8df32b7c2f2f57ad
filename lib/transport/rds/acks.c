/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A receiver acknowledges with whatever it sends, and at once when asked. So the sender asks with
 * the first datagram after a pause, every so many bytes, and with a probe if the last few stay
 * unacknowledged. Linux never answers on TCP: there, what its TCP has acknowledged must do.
 */

#include "core/record_qp.h"
#include "transport/rds/link.h"

#define ASK_EVERY_BYTES (256 * KIB)
#define ASKS_PER_SEND_BUFFER 4
#define PERIOD_MIN (2 * RPCDP_NS_PER_MS)
#define PERIOD_MAX (128 * RPCDP_NS_PER_MS)
static void wait_a_period(struct rds_link *link)
{
	node_start_timer(link->peer->node, &link->ack_timer, link->ack_period);
}

void acks_watch(struct rds_link *link)
{
	if (link->ack_timer.running)
		return;
	link->ack_period = PERIOD_MIN;
	wait_a_period(link);
}

void acks_ask(struct rds_link *link, uint64_t sequence)
{
	uint64_t send_buffer = node_settings(link->peer->node)->send_buffer;

	link->asked = sequence;
	link->until_asking = (int64_t)RTE_MIN(ASK_EVERY_BYTES, send_buffer / ASKS_PER_SEND_BUFFER);
	acks_watch(link);
}

static void watch_latest(struct rds_link *link)
{
	link->watched_sequence = link->sent;
	link->watched_bytes = link->stream_bytes;
}

static void take_from_tcp(struct rds_link *link)
{
	uint64_t bytes = record_qp_acknowledged(link->conn.qp);

	link->ack_period = RTE_MIN(2 * link->ack_period, PERIOD_MAX);
	/* Until its map comes, it may be no Linux; or a Linux that will yet reset the connection.
	 */
	if (!link->heard)
		return;
	if (bytes >= link->stream_bytes)
		watch_latest(link);
	if (bytes < link->watched_bytes)
		return;
	link_take_ack(link, link->watched_sequence);
	link->ack_period = PERIOD_MIN;
	watch_latest(link);
}

void acks_hurry(struct rds_link *link)
{
	if (link->peer_acknowledges && link->asked < link->sent &&
	    link->peer->outbox.unsent == NULL)
		peer_send_empty(link->peer, RDS_PROBE_PORT, RDS_PING_PORT, false);
}

static void check(struct timer *timer)
{
	struct rds_link *link = OWNER_OF(timer, struct rds_link, ack_timer);
	const struct outbox *outbox = &link->peer->outbox;

	if (!link->peer_acknowledges) {
		take_from_tcp(link);
	} else {
		if (RTE_MAX(outbox->acknowledged, link->asked) < link->watched_sequence)
			acks_hurry(link);
		watch_latest(link);
	}
	if (outbox->acknowledged >= link->sent ||
	    (link->peer_acknowledges && link->asked >= link->sent)) {
		node_stop_timer(link->peer->node, timer);
		link->until_asking = 0;
	} else {
		wait_a_period(link);
	}
}

void acks_init(struct rds_link *link)
{
	link->ack_timer.fire = check;
}
