/* SPDX-License-Identifier: BSD-3-Clause */
#include "cong/flow.h"

/* Moves *@position to @cursor, if that is ahead. After a failover a report may be a little behind.
 */
static inline bool advance(uint64_t *position, struct cursor cursor, uint8_t shift, uint64_t limit)
{
	struct cursor now = cursor_at(*position, shift);
	int64_t size = INT64_C(1) << shift;
	int64_t step = (int16_t)(cursor.wraps - now.wraps) * size + cursor.offset - now.offset;

	if (cursor.offset >= size || step < -size || step > (int64_t)(limit - *position))
		return false;
	*position += (uint64_t)RTE_MAX(step, 0);
	return true;
}

bool flow_take(struct flow *flow, const struct flow_report *report)
{
	uint64_t arrived = flow->arrived, room = flow->peer_consumed;
	uint64_t limit = flow->reported + flow_in_size(flow);

	if (!advance(&flow->arrived, report->produced, flow->in_shift, limit) ||
	    !advance(&flow->peer_consumed, report->consumed, flow->out_shift, flow->announced))
		return false;
	if (flow->peer_consumed != room)
		flow->flags &= ~FLOW_WRITER_BLOCKED;
	/* So that being blocked again is news. */
	flow->reported_flags &= flow->flags;
	flow->peer_flags = report->flags;
	flow->peer_state |= report->state & (FLOW_DONE_WRITING | FLOW_ENDED);
	if (likely((report->flags & ~FLOW_WRITER_BLOCKED) == 0))
		return true;
	flow->update_forced |= (report->flags & FLOW_UPDATE_REQUESTED) != 0;
	if ((report->flags & FLOW_URGENT_PRESENT) && flow->arrived > arrived) {
		flow->urgent_in = flow->arrived;
		flow->urgency = URGENT_PRESENT;
	} else if ((report->flags & (FLOW_URGENT_PENDING | FLOW_URGENT_PRESENT)) ==
			   FLOW_URGENT_PENDING &&
		   !flow_has_urgent_byte(flow)) {
		flow->urgency = URGENT_PENDING;
	}
	return true;
}
