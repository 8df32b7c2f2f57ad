/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_TIMER_H
#define RPCDP_CORE_TIMER_H

/* Timers in an intrusive pairing heap: starting one never allocates, so it never fails. */

#include "core/util.h"

/* Zeroed, with `fire` set, it is a stopped timer. */
struct timer {
	void (*fire)(struct timer *timer);
	uint64_t due;
	bool running;
	struct timer *child, *sibling, *previous;
};

struct timer_heap {
	struct timer *first;
};

/* Starts @timer, or moves it if it is running. */
void timer_start(struct timer_heap *heap, struct timer *timer, uint64_t due);

/* Does nothing to a stopped timer. */
void timer_stop(struct timer_heap *heap, struct timer *timer);

static inline uint64_t timer_next_due(const struct timer_heap *heap)
{
	return heap->first != NULL ? heap->first->due : RPCDP_FOREVER;
}

#endif
