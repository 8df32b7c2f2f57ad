/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue pair's operations, over transmit.c and receive.c. */

#include "iwarp/iwarp_qp.h"

#include "iwarp/iwarp.h"

static bool can_transmit(struct iwarp_qp *iwarp)
{
	return !iwarp->soft.qp.must_stay_silent && iwarp->stream.unsent == NULL &&
	       !iwarp->stream.shut_down && soft_qp_next(&iwarp->soft) != NULL;
}

static int poll_qp(struct qp *qp, struct qp_event *events)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);
	unsigned int count;

	if (iwarp->message_lent)
		iwarp_drop_message(iwarp);
	if (iwarp->soft.waiting > 0 || iwarp->stream.unsent != NULL)
		iwarp_flush(qp);
	count = soft_qp_reap(&iwarp->soft, events, qp->burst / 2);
	if (!qp->receive_paused && qp->error.code == 0)
		count += iwarp_receive(iwarp, events + count, qp->burst - count);
	count += soft_qp_reap(&iwarp->soft, events + count, qp->burst - count);
	return count > 0 ? (int)count : qp->error.code;
}

static bool arm(struct qp *qp)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);

	if (!STAILQ_EMPTY(&iwarp->soft.completed) || can_transmit(iwarp) ||
	    !stream_is_quiet(&iwarp->stream))
		return false;
	stream_release_received(&iwarp->stream);
	return true;
}

static void trim(struct qp *qp)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);

	iwarp_flush(qp);
	stream_release_received(&iwarp->stream);
	soft_qp_trim(&iwarp->soft);
}

static void shut_down(struct qp *qp)
{
	iwarp_of(qp)->stream.shutdown_wanted = true;
	stream_push(&iwarp_of(qp)->stream);
}

static void close_qp(struct qp *qp)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);

	if (iwarp->nudge.running)
		timer_stop(&qp->home.loop->timers, &iwarp->nudge);
	iwarp_drop_message(iwarp);
	stream_fini(&iwarp->stream);
	soft_qp_fini(&iwarp->soft);
	free(iwarp);
}

static const struct qp_ops iwarp_ops = {
	.extend_lane = iwarp_extend_lane,
	.post = soft_qp_post,
	.flush = iwarp_flush,
	.poll = poll_qp,
	.arm = arm,
	.expose = soft_qp_expose,
	.revoke = soft_qp_revoke,
	.release = soft_qp_release,
	.trim = trim,
	.shutdown = shut_down,
	.close = close_qp,
};

struct iwarp_qp *iwarp_qp_create(int fd, const char *peer_name, uint32_t receive_size)
{
	struct iwarp_qp *iwarp = calloc(1, sizeof(*iwarp));
	struct qp *qp;

	if (iwarp == NULL)
		return NULL;
	qp = &iwarp->soft.qp;
	soft_qp_init(&iwarp->soft, IWARP_READS_IN_MAX);
	stream_init(&iwarp->stream, qp, fd, peer_name);
	qp->ops = &iwarp_ops;
	qp->capabilities = iwarp_driver.capabilities;
	qp->lane_head = FPDU_LENGTH_SIZE + DDP_UNTAGGED_HEADER;
	qp->lane_tail = FPDU_CRC_SIZE;
	iwarp->receive_size = receive_size;
	return iwarp;
}
