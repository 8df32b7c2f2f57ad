/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_BUDGET_H
#define RPCDP_CORE_BUDGET_H

/*
 * The bulk memory that a context may hold at once. Taking and giving are single atomic operations
 * while there is enough. When there is not, workers take turns, and so do the waiters of each.
 * An amount above the whole budget is granted when nothing else is taken.
 */

#include <pthread.h>

#include "core/loop.h"

struct budget_waiter {
	/* Runs on the worker, with `amount` already taken for the waiter. */
	void (*granted)(struct budget_waiter *waiter);
	size_t amount;
	bool waiting;
	TAILQ_ENTRY(budget_waiter) in_queue;
};

/* One worker's waiters. Only the first of them stands in the budget's own line. */
struct budget_queue {
	struct budget *budget;
	struct loop *loop;
	TAILQ_HEAD(, budget_waiter) waiters;
	struct mail grant;
	/* From joining the line until the grant is delivered. */
	bool asking;
	/* Under the budget's lock. */
	bool stands_in_line;
	size_t asked;
	TAILQ_ENTRY(budget_queue) in_line;
};

struct budget {
	size_t limit;
	atomic_size_t used;
	atomic_uint line_length;
	pthread_mutex_t lock;
	TAILQ_HEAD(, budget_queue) line;
};

void budget_init(struct budget *budget, size_t limit);
void budget_fini(struct budget *budget);

/* Any thread. Fails if there is too little, or if others are waiting; taking 0 never fails. */
bool budget_take(struct budget *budget, size_t amount);
/* Any thread. For memory that cannot wait; later takers wait the longer. */
void budget_overdraw(struct budget *budget, size_t amount);
/* Any thread. */
void budget_give(struct budget *budget, size_t amount);

static inline bool budget_is_overdrawn(const struct budget *budget)
{
	return atomic_load_explicit(&budget->used, memory_order_relaxed) > budget->limit;
}

/* The rest is for the owner of @loop. `granted` always runs from mail, never from these. */
void budget_queue_init(struct budget_queue *queue, struct budget *budget, struct loop *loop);
void budget_wait(struct budget_queue *queue, struct budget_waiter *waiter, size_t amount);
/* Does nothing unless @waiter is waiting. */
void budget_cancel(struct budget_queue *queue, struct budget_waiter *waiter);

#endif
