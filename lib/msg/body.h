/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_BODY_H
#define RPCDP_MSG_BODY_H

/* An RPC message that is kept until it can be sent: its stream, and its DIRECT items beside it. */

#include "msg/parts.h"

struct body {
	/* The RPC header and the parts, without the bytes of DIRECT items. */
	uint8_t *stream;
	struct piece *pieces;
	uint32_t stream_length, piece_count;
	/* With every item in its place. */
	uint32_t whole_length;
};

/* The memory that body_capture() needs. */
static inline size_t body_size(uint32_t header_length, const struct parts_size *size)
{
	return size->pieces * sizeof(struct piece) + header_length + size->length - size->direct;
}

/* Lays @body out in @memory, and leaves the first @header_length bytes of the stream unwritten. */
void body_capture(struct body *body, void *memory, uint32_t header_length,
		  const struct rpcdp_part *parts, unsigned int count,
		  const struct parts_size *size);

/* The pieces of the item that starts with piece @first; @length gets their bytes. */
uint32_t body_item(const struct body *body, uint32_t first, uint32_t *length);

/* Writes the message, less the items that are `apart`, and returns its end. */
uint8_t *body_put(uint8_t *to, const struct body *body);

#endif
