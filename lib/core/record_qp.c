/* SPDX-License-Identifier: BSD-3-Clause */

#include "core/record_qp.h"

#include <endian.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "core/error.h"
#include "core/handshake.h"
#include "core/soft_qp.h"
#include "core/stream.h"

#define MARK_SIZE 4
#define LAST_FRAGMENT UINT32_C(0x80000000)
#define SENT_AT_ONCE (256 * KIB)

const struct framing record_marking = {.head_size = MARK_SIZE, .is_mark = true};

struct record_qp {
	struct soft_qp soft;
	struct stream stream;
	struct framing framing;
	uint32_t record_max;

	/* A record that is not whole in the stream's block gathers here. */
	struct buffer *record;
	uint32_t gathered, fragment_left;
	bool in_fragment, last_fragment, lent;
	/* Taken from the budget for it. */
	size_t cost;
	struct budget_waiter waiter;
};

static struct record_qp *record_of(struct qp *qp)
{
	return OWNER_OF(qp, struct record_qp, soft.qp);
}

static void put_mark(uint8_t *to, uint32_t length)
{
	uint32_t mark = htobe32(length | LAST_FRAGMENT);

	memcpy(to, &mark, sizeof(mark));
}

static void send_lane(struct record_qp *records)
{
	struct qp *qp = &records->soft.qp;
	struct iovec whole = {records->stream.outgoing,
			      (size_t)(qp->lane - records->stream.outgoing)};

	if (whole.iov_base == NULL)
		return;
	for (uint8_t *mark = whole.iov_base; records->framing.is_mark && mark < qp->lane;) {
		uint32_t length;

		memcpy(&length, mark, sizeof(length));
		put_mark(mark, length);
		/* An RPC message is whole words, so the lane has no padding. */
		mark += MARK_SIZE + length;
	}
	if (whole.iov_len > 0)
		stream_send(&records->stream, &whole, 1);
	stream_close_lane(&records->stream);
}

static bool extend_lane(struct qp *qp, uint32_t length)
{
	struct record_qp *records = record_of(qp);

	send_lane(records);
	/* The lane must not cut into a record that is half sent. */
	return qp_lane_span(qp, length) <= STREAM_BLOCK && records->soft.waiting == 0 &&
	       stream_open_lane(&records->stream);
}

static void flush(struct qp *qp)
{
	struct record_qp *records = record_of(qp);
	struct qp_work *work;

	send_lane(records);
	for (size_t sent = 0; stream_push(&records->stream) && sent < SENT_AT_ONCE &&
			      (work = soft_qp_next(&records->soft)) != NULL;) {
		uint32_t step = RTE_MIN(work->length - work->moved, SENT_AT_ONCE);
		uint8_t mark[MARK_SIZE];
		struct iovec pieces[] = {{mark, work->moved == 0 ? qp->lane_head : 0},
					 {(uint8_t *)work->local + work->moved, step}};

		put_mark(mark, work->length);
		stream_send(&records->stream, pieces, RTE_DIM(pieces));
		soft_qp_advance(&records->soft, work, step, 0);
		sent += step;
	}
	soft_qp_settle(&records->soft, 0);
}

static void drop_record(struct record_qp *records)
{
	const struct qp_home *home = &records->soft.qp.home;

	buffer_put(home->pool, records->record);
	if (records->cost != 0)
		budget_give(home->budget->budget, records->cost);
	records->record = NULL;
	records->cost = records->gathered = 0;
	records->lent = records->soft.qp.receiving_bulk = false;
}

static void budget_granted(struct budget_waiter *waiter)
{
	struct record_qp *records = OWNER_OF(waiter, struct record_qp, waiter);

	records->cost = waiter->amount;
	loop_heat(records->soft.qp.home.loop, records->soft.qp.home.poller);
}

