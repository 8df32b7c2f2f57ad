/* SPDX-License-Identifier: BSD-3-Clause */

/* The lane is a chain of message buffers, whose records are sent from where they lie. */

#include "verbs/card_qp.h"

/* Beyond this many that wait for the send queue, the transport must post, and so keep count. */
#define LANES_MAX 64

void lane_close(struct card_qp *card)
{
	struct message_buffer *lane = card->open_lane;

	if (lane == NULL)
		return;
	lane->length = (uint32_t)(card->qp.lane - lane->data);
	if (lane->length > 0) {
		STAILQ_INSERT_TAIL(&card->lanes, lane, in_queue);
		card->lane_count++;
	} else {
		buffers_put(card->buffers, lane);
	}
	card->open_lane = NULL;
	card->qp.lane = card->qp.lane_end = NULL;
}

bool lane_extend(struct qp *qp, uint32_t length)
{
	struct card_qp *card = card_of(qp);
	struct message_buffer *lane;

	if (qp_lane_span(qp, length) > card->buffers->size || card->lane_count >= LANES_MAX)
		return false;
	lane_close(card);
	lane = buffers_get(card->buffers);
	if (lane == NULL)
		return false;
	lane->posted = 0;
	lane->referenced = false;
	card->open_lane = lane;
	qp->lane = lane->data;
	qp->lane_end = lane->data + card->buffers->size;
	return true;
}
