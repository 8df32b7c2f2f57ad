/* SPDX-License-Identifier: BSD-3-Clause */

/* rpcdp-app: runs services on listeners until it is told to stop. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <rpcdp/rpcdp.h>

#include "common/launch.h"
#include "common/url.h"

#define DEFAULT_URL "rpc+shm://demo"

enum service { SERVICE_TEST, SERVICE_GATEWAY, SERVICE_RELAY };
static const char *const services[] = {"test", "gateway", "relay", NULL};

static const struct cli_option options[] = {
	{"config", "FILE", "a JSON configuration file, which options override"},
	{"listen", "URL", "where to listen; may repeat (" DEFAULT_URL ")"},
	{"service", "NAME",
	 "what the listeners run: test, gateway for NFS, or relay for\nstreams (test)"},
	{"backend", "URL",
	 "the gateway's NFS server, as in rpc+tcp://192.0.2.1; or\nwhere the relay connects, as in "
	 "tcp://127.0.0.1:6379"},
	{"allow", "CIDR", "a network that may use the gateway or relay; may repeat"},
	{"service-cpus", "LIST", "run handlers on lcores of their own, on these CPUs (none)"},
	{"telemetry", "PATH", "the telemetry socket, or off (where rpcdp-ctl looks)"},
	{"check-config", NULL, "check the file and the options, and stop"},
	{0},
};

static const struct cli_command command = {
	.name = "rpcdp-app",
	.synopsis = "[OPTION]...",
	.summary = "Serves RPC, RDS and SMC over shared memory, iWARP, an RDMA card or TCP. It "
		   "prints\n"
		   "a line that starts with `ready` once every listener is up, and drains on "
		   "SIGTERM or "
		   "SIGINT.",
	.examples = "  rpcdp-app\n"
		    "  rpcdp-app --listen rpc+iwarp://127.0.0.1:20049 --cpus 2-3\n"
		    "  rpcdp-app --listen rds+tcp://127.0.0.1:4000\n"
		    "  rpcdp-app --service gateway --listen rpc+verbs://0.0.0.0 \\\n"
		    "            --backend rpc+tcp://192.0.2.1 --allow 198.51.100.0/24\n"
		    "  rpcdp-app --service relay --listen smc+shm://127.0.0.1:7000 \\\n"
		    "            --backend tcp://127.0.0.1:6379\n"
		    "  rpcdp-app --config server.json --check-config",
	.options = options,
	.has_runtime = true,
};

static struct rpcdp_runtime *runtime;
static const char **listen_urls, **allowed_networks;

static void request_stop(int signal_number)
{
	(void)signal_number;
	rpcdp_runtime_stop(runtime);
}

/* Each value of an option that repeats, and then NULL. It lasts as long as the process. */
static const char **values_of(const struct cli *cli, const char *name)
{
	unsigned int position = 0, count = 0;
	const char **values;

	while (cli_next(cli, name, &position) != NULL)
		count++;
	values = calloc(count + 1, sizeof(*values));
	if (values == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	position = 0;
	for (unsigned int i = 0; i < count; i++)
		values[i] = cli_next(cli, name, &position);
	return values;
}

static bool is_gateway(const struct rpcdp_plan_listener *listener)
{
	return listener->service == services[SERVICE_GATEWAY];
}

static bool has_backend(const struct rpcdp_plan_listener *listener)
{
	return listener->service != services[SERVICE_TEST];
}

/* The listener at @index: the file's, with what the options override. False past the last. */
static bool listener_at(const struct cli *cli, const struct rpcdp_plan *plan, unsigned int index,
			struct rpcdp_plan_listener *listener)
{
	const struct rpcdp_plan_listener *planned =
		cli_has(cli, "listen") ? NULL : rpcdp_plan_listener(plan, index);

	*listener = (struct rpcdp_plan_listener){.url = index == 0 ? DEFAULT_URL : NULL,
						 .service = services[SERVICE_TEST]};
	if (planned != NULL)
		*listener = *planned;
	else if (cli_has(cli, "listen"))
		listener->url = listen_urls[index];
	if (cli_has(cli, "service"))
		listener->service = services[cli_choice(cli, "service", services, 0)];
	if (has_backend(listener)) {
		listener->backend = cli_text(cli, "backend", listener->backend);
		listener->allow = cli_has(cli, "allow") ? allowed_networks : listener->allow;
	}
	return listener->url != NULL;
}

static int check_listener(const struct rpcdp_plan_listener *listener, struct rpcdp_error *error)
{
	if (is_gateway(listener))
		return rpcdp_gateway_check(
			listener->url, &(struct rpcdp_gateway){listener->backend, listener->allow},
			error);
	if (has_backend(listener))
		return rpcdp_relay_check(listener->url,
					 &(struct rpcdp_relay){listener->backend, listener->allow},
					 error);
	return rpcdp_address_check(listener->url, error);
}

static void check_listeners(const struct cli *cli, const struct rpcdp_plan *plan)
{
	struct rpcdp_plan_listener listener;
	struct rpcdp_error error;
	const struct rpcdp_plan_listener *planned;
	unsigned int position = 0;
	bool is_named = cli_has(cli, "listen") || rpcdp_plan_listener(plan, 0) != NULL,
	     forwards = false;

	for (unsigned int i = 0; listener_at(cli, plan, i, &listener); i++) {
		forwards |= has_backend(&listener);
		if (has_backend(&listener) && !is_gateway(&listener) && !is_named)
			cli_exit(EXIT_BAD_USAGE,
				 "the relay needs --listen, such as tcp://127.0.0.1:7000");
		if (check_listener(&listener, &error) < 0)
			exit(cli_report(&error));
		if (!has_backend(&listener) && (listener.backend != NULL || listener.allow != NULL))
			cli_exit(EXIT_BAD_USAGE,
				 "%s: backend and allow need \"service\": \"gateway\" or \"relay\"",
				 listener.url);
	}
	if (forwards && !is_named)
		cli_exit(EXIT_BAD_USAGE, "the gateway needs --listen, such as rpc+verbs://0.0.0.0");
	cli_next(cli, "backend", &position);
	if (cli_next(cli, "backend", &position) != NULL)
		cli_exit(EXIT_BAD_USAGE,
			 "--backend: give one; in a file each listener has its own");
	for (unsigned int i = 0; (planned = rpcdp_plan_listener(plan, i)) != NULL; i++)
		if (has_backend(planned) && cli_has(cli, "listen") && !cli_has(cli, "service"))
			cli_exit(EXIT_BAD_USAGE,
				 "--listen replaces the file's %s: say with --service what it is "
				 "to run",
				 planned->service);
	if (!forwards && (cli_has(cli, "backend") || cli_has(cli, "allow")))
		cli_exit(EXIT_BAD_USAGE, "--backend and --allow need --service gateway or relay");
}

static struct rpcdp_plan *make_plan(const struct cli *cli)
{
	struct rpcdp_plan *plan = launch_plan(cli);
	unsigned int position = 0;
	const char *file = cli_next(cli, "config", &position);
	struct rpcdp_error error;

	if (cli_next(cli, "config", &position) != NULL)
		cli_exit(EXIT_BAD_USAGE, "--config: give one file");

	rpcdp_plan_set(plan, "telemetry", "auto", NULL);
	if (file != NULL && rpcdp_plan_load(plan, file, services, &error) < 0)
		exit(cli_report(&error));
	launch_apply_options(plan, cli);
	listen_urls = values_of(cli, "listen");
	allowed_networks = values_of(cli, "allow");
	check_listeners(cli, plan);
	if (rpcdp_plan_check(plan, &error) < 0)
		exit(cli_report(&error));
	return plan;
}

static void describe_plan(const struct cli *cli, const struct rpcdp_plan *plan)
{
	struct rpcdp_plan_listener listener;

	printf("valid: workers %u, service lcores %u, listeners",
	       rpcdp_plan_worker_count(plan, RPCDP_WORKER_IO),
	       rpcdp_plan_worker_count(plan, RPCDP_WORKER_SERVICE));
	for (unsigned int i = 0; listener_at(cli, plan, i, &listener); i++)
		printf(" %s", listener.url);
	printf("\n");
}

/* Nodes are shared out among the workers, and a further port goes to the one that has its node. */
static const char *open_rds(const char *url, struct rpcdp_error *error)
{
	static char bound[RPCDP_RDS_URL_MAX];
	static unsigned int turn;
	unsigned int workers = rpcdp_runtime_worker_count(runtime, RPCDP_WORKER_IO);
	struct rpcdp_rds *socket = NULL;

	for (unsigned int i = 0; i < workers && socket == NULL; i++)
		socket = rpcdp_test_service_rds(rpcdp_runtime_worker(runtime, turn++ % workers),
						url, error);
	return socket != NULL ? rpcdp_rds_address_format(socket, rpcdp_rds_local(socket), bound)
			      : NULL;
}

/* A listener and all its connections are one worker's, so the listeners are shared out. */
static const char *open_stream(const struct rpcdp_plan_listener *wanted, struct rpcdp_error *error)
{
	static unsigned int turn;
	struct rpcdp_worker *worker = rpcdp_runtime_worker(
		runtime, turn++ % rpcdp_runtime_worker_count(runtime, RPCDP_WORKER_IO));
	const struct rpcdp_relay relay = {wanted->backend, wanted->allow};
	struct rpcdp_smc *listener =
		has_backend(wanted) ? rpcdp_relay_listen(worker, wanted->url, &relay, error)
				    : rpcdp_test_service_smc(worker, wanted->url, error);
	struct rpcdp_smc_info info;

	return listener != NULL && rpcdp_smc_info(listener, &info) == 0 ? info.url : NULL;
}

static struct rpcdp_listener *open_rpc(const struct rpcdp_plan_listener *wanted,
				       struct rpcdp_error *error)
{
	struct rpcdp *rpcdp = rpcdp_runtime_context(runtime);
	struct rpcdp_service service = rpcdp_test_service();

	if (is_gateway(wanted))
		return rpcdp_gateway_listen(rpcdp, wanted->url,
					    &(struct rpcdp_gateway){wanted->backend, wanted->allow},
					    error);
	service.service_workers = rpcdp_runtime_worker_count(runtime, RPCDP_WORKER_SERVICE) > 0;
	return rpcdp_listen(rpcdp, wanted->url, &service, error);
}

/* Returns its address as bound, or NULL. */
static const char *open_listener(const struct rpcdp_plan_listener *wanted,
				 struct rpcdp_error *error)
{
	struct rpcdp_listener *listener;

	if (url_is_rds(wanted->url))
		return open_rds(wanted->url, error);
	if (url_is_stream(wanted->url))
		return open_stream(wanted, error);
	listener = open_rpc(wanted, error);
	return listener != NULL ? rpcdp_listener_url(listener) : NULL;
}

static enum exit_status open_listeners(const struct cli *cli, const struct rpcdp_plan *plan)
{
	enum exit_status status = EXIT_DONE;
	struct rpcdp_plan_listener wanted;
	struct rpcdp_error error;
	char *bound = NULL;
	size_t length;
	FILE *list = open_memstream(&bound, &length);

	if (list == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	for (unsigned int i = 0; status == EXIT_DONE && listener_at(cli, plan, i, &wanted); i++) {
		const char *url = open_listener(&wanted, &error);

		if (url != NULL)
			fprintf(list, " %s", url);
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
