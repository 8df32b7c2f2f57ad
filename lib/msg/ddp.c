/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/ddp.h"

#define DDP_VERSION_MASK 0x03
#define RDMAP_VERSION_MASK 0xc0
#define RDMAP_OPCODE_MASK 0x0f

enum { QUOTES_LENGTH = 0x8000, QUOTES_DDP_HEADER = 0x4000, QUOTES_READ_REQUEST = 0x2000 };

static enum terminate_cause check_opcode(const struct ddp_segment *segment)
{
	uint32_t queue = DDP_QUEUE_SEND;

	if (segment->opcode > RDMAP_TERMINATE ||
	    segment->tagged !=
		    (segment->opcode == RDMAP_WRITE || segment->opcode == RDMAP_READ_RESPONSE))
		return TERMINATE_BAD_OPCODE;
	if (segment->opcode == RDMAP_READ_REQUEST)
		queue = DDP_QUEUE_READ;
	else if (segment->opcode == RDMAP_TERMINATE)
		queue = DDP_QUEUE_TERMINATE;
	return segment->queue == queue ? TERMINATE_NONE : TERMINATE_BAD_QUEUE;
}

enum terminate_cause ddp_parse(const uint8_t *from, uint32_t length, struct ddp_segment *segment)
{
	bool tagged = from[0] & DDP_FLAG_TAGGED;

	*segment = (struct ddp_segment){.tagged = tagged,
					.last = from[0] & DDP_FLAG_LAST,
					.opcode = from[1] & RDMAP_OPCODE_MASK,
					.handle = get_be32(from + 2)};
	if (tagged) {
		segment->offset = get_be64(from + 6);
	} else {
		segment->queue = get_be32(from + 6);
		segment->sequence = get_be32(from + 10);
		segment->offset = get_be32(from + 14);
	}
	if (length < ddp_header_size(tagged))
		return TERMINATE_BAD_STREAM;
	segment->payload_length = length - ddp_header_size(tagged);
	if ((from[0] & DDP_VERSION_MASK) != DDP_VERSION)
		return tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION;
	if ((from[1] & RDMAP_VERSION_MASK) != RDMAP_VERSION)
		return TERMINATE_RDMAP_VERSION;
	return check_opcode(segment);
}

uint8_t *rdmap_put_read_request(uint8_t *to, const struct rdmap_read_request *request)
{
	to = put_be64(put_be32(to, request->sink_handle), request->sink_offset);
	to = put_be32(to, request->length);
	return put_be64(put_be32(to, request->source_handle), request->source_offset);
}

struct rdmap_read_request rdmap_get_read_request(const uint8_t *from)
{
	return (struct rdmap_read_request){.sink_handle = get_be32(from),
					   .sink_offset = get_be64(from + 4),
					   .length = get_be32(from + 12),
					   .source_handle = get_be32(from + 16),
					   .source_offset = get_be64(from + 20)};
}

uint8_t *rdmap_put_terminate(uint8_t *to, enum terminate_cause cause,
			     const struct ddp_segment *culprit, const uint8_t *read_request)
{
	to = put_be16(to, (uint16_t)cause);
	if (culprit == NULL)
		return put_be16(to, 0);
	to = put_be16(to, QUOTES_LENGTH | QUOTES_DDP_HEADER |
				  (read_request != NULL ? QUOTES_READ_REQUEST : 0));
	to = put_be16(to, (uint16_t)(ddp_header_size(culprit->tagged) + culprit->payload_length));
	to = ddp_put(to, culprit);
	return read_request != NULL ? mempcpy(to, read_request, RDMAP_READ_REQUEST_SIZE) : to;
}

const char *terminate_cause_text(unsigned int cause)
{
	static const struct {
		enum terminate_cause cause;
		const char *text;
	} texts[] = {
		{TERMINATE_LOCAL_FAILURE, "a local failure"},
		{TERMINATE_READ_BAD_KEY, "an unknown key"},
		{TERMINATE_READ_OUT_OF_BOUNDS, "a Read outside the memory offered"},
		{TERMINATE_NO_ACCESS, "access that its key does not allow"},
		{TERMINATE_CANNOT_INVALIDATE, "a key that cannot be invalidated"},
		{TERMINATE_RDMAP_VERSION, "an unknown RDMAP version"},
		{TERMINATE_BAD_OPCODE, "an unexpected opcode"},
		{TERMINATE_BAD_STREAM, "a malformed segment"},
		{TERMINATE_WRITE_BAD_KEY, "data for an unknown key"},
		{TERMINATE_WRITE_OUT_OF_BOUNDS, "data outside the memory offered"},
		{TERMINATE_TAGGED_VERSION, "an unknown DDP version"},
		{TERMINATE_BAD_QUEUE, "a wrong queue number"},
		{TERMINATE_NO_BUFFER, "more messages at once than agreed"},
		{TERMINATE_BAD_SEQUENCE, "a message out of sequence"},
		{TERMINATE_BAD_OFFSET, "a segment out of order"},
		{TERMINATE_TOO_LONG, "a message above the inline threshold"},
		{TERMINATE_UNTAGGED_VERSION, "an unknown DDP version"},
		{TERMINATE_BAD_CRC, "a bad CRC"},
	};

	for (size_t i = 0; i < RTE_DIM(texts); i++)
		if (texts[i].cause == cause)
			return texts[i].text;
	return "an error";
}
