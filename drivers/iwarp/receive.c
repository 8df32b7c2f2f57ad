/* SPDX-License-Identifier: BSD-3-Clause */

/* From the byte stream to Sends, placed data and Read requests, checking each FPDU. */

#include "core/error.h"
#include "iwarp/iwarp_qp.h"

#define HEADER_MAX (FPDU_LENGTH_SIZE + DDP_UNTAGGED_HEADER)
#define TERMINATE_MAX 512
/* From this much on, a payload is worth a system call of its own that reads it into place. */
#define DIRECT_MIN (12 * KIB)
/* What such a call takes besides: the trailer and the next header, or a few small messages. */
#define AFTER_DIRECT 256
#define BYTES_PER_POLL (512 * KIB)

static bool terminate(struct iwarp_qp *iwarp, enum terminate_cause cause,
		      const struct ddp_segment *culprit)
{
	iwarp_terminate(iwarp, cause, culprit, NULL);
	return false;
}

static void hear_from_peer(struct iwarp_qp *iwarp)
{
	iwarp->heard_from_peer = true;
	iwarp->soft.qp.must_stay_silent = false;
}

static bool crc_matches(const struct iwarp_qp *iwarp, uint32_t crc, const uint8_t *field)
{
	crc = iwarp_crc_field(crc);
	return !iwarp->uses_crc || memcmp(field, &crc, sizeof(crc)) == 0;
}

/* Where the rest of the segment belongs. It is looked up afresh, since keys come and go. */
static bool find_target(struct iwarp_qp *iwarp, uint8_t **memory)
{
	static const enum terminate_cause causes[] = {
		[SOFT_BAD_KEY] = TERMINATE_WRITE_BAD_KEY,
		[SOFT_OUT_OF_BOUNDS] = TERMINATE_WRITE_OUT_OF_BOUNDS,
		[SOFT_NO_ACCESS] = TERMINATE_NO_ACCESS,
	};
	const struct placement *placement = &iwarp->placement;
	const struct ddp_segment *segment = &placement->segment;
	struct qp_key key = {segment->handle, segment->offset + placement->placed};
	uint32_t left = segment->payload_length - placement->placed;
	enum soft_fault fault = segment->opcode == RDMAP_WRITE
					? soft_qp_write_target(&iwarp->soft, key, left, memory)
					: soft_qp_response_target(&iwarp->soft, key, left, memory);

	return fault == SOFT_OK || terminate(iwarp, causes[fault], segment);
}

static void note_placed(struct iwarp_qp *iwarp, const uint8_t *bytes, uint32_t length)
{
	struct placement *placement = &iwarp->placement;

	placement->crc = iwarp_crc(iwarp, placement->crc, bytes, length);
	placement->placed += length;
	if (placement->segment.opcode == RDMAP_READ_RESPONSE)
		soft_qp_response_placed(&iwarp->soft, length, false);
}

/* Places what has arrived of a tagged segment. True once it has ended well. */
static bool place(struct iwarp_qp *iwarp)
{
	struct placement *placement = &iwarp->placement;
	const struct ddp_segment *segment = &placement->segment;
	struct stream *stream = &iwarp->stream;
	uint32_t step =
		RTE_MIN(stream_available(stream), segment->payload_length - placement->placed);
	uint32_t padding = -segment->payload_length % 4;
	const uint8_t *from;
	uint8_t *to;

	if (!find_target(iwarp, &to))
		return false;
	if (step > 0) {
		if (to != NULL)
			memcpy(to, stream->received + stream->start, step);
		note_placed(iwarp, stream->received + stream->start, step);
		stream->start += step;
	}
	if (stream_available(stream) < padding + FPDU_CRC_SIZE)
		return false;
	from = stream->received + stream->start;
	if (!crc_matches(iwarp, iwarp_crc(iwarp, placement->crc, from, padding), from + padding))
		return terminate(iwarp, TERMINATE_BAD_CRC, NULL);
	stream->start += padding + FPDU_CRC_SIZE;
	placement->active = false;
	hear_from_peer(iwarp);
	if (segment->opcode == RDMAP_READ_RESPONSE && segment->last)
		soft_qp_response_placed(&iwarp->soft, 0, true);
	return true;
}

