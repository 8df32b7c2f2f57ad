/* SPDX-License-Identifier: BSD-3-Clause */

/* Filling the send queue: changes to keys first, then the lane, then posted work. One doorbell. */

#include "core/error.h"
#include "verbs/card_qp.h"

/* The send queue runs in order, so a small message waits behind at most this much bulk data. */
#define PIECE_MAX (512 * KIB)
#define BULK_IN_FLIGHT_MAX (2 * MIB)
#define MEMLOCK_RETRY_NS RPCDP_NS_PER_MS

struct batch {
	struct card_qp *card;
	struct send_request *next, *end;
	/* Buffers whose bytes go inline, and which are free as soon as the batch is posted. */
	struct buffer_queue copied;
	struct send_request requests[SEND_DEPTH];
};

static uint32_t latest_number(const struct batch *batch)
{
	return batch->card->posted + (uint32_t)(batch->next - batch->requests) - 1;
}

static void signal_latest(struct batch *batch)
{
	batch->next[-1].signalled = true;
	batch->card->last_signalled = latest_number(batch) + 1;
}

/* For the batch's latest request. */
static struct receipt *add_receipt(struct batch *batch)
{
	struct card_qp *card = batch->card;
	struct receipt *receipt = &card->receipts[card->next_receipt++ % SEND_DEPTH];

	signal_latest(batch);
	*receipt = (struct receipt){.number = latest_number(batch)};
	return receipt;
}

static void add_key_changes(struct batch *batch)
{
	struct keys *keys = &batch->card->keys;
	struct key *key;

	while (batch->next < batch->end && (key = TAILQ_FIRST(&keys->changes)) != NULL) {
		bool binds = key->state == KEY_TO_BIND;

		TAILQ_REMOVE(&keys->changes, key, in_queue);
		*batch->next++ =
			(struct send_request){.kind = binds ? REQUEST_BIND : REQUEST_INVALIDATE,
					      .handle = key->handle,
					      .key = key};
		key->state = binds ? KEY_VALID : KEY_INVALIDATING;
		if (binds)
			key->bind_number = latest_number(batch);
		else
			add_receipt(batch)->key = key;
	}
	/* A window can only be destroyed once its bind is known to be done. */
	if (batch->next > batch->requests)
		signal_latest(batch);
}

/* Returns where the records that did not fit begin. */
static __rte_always_inline const uint8_t *
add_records(struct batch *batch, struct message_buffer *lane, const uint8_t *end)
{
	const uint8_t *record = lane->data + lane->posted;
	struct send_request *request = batch->next, *last = batch->end;
	uint32_t longest = 0, lkey = lane->lkey;

	for (; record < end && request < last; request++) {
		uint32_t length;

		memcpy(&length, record, sizeof(length));
		record += sizeof(length);
		request->kind = REQUEST_SEND;
		request->signalled = false;
		request->length = length;
		request->lkey = lkey;
		request->local = record;
		record += RTE_ALIGN_CEIL(length, 4);
		longest = RTE_MAX(longest, length);
	}
	batch->next = request;
	lane->referenced |= longest > batch->card->max_inline;
	lane->posted = (uint32_t)(record - lane->data);
	return record;
}

static void add_closed_lanes(struct batch *batch)
{
	struct card_qp *card = batch->card;
	struct message_buffer *lane;

	while ((lane = STAILQ_FIRST(&card->lanes)) != NULL &&
	       add_records(batch, lane, lane->data + lane->length) == lane->data + lane->length) {
		STAILQ_REMOVE_HEAD(&card->lanes, in_queue);
		card->lane_count--;
		if (lane->referenced)
			add_receipt(batch)->buffer = lane;
		else
			STAILQ_INSERT_TAIL(&batch->copied, lane, in_queue);
	}
}

static __rte_always_inline void add_open_lane(struct batch *batch)
{
	struct card_qp *card = batch->card;
	struct message_buffer *lane = card->open_lane;

	if (lane == NULL || add_records(batch, lane, card->qp.lane) != card->qp.lane)
		return;
	if (likely(!lane->referenced)) {
		card->qp.lane = lane->data;
		lane->posted = 0;
		return;
	}
	add_receipt(batch)->buffer = lane;
	card->open_lane = NULL;
	card->qp.lane = card->qp.lane_end = NULL;
}

