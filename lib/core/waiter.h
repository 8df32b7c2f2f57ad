/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_WAITER_H
#define RPCDP_CORE_WAITER_H

/* How a blocking function waits for a loop: by running it if it is the owner, and else asleep. */

#include <semaphore.h>

#include "core/loop.h"

struct waiter {
	struct loop *loop;
	bool polls, done;
	sem_t signal;
};

/* False if the caller is inside a turn of @loop, and so would wait for itself. */
bool waiter_init(struct waiter *waiter, struct loop *loop);
void waiter_wait(struct waiter *waiter);
/* On the loop. The waiter may be gone as soon as this is called. */
void waiter_wake(struct waiter *waiter);

#endif
