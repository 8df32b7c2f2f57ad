/* SPDX-License-Identifier: BSD-3-Clause */

/* Framing: the lane in place, and posted work in batches that one system call carries. */

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "core/error.h"
#include "iwarp/iwarp_qp.h"

#define SEGMENT_SIZE_MIN 512
#define SEGMENT_SIZE_MAX UINT16_MAX
#define SEGMENT_SIZE_LASTS_NS (10 * RPCDP_NS_PER_MS)

#define NUDGE_DELAY_MIN_NS (50 * RPCDP_NS_PER_MS)
#define NUDGE_DELAY_MAX_NS (4 * RPCDP_NS_PER_S)

#define BATCH_BYTES (512 * KIB)
#define BATCH_PIECES 256
#define BATCH_FRAMING (8 * KIB)
/* Shorter payloads are cheaper to copy than to point to. */
#define COPIED_MAX 256
#define FRAMING_MAX (FPDU_LENGTH_SIZE + DDP_UNTAGGED_HEADER + COPIED_MAX + 3 + FPDU_CRC_SIZE)

struct batch {
	struct iwarp_qp *iwarp;
	size_t bytes;
	unsigned int count;
	/* The framing from `open` to `next` is not in a piece yet. */
	uint8_t *open, *next;
	struct iovec pieces[BATCH_PIECES];
	uint8_t framing[BATCH_FRAMING];
};

static uint32_t largest_payload(struct iwarp_qp *iwarp, bool tagged)
{
	uint64_t now = iwarp->soft.qp.home.loop->now;

	if (unlikely(now >= iwarp->segment_size_due)) {
		int size = 0;
		socklen_t length = sizeof(size);

		getsockopt(iwarp->soft.qp.fd, IPPROTO_TCP, TCP_MAXSEG, &size, &length);
		iwarp->largest_ulpdu = mpa_largest_ulpdu(
			(uint32_t)RTE_MIN(RTE_MAX(size, SEGMENT_SIZE_MIN), SEGMENT_SIZE_MAX));
		iwarp->segment_size_due = now + SEGMENT_SIZE_LASTS_NS;
	}
	return iwarp->largest_ulpdu - ddp_header_size(tagged);
}

static uint8_t *put_header(uint8_t *to, const struct ddp_segment *segment)
{
	return ddp_put(put_be16(to, (uint16_t)(ddp_header_size(segment->tagged) +
					       segment->payload_length)),
		       segment);
}

/* Pads the payload that ends at @to, and adds the CRC, of which the bytes from @unsummed are due.
 */
static uint8_t *put_trailer(const struct iwarp_qp *iwarp, uint8_t *to, uint32_t payload_length,
			    const uint8_t *unsummed, uint32_t crc)
{
	/* Both headers leave the payload on a word boundary. */
	for (; payload_length % 4 != 0; payload_length++)
		*to++ = 0;
	crc = iwarp_crc_field(iwarp_crc(iwarp, crc, unsummed, (size_t)(to - unsummed)));
	memcpy(to, &crc, sizeof(crc));
	return to + sizeof(crc);
}

static void send_lane(struct iwarp_qp *iwarp)
{
	struct qp *qp = &iwarp->soft.qp;
	struct iovec whole = {iwarp->stream.outgoing, (size_t)(qp->lane - iwarp->stream.outgoing)};
	struct ddp_segment segment = {.last = true, .opcode = RDMAP_SEND, .queue = DDP_QUEUE_SEND};

	for (uint8_t *fpdu = whole.iov_base; fpdu < qp->lane;) {
		memcpy(&segment.payload_length, fpdu, sizeof(segment.payload_length));
		segment.sequence = ++iwarp->sent_sequence[DDP_QUEUE_SEND];
		fpdu = put_trailer(iwarp, put_header(fpdu, &segment) + segment.payload_length,
				   segment.payload_length, fpdu, CRC_START);
	}
	if (whole.iov_len > 0)
		stream_send(&iwarp->stream, &whole, 1);
	stream_close_lane(&iwarp->stream);
}