/* Has room for the fragment that is arriving. False while the budget has none. */
static bool make_room(struct record_qp *records)
{
	struct qp *qp = &records->soft.qp;
	size_t needed = (size_t)records->gathered + records->fragment_left, cost;
	struct buffer *grown;

	if (records->record != NULL && needed <= records->record->size)
		return true;
	if (!records->last_fragment)
		needed = RTE_MIN(2 * needed, (size_t)records->record_max);
	cost = buffer_cost(needed);
	if (records->cost != 0 && cost > records->cost) {
		/* To wait while holding some could be to wait for ever. */
		budget_overdraw(qp->home.budget->budget, cost - records->cost);
	} else if (records->cost == 0 && !budget_take(qp->home.budget->budget, cost)) {
		budget_wait(qp->home.budget, &records->waiter, cost);
		return false;
	}
	records->cost = RTE_MAX(cost, records->cost);
	grown = buffer_get(qp->home.pool, needed);
	if (grown == NULL) {
		error_set_system(&qp->error, -ENOMEM, "cannot receive a record");
		return false;
	}
	if (records->record != NULL)
		memcpy(grown->data, records->record->data, records->gathered);
	buffer_put(qp->home.pool, records->record);
	records->record = grown;
	qp->receiving_bulk = true;
	qp->progress++;
	return true;
}

static void note_gathered(struct record_qp *records, uint32_t length)
{
	records->soft.qp.transferred += length;
	records->gathered += length;
	records->fragment_left -= length;
}

/* Reads a head. A record that is all there becomes @event, and any other starts to gather. */
static bool take_head(struct record_qp *records, struct qp_event *event)
{
	const struct framing *framing = &records->framing;
	struct stream *stream = &records->stream;
	uint32_t length;

	memcpy(&length, stream->received + stream->start + framing->length_offset, sizeof(length));
	length = be32toh(length);
	records->last_fragment = !framing->is_mark || (length & LAST_FRAGMENT);
	if (framing->is_mark)
		length &= ~LAST_FRAGMENT;
	else
		length = framing->head_size +
			 (length <= records->record_max - framing->head_size ? length : 0);
	if (length > records->record_max - records->gathered) {
		error_set(&records->soft.qp.error, -EMSGSIZE,
			  "the peer sent a record larger than max_message, or does not speak RPC");
		return false;
	}
	stream->start += records->soft.qp.lane_head;
	if (records->last_fragment && records->record == NULL &&
	    length <= stream_available(stream)) {
		*event = (struct qp_event){.data = stream->received + stream->start,
					   .length = length};
		stream->start += length;
		return true;
	}
	records->in_fragment = true;
	records->fragment_left = length;
	return false;
}

static unsigned int take_records(struct record_qp *records, struct qp_event *events,
				 unsigned int room)
{
	struct stream *stream = &records->stream;
	unsigned int count = 0;

	while (count < room && !records->lent && records->soft.qp.error.code == 0) {
		uint32_t step = RTE_MIN(stream_available(stream), records->fragment_left);

		if (!records->in_fragment) {
			if (stream_available(stream) < records->framing.head_size)
				break;
			count += take_head(records, &events[count]);
			continue;
		}
		if (!make_room(records))
			break;
		if (step > 0)
			memcpy(records->record->data + records->gathered,
			       stream->received + stream->start, step);
		stream->start += step;
		note_gathered(records, step);
		if (records->fragment_left > 0)
			break;
		records->in_fragment = false;
		records->lent = records->last_fragment;
		if (records->lent)
			events[count++] = (struct qp_event){.data = records->record->data,
							    .length = records->gathered};
	}
	return count;
}

static unsigned int receive(struct record_qp *records, struct qp_event *events, unsigned int room)
{
	struct stream *stream = &records->stream;
	unsigned int count = take_records(records, events, room);
	uint8_t *direct = NULL;

	stream->drained = false;
	if (count > 0 || records->waiter.waiting || records->soft.qp.error.code != 0)
		return count;
	if (records->in_fragment)
		direct = records->record->data + records->gathered;
	note_gathered(records, (uint32_t)stream_receive(stream, direct, records->fragment_left,
							STREAM_BLOCK));
	count = take_records(records, events, room);
	if (count == 0)
		stream_check_end(stream, records->record == NULL && stream_available(stream) == 0);
	return count;
}

static int poll_records(struct qp *qp, struct qp_event *events)
{
	struct record_qp *records = record_of(qp);
	unsigned int count;

	if (records->lent)
		drop_record(records);
	if (records->soft.waiting > 0 || records->stream.unsent != NULL)
		flush(qp);
	count = soft_qp_reap(&records->soft, events, qp->burst / 2);
	/* A call's reply must not be seen before the completion of its Send. */
	if (!qp->receive_paused && !records->waiter.waiting &&
	    STAILQ_EMPTY(&records->soft.completed))
		count += receive(records, events + count, qp->burst - count);
	if (count > 0)
		return (int)count;
	stream_release_received(&records->stream);
	return qp->error.code;
}

