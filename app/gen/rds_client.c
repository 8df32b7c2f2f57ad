/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/rds_client.h"

#include <inttypes.h>
#include <stdio.h>

#include <isa-l/crc.h>

#include "gen/op_cycle.h"

int rds_client_send_write(struct op *op)
{
	char head[RPCDP_TEST_WRITE_HEAD] = RPCDP_TEST_WRITE_MARK;
	const struct iovec pieces[] = {{head, sizeof(head)},
				       {(void *)op->args[1].data, op->size - sizeof(head)}};

	head[sizeof(head) - 1] = (char)op->load->work.verify;
	return rpcdp_rds_send_message(
		op->client->socket,
		&(struct rpcdp_rds_outgoing){.pieces = pieces, .piece_count = 2}, 0);
}

static bool is_receipt_for(const struct op *op, bool verify,
			   const struct rpcdp_rds_message *message)
{
	struct rpcdp_xdr xdr = rpcdp_xdr_reader(message->data, message->length);
	uint32_t length = rpcdp_xdr_get_u32(&xdr), crc = rpcdp_xdr_get_u32(&xdr);

	return !xdr.failed && length == op->size &&
	       (!verify ||
		crc == ~crc32_iscsi((uint8_t *)op->args[1].data,
				    (int)(op->size - RPCDP_TEST_WRITE_HEAD), UINT32_MAX));
}

static inline bool answers(const struct op *op, const struct workload *work,
			   const struct rpcdp_rds_message *message)
{
	if (work->op == RPCDP_TEST_ECHO)
		return message->length == op->size &&
		       (!work->verify || memcmp(message->data, op->args[1].data, op->size) == 0);
	if (work->op == RPCDP_TEST_WRITE)
		return is_receipt_for(op, work->verify, message);
	if (!work->json)
		printf("%" PRIu64 ": %.1f us\n", op->load->tally.completed + 1,
		       (double)(rpcdp_worker_now(op->load->worker) - op->start) / RPCDP_NS_PER_US);
	return message->length == 0;
}

static unsigned int on_receive(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			       unsigned int count, void *context)
{
	struct client *client = context;
	struct load *load = client->load;
	uint64_t now = rpcdp_worker_now(load->worker);

	(void)socket;
	client->last_sign_of_life = now;
	for (unsigned int i = 0; i < count && !client->closed; i++) {
		struct op *op = client->awaiting.first;

		if (op == NULL) {
			load->tally.mismatches++;
			continue;
		}
		op_queue_pop(&client->awaiting);
		load->tally.mismatches += !answers(op, &load->work, &messages[i]);
		op_completed(load, op, now);
	}
	return count;
}

static void on_writable(struct rpcdp_rds *socket, void *context)
{
	struct client *client = context;

	if (client->opened)
		load_retry_blocked(client);
	else if (!atomic_load(&client->load->run->never_started) &&
		 rpcdp_rds_reach(socket, NULL, 0) == 0)
		client_opened(client);
}

static void on_unreachable(struct rpcdp_rds *socket, const struct rpcdp_rds_address *peer,
			   const struct rpcdp_error *cause, void *context)
{
	struct client *client = context;
	struct load *load = client->load;

	(void)socket;
	if (memcmp(peer->node, client->server.node, sizeof(peer->node)) != 0)
		return;
	if (!client->opened && (!load->work.reconnect ||
				rpcdp_now() - client->last_sign_of_life >= load->work.timeout))
		run_abandon_start(load->run, cause->message);
	else if (!load->work.reconnect && !client->closed && load->began != 0)
		client_give_up(client, RPCDP_NOT_CONNECTED);
}

int rds_client_connect(struct client *client, struct rpcdp_error *error)
{
	const struct rpcdp_rds_events events = {.receive = on_receive,
						.writable = on_writable,
						.unreachable = on_unreachable,
						.context = client};
	const struct workload *work = &client->load->work;

	client->socket = rpcdp_rds_connect(client->load->worker, work->url, &events, error);
	if (client->socket == NULL)
		return error->code;
	client->server = *rpcdp_rds_remote(client->socket);
	if (work->op == OP_PING)
		client->server.port = 0;
	else if (client->server.port == 0)
		cli_exit(EXIT_BAD_USAGE,
			 "--op %s needs the server's RDS port after its node, such as :4000",
			 op_names[work->op]);
	client->last_sign_of_life = rpcdp_now();
	on_writable(client->socket, client);
	return 0;
}