bool iwarp_extend_lane(struct qp *qp, uint32_t length)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);
	struct stream *stream = &iwarp->stream;
	uint32_t largest = largest_payload(iwarp, false);
	size_t room;

	if (length > largest || qp->must_stay_silent)
		return false;
	if (stream->outgoing != NULL &&
	    qp_lane_span(qp, length) > (size_t)(stream->outgoing + STREAM_BLOCK - qp->lane))
		send_lane(iwarp);
	if (stream->outgoing == NULL && !stream_open_lane(stream))
		return false;
	/* No more at a time than one FPDU can hold, so that a longer message asks again. */
	room = (size_t)(stream->outgoing + STREAM_BLOCK - qp->lane);
	qp->lane_end = qp->lane + RTE_MIN(room, qp_lane_span(qp, largest));
	return true;
}

static void batch_start(struct batch *batch, struct iwarp_qp *iwarp)
{
	batch->iwarp = iwarp;
	batch->bytes = batch->count = 0;
	batch->open = batch->next = batch->framing;
}

static void close_framing(struct batch *batch)
{
	batch->pieces[batch->count++] =
		(struct iovec){batch->open, (size_t)(batch->next - batch->open)};
	batch->open = batch->next;
}

static void batch_send(struct batch *batch)
{
	if (batch->next == batch->framing)
		return;
	close_framing(batch);
	stream_send(&batch->iwarp->stream, batch->pieces, batch->count);
	batch->count = 0;
	batch->open = batch->next = batch->framing;
}

static void batch_add(struct batch *batch, const struct ddp_segment *segment,
		      const uint8_t *payload)
{
	uint32_t length = segment->payload_length, crc = CRC_START;
	uint8_t *unsummed;

	if (batch->count + 3 > BATCH_PIECES ||
	    batch->next + FRAMING_MAX > batch->framing + BATCH_FRAMING)
		batch_send(batch);
	unsummed = batch->next;
	batch->next = put_header(batch->next, segment);
	if (length > COPIED_MAX) {
		crc = iwarp_crc(batch->iwarp, crc, unsummed, (size_t)(batch->next - unsummed));
		crc = iwarp_crc(batch->iwarp, crc, payload, length);
		close_framing(batch);
		batch->pieces[batch->count++] = (struct iovec){(void *)payload, length};
		unsummed = batch->next;
	} else if (length > 0) {
		batch->next = mempcpy(batch->next, payload, length);
	}
	batch->next = put_trailer(batch->iwarp, batch->next, length, unsummed, crc);
	batch->bytes += length;
}

static struct ddp_segment next_message(struct iwarp_qp *iwarp, enum rdmap_opcode opcode,
				       enum ddp_queue queue, uint32_t length)
{
	return (struct ddp_segment){.last = true,
				    .opcode = (uint8_t)opcode,
				    .queue = queue,
				    .sequence = ++iwarp->sent_sequence[queue],
				    .payload_length = length};
}

/* All of it, since the lane's Sends must not come between its segments. */
static uint32_t add_send(struct batch *batch, const struct qp_work *work)
{
	bool invalidates = work->flags & QP_INVALIDATE;
	struct ddp_segment segment = next_message(
		batch->iwarp, invalidates ? RDMAP_SEND_INVALIDATE : RDMAP_SEND, DDP_QUEUE_SEND, 0);
	uint32_t largest = largest_payload(batch->iwarp, false);

	segment.handle = invalidates ? work->remote.handle : 0;
	do {
		segment.offset += segment.payload_length;
		segment.payload_length = RTE_MIN(work->length - (uint32_t)segment.offset, largest);
		segment.last = segment.offset + segment.payload_length == work->length;
		batch_add(batch, &segment, RTE_PTR_ADD(work->local, segment.offset));
	} while (!segment.last);
	return work->length;
}

static uint32_t add_read_request(struct batch *batch, const struct qp_work *work)
{
	const struct ddp_segment segment = next_message(batch->iwarp, RDMAP_READ_REQUEST,
							DDP_QUEUE_READ, RDMAP_READ_REQUEST_SIZE);
	const struct rdmap_read_request request = {.sink_handle = work->tag,
						   .source_handle = work->remote.handle,
						   .source_offset = work->remote.offset,
						   .length = work->length};
	uint8_t payload[RDMAP_READ_REQUEST_SIZE];

	rdmap_put_read_request(payload, &request);
	batch_add(batch, &segment, payload);
	return 0;
}

