/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_REASSEMBLY_H
#define RPCDP_MSG_REASSEMBLY_H

/*
 * Putting a call's Read chunks back where they were taken out (RFC 8166 section 3.4.5). The rest of
 * the call is inline or, in a long call, in the Read chunk at position zero.
 */

#include "msg/rpcrdma.h"

enum move_source { FROM_INLINE, FROM_SEGMENT, FROM_PADDING };

/* Some bytes of the whole call, and where they come from. Never empty. */
struct move {
	uint64_t to;
	uint32_t length;
	enum move_source source;
	const struct rpcrdma_segment *segment;
	/* Bytes of the source that come before these. */
	uint32_t skipped;
};

typedef void move_fn(const struct move *move, void *context);

struct reassembly {
	/* Of the whole call, and of its items that travel in Read chunks. */
	uint64_t length, item_bytes;
	/* The moves from segments. */
	uint32_t reads;
};

/*
 * Describes the call and, unless @visit is NULL, gives it the moves in order. False if a position
 * is unaligned, out of order, overlapping or past the end; so ask once before moving anything.
 */
bool reassemble(const struct rpcrdma_header *header, uint32_t inline_length,
		struct reassembly *result, move_fn *visit, void *context);

#endif
