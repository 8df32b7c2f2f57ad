/* SPDX-License-Identifier: BSD-3-Clause */

/* What a completion means for its queue pair. No transport code runs from here. */

#include <rte_prefetch.h>

#include "verbs/card_qp.h"

static void release(struct card_qp *card, const struct receipt *receipt)
{
	if (receipt->buffer != NULL)
		buffers_put(card->buffers, receipt->buffer);
	if (receipt->mr != NULL)
		memlock_deregister(receipt->mr, LOCK_BRIEF);
}

static void redeem(struct card_qp *card, const struct receipt *receipt)
{
	struct qp_work *work = receipt->work;

	release(card, receipt);
	if (receipt->key != NULL) {
		work = receipt->key->revocation;
		key_withdrawn(receipt->key);
	}
	if (work != NULL)
		STAILQ_INSERT_TAIL(&card->done, work, in_queue);
	card->bulk_in_flight -= receipt->bulk_bytes;
	card->reads_in_flight -= receipt->is_read;
	card->qp.progress++;
	card->qp.transferred++;
}

void receipts_abandon(struct card_qp *card)
{
	while (card->first_receipt != card->next_receipt)
		release(card, &card->receipts[card->first_receipt++ % SEND_DEPTH]);
}

static bool has_failed(const struct card_qp *card)
{
	return card->qp.error.code != 0 || card->flush_timer.running;
}

/* siw completes a Send ahead of an earlier Read, so a receipt waits for its own completion. */
static void redeem_in_order(struct card_qp *card, uint32_t number)
{
	for (uint32_t i = card->first_receipt; i != card->next_receipt; i++) {
		struct receipt *receipt = &card->receipts[i % SEND_DEPTH];

		receipt->is_due |= receipt->number == number;
		if ((int32_t)(receipt->number - number) >= 0)
			break;
	}
	for (; card->first_receipt != card->next_receipt; card->first_receipt++) {
		const struct receipt *oldest = &card->receipts[card->first_receipt % SEND_DEPTH];

		if (!oldest->is_due) {
			if ((int32_t)(oldest->number - card->completed) < 0)
				card->completed = oldest->number;
			break;
		}
		redeem(card, oldest);
	}
}

void hub_sent(struct card_qp *card, uint32_t number, enum ibv_wc_status status)
{
	if (unlikely(card == NULL))
		return;
	if (unlikely(status != IBV_WC_SUCCESS))
		card_qp_take_fault(card, status);
	if (likely((int32_t)(number - card->furthest) >= 0))
		card->furthest = number + 1;
	card->completed = card->furthest;
	if (card->first_receipt != card->next_receipt && !has_failed(card))
		redeem_in_order(card, number);
	card_qp_wake(card);
}

static __rte_noinline void refuse(struct hub *hub, struct card_qp *card,
				  struct message_buffer *buffer, enum ibv_wc_status status)
{
	buffers_put(card != NULL ? card->buffers : &hub->buffers, buffer);
	if (card != NULL && status != IBV_WC_SUCCESS)
		card_qp_take_fault(card, status);
	else if (card != NULL)
		card_qp_fail(card, -EPROTO, "the peer sent far more than it was granted");
}

void hub_received(struct hub *hub, struct card_qp *card, struct message_buffer *buffer,
		  uint32_t length, uint32_t invalidated, enum ibv_wc_status status)
{
	if (hub->srq != NULL)
		hub->receives.posted--;
	else if (card == NULL || (buffer = buffer_queue_pop(&card->own_receives.in_order)) == NULL)
		return;
	if (unlikely(invalidated != 0) && card != NULL)
		keys_invalidated_by_peer(&card->keys, invalidated);
	if (unlikely(status != IBV_WC_SUCCESS || card == NULL || card->qp.error.code != 0 ||
		     card->inbox_count >= card->needs.receives + SHARED_RECEIVE_BATCH)) {
		refuse(hub, card, buffer, status);
	} else {
		rte_prefetch0(buffer->data);
		buffer->length = length;
		buffer->invalidated = invalidated;
		STAILQ_INSERT_TAIL(&card->inbox, buffer, in_queue);
		card->inbox_count++;
		card->heard_from_peer = true;
		card->qp.must_stay_silent = false;
		card->qp.progress++;
		card_qp_wake(card);
	}
	/* At once, so that what one member leaves unread is not missed by the others. */
	if (hub->srq != NULL)
		receive_queue_top_up(&hub->receives);
}
