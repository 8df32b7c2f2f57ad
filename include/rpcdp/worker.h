/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_WORKER_H
#define RPCDP_WORKER_H

/**
 * @file
 * A worker owns connections and runs their callbacks. Its owner is the thread that polled it
 * last or, until then, the one that created it. The polling functions must not be called from a
 * callback, nor by two threads at once.
 */

#include <rpcdp/context.h>

struct rpcdp_worker;
struct rpcdp_task;

typedef void rpcdp_task_fn(void *context);

enum rpcdp_worker_role {
	/** Takes its share of accepted connections. */
	RPCDP_WORKER_IO,
	/** Takes none; runs the handlers of services that ask for `service_workers`. */
	RPCDP_WORKER_SERVICE,
};

/** Adds a worker, which lives as long as the context. Any thread; NULL on failure. */
RPCDP_API struct rpcdp_worker *rpcdp_worker_create(struct rpcdp *rpcdp, enum rpcdp_worker_role role,
						   struct rpcdp_error *error);

/**
 * Gives the worker up, so that this thread reaches it as any other does. Call it before starting
 * the thread that will poll the worker, if this one goes on using it. Owner only.
 */
RPCDP_API void rpcdp_worker_disown(struct rpcdp_worker *worker);

/** One turn, which never blocks and sends what was submitted. @return 0 if it found no work. */
RPCDP_API unsigned int rpcdp_worker_poll(struct rpcdp_worker *worker);

/**
 * Turns until one finds work, @p timeout_ns passes, or the worker is stopped. It spins briefly
 * and then sleeps, unless the setting "poll" is "always". @return 0 if it found no work.
 */
RPCDP_API unsigned int rpcdp_worker_wait(struct rpcdp_worker *worker, uint64_t timeout_ns);

/** Waits and works until rpcdp_worker_stop(). */
RPCDP_API void rpcdp_worker_run(struct rpcdp_worker *worker);

/** Makes the current or next rpcdp_worker_run() return. Any thread, or a signal handler. */
RPCDP_API void rpcdp_worker_stop(struct rpcdp_worker *worker);

/** For your own epoll loop: once armed, this is readable when there is work. Do not close it. */
RPCDP_API int rpcdp_worker_fd(const struct rpcdp_worker *worker);

/**
 * Call this last before sleeping on rpcdp_worker_fd(). Owner only.
 * @return false if there is work already: poll instead of sleeping.
 */
RPCDP_API bool rpcdp_worker_arm(struct rpcdp_worker *worker);

/** rpcdp_now() as of the start of this turn; costs nothing. Owner only. */
RPCDP_API uint64_t rpcdp_worker_now(const struct rpcdp_worker *worker);

/** Has the worker run @p function once, in a later turn. Any thread; -ENOMEM. */
RPCDP_API int rpcdp_worker_post(struct rpcdp_worker *worker, rpcdp_task_fn *function,
				void *context);

/** A timer that runs @p function on @p worker. Owner only; NULL without memory. */
RPCDP_API struct rpcdp_task *rpcdp_task_create(struct rpcdp_worker *worker, rpcdp_task_fn *function,
					       void *context);

/**
 * Runs the task once at @p time on the clock of rpcdp_now(), replacing any earlier schedule.
 * A time that has passed, such as 0, means after this turn's completions and before its sends:
 * the place to submit a burst. RPCDP_FOREVER cancels. Owner only.
 */
RPCDP_API void rpcdp_task_schedule(struct rpcdp_task *task, uint64_t time);

/** Cancels and frees @p task, which may be NULL or running. Owner only. */
RPCDP_API void rpcdp_task_destroy(struct rpcdp_task *task);

#endif
