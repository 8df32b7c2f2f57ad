/* SPDX-License-Identifier: BSD-3-Clause */

/* How a link ends: its causes, an orderly shutdown, and draining before anything is freed. */

#include <sched.h>

#include "core/error.h"
#include "verbs/card_qp.h"

/* A flush says only that the link has ended. The connection manager or an event may say why. */
#define CAUSE_WAIT_NS (500 * RPCDP_NS_PER_MS)
#define LAST_ACK_WAIT_NS (50 * RPCDP_NS_PER_MS)
/* How long a close blocks for the last Sends of a shutdown, and then for the flush. */
#define DELIVERY_WAIT_NS (20 * RPCDP_NS_PER_MS)
#define DRAIN_WAIT_NS (200 * RPCDP_NS_PER_MS)

void card_qp_fail(struct card_qp *card, int code, const char *cause)
{
	if (card->qp.error.code == 0)
		error_set(&card->qp.error, code, "%s", cause);
	card_qp_wake(card);
}

bool card_qp_stop(struct card_qp *card, int code, const char *cause)
{
	card_qp_fail(card, code, cause);
	return ibv_modify_qp(card->queues, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
			     IBV_QP_STATE) == 0;
}

static void take_news(struct timer *timer)
{
	struct card_qp *card = OWNER_OF(timer, struct card_qp, news_timer);

	hub_catch_up(card->hub);
	card_qp_fail(card, card->news.code, card->news.message);
}

static void deliver_news(struct mail *mail)
{
	struct card_qp *card = OWNER_OF(mail, struct card_qp, news_mail);

	if (card->enlisted) {
		/* What arrived before the end comes first, and a completion may know more. */
		hub_catch_up(card->hub);
		card->news_timer.fire = take_news;
		/* A peer's close can overtake its acknowledgement of the reply that it waited for.
		 */
		if (card->news.code == -ESHUTDOWN && card->first_receipt != card->next_receipt &&
		    !card->flush_timer.running)
			timer_start(&card->hub->loop->timers, &card->news_timer,
				    card->hub->loop->now + LAST_ACK_WAIT_NS);
		else
			take_news(&card->news_timer);
	}
	card_qp_drop(card);
}

void card_qp_tell(struct card_qp *card, int code, const char *cause)
{
	if (atomic_exchange(&card->told, true))
		return;
	error_set(&card->news, code, "%s", cause);
	atomic_fetch_add(&card->holders, 1);
	card->news_mail.deliver = deliver_news;
	loop_post(card->needs.loop, &card->news_mail);
}

void card_qp_has_stopped_receiving(struct card_qp *card)
{
	atomic_store(&card->stopped_receiving, true);
}

static int describe_fault(enum ibv_wc_status status, struct rpcdp_error *error)
{
	switch (status) {
	case IBV_WC_RETRY_EXC_ERR:
	case IBV_WC_RESP_TIMEOUT_ERR:
		return error_set(error, -ETIMEDOUT,
				 "the peer's device stopped answering: it is down or out of reach");
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return error_set(error, -EPROTO, "the peer had no receive for a message");
	case IBV_WC_LOC_LEN_ERR:
		return error_set(error, -EPROTO, "the peer sent a message above the agreed size");
	case IBV_WC_REM_ACCESS_ERR:
		return error_set(error, -EPROTO,
				 "the peer refused access to its memory: it has withdrawn the key, "
				 "as after a time-out");
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
	case IBV_WC_BAD_RESP_ERR:
		return error_set(error, -EPROTO, "the peer's device refused a request: %s",
				 ibv_wc_status_str(status));
	default:
		return error_set(error, -EIO, "the device failed a request: %s",
				 ibv_wc_status_str(status));
	}
}

void card_qp_take_fault(struct card_qp *card, enum ibv_wc_status status)
{
	struct loop *loop = card->hub->loop;
	struct rpcdp_error error;

	if (status != IBV_WC_WR_FLUSH_ERR)
		card_qp_fail(card, describe_fault(status, &error), error.message);
	else if (!card->flush_timer.running)
		timer_start(&loop->timers, &card->flush_timer, loop_time(loop) + CAUSE_WAIT_NS);
}

