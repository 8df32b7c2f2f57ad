/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue pair's operations on its worker, and the probes that find a dead peer. */

#include "verbs/card_qp.h"

/* Linux's siw can miss what arrives just after its MPA reply, until more comes. */
#define NUDGE_AFTER_NS (50 * RPCDP_NS_PER_MS)
#define NUDGES_MAX 4

static void take_back_lent(struct card_qp *card)
{
	if (STAILQ_EMPTY(&card->lent))
		return;
	buffers_put_all(card->buffers, &card->lent);
	/* Before a lane can take them. */
	if (card->qp.error.code == 0)
		receive_queue_top_up(card->receives);
}

static unsigned int report_completions(struct card_qp *card, struct qp_event *events)
{
	unsigned int count = 0;
	struct qp_work *work;

	while (count < card->qp.burst / 2 && (work = STAILQ_FIRST(&card->done)) != NULL) {
		STAILQ_REMOVE_HEAD(&card->done, in_queue);
		events[count++] = (struct qp_event){.work = work};
	}
	return count;
}

static unsigned int lend_messages(struct card_qp *card, struct qp_event *events, unsigned int room)
{
	unsigned int count = RTE_MIN(card->inbox_count, room);

	for (unsigned int i = 0; i < count; i++) {
		struct message_buffer *buffer = buffer_queue_pop(&card->inbox);

		STAILQ_INSERT_TAIL(&card->lent, buffer, in_queue);
		events[i] = (struct qp_event){.data = buffer->data,
					      .length = buffer->length,
					      .invalidated = buffer->invalidated};
	}
	card->inbox_count -= count;
	/* Only now, so that a paused receiver runs out of receives and so pushes back. */
	card->own_receives.posted -= card->hub->srq == NULL ? count : 0;
	return count;
}

static int poll_qp(struct qp *qp, struct qp_event *events)
{
	struct card_qp *card = card_of(qp);
	unsigned int count;

	take_back_lent(card);
	if (unlikely(transmit_has_backlog(card)))
		transmit_flush(qp);
	if (unlikely(card->shutdown_wanted))
		card_qp_step_shutdown(card);
	count = report_completions(card, events);
	if (likely(!qp->receive_paused))
		count += lend_messages(card, events + count, qp->burst - count);
	return count > 0 ? (int)count : qp->error.code;
}

/* Whatever waits here waits for a completion or a timer, and both wake the connection. */
static bool arm(struct qp *qp)
{
	struct card_qp *card = card_of(qp);
	uint32_t posted = card->posted;

	take_back_lent(card);
	if (transmit_has_backlog(card))
		transmit_flush(qp);
	if (card->shutdown_wanted)
		card_qp_step_shutdown(card);
	if (card->nudges == 0)
		card_qp_start_probing(card);
	return STAILQ_EMPTY(&card->done) && (card->inbox_count == 0 || qp->receive_paused) &&
	       qp->error.code == 0 && card->posted == posted;
}

static bool expect(struct qp *qp, uint32_t count)
{
	struct card_qp *card = card_of(qp);
	uint32_t more = count - card->expected;

	if (count <= card->expected)
		return true;
	if (count + OWN_RECEIVE_BATCH > card->needs.receives || qp->error.code != 0)
		return false;
	if (atomic_load(&card->device->cards->receive_bytes) +
		    (uint64_t)more * card->buffers->size >
	    card->receive_bytes_max)
		return false;
	if (buffers_stock(card->buffers, more) < 0)
		return false;
	card_qp_set_expected(card, count);
	receive_queue_top_up(card->receives);
	return true;
}

static void trim(struct qp *qp)
{
	struct card_qp *card = card_of(qp);

	take_back_lent(card);
	transmit_flush(qp);
	lane_close(card);
	keys_trim(&card->keys);
}

static void shut_down(struct qp *qp)
{
	card_of(qp)->shutdown_wanted = true;
	card_qp_step_shutdown(card_of(qp));
}

const struct qp_ops card_qp_ops = {
	.extend_lane = lane_extend,
	.post = transmit_post,
	.flush = transmit_flush,
	.poll = poll_qp,
	.arm = arm,
	.expect = expect,
	.expose = keys_expose,
	.revoke = keys_revoke,
	.release = keys_release,
	.trim = trim,
	.shutdown = shut_down,
	.close = card_qp_close,
};

static bool should_nudge(const struct card_qp *card)
{
	return card->device->is_iwarp && !card->qp.must_stay_silent && !card->heard_from_peer &&
	       card->nudges <= NUDGES_MAX;
}

void card_qp_start_probing(struct card_qp *card)
{
	struct loop *loop = card->hub->loop;

	card->nudges += card->nudges <= NUDGES_MAX;
	timer_start(&loop->timers, &card->probe_timer,
		    loop_time(loop) + (should_nudge(card) ? NUDGE_AFTER_NS : card->keepalive_ns));
}

/* A card notices a dead peer only when it sends: an empty Write costs the peer's program nothing.
 */
static void probe(struct timer *timer)
{
	struct card_qp *card = OWNER_OF(timer, struct card_qp, probe_timer);

	card->probe_wanted =
		!card->heard_from_peer && !card->shutdown_wanted && !card->qp.must_stay_silent;
	if (card->heard_from_peer)
		card->nudges = NUDGES_MAX + 1;
	card->heard_from_peer = false;
	transmit_flush(&card->qp);
	card_qp_start_probing(card);
}

static void retry(struct timer *timer)
{
	card_qp_wake(OWNER_OF(timer, struct card_qp, retry_timer));
}

static void give_up_on_cause(struct timer *timer)
{
	card_qp_fail(OWNER_OF(timer, struct card_qp, flush_timer), -ECONNRESET,
		     "the device ended the link, and gave no cause");
}

void card_qp_init_timers(struct card_qp *card)
{
	card->probe_timer.fire = probe;
	card->retry_timer.fire = retry;
	card->flush_timer.fire = give_up_on_cause;
}
