/* SPDX-License-Identifier: BSD-3-Clause */

/* rpcdp-app: runs services on listeners until it is told to stop. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <rpcdp/rpcdp.h>

#include "common/launch.h"

#define DEFAULT_URL "rpc+shm://demo"

static const char *const services[] = {"test", NULL};

static const struct cli_option options[] = {
	{"config", "FILE", "a JSON configuration file, which options override"},
	{"listen", "URL", "where to listen; may repeat (" DEFAULT_URL ")"},
	{"service", "NAME", "what the listeners run (test)"},
	{"service-cpus", "LIST", "run handlers on lcores of their own, on these CPUs (none)"},
	{"telemetry", "PATH", "the telemetry socket, or off (where rpcdp-ctl looks)"},
	{"check-config", NULL, "check the file and the options, and stop"},
	{0},
};

static const struct cli_command command = {
	.name = "rpcdp-app",
	.synopsis = "[OPTION]...",
	.summary =
		"Serves RPC over shared memory, iWARP or TCP. It prints a line that starts with\n"
		"`ready` once every listener is up, and drains on SIGTERM or SIGINT.",
	.examples = "  rpcdp-app\n"
		    "  rpcdp-app --listen rpc+iwarp://127.0.0.1:20049 --cpus 2-3\n"
		    "  rpcdp-app --config server.json --check-config",
	.options = options,
	.has_runtime = true,
};

static struct rpcdp_runtime *runtime;

static void request_stop(int signal_number)
{
	(void)signal_number;
	rpcdp_runtime_stop(runtime);
}

/* The address at @index, from the command line or else from the file; NULL past the last. */
static const char *listen_url(const struct cli *cli, const struct rpcdp_plan *plan,
			      unsigned int index)
{
	const struct rpcdp_plan_listener *planned = rpcdp_plan_listener(plan, index);
	unsigned int position = 0;

	if (cli_has(cli, "listen")) {
		const char *url = cli_next(cli, "listen", &position);

		while (index-- > 0)
			url = cli_next(cli, "listen", &position);
		return url;
	}
	if (planned != NULL)
		return planned->url;
	return index == 0 ? DEFAULT_URL : NULL;
}

static struct rpcdp_plan *make_plan(const struct cli *cli)
{
	struct rpcdp_plan *plan = launch_plan(cli);
	unsigned int position = 0;
	const char *file = cli_next(cli, "config", &position), *url;
	struct rpcdp_error error;

	if (cli_next(cli, "config", &position) != NULL)
		cli_exit(EXIT_BAD_USAGE, "--config: give one file");

	rpcdp_plan_set(plan, "telemetry", "auto", NULL);
	if (file != NULL && rpcdp_plan_load(plan, file, services, &error) < 0)
		exit(cli_report(&error));
	launch_apply_options(plan, cli);
	cli_choice(cli, "service", services, 0);
	for (unsigned int i = 0; (url = listen_url(cli, plan, i)) != NULL; i++)
		if (rpcdp_address_check(url, &error) < 0)
			exit(cli_report(&error));
	if (rpcdp_plan_check(plan, &error) < 0)
		exit(cli_report(&error));
	return plan;
}

static void describe_plan(const struct cli *cli, const struct rpcdp_plan *plan)
{
	const char *url;

	printf("valid: workers %u, service lcores %u, listeners",
	       rpcdp_plan_worker_count(plan, RPCDP_WORKER_IO),
	       rpcdp_plan_worker_count(plan, RPCDP_WORKER_SERVICE));
	for (unsigned int i = 0; (url = listen_url(cli, plan, i)) != NULL; i++)
		printf(" %s", url);
	printf("\n");
}

static enum exit_status open_listeners(const struct cli *cli, const struct rpcdp_plan *plan)
{
	struct rpcdp_service service = rpcdp_test_service();
	enum exit_status status = EXIT_DONE;
	struct rpcdp_error error;
	char *bound = NULL;
	size_t length;
	FILE *list = open_memstream(&bound, &length);
	const char *url;

	if (list == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	service.service_workers = rpcdp_runtime_worker_count(runtime, RPCDP_WORKER_SERVICE) > 0;
	for (unsigned int i = 0; status == EXIT_DONE && (url = listen_url(cli, plan, i)) != NULL;
	     i++) {
		struct rpcdp_listener *listener =
			rpcdp_listen(rpcdp_runtime_context(runtime), url, &service, &error);

		if (listener != NULL)
			fprintf(list, " %s", rpcdp_listener_url(listener));
		else
			status = cli_report(&error);
	}
	fclose(list);
	if (status == EXIT_DONE)
		printf("ready%s\n", bound);
	free(bound);
	return cli_finish(status);
}

int main(int argc, char **argv)
{
	const struct cli *cli = cli_parse(&command, argc, argv);
	const struct rpcdp_plan *plan = make_plan(cli);
	enum exit_status status;

	if (cli_has(cli, "check-config")) {
		describe_plan(cli, plan);
		return cli_finish(EXIT_DONE);
	}
	runtime = launch_runtime(plan);
	launch_catch_stop_signals(request_stop);
	status = open_listeners(cli, plan);
	if (status == EXIT_DONE && rpcdp_runtime_run(runtime) < 0)
		cli_say("stopped before the drain had ended; connections cut off: %u",
			rpcdp_conn_count(rpcdp_runtime_context(runtime)));
	launch_catch_stop_signals(SIG_IGN);
	rpcdp_runtime_destroy(runtime);
	return status;
}