static void take_read_request(struct iwarp_qp *iwarp, const struct ddp_segment *segment,
			      const uint8_t *payload)
{
	static const enum terminate_cause causes[] = {
		[SOFT_BAD_KEY] = TERMINATE_READ_BAD_KEY,
		[SOFT_OUT_OF_BOUNDS] = TERMINATE_READ_OUT_OF_BOUNDS,
		[SOFT_NO_ACCESS] = TERMINATE_NO_ACCESS,
		[SOFT_TOO_MANY_READS] = TERMINATE_NO_BUFFER,
		[SOFT_NO_MEMORY] = TERMINATE_LOCAL_FAILURE,
	};
	struct rdmap_read_request request;
	enum soft_fault fault;

	if (segment->payload_length != RDMAP_READ_REQUEST_SIZE || !segment->last ||
	    segment->offset != 0) {
		terminate(iwarp, TERMINATE_BAD_STREAM, segment);
		return;
	}
	request = rdmap_get_read_request(payload);
	fault = soft_qp_accept_read(
		&iwarp->soft, (struct qp_key){request.source_handle, request.source_offset},
		request.length, (struct qp_key){request.sink_handle, request.sink_offset});
	if (fault != SOFT_OK)
		iwarp_terminate(iwarp, causes[fault], segment, payload);
}

static void take_terminate(struct iwarp_qp *iwarp, const struct ddp_segment *segment,
			   const uint8_t *payload)
{
	unsigned int cause = segment->payload_length >= 2 ? get_be16(payload) : TERMINATE_NONE;

	error_set(&iwarp->soft.qp.error, -ECONNRESET,
		  "the peer terminated the connection for %s (code %04x)",
		  terminate_cause_text(cause), cause);
}

void iwarp_drop_message(struct iwarp_qp *iwarp)
{
	if (iwarp->message != NULL)
		pool_free(iwarp->soft.qp.home.pool, iwarp->message, POOL_BLOCK_MAX);
	iwarp->message = NULL;
	iwarp->message_length = 0;
	iwarp->message_lent = false;
}

static bool gather(struct iwarp_qp *iwarp, const struct ddp_segment *segment,
		   const uint8_t *payload)
{
	if (iwarp->message == NULL)
		iwarp->message = pool_alloc(iwarp->soft.qp.home.pool, POOL_BLOCK_MAX);
	if (iwarp->message == NULL)
		return terminate(iwarp, TERMINATE_LOCAL_FAILURE, NULL);
	memcpy(iwarp->message + iwarp->message_length, payload, segment->payload_length);
	iwarp->message_length += segment->payload_length;
	iwarp->message_lent = segment->last;
	return segment->last;
}

/* True if @event now holds a whole Send. */
static bool take_send(struct iwarp_qp *iwarp, const struct ddp_segment *segment,
		      const uint8_t *payload, struct qp_event *event)
{
	*event = (struct qp_event){.data = payload, .length = segment->payload_length};
	if (unlikely(segment->offset != iwarp->message_length))
		return terminate(iwarp, TERMINATE_BAD_OFFSET, segment);
	if (unlikely(!segment->last || iwarp->message != NULL)) {
		if (!gather(iwarp, segment, payload))
			return false;
		*event = (struct qp_event){.data = iwarp->message, .length = iwarp->message_length};
	}
	if (segment->opcode == RDMAP_SEND_INVALIDATE ||
	    segment->opcode == RDMAP_SEND_SOLICITED_INVALIDATE) {
		if (soft_qp_invalidate(&iwarp->soft, segment->handle) != SOFT_OK)
			return terminate(iwarp, TERMINATE_CANNOT_INVALIDATE, segment);
		event->invalidated = segment->handle;
	}
	return true;
}

/* Takes an untagged FPDU that is all there. True if @event now holds a whole Send. */
static bool take_untagged(struct iwarp_qp *iwarp, const struct ddp_segment *segment, uint32_t size,
			  struct qp_event *event)
{
	const uint8_t *fpdu = iwarp->stream.received + iwarp->stream.start;
	uint32_t summed = size - FPDU_CRC_SIZE;