static void registration_failed(struct card_qp *card, int code)
{
	struct loop *loop = card->hub->loop;
	struct rpcdp_error error;

	if (code == -EAGAIN)
		timer_start(&loop->timers, &card->retry_timer, loop_time(loop) + MEMLOCK_RETRY_NS);
	else
		card_qp_fail(card,
			     memlock_explain(&error, code, "cannot register memory for a transfer"),
			     error.message);
}

/* Gives the request an lkey: a region's, a message buffer's, or else one of its own. */
static bool find_memory(struct card_qp *card, struct send_request *request, struct receipt *receipt)
{
	const struct ibv_mr *mr =
		pins_find(&card->hub->pins, card->device, request->local, request->length);
	unsigned int access = receipt->is_read ? IBV_ACCESS_LOCAL_WRITE : 0;

	if (mr == NULL && !receipt->is_read && request->length <= card->buffers->size &&
	    (receipt->buffer = buffers_get(card->buffers)) != NULL) {
		request->local = memcpy(receipt->buffer->data, request->local, request->length);
		request->lkey = receipt->buffer->lkey;
		return true;
	}
	/* iWARP answers a Read with a Write. */
	if (receipt->is_read && card->device->is_iwarp)
		access |= IBV_ACCESS_REMOTE_WRITE;
	if (mr == NULL)
		mr = receipt->mr = memlock_register_briefly(card->pd, request->local,
							    request->length, access, 0);
	if (mr == NULL) {
		registration_failed(card, -errno);
		return false;
	}
	request->lkey = mr->lkey;
	return true;
}

/* The device would hold such work too, but with everything behind it. */
static bool must_wait(const struct card_qp *card, const struct qp_work *work)
{
	if ((work->flags & QP_FENCED) && work->moved == 0 && card->reads_in_flight > 0)
		return true;
	if (work->opcode == QP_READ && card->reads_in_flight >= card->qp.read_depth)
		return true;
	return work->opcode != QP_SEND && card->bulk_in_flight >= BULK_IN_FLIGHT_MAX;
}

static struct send_request next_piece(const struct qp_work *work)
{
	struct send_request request = {.length = work->length - work->moved,
				       .handle = work->remote.handle,
				       .local = (const uint8_t *)work->local + work->moved,
				       .offset = work->remote.offset + work->moved};

	if (work->opcode == QP_SEND) {
		request.kind =
			(work->flags & QP_INVALIDATE) ? REQUEST_SEND_INVALIDATE : REQUEST_SEND;
	} else {
		request.kind = work->opcode == QP_READ ? REQUEST_READ : REQUEST_WRITE;
		request.length = RTE_MIN(request.length, (uint32_t)PIECE_MAX);
	}
	return request;
}

static void add_work(struct batch *batch, struct card_work_queue *queue)
{
	struct card_qp *card = batch->card;
	struct qp_work *work;

	while (batch->next < batch->end && (work = STAILQ_FIRST(queue)) != NULL &&
	       !must_wait(card, work)) {
		struct send_request request = next_piece(work);
		struct receipt wanted = {.is_read = work->opcode == QP_READ};
		bool by_reference = request.length > (wanted.is_read ? 0 : card->max_inline);

		if (by_reference &&
		    (card->retry_timer.running || !find_memory(card, &request, &wanted)))
			return;
		*batch->next++ = request;
		work->moved += request.length;
		if (work->moved == work->length) {
			STAILQ_REMOVE_HEAD(queue, in_queue);
			wanted.work = (work->flags & QP_SIGNALLED) ? work : NULL;
		}
		if (by_reference || wanted.is_read || wanted.work != NULL) {
			struct receipt *receipt = add_receipt(batch);

			wanted.number = receipt->number;
			wanted.bulk_bytes = work->opcode != QP_SEND ? request.length : 0;
			*receipt = wanted;
			card->bulk_in_flight += wanted.bulk_bytes;
			card->reads_in_flight += wanted.is_read;
		}
	}
}

