/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/reassembly.h"

struct walk {
	struct reassembly *result;
	move_fn *visit;
	void *context;
	/* What is left of the reduced call, and where it goes on; inline if there is no segment. */
	uint64_t base_left;
	const struct rpcrdma_segment *base_segment;
	uint32_t base_skipped;
};

static void emit(struct walk *walk, struct move move)
{
	if (move.length == 0)
		return;
	move.to = walk->result->length;
	walk->result->length += move.length;
	walk->result->reads += move.source == FROM_SEGMENT;
	if (walk->visit != NULL)
		walk->visit(&move, walk->context);
}

static void emit_base(struct walk *walk, uint64_t length)
{
	walk->base_left -= length;
	while (length > 0) {
		const struct rpcrdma_segment *segment = walk->base_segment;
		struct move move = {.length = (uint32_t)length,
				    .source = FROM_INLINE,
				    .segment = segment,
				    .skipped = walk->base_skipped};

		if (segment != NULL) {
			move.source = FROM_SEGMENT;
			move.length = RTE_MIN(length, (uint64_t)segment->length - move.skipped);
		}
		emit(walk, move);
		length -= move.length;
		walk->base_skipped += move.length;
		if (segment != NULL && walk->base_skipped == segment->length) {
			walk->base_segment++;
			walk->base_skipped = 0;
		}
	}
}

bool reassemble(const struct rpcrdma_header *header, uint32_t inline_length,
		struct reassembly *result, move_fn *visit, void *context)
{
	const struct rpcrdma_segment *next = header->segments, *end = rpcrdma_write_list(header);
	struct walk walk = {result, visit, context, inline_length, NULL, 0};

	*result = (struct reassembly){0};
	if (header->procedure == RDMA_NOMSG) {
		walk.base_segment = next;
		for (walk.base_left = 0; next < end && next->chunk == 0; next++)
			walk.base_left += next->length;
		if (walk.base_left == 0)
			return false;
	}
	while (next < end) {
		uint32_t position = next->chunk;

		if (position == 0 || position % 4 != 0 || position < result->length ||
		    position - result->length > walk.base_left)
			return false;
		emit_base(&walk, position - result->length);
		for (; next < end && next->chunk == position; next++)
			emit(&walk, (struct move){.length = next->length,
						  .source = FROM_SEGMENT,
						  .segment = next});
		result->item_bytes += result->length - position;
		emit(&walk, (struct move){.length = -result->length % 4, .source = FROM_PADDING});
	}
	emit_base(&walk, walk.base_left);
	return true;
}
