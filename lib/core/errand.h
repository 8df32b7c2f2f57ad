/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_ERRAND_H
#define RPCDP_CORE_ERRAND_H

/*
 * A function of the API that any thread may call, and that may wait: it runs on the worker, and
 * again whenever its object changes, until it need not wait.
 */

#include "core/waiter.h"

TAILQ_HEAD(errands, errand);

/* It lives on the stack of the thread that waits for it. */
struct errand {
	struct loop *loop;
	/* Where it waits; may be NULL if `timeout_ns` is 0. */
	struct errands *queue;
	int (*attempt)(struct errand *errand);
	uint64_t timeout_ns;

	int result;
	struct mail mail;
	struct timer deadline;
	struct waiter waiter;
	TAILQ_ENTRY(errand) in_queue;
};

static inline bool errand_would_wait(int result)
{
	return result == -EAGAIN || result == -ENOBUFS;
}

/* Returns its result, -ETIMEDOUT or -EDEADLK. On the worker, the first attempt is the caller's. */
int errand_finish(struct errand *errand);

/* For one that never waits. */
static inline int errand_run_once(struct errand *errand)
{
	return loop_is_mine(errand->loop) ? errand->attempt(errand) : errand_finish(errand);
}

/* Attempts each, until *@closed. */
void errands_retry(struct errands *queue, const bool *closed);
/* Ends each with -EBADF. */
void errands_abandon(struct errands *queue);

/* Defines `PREFIX_run()`, which runs a `PREFIX_attempt_fn` on a TYPE with `worker` and `errands`.
 */
#define ERRANDS_FOR(prefix, type)                                                                  \
	typedef int prefix##_attempt_fn(struct type *object, void *arguments);                     \
	struct prefix##_errand {                                                                   \
		struct errand errand;                                                              \
		prefix##_attempt_fn *attempt;                                                      \
		struct type *object;                                                               \
		void *arguments;                                                                   \
	};                                                                                         \
	static inline int prefix##_attempt(struct errand *errand)                                  \
	{                                                                                          \
		struct prefix##_errand *own = OWNER_OF(errand, struct prefix##_errand, errand);    \
                                                                                                   \
		return own->attempt(own->object, own->arguments);                                  \
	}                                                                                          \
	static __rte_always_inline int prefix##_run(struct type *object,                           \
						    prefix##_attempt_fn *attempt, void *arguments, \
						    uint64_t timeout_ns)                           \
	{                                                                                          \
		struct loop *loop = &object->worker->loop;                                         \
                                                                                                   \
		if (likely(loop_is_mine(loop))) {                                                  \
			int result = attempt(object, arguments);                                   \
                                                                                                   \
			if (likely(!errand_would_wait(result) || timeout_ns == 0))                 \
				return result;                                                     \
		}                                                                                  \
		return errand_finish(&(struct prefix##_errand){                                    \
			{loop, &object->errands, prefix##_attempt, .timeout_ns = timeout_ns},      \
			attempt,                                                                   \
			object,                                                                    \
			arguments}                                                                 \
					      .errand);                                            \
	}

#endif
