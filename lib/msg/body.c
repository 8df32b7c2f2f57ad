/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/body.h"

void body_capture(struct body *body, void *memory, uint32_t header_length,
		  const struct rpcdp_part *parts, unsigned int count, const struct parts_size *size)
{
	body->pieces = memory;
	body->piece_count = size->pieces;
	body->stream = (uint8_t *)(body->pieces + size->pieces);
	body->whole_length = header_length + (uint32_t)size->length;
	body->stream_length = body->whole_length - (uint32_t)size->direct;
	parts_put_reduced(body->stream + header_length, parts, count, body->stream, body->pieces);
}

uint32_t body_item(const struct body *body, uint32_t first, uint32_t *length)
{
	uint32_t next = first;

	*length = 0;
	do
		*length += body->pieces[next++].length;
	while (next < body->piece_count && body->pieces[next].kind == RPCDP_PART_MORE);
	return next - first;
}

uint8_t *body_put(uint8_t *to, const struct body *body)
{
	uint32_t taken = 0;

	for (uint32_t i = 0, span, length; i < body->piece_count; i += span) {
		const struct piece *item = &body->pieces[i];

		span = body_item(body, i, &length);
		if (item->apart)
			continue;
		copy_bytes(to, body->stream + taken, item->at - taken);
		to += item->at - taken;
		taken = item->at;
		for (uint32_t j = 0; j < span; to += item[j++].length)
			copy_bytes(to, item[j].data, item[j].length);
		for (; length % 4 != 0; length++)
			*to++ = 0;
	}
	copy_bytes(to, body->stream + taken, body->stream_length - taken);
	return to + body->stream_length - taken;
}