static __rte_noinline void add_backlog(struct batch *batch)
{
	struct card_qp *card = batch->card;

	add_key_changes(batch);
	add_closed_lanes(batch);
	add_open_lane(batch);
	add_work(batch, &card->unordered);
	add_work(batch, &card->ordered);
	/* Any request probes the peer as well as an empty one does. */
	if (card->probe_wanted && batch->next == batch->requests && batch->next < batch->end)
		*batch->next++ = (struct send_request){.kind = REQUEST_WRITE};
	card->probe_wanted = false;
}

static __rte_always_inline bool has_more_than_a_lane(const struct card_qp *card)
{
	return ((uintptr_t)TAILQ_FIRST(&card->keys.changes) |
		(uintptr_t)STAILQ_FIRST(&card->lanes) | (uintptr_t)STAILQ_FIRST(&card->unordered) |
		(uintptr_t)STAILQ_FIRST(&card->ordered) | card->probe_wanted) != 0;
}

bool transmit_has_backlog(const struct card_qp *card)
{
	return has_more_than_a_lane(card) ||
	       (card->open_lane != NULL &&
		card->open_lane->data + card->open_lane->posted != card->qp.lane);
}

/* A Send may grant credits, so it waits if only the lent buffers can make up the receives. */
static __rte_always_inline bool may_send(struct card_qp *card)
{
	return card->qp.error.code == 0 && !card->qp.must_stay_silent &&
	       (receive_queue_top_up(card->receives) == 0 || STAILQ_EMPTY(&card->lent));
}

static __rte_noinline void post_failed(struct card_qp *card, int code)
{
	struct rpcdp_error error;

	/* iWARP devices refuse work once the peer has closed, and the news of that is on its way.
	 */
	if (card->device->is_iwarp)
		card_qp_take_fault(card, IBV_WC_WR_FLUSH_ERR);
	else
		card_qp_fail(card, error_set_system(&error, code, "the device takes no more work"),
			     error.message);
}

void transmit_flush(struct qp *qp)
{
	struct card_qp *card = card_of(qp);
	struct batch batch;
	uint32_t count;
	int result;

	/* One place stays free, for the marker. */
	count = card->send_depth - 1 - (card->posted - card->completed);
	if (unlikely(!may_send(card) || (int32_t)count <= 0))
		return;
	batch.card = card;
	batch.next = batch.requests;
	batch.end = batch.requests + count;
	STAILQ_INIT(&batch.copied);
	if (unlikely(has_more_than_a_lane(card)))
		add_backlog(&batch);
	else
		add_open_lane(&batch);
	count = (uint32_t)(batch.next - batch.requests);
	if (count == 0)
		return;
	/* Only a completion frees places, so a full queue must always have one to come. */
	if (card->posted + count - card->last_signalled >= card->send_depth / 2)
		signal_latest(&batch);
	result = card->path->post_sends(card, batch.requests, count);
	card->posted += count;
	if (unlikely(result < 0))
		post_failed(card, result);
	buffers_put_all(card->buffers, &batch.copied);
	loop_heat(card->hub->loop, &card->hub->poller);
}

int transmit_marker(struct card_qp *card)
{
	const struct send_request marker = {.kind = REQUEST_WRITE, .signalled = true};
	int result = card->path->post_sends(card, &marker, 1);

	card->last_signalled = ++card->posted;
	loop_heat(card->hub->loop, &card->hub->poller);
	return result;
}

void transmit_post(struct qp *qp, struct qp_work *work)
{
	struct card_qp *card = card_of(qp);
	struct card_work_queue *queue =
		(work->flags & QP_UNORDERED) ? &card->unordered : &card->ordered;

	if (unlikely(work->opcode == QP_READ && qp->read_depth == 0))
		card_qp_fail(card, -EOPNOTSUPP, "the peer accepts no RDMA Reads");
	work->moved = 0;
	STAILQ_INSERT_TAIL(queue, work, in_queue);
}
