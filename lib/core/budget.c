/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/budget.h"

void budget_init(struct budget *budget, size_t limit)
{
	*budget = (struct budget){.limit = limit};
	pthread_mutex_init(&budget->lock, NULL);
	TAILQ_INIT(&budget->line);
}

void budget_fini(struct budget *budget)
{
	pthread_mutex_destroy(&budget->lock);
}

static bool take_out_of_turn(struct budget *budget, size_t amount)
{
	size_t used = atomic_load(&budget->used);

	do {
		if (used != 0 && used + amount > budget->limit)
			return false;
	} while (!atomic_compare_exchange_weak(&budget->used, &used, used + amount));
	return true;
}

bool budget_take(struct budget *budget, size_t amount)
{
	return amount == 0 ||
	       (atomic_load(&budget->line_length) == 0 && take_out_of_turn(budget, amount));
}

void budget_overdraw(struct budget *budget, size_t amount)
{
	if (amount != 0)
		atomic_fetch_add(&budget->used, amount);
}

/* With the lock held. */
static void leave_line(struct budget *budget, struct budget_queue *queue)
{
	TAILQ_REMOVE(&budget->line, queue, in_line);
	queue->stands_in_line = false;
	atomic_fetch_sub(&budget->line_length, 1);
}

static void serve_line(struct budget *budget)
{
	struct budget_queue *queue;

	pthread_mutex_lock(&budget->lock);
	while ((queue = TAILQ_FIRST(&budget->line)) != NULL &&
	       take_out_of_turn(budget, queue->asked)) {
		leave_line(budget, queue);
		loop_post(queue->loop, &queue->grant);
	}
	pthread_mutex_unlock(&budget->lock);
}

void budget_give(struct budget *budget, size_t amount)
{
	if (amount == 0)
		return;
	/* Sequentially consistent, as in ask(): one of the two sees the other. */
	atomic_fetch_sub(&budget->used, amount);
	if (atomic_load(&budget->line_length) != 0)
		serve_line(budget);
}

static void ask(struct budget_queue *queue)
{
	struct budget *budget = queue->budget;

	if (queue->asking || TAILQ_EMPTY(&queue->waiters))
		return;
	queue->asking = true;
	pthread_mutex_lock(&budget->lock);
	queue->asked = TAILQ_FIRST(&queue->waiters)->amount;
	queue->stands_in_line = true;
	TAILQ_INSERT_TAIL(&budget->line, queue, in_line);
	atomic_fetch_add(&budget->line_length, 1);
	pthread_mutex_unlock(&budget->lock);
	serve_line(budget);
}

static void dequeue(struct budget_queue *queue, struct budget_waiter *waiter)
{
	TAILQ_REMOVE(&queue->waiters, waiter, in_queue);
	waiter->waiting = false;
}

static void deliver_grant(struct mail *mail)
{
	struct budget_queue *queue = OWNER_OF(mail, struct budget_queue, grant);
	struct budget_waiter *waiter = TAILQ_FIRST(&queue->waiters);

	/* The waiter that asked may have left while the grant was in the mail. */
	if (waiter != NULL && waiter->amount == queue->asked) {
		dequeue(queue, waiter);
		waiter->granted(waiter);
	} else {
		budget_give(queue->budget, queue->asked);
	}
	queue->asking = false;
	ask(queue);
}

void budget_queue_init(struct budget_queue *queue, struct budget *budget, struct loop *loop)
{
	*queue = (struct budget_queue){
		.budget = budget, .loop = loop, .grant.deliver = deliver_grant};
	TAILQ_INIT(&queue->waiters);
}

void budget_wait(struct budget_queue *queue, struct budget_waiter *waiter, size_t amount)
{
	waiter->amount = amount;
	waiter->waiting = true;
	TAILQ_INSERT_TAIL(&queue->waiters, waiter, in_queue);
	ask(queue);
}

void budget_cancel(struct budget_queue *queue, struct budget_waiter *waiter)
{
	struct budget *budget = queue->budget;
	bool was_first = waiter == TAILQ_FIRST(&queue->waiters);

	if (!waiter->waiting)
		return;
	dequeue(queue, waiter);
	if (!was_first)
		return;
	pthread_mutex_lock(&budget->lock);
	if (queue->stands_in_line) {
		leave_line(budget, queue);
		queue->asking = false;
	}
	pthread_mutex_unlock(&budget->lock);
	ask(queue);
	serve_line(budget);
}
