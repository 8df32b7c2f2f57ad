/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/errand.h"

static void end_parked(struct errand *errand, int result)
{
	TAILQ_REMOVE(errand->queue, errand, in_queue);
	timer_stop(&errand->loop->timers, &errand->deadline);
	errand->result = result;
	waiter_wake(&errand->waiter);
}

static void time_out(struct timer *timer)
{
	end_parked(OWNER_OF(timer, struct errand, deadline), -ETIMEDOUT);
}

static void park(struct errand *errand)
{
	TAILQ_INSERT_TAIL(errand->queue, errand, in_queue);
	errand->deadline.fire = time_out;
	if (errand->timeout_ns != RPCDP_FOREVER)
		timer_start(&errand->loop->timers, &errand->deadline,
			    time_after(loop_time(errand->loop), errand->timeout_ns));
}

static void begin(struct mail *mail)
{
	struct errand *errand = OWNER_OF(mail, struct errand, mail);

	errand->result = errand->attempt(errand);
	if (errand_would_wait(errand->result) && errand->timeout_ns != 0)
		park(errand);
	else
		waiter_wake(&errand->waiter);
}

int errand_finish(struct errand *errand)
{
	if (!waiter_init(&errand->waiter, errand->loop))
		return -EDEADLK;
	errand->mail.deliver = begin;
	if (errand->waiter.polls)
		park(errand);
	else
		loop_post(errand->loop, &errand->mail);
	waiter_wait(&errand->waiter);
	return errand->result;
}

void errands_retry(struct errands *queue, const bool *closed)
{
	for (struct errand *errand = TAILQ_FIRST(queue), *next; errand != NULL && !*closed;
	     errand = next) {
		int result = errand->attempt(errand);

		next = TAILQ_NEXT(errand, in_queue);
		if (!errand_would_wait(result))
			end_parked(errand, result);
	}
}

void errands_abandon(struct errands *queue)
{
	while (!TAILQ_EMPTY(queue))
		end_parked(TAILQ_FIRST(queue), -EBADF);
}