static struct buffer *detach(struct qp *qp, const uint8_t *message)
{
	struct record_qp *records = record_of(qp);
	struct buffer *record = records->record;

	if (!records->lent || record == NULL || record->data != message)
		return NULL;
	records->record = NULL;
	return record;
}

static bool arm(struct qp *qp)
{
	struct record_qp *records = record_of(qp);

	if (!STAILQ_EMPTY(&records->soft.completed) ||
	    (records->soft.waiting > 0 && records->stream.unsent == NULL &&
	     !records->stream.shut_down))
		return false;
	return stream_is_quiet(&records->stream) ||
	       (records->waiter.waiting && qp->error.code == 0 &&
		(records->stream.unsent == NULL || !(qp->fd_events & EPOLLOUT)));
}

static void trim(struct qp *qp)
{
	send_lane(record_of(qp));
}

static void shut_down(struct qp *qp)
{
	record_of(qp)->stream.shutdown_wanted = true;
	stream_push(&record_of(qp)->stream);
}

static void close_qp(struct qp *qp)
{
	struct record_qp *records = record_of(qp);

	if (qp->home.budget != NULL)
		budget_cancel(qp->home.budget, &records->waiter);
	drop_record(records);
	stream_fini(&records->stream);
	soft_qp_fini(&records->soft);
	free(records);
}

static const struct qp_ops record_ops = {
	.extend_lane = extend_lane,
	.post = soft_qp_post,
	.flush = flush,
	.poll = poll_records,
	.detach = detach,
	.arm = arm,
	.trim = trim,
	.shutdown = shut_down,
	.close = close_qp,
};

uint64_t record_qp_acknowledged(struct qp *qp)
{
	int waiting;

	return ioctl(qp->fd, SIOCOUTQ, &waiting) == 0
		       ? record_of(qp)->stream.written -
				 RTE_MIN((uint64_t)waiting, record_of(qp)->stream.written)
		       : 0;
}

void record_qp_cut(struct qp *qp)
{
	shutdown(qp->fd, SHUT_RDWR);
}

struct qp *record_qp_create(int fd, const char *peer_name, const struct framing *framing,
			    uint32_t record_max)
{
	struct record_qp *records = calloc(1, sizeof(*records));
	struct qp *qp;

	if (records == NULL)
		return NULL;
	qp = &records->soft.qp;
	soft_qp_init(&records->soft, 0);
	stream_init(&records->stream, qp, fd, peer_name);
	qp->ops = &record_ops;
	qp->capabilities = record_driver.capabilities;
	qp->lane_head = framing->is_mark ? MARK_SIZE : 0;
	records->framing = *framing;
	records->record_max = record_max;
	records->waiter.granted = budget_granted;
	return qp;
}

/* There is nothing to exchange. */
static int begin(struct handshake *handshake, struct qp **qp, struct rpcdp_error *error)
{
	struct qp_setup *setup = handshake->setup;
	const char *refusal =
		handshake->dialled ? NULL : setup_refusal(setup, handshake->peer_name, NULL, 0);

	if (refusal != NULL)
		return error_set(error, -ECONNREFUSED, "refused: %s", refusal);
	*qp = record_qp_create(handshake->fd, handshake->peer_name, setup->framing,
			       setup->receive_size);
	return *qp != NULL ? 0 : error_set_system(error, -ENOMEM, "cannot make a connection");
}

static const struct handshake_ops exchange = {.size = sizeof(struct handshake), .step = begin};

static int listen_on(struct qp_setup *setup, struct rpcdp_error *error)
{
	return handshake_listen_tcp(setup, &exchange, error);
}

static int dial(struct qp_setup *setup, struct rpcdp_error *error)
{
	return handshake_dial_tcp(setup, &exchange, error);
}

const struct driver record_driver = {
	.name = "tcp",
	.capabilities = QP_PUSHES_BACK | QP_COSTLY_POLL,
	.uses_ports = true,
	.listen = listen_on,
	.dial = dial,
};
