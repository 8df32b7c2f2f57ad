/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/smc_client.h"

#include <isa-l/crc.h>

#include "gen/op_cycle.h"

#define RECEIVES_PER_TURN 8

int smc_client_send(struct op *op)
{
	struct client *client = op->client;
	uint32_t length_word = rpcdp_xdr_word(op->size);
	size_t head = op->load->work.op == RPCDP_TEST_WRITE ? sizeof(length_word) : 0;
	size_t of_head = client->sent < head ? client->sent : head,
	       of_data = client->sent - of_head;
	const struct iovec pieces[] = {{(uint8_t *)&length_word + of_head, head - of_head},
				       {(uint8_t *)op->args[1].data + of_data, op->size - of_data}};
	int result;

	if (client->stream == NULL)
		return -ENOTCONN;
	result = rpcdp_smc_send_vector(client->stream, pieces + (head == 0), 2 - (head == 0), 0, 0);
	client->sent += result > 0 ? (size_t)result : 0;
	if (client->sent == head + op->size) {
		client->sent = 0;
		op_queue_push(&client->awaiting, op);
		return 0;
	}
	/* Only a refusal is followed by an event; and receiving will meet the error, if it is one.
	 */
	if (result != -EAGAIN)
		rpcdp_smc_wake(client->stream);
	return -EAGAIN;
}

static bool is_receipt_for(const struct op *op, bool verify, const uint32_t receipt[2])
{
	return receipt[0] == rpcdp_xdr_word(op->size) &&
	       (!verify || receipt[1] == rpcdp_xdr_word(~crc32_iscsi((uint8_t *)op->args[1].data,
								     (int)op->size, UINT32_MAX)));
}

static void take_bytes(struct client *client, const uint8_t *bytes, size_t length)
{
	struct load *load = client->load;
	bool writes = load->work.op == RPCDP_TEST_WRITE;
	/* An operation may begin and end within one turn, whose own time stands still. */
	uint64_t now = rpcdp_now();

	client->last_sign_of_life = rpcdp_worker_now(load->worker);
	for (size_t step; length > 0; bytes += step, length -= step) {
		/* The echo of a large operation begins before all of it is sent. */
		struct op *op = client->awaiting.first != NULL ? client->awaiting.first
							       : client->blocked.first;
		size_t whole = op == NULL ? 0 : writes ? sizeof(client->receipt) : op->size;

		step = length < whole - client->received ? length : whole - client->received;
		if (op == NULL ||
		    (op != client->awaiting.first && client->received + step == whole)) {
			load->tally.mismatches++;
			client_give_up(client, RPCDP_NOT_CONNECTED);
			return;
		}
		if (writes)
			memcpy((uint8_t *)client->receipt + client->received, bytes, step);
		else if (load->work.verify)
			client->differs |=
				memcmp(bytes, (const uint8_t *)op->args[1].data + client->received,
				       step) != 0;
		client->received += step;
		if (client->received < whole)
			continue;
		load->tally.mismatches +=
			writes ? !is_receipt_for(op, load->work.verify, client->receipt)
			       : client->differs;
		client->received = 0;
		client->differs = false;
		client->awaiting.first = op->next;
		op_completed(load, op, now);
	}
}

static void lose(struct client *client)
{
	struct load *load = client->load;
	struct rpcdp_error error = {
		.message = "the server closed a connection before the run had ended"};

	rpcdp_smc_connected(client->stream, &error, 0);
	if (load->began == 0) {
		run_abandon_start(load->run, error.message);
		return;
	}
	if (!load->finished && !atomic_exchange(&load->run->lost_connection, true))
		cli_say("%s", error.message);
	client_give_up(client, RPCDP_NOT_CONNECTED);
}

static void open_once_connected(struct client *client)
{
	struct load *load = client->load;
	char head[RPCDP_TEST_WRITE_HEAD] = RPCDP_TEST_WRITE_MARK;
	struct rpcdp_smc_info info;

	rpcdp_smc_info(client->stream, &info);
	if (info.mode == RPCDP_SMC_UNDECIDED)
		return;
	load->tally.modes[info.mode]++;
	if (info.fallback_reason != NULL)
		load->tally.fallback_reason = info.fallback_reason;
	head[sizeof(head) - 1] = (char)load->work.verify;
	if (load->work.op == RPCDP_TEST_WRITE)
		rpcdp_smc_send(client->stream, head, sizeof(head), 0, 0);
	client_opened(client);
}

static void on_ready(struct rpcdp_smc *stream, void *context)
{
	struct client *client = context;
	uint8_t *sink = client->load->sinks;
	int length = 1;

	if (!client->opened)
		open_once_connected(client);
	if (client->blocked.first != NULL)
		load_retry_blocked(client);
	for (unsigned int i = 0; i < RECEIVES_PER_TURN && length > 0 && !client->closed; i++) {
		length = rpcdp_smc_receive(stream, sink, SMC_SINK_SIZE, 0, 0);
		if (length > 0)
			take_bytes(client, sink, (size_t)length);
	}
	if (client->closed || length == -EAGAIN)
		return;
	if (length > 0)
		rpcdp_smc_wake(stream);
	else
		lose(client);
}

static void on_closed(void *context)
{
	struct client *client = context;

	client->stream = NULL;
	/* A second signal has cut the run off. */
	if (!client->closed && client->load->began != 0 && !client->load->finished) {
		struct load *load = client->load;

		load->tally.errors[RPCDP_NOT_CONNECTED] += load->in_flight;
		load->in_flight = 0;
		load->tally.end = rpcdp_worker_now(load->worker);
	}
}

int smc_client_connect(struct client *client, struct rpcdp_error *error)
{
	const struct rpcdp_smc_events events = {on_ready, on_closed, client};

	client->stream = rpcdp_smc_connect(client->load->worker, client->load->work.url, NULL,
					   &events, error);
	return client->stream != NULL ? 0 : error->code;
}

void smc_clients_close(void *context)
{
	struct load *load = context;

	for (struct client *client = load->clients; client < load->clients + load->client_count;
	     client++) {
		rpcdp_smc_close(client->stream);
		client->stream = NULL;
	}
}
