/* SPDX-License-Identifier: BSD-3-Clause */

/* Time-outs for datagrams and streams. After one answer is missing, no later one can be told apart.
 */

#include "gen/op_cycle.h"

#define TIMEOUT_CHECK_NS (50 * RPCDP_NS_PER_MS)

void client_give_up(struct client *client, enum rpcdp_status status)
{
	struct load *load = client->load;

	client->closed = true;
	if (load->work.is_rds)
		rpcdp_rds_cancel(client->socket, &client->server);
	rpcdp_smc_abort(client->stream);
	client->stream = NULL;
	while (client->awaiting.first != NULL)
		op_failed(load, op_queue_pop(&client->awaiting), status);
	while (client->blocked.first != NULL)
		op_failed(load, op_queue_pop(&client->blocked), status);
	if (!client->is_idle && --load->live_clients == 0)
		load_end(load);
}

static void check_timeouts(void *context)
{
	struct load *load = context;
	uint64_t now = rpcdp_worker_now(load->worker);

	for (struct client *client = load->clients; client < load->clients + load->client_count;
	     client++) {
		if (now <= load->began ||
		    (client->awaiting.first == NULL && client->blocked.first == NULL))
			client->last_sign_of_life = now;
		else if (now - client->last_sign_of_life >= load->work.timeout)
			client_give_up(client, RPCDP_TIMED_OUT);
	}
	if (!load->finished)
		rpcdp_task_schedule(load->watchdog, now + TIMEOUT_CHECK_NS);
}

void watchdog_start(struct load *load)
{
	load->watchdog = rpcdp_task_create(load->worker, check_timeouts, load);
	if (load->watchdog == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	load->began = rpcdp_worker_now(load->worker);
	check_timeouts(load);
}
