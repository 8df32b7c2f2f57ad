/* SPDX-License-Identifier: BSD-3-Clause */

/* rpcdp-gen: shares a workload among workers, runs it, and reports. */

#include <signal.h>
#include <stdlib.h>

#include "common/launch.h"
#include "gen/load.h"

#define SAME_SIGNAL_NS (100 * RPCDP_NS_PER_MS)

static struct run run;

/* The first signal ends the run in good order, and the next at once. */
static void interrupt(int signal_number)
{
	static _Atomic uint64_t first;

	(void)signal_number;
	if (!atomic_exchange(&run.interrupted, true))
		first = rpcdp_now();
	/* timeout(1) sends its signal twice in a row. */
	if (rpcdp_now() - first < SAME_SIGNAL_NS && atomic_load(&run.unopened) == 0)
		return;
	rpcdp_runtime_stop(run.runtime);
	rpcdp_runtime_stop(run.runtime);
}

static uint64_t share_of(uint64_t total, unsigned int index)
{
	return total / run.load_count + (index < total % run.load_count);
}

/* The operations that go with the first @connections, as the rate does. */
static uint64_t count_for(const struct workload *work, uint64_t connections)
{
	uint64_t odd = work->count % work->connections;

	return work->count / work->connections * connections +
	       (connections < odd ? connections : odd);
}

static int deal_out(const struct workload *work, struct rpcdp_error *error)
{
	unsigned int dealt = 0;
	int result = 0;

	for (unsigned int i = 0; i < run.load_count && result == 0; i++) {
		struct load *load = &run.loads[i];
		unsigned int busy = (unsigned int)share_of(work->connections, i);

		load->run = &run;
		load->work = *work;
		load->worker = rpcdp_runtime_worker(run.runtime, i);
		load->quota = work->count != NO_LIMIT
				      ? count_for(work, dealt + busy) - count_for(work, dealt)
				      : NO_LIMIT;
		load->first_op = (uint64_t)dealt * work->window;
		dealt += busy;
		if (work->rate > 0) {
			double gap = (double)RPCDP_NS_PER_S / (double)work->rate;

			load->interval = gap * work->connections / busy;
			load->stagger = gap * i;
		}
		result = clients_connect(load, busy,
					 (unsigned int)share_of(work->idle_connections, i), error);
	}
	return result;
}

static void set_up(const struct cli *cli, const struct workload *work)
{
	struct rpcdp_plan *plan = launch_plan(cli);
	unsigned int workers;

	rpcdp_plan_set(plan, "reconnect", work->reconnect ? "on" : "off", NULL);
	launch_apply_options(plan, cli);
	run.work = work;
	run.runtime = launch_runtime(plan);
	workers =
		work->has_one_worker ? 1 : rpcdp_runtime_worker_count(run.runtime, RPCDP_WORKER_IO);
	run.load_count = workers < work->connections ? workers : work->connections;
	run.unfinished = run.load_count;
	run.unopened = work->connections + work->idle_connections;
	run.loads = aligned_alloc(_Alignof(struct load), run.load_count * sizeof(*run.loads));
	run.source = aligned_alloc(64, (op_source_size(work) / 64 + 1) * 64);
	if (run.loads == NULL || run.source == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	memset(run.loads, 0, run.load_count * sizeof(*run.loads));
	op_fill_source(work, run.source);
	rpcdp_memory_register(rpcdp_runtime_context(run.runtime), run.source, op_source_size(work));
}

static enum exit_status conclude(const struct workload *work)
{
	static struct tally total;

	if (run.never_started || run.unopened > 0)
		return EXIT_RUN_FAILED;
	for (unsigned int i = 0; i < run.load_count; i++)
		tally_merge(&total, &run.loads[i].tally);
	tally_report(&total, work);
	return tally_errors(&total) > 0 || total.mismatches > 0 || run.lost_connection
		       ? EXIT_RUN_FAILED
		       : EXIT_DONE;
}

int main(int argc, char **argv)
{
	const struct cli *cli = cli_parse(&gen_command, argc, argv);
	static struct workload work;
	struct rpcdp_error error;
	enum exit_status status;

	work = workload_from(cli);
	set_up(cli, &work);
	launch_catch_stop_signals(interrupt);
	if (workload_is_nfs(&work))
		run.file = scratch_create(&work, run.source, &run.interrupted);
	if (workload_is_nfs(&work) && run.file == NULL) {
		run.never_started = true;
	} else if (deal_out(&work, &error) == 0) {
		rpcdp_runtime_run(run.runtime);
	} else {
		run.never_started = true;
		cli_report(&error);
	}
	launch_catch_stop_signals(SIG_IGN);
	for (unsigned int i = 0; i < run.load_count; i++)
		feeder_stop(run.loads[i].feeder);
	/* This ends whatever a second signal left in flight, so the counts add up. */
	rpcdp_runtime_destroy(run.runtime);
	status = conclude(&work);
	if (!scratch_remove())
		status = EXIT_RUN_FAILED;
	for (unsigned int i = 0; i < run.load_count; i++) {
		feeder_free(run.loads[i].feeder);
		clients_free(&run.loads[i]);
	}
	free(run.loads);
	free(run.source);
	return cli_finish(status);
}
