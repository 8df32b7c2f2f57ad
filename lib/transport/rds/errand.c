/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rds/socket.h"

/* It lives on the stack of the thread that waits for it. */
struct rds_errand {
	struct rpcdp_worker *worker;
	struct rpcdp_rds *socket;
	rds_attempt_fn *attempt;
	void *arguments;
	uint64_t timeout_ns;
	int result;
	struct mail mail;
	struct timer deadline;
	struct waiter waiter;
	TAILQ_ENTRY(rds_errand) in_socket;
};

static void end_parked(struct rds_errand *errand, int result)
{
	TAILQ_REMOVE(&errand->socket->errands, errand, in_socket);
	timer_stop(&errand->worker->loop.timers, &errand->deadline);
	errand->result = result;
	waiter_wake(&errand->waiter);
}

static void time_out(struct timer *timer)
{
	end_parked(OWNER_OF(timer, struct rds_errand, deadline), -ETIMEDOUT);
}

static void park(struct rds_errand *errand)
{
	struct loop *loop = &errand->worker->loop;

	TAILQ_INSERT_TAIL(&errand->socket->errands, errand, in_socket);
	if (errand->timeout_ns != RPCDP_FOREVER)
		timer_start(&loop->timers, &errand->deadline,
			    time_after(loop_time(loop), errand->timeout_ns));
}

static void begin(struct mail *mail)
{
	struct rds_errand *errand = OWNER_OF(mail, struct rds_errand, mail);

	errand->result = errand->attempt(errand->socket, errand->arguments);
	if (errand_would_wait(errand->result) && errand->timeout_ns != 0)
		park(errand);
	else
		waiter_wake(&errand->waiter);
}

int errand_finish(struct rpcdp_worker *worker, struct rpcdp_rds *socket, rds_attempt_fn *attempt,
		  void *arguments, uint64_t timeout_ns)
{
	struct rds_errand errand = {worker,
				    socket,
				    attempt,
				    arguments,
				    timeout_ns,
				    .mail.deliver = begin,
				    .deadline.fire = time_out};

	if (!waiter_init(&errand.waiter, &worker->loop))
		return -EDEADLK;
	if (errand.waiter.polls)
		park(&errand);
	else
		loop_post(&worker->loop, &errand.mail);
	waiter_wait(&errand.waiter);
	return errand.result;
}

void errands_retry(struct rpcdp_rds *socket)
{
	for (struct rds_errand *errand = TAILQ_FIRST(&socket->errands), *next;
	     errand != NULL && !socket->closed; errand = next) {
		int result = errand->attempt(socket, errand->arguments);

		next = TAILQ_NEXT(errand, in_socket);
		if (!errand_would_wait(result))
			end_parked(errand, result);
	}
}

void errands_abandon(struct rpcdp_rds *socket)
{
	while (!TAILQ_EMPTY(&socket->errands))
		end_parked(TAILQ_FIRST(&socket->errands), -EBADF);
}