/* Returns the bytes of the one segment that it adds. */
static uint32_t add_tagged(struct batch *batch, const struct qp_work *work)
{
	uint32_t left = work->length - work->moved;
	struct ddp_segment segment = {
		.tagged = true,
		.opcode = work->opcode == QP_WRITE ? RDMAP_WRITE : RDMAP_READ_RESPONSE,
		.handle = work->remote.handle,
		.offset = work->remote.offset + work->moved,
		.payload_length = RTE_MIN(left, largest_payload(batch->iwarp, true)),
	};

	segment.last = segment.payload_length == left;
	batch_add(batch, &segment, RTE_PTR_ADD(work->local, work->moved));
	return segment.payload_length;
}

static __rte_noinline void send_posted(struct iwarp_qp *iwarp)
{
	struct qp_work *work;
	struct batch batch;

	batch_start(&batch, iwarp);
	while (batch.bytes < BATCH_BYTES && iwarp->stream.unsent == NULL &&
	       (work = soft_qp_next(&iwarp->soft)) != NULL) {
		uint32_t length;

		if (work->opcode == QP_SEND)
			length = add_send(&batch, work);
		else if (work->opcode == QP_READ)
			length = add_read_request(&batch, work);
		else
			length = add_tagged(&batch, work);
		soft_qp_advance(&iwarp->soft, work, length, 0);
	}
	batch_send(&batch);
	soft_qp_settle(&iwarp->soft, 0);
}

/*
 * Linux's siw sends its MPA reply a moment before it starts to watch the socket, and an FPDU that
 * comes in between lies unread until another follows. So while a responder has said nothing, it
 * gets a few empty Writes, which mean nothing to anyone (RFC 5041 section 5.2). They also let
 * a responder speak to an initiator that has nothing to say.
 */
static void nudge_peer(struct timer *timer)
{
	static const struct ddp_segment empty = {
		.tagged = true, .last = true, .opcode = RDMAP_WRITE};
	struct iwarp_qp *iwarp = OWNER_OF(timer, struct iwarp_qp, nudge);
	struct loop *loop = iwarp->soft.qp.home.loop;
	struct batch batch;

	if (iwarp->heard_from_peer || iwarp->soft.waiting > 0 || !stream_push(&iwarp->stream))
		return;
	batch_start(&batch, iwarp);
	batch_add(&batch, &empty, NULL);
	batch_send(&batch);
	iwarp->nudge_delay *= 4;
	if (iwarp->nudge_delay <= NUDGE_DELAY_MAX_NS)
		timer_start(&loop->timers, timer, loop->now + iwarp->nudge_delay);
}

static void start_nudging(struct iwarp_qp *iwarp)
{
	struct loop *loop = iwarp->soft.qp.home.loop;

	iwarp->nudge.fire = nudge_peer;
	iwarp->nudge_delay = NUDGE_DELAY_MIN_NS;
	timer_start(&loop->timers, &iwarp->nudge, loop->now + iwarp->nudge_delay);
}

void iwarp_flush(struct qp *qp)
{
	struct iwarp_qp *iwarp = iwarp_of(qp);

	if (unlikely(!iwarp->heard_from_peer) && !qp->must_stay_silent && iwarp->nudge_delay == 0)
		start_nudging(iwarp);

	if (iwarp->stream.outgoing != NULL)
		send_lane(iwarp);
	if (stream_push(&iwarp->stream) && iwarp->soft.waiting > 0 && !qp->must_stay_silent)
		send_posted(iwarp);
}

void iwarp_terminate(struct iwarp_qp *iwarp, enum terminate_cause cause,
		     const struct ddp_segment *culprit, const uint8_t *read_request)
{
	uint8_t payload[RDMAP_TERMINATE_MAX];
	uint8_t *end = rdmap_put_terminate(payload, cause, culprit, read_request);
	const struct ddp_segment segment = next_message(iwarp, RDMAP_TERMINATE, DDP_QUEUE_TERMINATE,
							(uint32_t)(end - payload));
	struct batch batch;

	batch_start(&batch, iwarp);
	batch_add(&batch, &segment, payload);
	batch_send(&batch);
	/* Nothing may follow a Terminate. */
	iwarp->stream.shutdown_wanted = true;
	stream_push(&iwarp->stream);
	if (cause == TERMINATE_LOCAL_FAILURE)
		error_set_system(&iwarp->soft.qp.error, -ENOMEM, "cannot receive");
	else
		error_set(&iwarp->soft.qp.error, -EPROTO, "the peer sent %s",
			  terminate_cause_text(cause));
}