	if (unlikely(!crc_matches(iwarp, iwarp_crc(iwarp, CRC_START, fpdu, summed), fpdu + summed)))
		return terminate(iwarp, TERMINATE_BAD_CRC, NULL);
	iwarp->stream.start += size;
	hear_from_peer(iwarp);
	if (unlikely(segment->queue == DDP_QUEUE_TERMINATE)) {
		take_terminate(iwarp, segment, fpdu + HEADER_MAX);
		return false;
	}
	if (unlikely(segment->sequence != iwarp->received_sequence[segment->queue] + 1))
		return terminate(iwarp, TERMINATE_BAD_SEQUENCE, segment);
	iwarp->received_sequence[segment->queue] += segment->last;
	if (likely(segment->queue == DDP_QUEUE_SEND))
		return take_send(iwarp, segment, fpdu + HEADER_MAX, event);
	take_read_request(iwarp, segment, fpdu + HEADER_MAX);
	return false;
}

static enum terminate_cause read_header(const struct iwarp_qp *iwarp, const uint8_t *fpdu,
					struct ddp_segment *segment)
{
	enum terminate_cause cause = ddp_parse(fpdu + FPDU_LENGTH_SIZE, get_be16(fpdu), segment);

	if (cause != TERMINATE_NONE || segment->tagged)
		return cause;
	return segment->offset + segment->payload_length <= (segment->queue == DDP_QUEUE_SEND
								     ? iwarp->receive_size
								     : TERMINATE_MAX)
		       ? TERMINATE_NONE
		       : TERMINATE_TOO_LONG;
}

static unsigned int take_available(struct iwarp_qp *iwarp, struct qp_event *events,
				   unsigned int room)
{
	struct stream *stream = &iwarp->stream;
	unsigned int count = 0;

	while (count < room && !iwarp->message_lent && iwarp->soft.qp.error.code == 0) {
		struct ddp_segment segment;
		enum terminate_cause cause;
		const uint8_t *fpdu;

		/* Even the shortest FPDU is as long as the longest header. */
		if ((iwarp->placement.active && !place(iwarp)) ||
		    stream_available(stream) < HEADER_MAX)
			break;
		fpdu = stream->received + stream->start;
		cause = read_header(iwarp, fpdu, &segment);
		if (unlikely(cause != TERMINATE_NONE)) {
			terminate(iwarp, cause, &segment);
		} else if (segment.tagged) {
			iwarp->placement =
				(struct placement){true, segment, 0,
						   iwarp_crc(iwarp, CRC_START, fpdu,
							     FPDU_LENGTH_SIZE + DDP_TAGGED_HEADER)};
			stream->start += FPDU_LENGTH_SIZE + DDP_TAGGED_HEADER;
		} else if (stream_available(stream) >= fpdu_size(get_be16(fpdu))) {
			count += take_untagged(iwarp, &segment, fpdu_size(get_be16(fpdu)),
					       &events[count]);
		} else {
			break;
		}
	}
	return count;
}

static void read_socket(struct iwarp_qp *iwarp)
{
	const struct placement *placement = &iwarp->placement;
	uint32_t left = placement->segment.payload_length - placement->placed;
	uint8_t *to = NULL;

	if (placement->active && placement->segment.payload_length >= DIRECT_MIN &&
	    !find_target(iwarp, &to))
		return;
	if (to == NULL)
		stream_receive(&iwarp->stream, NULL, 0, STREAM_BLOCK);
	else
		note_placed(iwarp, to,
			    (uint32_t)stream_receive(&iwarp->stream, to, left, AFTER_DIRECT));
}

unsigned int iwarp_receive(struct iwarp_qp *iwarp, struct qp_event *events, unsigned int room)
{
	struct qp *qp = &iwarp->soft.qp;
	struct stream *stream = &iwarp->stream;
	uint64_t enough = qp->progress + BYTES_PER_POLL;
	unsigned int count = take_available(iwarp, events, room);

	stream->drained = false;
	/* Reading may move the bytes that events point to, so it comes only before there are any.
	 */
	while (count == 0 && qp->error.code == 0 && qp->progress < enough) {
		read_socket(iwarp);
		if (stream->drained) {
			stream_check_end(stream,
					 stream_available(stream) == 0 && !iwarp->placement.active);
			break;
		}
		count = take_available(iwarp, events, room);
		if (!STAILQ_EMPTY(&iwarp->soft.completed) || iwarp->soft.waiting > 0)
			break;
	}
	return count;
}
