/* SPDX-License-Identifier: BSD-3-Clause */

/* Workers on EAL's lcores, and the control loop on the main one. */

#include <rte_launch.h>
#include <rte_lcore.h>

#include "core/error.h"
#include "runtime/eal.h"

#define DRAIN_CHECK_NS RPCDP_NS_PER_MS
#define STOP_CHECK_US 100

struct rpcdp_runtime {
	struct rpcdp *rpcdp;
	/* The I/O workers come first, in the context too. */
	unsigned int io_count, service_count;
	atomic_uint stop_requests;
};

static int only_cpu_of(unsigned int lcore)
{
	rte_cpuset_t set = rte_lcore_cpuset(lcore);
	int cpu = 0;

	if (CPU_COUNT(&set) != 1)
		return -1;
	while (!CPU_ISSET(cpu, &set))
		cpu++;
	return cpu;
}

static int populate(struct rpcdp_runtime *runtime, const struct rpcdp_plan *plan,
		    struct rpcdp_error *error)
{
	unsigned int lcore, index = 0;

	if (rte_lcore_count() < 2)
		return error_set(error, -EINVAL,
				 "EAL's main lcore is for control, so name at least one more; to "
				 "share one CPU, use --lcores '(0,1)@CPU'");
	runtime->service_count = plan->service_cpus.count;
	runtime->io_count = rte_lcore_count() - 1 - runtime->service_count;
	runtime->rpcdp = context_create(&plan->config, error);
	if (runtime->rpcdp == NULL)
		return -1;
	RTE_LCORE_FOREACH_WORKER(lcore) {
		struct rpcdp_worker *worker = rpcdp_worker_create(
			runtime->rpcdp,
			index++ < runtime->io_count ? RPCDP_WORKER_IO : RPCDP_WORKER_SERVICE,
			error);

		if (worker == NULL)
			return -1;
		worker->cpu = only_cpu_of(lcore);
	}
	if (strcmp(plan->telemetry, "off") == 0)
		return 0;
	return rpcdp_telemetry_start(runtime->rpcdp,
				     strcmp(plan->telemetry, "auto") != 0 ? plan->telemetry : NULL,
				     error);
}

struct rpcdp_runtime *rpcdp_runtime_create(const struct rpcdp_plan *plan, struct rpcdp_error *error)
{
	struct rpcdp_runtime *runtime;
	struct rpcdp_plan defaults;

	if (plan == NULL) {
		plan_init(&defaults);
		plan = &defaults;
	}
	if (rpcdp_plan_check(plan, error) < 0 || eal_start(plan, error) < 0)
		return NULL;
	runtime = calloc(1, sizeof(*runtime));
	if (runtime == NULL) {
		error_set_system(error, -ENOMEM, "cannot make the runtime");
		eal_stop();
	} else if (populate(runtime, plan, error) < 0) {
		rpcdp_runtime_destroy(runtime);
		return NULL;
	}
	return runtime;
}

struct rpcdp *rpcdp_runtime_context(const struct rpcdp_runtime *runtime)
{
	return runtime->rpcdp;
}

unsigned int rpcdp_runtime_worker_count(const struct rpcdp_runtime *runtime,
					enum rpcdp_worker_role role)
{
	return role == RPCDP_WORKER_IO ? runtime->io_count : runtime->service_count;
}

struct rpcdp_worker *rpcdp_runtime_worker(const struct rpcdp_runtime *runtime, unsigned int index)
{
	return index < runtime->io_count ? runtime->rpcdp->workers[index] : NULL;
}

static int run_worker(void *worker)
{
	rpcdp_worker_run(worker);
	return 0;
}

static int drain(struct rpcdp_runtime *runtime)
{
	struct rpcdp *rpcdp = runtime->rpcdp;
	uint64_t deadline = clock_now() + rpcdp->settings.drain_timeout;

	rpcdp_drain(rpcdp);
	while (rpcdp_conn_count(rpcdp) > 0) {
		if (atomic_load(&runtime->stop_requests) > 1)
			return -ECANCELED;
		if (clock_now() >= deadline)
			return -ETIMEDOUT;
		loop_wait(&rpcdp->control.loop, DRAIN_CHECK_NS);
	}
	return 0;
}

int rpcdp_runtime_run(struct rpcdp_runtime *runtime)
{
	struct rpcdp *rpcdp = runtime->rpcdp;
	rte_cpuset_t control = rte_lcore_cpuset(rte_get_main_lcore()), before;
	unsigned int lcore, launched = 0;
	int result;

	sched_getaffinity(0, sizeof(before), &before);
	sched_setaffinity(0, sizeof(control), &control);
	RTE_LCORE_FOREACH_WORKER(lcore) {
		rpcdp_worker_disown(rpcdp->workers[launched]);
		rte_eal_remote_launch(run_worker, rpcdp->workers[launched++], lcore);
	}
	loop_run(&rpcdp->control.loop);
	result = drain(runtime);
	while (launched > 0)
		rpcdp_worker_stop(rpcdp->workers[--launched]);
	/*
	 * EAL's own wait spins, which under real-time scheduling can keep the CPU from the lcore.
	 * And a worker's last turn may be waiting for the control loop.
	 */
	RTE_LCORE_FOREACH_WORKER(lcore)
		for (; rte_eal_get_lcore_state(lcore) != WAIT; loop_poll(&rpcdp->control.loop))
			rte_delay_us_sleep(STOP_CHECK_US);
	sched_setaffinity(0, sizeof(before), &before);
	return result;
}

void rpcdp_runtime_stop(struct rpcdp_runtime *runtime)
{
	if (atomic_fetch_add(&runtime->stop_requests, 1) == 0)
		loop_stop(&runtime->rpcdp->control.loop);
}

void rpcdp_runtime_destroy(struct rpcdp_runtime *runtime)
{
	if (runtime == NULL)
		return;
	rpcdp_destroy(runtime->rpcdp);
	free(runtime);
	eal_stop();
}
