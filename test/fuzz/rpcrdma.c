/* SPDX-License-Identifier: BSD-3-Clause */

/* The transport header, its private data, and the reassembly that a header asks for. */

#include "fuzz/fuzz.h"
#include "msg/reassembly.h"

#define SEGMENTS 32

static void check_move(const struct move *move, void *next)
{
	REQUIRE(move->to == *(uint64_t *)next && move->length > 0);
	REQUIRE(move->source != FROM_SEGMENT ||
		(uint64_t)move->skipped + move->length <= move->segment->length);
	*(uint64_t *)next += move->length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpcrdma_segment segments[SEGMENTS];
	struct rpcrdma_header header = {.segments = segments};
	struct rpcdp_xdr xdr = rpcdp_xdr_reader(data, size);
	struct reassembly call;
	uint8_t again[2048];
	uint64_t next = 0;

	REQUIRE(rpcrdma_private_find(data, size).send_size >= RPCRDMA_INLINE_DEFAULT);
	if (rpcrdma_parse(&xdr, &header, SEGMENTS) != RPCRDMA_WELL_FORMED)
		return 0;
	REQUIRE(rpcrdma_size(&header) == size - xdr.left);
	REQUIRE(memcmp(again, data, (size_t)(rpcrdma_put(again, &header) - again)) == 0);
	if (reassemble(&header, (uint32_t)xdr.left, &call, check_move, &next))
		REQUIRE(next == call.length);
	return 0;
}
