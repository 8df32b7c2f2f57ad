/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_PARTS_H
#define RPCDP_MSG_PARTS_H

/* Marshalling arrays of `struct rpcdp_part`: whole, or with the DIRECT items set apart. */

#include <rpcdp/rpc.h>

#include "core/copy.h"
#include "msg/words.h"

struct parts_size {
	/* The XDR, whole. */
	uint64_t length;
	/* The bytes of OPAQUE and DIRECT items; and of DIRECT ones alone, with their padding. */
	uint64_t payload, direct;
	uint32_t pieces;
};

/* One buffer of a DIRECT item, or a SKIP_CHUNK, that was left out of a stream. */
struct piece {
	const uint8_t *data;
	uint32_t length;
	/* Where in the stream its item belongs. */
	uint32_t at;
	/* DIRECT or SKIP_CHUNK starts an item, and MORE goes on with one. */
	enum rpcdp_part_kind kind;
	/* Its item travels in a chunk. */
	bool apart;
};

/* False if a kind is unknown, or MORE follows no item. */
bool parts_measure(const struct rpcdp_part *parts, unsigned int count, struct parts_size *size);

/*
 * Writes measured parts, and returns their end. If @pieces is given, the bytes of DIRECT items are
 * left out and described there, at offsets from @stream.
 */
uint8_t *parts_put_reduced(uint8_t *to, const struct rpcdp_part *parts, unsigned int count,
			   const uint8_t *stream, struct piece *pieces);

/* A part that needs no other to say what it is. Nearly all are. */
static inline bool part_stands_alone(const struct rpcdp_part *part)
{
	return (unsigned int)part->kind <= RPCDP_PART_DIRECT;
}

/* The length of the whole XDR if every part stands alone; otherwise more than any message. */
static __rte_always_inline uint64_t parts_plain_length(const struct rpcdp_part *parts,
						       unsigned int count)
{
	uint64_t length = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (unlikely(!part_stands_alone(&parts[i])))
			return UINT32_MAX;
		length += rpcdp_xdr_padded(parts[i].length) +
			  (parts[i].kind != RPCDP_PART_ENCODED ? 4 : 0);
	}
	return length;
}

/* Writes parts that stand alone. With @are_short it calls nothing, and is slow for long ones. */
static __rte_always_inline void parts_put_plain(uint8_t *to, const struct rpcdp_part *parts,
						unsigned int count, bool are_short)
{
	for (unsigned int i = 0; i < count; i++) {
		const struct rpcdp_part part = parts[i];

		if (part.kind != RPCDP_PART_ENCODED)
			to = put_be32(to, part.length);
		if (unlikely(part.length % 4 != 0))
			put_be32(to + (part.length & ~UINT32_C(3)), 0);
		if (are_short)
			copy_short(to, part.data, part.length);
		else
			copy_bytes(to, part.data, part.length);
		to += rpcdp_xdr_padded(part.length);
	}
}

#endif
