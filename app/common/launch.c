/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/launch.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const struct {
	const char *option, *key;
} plan_options[] = {
	{"cpus", "cpus"}, {"control-cpu", "control_cpu"}, {"service-cpus", "service_cpus"},
	{"poll", "poll"}, {"telemetry", "telemetry"},
};

static struct rpcdp_plan *process_plan;

static void free_plan(void)
{
	rpcdp_plan_destroy(process_plan);
}

static void log_to_stderr(enum rpcdp_log_level level, const char *line, void *context)
{
	(void)level;
	(void)context;
	cli_say("%s", line);
}

struct rpcdp_plan *launch_plan(const struct cli *cli)
{
	process_plan = rpcdp_plan_create();
	if (process_plan == NULL || atexit(free_plan) != 0)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	rpcdp_plan_set_log(process_plan,
			   cli_has(cli, "verbose") ? RPCDP_LOG_DEBUG : RPCDP_LOG_WARNING,
			   log_to_stderr, NULL);
	return process_plan;
}

static void set_key(struct rpcdp_plan *plan, const char *key, const char *value)
{
	struct rpcdp_error error;

	if (rpcdp_plan_set(plan, key, value, &error) < 0)
		cli_exit(EXIT_BAD_USAGE, "%s", error.message);
}

static void apply_assignment(struct rpcdp_plan *plan, const char *assignment)
{
	const char *equals = strchr(assignment, '=');
	char key[64];

	if (equals == NULL)
		cli_exit(EXIT_BAD_USAGE, "--set: '%s' is not KEY=VALUE, such as credits=64",
			 assignment);
	snprintf(key, sizeof(key), "%.*s", (int)(equals - assignment), assignment);
	set_key(plan, key, equals + 1);
}

void launch_apply_options(struct rpcdp_plan *plan, const struct cli *cli)
{
	if (rpcdp_plan_add_eal_arguments(plan, cli->eal_count, cli->eal_arguments) < 0)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	for (const struct cli_given *given = cli->given; given->name != NULL; given++) {
		if (strcmp(given->name, "set") == 0)
			apply_assignment(plan, given->value);
		for (size_t i = 0; i < sizeof(plan_options) / sizeof(plan_options[0]); i++)
			if (strcmp(given->name, plan_options[i].option) == 0)
				set_key(plan, plan_options[i].key, given->value);
	}
}

static void raise_soft_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

void launch_prepare_process(void)
{
	/* Connections take descriptors, and the usual soft limit of 1,024 exists only for select().
	 */
	raise_soft_limit(RLIMIT_NOFILE);
	raise_soft_limit(RLIMIT_MEMLOCK);
	/* Without this, libibverbs frees nothing that belonged to a card that was removed. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
}

struct rpcdp_runtime *launch_runtime(const struct rpcdp_plan *plan)
{
	struct rpcdp_error error;
	struct rpcdp_runtime *runtime;

	launch_prepare_process();
	/* A reader of the log that goes away must not take the data plane with it. */
	signal(SIGPIPE, SIG_IGN);
	runtime = rpcdp_runtime_create(plan, &error);
	if (runtime == NULL)
		exit(cli_report(&error));
	return runtime;
}

void launch_catch_stop_signals(void (*handler)(int signal_number))
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
}
