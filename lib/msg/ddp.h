/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_DDP_H
#define RPCDP_MSG_DDP_H

/* The headers of DDP (RFC 5041 section 4) and RDMAP (RFC 5040 section 4), which share bytes. */

#include "msg/words.h"

#define DDP_TAGGED_HEADER 14
#define DDP_UNTAGGED_HEADER 18
#define RDMAP_READ_REQUEST_SIZE 28
#define RDMAP_TERMINATE_MAX (6 + DDP_UNTAGGED_HEADER + RDMAP_READ_REQUEST_SIZE)

enum rdmap_opcode {
	RDMAP_WRITE,
	RDMAP_READ_REQUEST,
	RDMAP_READ_RESPONSE,
	RDMAP_SEND,
	RDMAP_SEND_INVALIDATE,
	RDMAP_SEND_SOLICITED,
	RDMAP_SEND_SOLICITED_INVALIDATE,
	RDMAP_TERMINATE,
};

enum ddp_queue { DDP_QUEUE_SEND, DDP_QUEUE_READ, DDP_QUEUE_TERMINATE, DDP_QUEUES };

/* Layer, type and code, as the first 16 bits of a Terminate message have them. */
enum terminate_cause {
	TERMINATE_LOCAL_FAILURE = 0x0000,
	TERMINATE_READ_BAD_KEY = 0x0100,
	TERMINATE_READ_OUT_OF_BOUNDS = 0x0101,
	TERMINATE_NO_ACCESS = 0x0102,
	TERMINATE_CANNOT_INVALIDATE = 0x0109,
	TERMINATE_RDMAP_VERSION = 0x0205,
	TERMINATE_BAD_OPCODE = 0x0206,
	TERMINATE_BAD_STREAM = 0x0207,
	TERMINATE_WRITE_BAD_KEY = 0x1100,
	TERMINATE_WRITE_OUT_OF_BOUNDS = 0x1101,
	TERMINATE_TAGGED_VERSION = 0x1104,
	TERMINATE_BAD_QUEUE = 0x1201,
	TERMINATE_NO_BUFFER = 0x1202,
	TERMINATE_BAD_SEQUENCE = 0x1203,
	TERMINATE_BAD_OFFSET = 0x1204,
	TERMINATE_TOO_LONG = 0x1205,
	TERMINATE_UNTAGGED_VERSION = 0x1206,
	TERMINATE_BAD_CRC = 0x2002,
	TERMINATE_NONE = 0xffff,
};

struct ddp_segment {
	bool tagged, last;
	uint8_t opcode;
	/* The sink of a tagged segment, or what a Send invalidates. */
	uint32_t handle;
	/* In the sink, or in the message. */
	uint64_t offset;
	uint32_t queue, sequence;
	uint32_t payload_length;
};

struct rdmap_read_request {
	uint32_t sink_handle, source_handle, length;
	uint64_t sink_offset, source_offset;
};

#define DDP_FLAG_TAGGED 0x80
#define DDP_FLAG_LAST 0x40
#define DDP_VERSION 0x01
#define RDMAP_VERSION 0x40

static inline uint32_t ddp_header_size(bool tagged)
{
	return tagged ? DDP_TAGGED_HEADER : DDP_UNTAGGED_HEADER;
}

static inline uint8_t *ddp_put(uint8_t *to, const struct ddp_segment *segment)
{
	*to++ = (uint8_t)((segment->tagged ? DDP_FLAG_TAGGED : 0) |
			  (segment->last ? DDP_FLAG_LAST : 0) | DDP_VERSION);
	*to++ = RDMAP_VERSION | segment->opcode;
	to = put_be32(to, segment->handle);
	if (segment->tagged)
		return put_be64(to, segment->offset);
	return put_be32(put_be64(to, word_pair(segment->queue, segment->sequence)),
			(uint32_t)segment->offset);
}

/* Reads the header of a ULPDU of @length bytes; a whole header of its kind must be readable. */
enum terminate_cause ddp_parse(const uint8_t *from, uint32_t length, struct ddp_segment *segment);

uint8_t *rdmap_put_read_request(uint8_t *to, const struct rdmap_read_request *request);
struct rdmap_read_request rdmap_get_read_request(const uint8_t *from);

/* @culprit and its @read_request are quoted, unless they are NULL. */
uint8_t *rdmap_put_terminate(uint8_t *to, enum terminate_cause cause,
			     const struct ddp_segment *culprit, const uint8_t *read_request);

/* For messages, such as "a bad CRC". */
const char *terminate_cause_text(unsigned int cause);

#endif
