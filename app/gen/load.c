/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping operations in flight: again as soon as one ends or, with a rate, when the next is due. */

#include "gen/load.h"

#include <errno.h>

#define INTERRUPT_CHECK_NS (50 * RPCDP_NS_PER_MS)
#define SETTLE_CHECK_NS (500 * RPCDP_NS_PER_MS)

static uint64_t later(uint64_t time, uint64_t delay)
{
	return delay > UINT64_MAX - time ? UINT64_MAX : time + delay;
}

static void push(struct op_queue *queue, struct op *op)
{
	op->next = NULL;
	*(queue->first != NULL ? &queue->last->next : &queue->first) = op;
	queue->last = op;
}

static struct op *pop(struct op_queue *queue)
{
	struct op *op = queue->first;

	queue->first = op->next;
	return op;
}

/* Errors still count, so a run cannot hide them in its warm-up. */
static void end_warmup(struct load *load, uint64_t now)
{
	struct tally *tally = &load->tally;

	tally->sent -= tally->completed;
	tally->completed = tally->bytes = 0;
	memset(&tally->latency, 0, sizeof(tally->latency));
	tally->start = now;
}

static void finish_if_settled(struct load *load)
{
	if (load->running || load->in_flight > 0 || load->finished)
		return;
	load->finished = true;
	load->tally.end = rpcdp_worker_now(load->worker);
	if (load->tally.start < later(load->began, load->work.warmup))
		end_warmup(load, load->tally.end);
	if (load->work.count != NO_LIMIT)
		load->tally.unsent = load->quota;
	rpcdp_task_schedule(load->clock, 0);
}

static uint64_t next_due(const struct load *load)
{
	return load->began + (uint64_t)(load->stagger + (double)load->serial * load->interval);
}

void load_end(struct load *load)
{
	uint64_t now = rpcdp_worker_now(load->worker);
	uint64_t end = later(later(load->began, load->work.warmup), load->work.duration);

	now = now < end ? now : end;
	if (load->running && load->interval > 0 && now > next_due(load))
		load->tally.unsent = (uint64_t)((double)(now - next_due(load)) / load->interval);
	load->running = false;
	finish_if_settled(load);
}

/* A call that the library refuses would be refused again, so the operation is not reused. */
static void refuse(struct op *op, int code)
{
	struct load *load = op->load;

	if (code == -EAGAIN) {
		push(&op->client->blocked, op);
		return;
	}
	load->tally.errors[rpcdp_status_from_errno(code)]++;
	if (--load->in_flight == 0 && (load->resting.first == NULL || !load->running))
		load_end(load);
}

static inline void submit(struct load *load, struct op *op)
{
	int result = 0;

	if (load->feeder != NULL)
		feeder_push(load->feeder, op);
	else if (op->client->blocked.first != NULL)
		result = -EAGAIN;
	else
		result = rpcdp_call(op->client->conn, &op->call);
	if (result < 0)
		refuse(op, result);
}

static inline void start(struct load *load, struct op *op, uint64_t due)
{
	if (load->vary != NULL)
		load->vary(op, &load->work, op->client->source, load->serial);
	op->start = due;
	load->serial++;
	load->tally.sent++;
	load->in_flight++;
	if (--load->quota == 0)
		load->running = false;
	submit(load, op);
}

static void start_due(void *context)
{
	struct load *load = context;
	uint64_t now = rpcdp_worker_now(load->worker);

	while (load->running && load->resting.first != NULL) {
		uint64_t due = load->interval > 0 ? next_due(load) : now;
		struct op *op;

		if (due > now) {
			rpcdp_task_schedule(load->pacer, due);
			return;
		}
		op = pop(&load->resting);
		if (!op->client->closed)
			start(load, op, due);
	}
}

static void rest(struct load *load, struct op *op)
{
	if (load->resting.first == NULL && load->running)
		rpcdp_task_schedule(load->pacer, 0);
	push(&load->resting, op);
}

