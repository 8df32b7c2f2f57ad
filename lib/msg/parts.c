/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/parts.h"

/* The parts of the item that starts at @parts, and their bytes. */
static unsigned int item_span(const struct rpcdp_part *parts, unsigned int left, uint64_t *length)
{
	unsigned int span = 1;

	*length = parts->kind != RPCDP_PART_SKIP_CHUNK ? parts->length : 0;
	if (parts->kind == RPCDP_PART_OPAQUE || parts->kind == RPCDP_PART_DIRECT)
		for (; span < left && parts[span].kind == RPCDP_PART_MORE; span++)
			*length += parts[span].length;
	return span;
}

bool parts_measure(const struct rpcdp_part *parts, unsigned int count, struct parts_size *size)
{
	*size = (struct parts_size){0};
	for (unsigned int i = 0, span; i < count; i += span) {
		enum rpcdp_part_kind kind = parts[i].kind;
		uint64_t length;

		if (!part_stands_alone(&parts[i]) && kind != RPCDP_PART_SKIP_CHUNK)
			return false;
		span = item_span(&parts[i], count - i, &length);
		size->length += rpcdp_xdr_padded(length);
		if (kind == RPCDP_PART_OPAQUE || kind == RPCDP_PART_DIRECT) {
			size->length += 4;
			size->payload += length;
		}
		if (kind == RPCDP_PART_DIRECT || kind == RPCDP_PART_SKIP_CHUNK) {
			size->direct += rpcdp_xdr_padded(length);
			size->pieces += span;
		}
	}
	return true;
}

uint8_t *parts_put_reduced(uint8_t *to, const struct rpcdp_part *parts, unsigned int count,
			   const uint8_t *stream, struct piece *pieces)
{
	for (unsigned int i = 0, span; i < count; i += span) {
		enum rpcdp_part_kind kind = parts[i].kind;
		bool skips = kind == RPCDP_PART_SKIP_CHUNK;
		uint64_t length;

		span = item_span(&parts[i], count - i, &length);
		if (kind == RPCDP_PART_OPAQUE || kind == RPCDP_PART_DIRECT)
			to = put_be32(to, (uint32_t)length);
		if (pieces != NULL && (kind == RPCDP_PART_DIRECT || skips)) {
			for (const struct rpcdp_part *part = &parts[i]; part < &parts[i + span];
			     part++)
				*pieces++ =
					(struct piece){part->data, skips ? 0 : part->length,
						       (uint32_t)(to - stream), part->kind, false};
		} else if (!skips) {
			for (unsigned int j = i; j < i + span; to += parts[j++].length)
				copy_bytes(to, parts[j].data, parts[j].length);
			for (; length % 4 != 0; length++)
				*to++ = 0;
		}
	}
	return to;
}
