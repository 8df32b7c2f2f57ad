/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping operations in flight: again as soon as one ends or, with a rate, when the next is due. */

#include "gen/load.h"

#include "gen/op_cycle.h"

#define INTERRUPT_CHECK_NS (50 * RPCDP_NS_PER_MS)
#define SETTLE_CHECK_NS (500 * RPCDP_NS_PER_MS)

static uint64_t later(uint64_t time, uint64_t delay)
{
	return delay > UINT64_MAX - time ? UINT64_MAX : time + delay;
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
void load_refuse(struct op *op, int code)
{
	struct load *load = op->load;

	if (code == -EAGAIN) {
		op_queue_push(&op->client->blocked, op);
		return;
	}
	load->tally.errors[rpcdp_status_from_errno(code)]++;
	if (--load->in_flight == 0 && (load->resting.first == NULL || !load->running))
		load_end(load);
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
		op = op_queue_pop(&load->resting);
		if (!op->client->closed)
			op_start(load, op, due);
	}
}

void load_rest(struct load *load, struct op *op)
{
	if (load->resting.first == NULL && load->running)
		rpcdp_task_schedule(load->pacer, 0);
	op_queue_push(&load->resting, op);
	finish_if_settled(load);
}

static void op_done(struct rpcdp_result *result, void *context)
{
	struct op *op = context;
	struct load *load = op->load;

	if (result->status != RPCDP_OK) {
		op_failed(load, op, result->status);
		return;
	}
	load->tally.mismatches += !op_results_match(op, &load->work, result);
	op_completed(load, op, rpcdp_worker_now(load->worker));
}

static void nfs_call_done(struct rpcdp_result *result, void *context)
{
	struct op *op = context;
	struct load *load = op->load;
	uint64_t now = rpcdp_worker_now(load->worker);
	enum nfs_outcome outcome =
		nfs_op_judge(op, &load->work, load->run->file, result, &load->tally);

	if (outcome == NFS_OP_CONTINUES) {
		op_submit(load, op);
		return;
	}
	load->tally.mismatches += outcome == NFS_OP_MISMATCHED;
	if (outcome != NFS_OP_FAILED)
		op_completed(load, op, now);
	else
		op_ended_badly(load, op);
}

void load_add_op(struct load *load, struct op *op)
{
	op->call.done = workload_is_nfs(&load->work) ? nfs_call_done : op_done;
	op_queue_push(&load->resting, op);
}

void load_retry_blocked(struct client *client)
{
	struct op *op;

	while ((op = client->blocked.first) != NULL) {
		/* Sending may put it in another queue. */
		struct op *next = op->next;
		int result = op_send(op);

		if (result == -EAGAIN)
			return;
		client->blocked.first = next;
		if (result < 0)
			load_refuse(op, result);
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

static void leave(struct load *load)
{
	smc_clients_close(load);
	if (atomic_fetch_sub(&load->run->unfinished, 1) == 1)
		rpcdp_runtime_stop(load->run->runtime);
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
	else
		leave(load);
}

void load_begin(void *context)
{
	struct load *load = context;

	load->pacer = rpcdp_task_create(load->worker, start_due, load);
	load->clock = rpcdp_task_create(load->worker, watch_clock, load);
	if (load->pacer == NULL || load->clock == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	if (load->feeder != NULL)
		feeder_start(load->feeder, load->worker, load_refuse);
	if (load->work.is_rds || load->work.is_stream)
		watchdog_start(load);
	if (load->work.verify || load->work.size_max != load->work.size_min)
		load->vary = workload_is_nfs(&load->work) ? nfs_op_vary : op_vary;
	load->began = load->tally.start = rpcdp_worker_now(load->worker);
	load->running = load->quota > 0 && load->live_clients > 0;
	watch_clock(load);
	start_due(load);
	finish_if_settled(load);
}