static inline void count_completed(struct tally *tally, const struct op *op, uint64_t now)
{
	tally->completed++;
	tally->bytes += op->size;
	histogram_add(&tally->latency, now - op->start, 1);
}

static inline void go_on(struct load *load, struct op *op, bool completed, uint64_t now)
{
	load->in_flight--;
	if (!load->running)
		finish_if_settled(load);
	else if (load->interval == 0 && completed)
		start(load, op, now);
	else
		rest(load, op);
}

static void op_done(struct rpcdp_result *result, void *context)
{
	struct op *op = context;
	struct load *load = op->load;
	struct tally *tally = &load->tally;
	uint64_t now = rpcdp_worker_now(load->worker);

	if (result->status != RPCDP_OK) {
		tally->errors[result->status]++;
		go_on(load, op, false, now);
		return;
	}
	tally->mismatches += !op_results_match(op, &load->work, result);
	count_completed(tally, op, now);
	go_on(load, op, true, now);
}

static void nfs_call_done(struct rpcdp_result *result, void *context)
{
	struct op *op = context;
	struct load *load = op->load;
	uint64_t now = rpcdp_worker_now(load->worker);
	enum nfs_outcome outcome =
		nfs_op_judge(op, &load->work, load->run->file, result, &load->tally);

	if (outcome == NFS_OP_CONTINUES) {
		submit(load, op);
		return;
	}
	load->tally.mismatches += outcome == NFS_OP_MISMATCHED;
	if (outcome != NFS_OP_FAILED)
		count_completed(&load->tally, op, now);
	go_on(load, op, outcome != NFS_OP_FAILED, now);
}

void load_add_op(struct load *load, struct op *op)
{
	op->call.done = workload_is_nfs(&load->work) ? nfs_call_done : op_done;
	rest(load, op);
}

void load_retry_blocked(struct client *client)
{
	int result;

	while (client->blocked.first != NULL &&
	       (result = rpcdp_call(client->conn, &client->blocked.first->call)) != -EAGAIN) {
		struct op *op = pop(&client->blocked);

		if (result < 0)
			refuse(op, result);
	}
}

/* Gives the operations in flight a moment, and then says why the program has not ended. */
static void settle(struct load *load, uint64_t now)
{
	if (!load->running && atomic_load(&load->run->interrupted) &&
	    !atomic_exchange(&load->run->said_waiting, true))
		cli_say("waiting for operations in flight; another signal cuts them off");
	load_end(load);
	if (!load->finished)
		rpcdp_task_schedule(load->clock, now + SETTLE_CHECK_NS);
}

static void watch_clock(void *context)
{
	struct load *load = context;
	uint64_t now = rpcdp_worker_now(load->worker), warm = later(load->began, load->work.warmup);
	uint64_t next = now < warm ? warm : later(warm, load->work.duration);

	if (load->finished)
		next = later(load->tally.end, load->work.linger);
	else if (now >= warm && load->tally.start < warm)
		end_warmup(load, now);
	if (now < next && !atomic_load(&load->run->interrupted))
		rpcdp_task_schedule(load->clock, next - now < INTERRUPT_CHECK_NS
							 ? next
							 : now + INTERRUPT_CHECK_NS);
	else if (!load->finished)
		settle(load, now);
	else if (atomic_fetch_sub(&load->run->unfinished, 1) == 1)
		rpcdp_runtime_stop(load->run->runtime);
}

void load_begin(void *context)
{
	struct load *load = context;

	load->pacer = rpcdp_task_create(load->worker, start_due, load);
	load->clock = rpcdp_task_create(load->worker, watch_clock, load);
	if (load->pacer == NULL || load->clock == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	if (load->feeder != NULL)
		feeder_start(load->feeder, load->worker, refuse);
	if (load->work.verify || load->work.size_max != load->work.size_min)
		load->vary = workload_is_nfs(&load->work) ? nfs_op_vary : op_vary;
	load->began = load->tally.start = rpcdp_worker_now(load->worker);
	load->running = load->quota > 0 && load->live_clients > 0;
	watch_clock(load);
	start_due(load);
	finish_if_settled(load);
}