static void disconnect_on_control(struct mail *mail)
{
	rdma_disconnect(OWNER_OF(mail, struct card_qp, shutdown_mail)->id);
}

/* The last request must be a signalled one for its end to be seen. */
static int mark_the_end(struct card_qp *card)
{
	return card->last_signalled == card->posted ? 0 : transmit_marker(card);
}

void card_qp_step_shutdown(struct card_qp *card)
{
	if (card->shutdown_passed_on || card->qp.error.code != 0 ||
	    (transmit_has_backlog(card) && !card->qp.must_stay_silent) || mark_the_end(card) < 0 ||
	    card->completed != card->posted)
		return;
	card->shutdown_passed_on = true;
	if (card->id == NULL) {
		card_qp_fail(card, -ESHUTDOWN, "the link was shut down");
		return;
	}
	card->shutdown_mail.deliver = disconnect_on_control;
	loop_post(control_loop(card), &card->shutdown_mail);
}

static bool has_delivered(struct card_qp *card)
{
	transmit_flush(&card->qp);
	card_qp_step_shutdown(card);
	return card->shutdown_passed_on || card->qp.error.code != 0 || card->flush_timer.running;
}

static bool has_flushed(struct card_qp *card)
{
	return card->completed == card->posted &&
	       (card->hub->srq != NULL ? atomic_load(&card->stopped_receiving)
				       : STAILQ_EMPTY(&card->own_receives.in_order));
}

static bool block_until(struct card_qp *card, bool (*is_so)(struct card_qp *card), uint64_t wait)
{
	for (uint64_t deadline = clock_now() + wait; !is_so(card); sched_yield()) {
		device_take_events(card->device);
		if (atomic_load(&card->device->failed) || clock_now() > deadline)
			return false;
		hub_catch_up(card->hub);
	}
	return true;
}

/* True once every request and receive has come back, so that the device has let go of them. */
static bool drain(struct card_qp *card)
{

	if (card->shutdown_wanted)
		block_until(card, has_delivered, DELIVERY_WAIT_NS);
	/* iWARP devices take no marker once they have stopped. */
	return card_qp_stop(card, -ECANCELED, "the link was closed") && !card->device->is_iwarp &&
	       mark_the_end(card) == 0 && block_until(card, has_flushed, DRAIN_WAIT_NS);
}

static void leave_worker(struct card_qp *card)
{
	struct timer_heap *timers = &card->hub->loop->timers;
	bool drained = drain(card);

	/* Before the queues, which a bound window holds on to. */
	keys_fini(card);
	if (!drained) {
		/* A provider purges what it finds, and the hub would miss those receives. */
		hub_catch_up(card->hub);
		ibv_destroy_qp(card->queues);
		card->queues = NULL;
	}
	hub_catch_up(card->hub);
	hub_leave(card->hub, card);
	receipts_abandon(card);
	card_qp_set_expected(card, 0);
	lane_close(card);
	buffers_put_all(card->buffers, &card->lanes);
	buffers_put_all(card->buffers, &card->inbox);
	buffers_put_all(card->buffers, &card->lent);
	buffers_put_all(card->buffers, &card->own_receives.in_order);
	timer_stop(timers, &card->probe_timer);
	timer_stop(timers, &card->retry_timer);
	timer_stop(timers, &card->flush_timer);
	timer_stop(timers, &card->news_timer);
}

static void destroy_on_control(struct mail *mail)
{
	card_qp_destroy(OWNER_OF(mail, struct card_qp, close_mail));
}

static void close_on_worker(struct mail *mail)
{
	struct card_qp *card = OWNER_OF(mail, struct card_qp, close_mail);

	card->qp.home.poller = NULL;
	if (card->enlisted)
		leave_worker(card);
	else
		keys_fini(card);
	card->enlisted = false;
	mail->deliver = destroy_on_control;
	loop_post(control_loop(card), mail);
}

void card_qp_close(struct qp *qp)
{
	struct card_qp *card = card_of(qp);

	if (qp->home.poller != NULL) {
		close_on_worker(&card->close_mail);
		return;
	}
	/* By mail even on the worker's own thread, to stay behind a request to enlist. */
	card->close_mail.deliver = close_on_worker;
	loop_post(card->needs.loop, &card->close_mail);
}
