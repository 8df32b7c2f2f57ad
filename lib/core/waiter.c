/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/waiter.h"

#include <sched.h>

/* Most answers come sooner than a sleeping thread would wake. */
#define SPIN_NS (50 * RPCDP_NS_PER_US)

bool waiter_init(struct waiter *waiter, struct loop *loop)
{
	*waiter = (struct waiter){.loop = loop, .polls = loop_is_mine(loop)};
	if (waiter->polls)
		return !loop->in_turn;
	sem_init(&waiter->signal, 0, 0);
	return true;
}

static void wait_for_signal(sem_t *signal)
{
	for (uint64_t until = clock_now() + SPIN_NS; clock_now() < until; sched_yield())
		if (sem_trywait(signal) == 0)
			return;
	while (sem_wait(signal) < 0)
		continue;
}

void waiter_wait(struct waiter *waiter)
{
	if (waiter->polls) {
		loop_run_until(waiter->loop, &waiter->done);
	} else {
		wait_for_signal(&waiter->signal);
		sem_destroy(&waiter->signal);
	}
}

void waiter_wake(struct waiter *waiter)
{
	if (waiter->polls)
		waiter->done = true;
	else
		sem_post(&waiter->signal);
}
