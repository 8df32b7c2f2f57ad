/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping operations in flight: again as soon as one ends or, with a rate, when the next is due. */

#include "gen/load.h"

#include <errno.h>

#define INTERRUPT_CHECK_NS (50 * RPCDP_NS_PER_MS)

static uint64_t later(uint64_t time, uint64_t delay)
{
	return delay > UINT64_MAX - time ? UINT64_MAX : time + delay;
}

static void finish_if_settled(struct load *load)
{
	if (load->running || load->in_flight > 0 || load->finished)
		return;
	load->finished = true;
	load->tally.end = rpcdp_worker_now(load->worker);
	if (load->work.count != NO_LIMIT)
		load->tally.unsent = load->quota;
	rpcdp_task_schedule(load->clock, 0);
}

static uint64_t next_due(const struct load *load)
{
	return load->began + (uint64_t)((double)load->serial * load->interval);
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
		op->next = op->client->blocked;
		op->client->blocked = op;
		return;
	}
	load->tally.errors[rpcdp_status_from_errno(code)]++;
	if (--load->in_flight == 0 && (load->resting == NULL || !load->running))
		load_end(load);
}

static inline void submit(struct load *load, struct op *op)
{
	int result = 0;

	if (load->feeder != NULL)
		feeder_push(load->feeder, op);
	else
		result = rpcdp_call(op->client->conn, &op->call);
	if (result < 0)
		refuse(op, result);
}

static inline void start(struct load *load, struct op *op, uint64_t due)
{
	if (load->varies)
		op_vary(op, &load->work, op->client->source, load->serial);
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

	while (load->running && load->resting != NULL) {
		uint64_t due = load->interval > 0 ? next_due(load) : now;
		struct op *op = load->resting;

		if (due > now) {
			rpcdp_task_schedule(load->pacer, due);
			return;
		}
		load->resting = op->next;
		if (load->resting == NULL)
			load->resting_end = &load->resting;
		if (!op->client->closed)
			start(load, op, due);
	}
}

static void rest(struct load *load, struct op *op)
{
	if (load->resting == NULL && load->running)
		rpcdp_task_schedule(load->pacer, 0);
	op->next = NULL;
	*load->resting_end = op;
	load->resting_end = &op->next;
}

static void op_done(struct rpcdp_result *result, void *context)
{
	struct op *op = context;
	struct load *load = op->load;
	struct tally *tally = &load->tally;
	uint64_t now = rpcdp_worker_now(load->worker);

	load->in_flight--;
	if (result->status == RPCDP_OK) {
		tally->completed++;
		tally->bytes += op->size;
		tally->mismatches += !op_results_match(op, &load->work, result);
		histogram_add(&tally->latency, now - op->start, 1);
	} else {
		tally->errors[result->status]++;
	}
	if (!load->running)
		finish_if_settled(load);
	else if (load->interval == 0 && result->status == RPCDP_OK)
		start(load, op, now);
	else
		rest(load, op);
}

void load_add_op(struct load *load, struct op *op)
{
	op->call.done = op_done;
	rest(load, op);
}

void load_retry_blocked(struct client *client)
{
	struct op *op = client->blocked, *next;

	for (client->blocked = NULL; op != NULL; op = next) {
		next = op->next;
		submit(client->load, op);
	}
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
		load_end(load);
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
	load->varies = load->work.verify || load->work.size_max != load->work.size_min;
	load->began = load->tally.start = rpcdp_worker_now(load->worker);
	load->running = load->quota > 0 && load->live_clients > 0;
	watch_clock(load);
	start_due(load);
	finish_if_settled(load);
}
