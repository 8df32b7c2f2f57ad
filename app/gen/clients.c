/* SPDX-License-Identifier: BSD-3-Clause */

/* The generator's connections. The load begins once every one of them is up. */

#include <stdlib.h>

#include "gen/rds_client.h"
#include "gen/smc_client.h"

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (memory == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory: lower --size, --window or --connections");
	return memory;
}

static size_t sink_stride(const struct workload *work)
{
	return work->is_stream ? SMC_SINK_SIZE : ((size_t)work->size_max / 64 + 1) * 64;
}

/* Data that is not checked may as well all go to one place. */
static uint8_t *sink_for(const struct load *load, size_t op_index)
{
	uint8_t *aligned = load->sinks + -(uintptr_t)load->sinks % 64;

	if (!op_needs_sink(&load->work))
		return NULL;
	return aligned + (load->work.verify ? op_index * sink_stride(&load->work) : 0);
}

/* Data that travels in chunks is best sent from the connection's own memory. */
static const uint8_t *source_for(const struct client *client)
{
	const struct workload *work = &client->load->work;
	const uint8_t *common = client->load->run->source;
	struct rpcdp_conn_info info;
	uint8_t *own;

	if ((work->op != RPCDP_TEST_ECHO && work->op != RPCDP_TEST_WRITE &&
	     work->op != OP_NFS_WRITE) ||
	    rpcdp_conn_info(client->conn, &info) < 0 || !info.shares_memory ||
	    op_source_size(work) < info.inline_send)
		return common;
	own = rpcdp_conn_alloc(client->conn, op_source_size(work));
	return own != NULL ? memcpy(own, common, op_source_size(work)) : common;
}

static void prepare_op(struct client *client, struct op *op, size_t op_index)
{
	struct load *load = client->load;
	uint8_t *sink = sink_for(load, op_index);

	op->load = load;
	op->client = client;
	if (workload_is_nfs(&load->work))
		nfs_op_init(op, &load->work, load->run->file, load->first_op + op_index,
			    client->source, sink);
	else
		op_init(op, &load->work, client->source, sink);
	load_add_op(load, op);
}

static void prepare_and_begin(void *context)
{
	struct load *load = context;
	const struct workload *work = &load->work;
	size_t op_index = 0;

	for (unsigned int i = 0; i < work->window; i++)
		for (struct client *client = load->clients;
		     client < load->clients + load->client_count && !client->is_idle; client++) {
			if (i == 0)
				client->source = source_for(client);
			prepare_op(client, &client->ops[i], op_index++);
		}
	load_begin(load);
}

void client_opened(struct client *client)
{
	struct run *run = client->load->run;

	client->opened = true;
	if (atomic_fetch_sub(&run->unopened, 1) > 1)
		return;
	for (struct load *load = run->loads; load < run->loads + run->load_count; load++)
		if (rpcdp_worker_post(load->worker, prepare_and_begin, load) < 0)
			cli_exit(EXIT_RUN_FAILED, "out of memory");
}

void run_abandon_start(struct run *run, const char *why)
{
	if (atomic_exchange(&run->never_started, true))
		return;
	cli_say("%s", why);
	for (struct load *load = run->loads;
	     load < run->loads + run->load_count && run->work->is_stream; load++)
		rpcdp_worker_post(load->worker, smc_clients_close, load);
	rpcdp_runtime_stop(run->runtime);
}

static void first_call_done(struct rpcdp_result *result, void *context)
{
	struct client *client = context;

	if (result->status == RPCDP_OK)
		client_opened(client);
	else
		run_abandon_start(client->load->run, rpcdp_status_text(result->status));
}

static void on_opened(rpcdp_conn_t conn, void *context)
{
	struct client *client = context;
	const struct workload *work = &client->load->work;
	const struct rpcdp_call null = {.program = work->program,
					.version = work->version,
					.timeout_ns = work->timeout,
					.done = first_call_done,
					.context = client};

	if (client->opened)
		return;
	if (!client->is_idle)
		client_opened(client);
	else if (rpcdp_call(conn, &null) < 0)
		run_abandon_start(client->load->run, "an idle connection could not make its call");
}

static void on_closed(rpcdp_conn_t conn, const struct rpcdp_error *cause, void *context)
{
	struct client *client = context;
	struct load *load = client->load;
	struct run *run = load->run;

	(void)conn;
	client->closed = true;
	if (load->finished || atomic_load(&run->never_started))
		return;
	if (cause == NULL && atomic_load(&run->interrupted) && client->opened) {
		load_retry_blocked(client);
		return;
	}
	if (!client->opened) {
		run_abandon_start(run, cause != NULL ? cause->message : "stopped while connecting");
		return;
	}
	/* The library has logged the cause of an end that was not orderly. */
	if (!atomic_exchange(&run->lost_connection, true) && cause == NULL)
		cli_say("the server closed a connection before the run had ended");
	load_retry_blocked(client);
	if (!client->is_idle && --load->live_clients == 0 && load->began != 0)
		load_end(load);
}

static void on_writable(rpcdp_conn_t conn, void *context)
{
	(void)conn;
	load_retry_blocked(context);
}

int clients_connect(struct load *load, unsigned int busy, unsigned int idle,
		    struct rpcdp_error *error)
{
	struct rpcdp_service service = rpcdp_test_service_for_client();
	const struct workload *work = &load->work;
	size_t sinks = (work->verify && op_needs_sink(work) ? (size_t)busy * work->window : 1) + 1;
	int result = 0;

	service.events = (struct rpcdp_conn_events){
		.opened = on_opened, .closed = on_closed, .writable = on_writable};
	load->clients = allocate(busy + idle + 1, sizeof(*load->clients));
	load->sinks = allocate(sinks, sink_stride(work));
	/* A card then needs no registration for each call. It works without, so a failure is none.
	 */
	if (op_needs_sink(work))
		rpcdp_memory_register(rpcdp_runtime_context(load->run->runtime), load->sinks,
				      sinks * sink_stride(work));
	load->live_clients = busy;
	if (work->from_thread)
		load->feeder = feeder_create((size_t)busy * work->window);
	while (result == 0 && load->client_count < busy + idle) {
		struct client *client = &load->clients[load->client_count];

		client->load = load;
		client->is_idle = load->client_count++ >= busy;
		if (!client->is_idle)
			client->ops = allocate(work->window, sizeof(*client->ops));
		if (work->is_stream)
			result = smc_client_connect(client, error);
		else if (work->is_rds)
			result = rds_client_connect(client, error);
		else
			result = rpcdp_connect(load->worker, work->url, &service, client,
					       &client->conn, error);
	}
	return result;
}

void clients_free(struct load *load)
{
	for (unsigned int i = 0; i < load->client_count; i++)
		free(load->clients[i].ops);
	free(load->clients);
	free(load->sinks);
}
