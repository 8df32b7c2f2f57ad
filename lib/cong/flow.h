/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONG_FLOW_H
#define RPCDP_CONG_FLOW_H

/*
 * The cursors and closing flags of an SMC connection (RFC 7609 sections 4.4 to 4.8), for RDMA and
 * for shared memory alike. Each direction is a ring in the receiver's memory. Here a position
 * counts all the bytes that went before it; only reports have cursors.
 */

#include "core/util.h"

/* The values are those on the wire. */
enum flow_flag {
	FLOW_WRITER_BLOCKED = 0x80,
	FLOW_URGENT_PENDING = 0x40,
	/* The last byte before the producer's cursor is urgent. */
	FLOW_URGENT_PRESENT = 0x20,
	FLOW_UPDATE_REQUESTED = 0x10,
};

enum flow_state {
	FLOW_DONE_WRITING = 0x80,
	FLOW_CLOSED = 0x40,
	FLOW_ABORTED = 0x20,
	FLOW_ENDED = FLOW_CLOSED | FLOW_ABORTED,
};

struct cursor {
	uint16_t wraps;
	uint32_t offset;
};

/* What one end tells the other. Each says all that the earlier ones did. */
struct flow_report {
	struct cursor produced, consumed;
	uint8_t flags, state;
};

enum urgency {
	URGENT_NONE,
	/* The peer has an urgent byte that it could not send yet. */
	URGENT_PENDING,
	URGENT_PRESENT,
	URGENT_READ,
};

struct flow {
	/* The rings have 1 << this many bytes. */
	uint8_t in_shift, out_shift;

	/* Inwards, from first to last: what the peer knows to be free, is free, is read, is there.
	 */
	uint64_t reported, consumed, read, arrived;
	/* Outwards likewise: read by the peer, reported to it, free to be reported, in the ring. */
	uint64_t peer_consumed, announced, uncorked, written;

	/* The position after an urgent byte, or 0. Outwards, what follows waits until it is read.
	 */
	uint64_t urgent_in, urgent_out;
	enum urgency urgency;
	bool urgent_inline;

	/* What the next report says, what the last said, and what the peer's said. */
	uint8_t flags, state, reported_flags, reported_state, peer_flags, peer_state;
	bool update_forced;
};

static inline uint32_t flow_in_size(const struct flow *flow)
{
	return UINT32_C(1) << flow->in_shift;
}

static inline uint32_t flow_out_size(const struct flow *flow)
{
	return UINT32_C(1) << flow->out_shift;
}

static inline uint32_t flow_room(const struct flow *flow)
{
	return flow_out_size(flow) - (uint32_t)(flow->written - flow->peer_consumed);
}

/* As on TCP, one read does not cross the mark, which is just before the urgent byte. */
static inline uint32_t flow_readable(const struct flow *flow)
{
	if (likely(flow->urgent_in <= flow->read))
		return (uint32_t)(flow->arrived - flow->read);
	if (flow->urgent_in - 1 == flow->read && flow->urgent_inline)
		return (uint32_t)(flow->arrived - flow->read);
	return (uint32_t)(flow->urgent_in - 1 - flow->read);
}

static inline bool flow_is_at_mark(const struct flow *flow)
{
	return flow->urgent_in != 0 && flow->read == flow->urgent_in - flow->urgent_inline;
}

/* How far the next report's producer cursor can go. */
static inline uint64_t flow_announceable(const struct flow *flow)
{
	return unlikely(flow->urgent_out > flow->peer_consumed)
		       ? RTE_MIN(flow->uncorked, flow->urgent_out)
		       : flow->uncorked;
}

/* Free space is only worth telling of when there is a good deal, and the writer is short of it. */
static inline bool flow_owes_update(const struct flow *flow)
{
	uint64_t freed = flow->consumed - flow->reported;
	uint32_t size = flow_in_size(flow);

	if (unlikely(flow->peer_flags & FLOW_WRITER_BLOCKED))
		return freed > size / 10 || (freed > 0 && flow->read == flow->arrived);
	return freed > size / 10 && flow->arrived - flow->reported >= size / 2;
}

/* The end of writing is told only after the last byte; a reset does not wait. */
static inline uint8_t flow_reportable_state(const struct flow *flow)
{
	return flow_announceable(flow) == flow->written ? flow->state : flow->state & FLOW_ABORTED;
}

/* Whether the peer needs a report, even if there is no new data. */
static inline bool flow_has_news(const struct flow *flow)
{
	return flow->update_forced || flow_owes_update(flow) ||
	       (flow->flags & ~flow->reported_flags) != 0 ||
	       (unlikely(flow->state != flow->reported_state) &&
		flow_reportable_state(flow) != flow->reported_state);
}

static inline struct cursor cursor_at(uint64_t position, uint8_t shift)
{
	return (struct cursor){(uint16_t)(position >> shift),
			       (uint32_t)(position & ((UINT32_C(1) << shift) - 1))};
}

/* Makes the next report, and takes it as sent. */
static inline struct flow_report flow_report(struct flow *flow)
{
	uint64_t before = flow->announced;
	uint8_t flags = flow->flags;

	flow->announced = flow_announceable(flow);
	flow->reported = flow->consumed;
	flow->reported_flags = flags;
	flow->reported_state = flow_reportable_state(flow);
	flow->update_forced = false;
	/* Linux forgets the urgent byte that it has when a report with no data says "pending". */
	if (unlikely(flow->urgent_out == flow->announced && flow->urgent_out > flow->peer_consumed))
		flags = (flags & ~FLOW_URGENT_PENDING) | FLOW_URGENT_PRESENT |
			(flow->announced > before ? FLOW_URGENT_PENDING : 0);
	return (struct flow_report){cursor_at(flow->announced, flow->out_shift),
				    cursor_at(flow->reported, flow->in_shift), flags,
				    flow->reported_state};
}

/* False if a cursor is where none can be. A new `urgent_in` wants flow_consume() once it is saved.
 */
bool flow_take(struct flow *flow, const struct flow_report *report);

/* Frees @length of the bytes that have been read, and passes an urgent byte that comes next. */
static inline void flow_consume(struct flow *flow, uint32_t length)
{
	flow->consumed += length;
	if (likely(flow->urgent_in <= flow->reported))
		return;
	if (!flow->urgent_inline && flow->consumed == flow->read &&
	    flow->read == flow->urgent_in - 1)
		flow->consumed = ++flow->read;
	/* The writer holds back the rest until it hears this. */
	flow->update_forced |= flow->consumed >= flow->urgent_in;
}

/* Whether the urgent byte can be asked for: it has come, and reading has not gone past the mark. */
static inline bool flow_has_urgent_byte(const struct flow *flow)
{
	return flow->urgency == URGENT_PRESENT &&
	       flow->read <= flow->urgent_in - flow->urgent_inline;
}

#endif
