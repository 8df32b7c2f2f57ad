/* SPDX-License-Identifier: BSD-3-Clause */

/* The test service for streams: it echoes, unless a connection begins with the mark of writes. */

#include <stdlib.h>

#include <isa-l/crc.h>

#include <rpcdp/test_service.h>

#include "msg/words.h"
#include "service/pump.h"

#define SINK_SIZE (64 * KIB)

struct writes {
	bool sums;
	/* Of the write that is arriving: its length, once `head` is whole, and what is left of it.
	 */
	uint8_t head[sizeof(uint32_t)];
	uint32_t head_length, left, crc;
	uint8_t receipt[2 * sizeof(uint32_t)];
	uint32_t receipt_left;
	uint8_t sink[SINK_SIZE];
};

static void echo(struct rpcdp_smc *socket, void *context __rte_unused)
{
	if (pump(socket, socket) != PUMP_WAITS)
		rpcdp_smc_close(socket);
}

/* Returns as rpcdp_smc_receive() does. */
static int take_step(struct rpcdp_smc *socket, struct writes *writes)
{
	int result;

	if (writes->receipt_left > 0) {
		result = rpcdp_smc_send(
			socket, writes->receipt + sizeof(writes->receipt) - writes->receipt_left,
			writes->receipt_left, 0, 0);
		writes->receipt_left -= (uint32_t)RTE_MAX(result, 0);
		return result;
	}
	if (writes->head_length < sizeof(writes->head)) {
		result = rpcdp_smc_receive(socket, writes->head + writes->head_length,
					   sizeof(writes->head) - writes->head_length, 0, 0);
		writes->head_length += (uint32_t)RTE_MAX(result, 0);
		writes->left = get_be32(writes->head);
		writes->crc = UINT32_MAX;
	} else {
		result = rpcdp_smc_receive(socket, writes->sink,
					   RTE_MIN((size_t)writes->left, sizeof(writes->sink)), 0,
					   0);
		writes->left -= (uint32_t)RTE_MAX(result, 0);
		if (writes->sums && result > 0)
			writes->crc = crc32_iscsi(writes->sink, result, writes->crc);
	}
	if (writes->head_length == sizeof(writes->head) && writes->left == 0) {
		put_be32(put_be32(writes->receipt, get_be32(writes->head)), ~writes->crc);
		writes->receipt_left = sizeof(writes->receipt);
		writes->head_length = 0;
	}
	return result;
}

static void take_writes(struct rpcdp_smc *socket, void *writes)
{
	int result = 1;

	for (unsigned int i = 0; i < 32 * PUMP_ROUNDS && result > 0; i++)
		result = take_step(socket, writes);
	if (result > 0)
		rpcdp_smc_wake(socket);
	else if (result != -EAGAIN)
		rpcdp_smc_close(socket);
}

static void choose(struct rpcdp_smc *socket, void *context __rte_unused)
{
	uint8_t head[RPCDP_TEST_WRITE_HEAD];
	int length = rpcdp_smc_receive(socket, head, sizeof(head), MSG_PEEK, 0);
	struct writes *writes;

	if (length == -EAGAIN)
		return;
	if (length != sizeof(head) || memcmp(head, RPCDP_TEST_WRITE_MARK, sizeof(head) - 1) != 0) {
		rpcdp_smc_set_events(socket, &(struct rpcdp_smc_events){.ready = echo});
		return;
	}
	writes = calloc(1, sizeof(*writes));
	if (writes == NULL) {
		rpcdp_smc_abort(socket);
		return;
	}
	writes->sums = head[sizeof(head) - 1] != 0;
	rpcdp_smc_receive(socket, head, sizeof(head), 0, 0);
	rpcdp_smc_set_events(socket, &(struct rpcdp_smc_events){take_writes, free, writes});
}

static void accept_all(struct rpcdp_smc *listener, void *context __rte_unused)
{
	struct rpcdp_smc *socket;

	while (rpcdp_smc_accept(listener, &(struct rpcdp_smc_events){.ready = choose}, &socket,
				0) == 0)
		continue;
}

struct rpcdp_smc *rpcdp_test_service_smc(struct rpcdp_worker *worker, const char *url,
					 struct rpcdp_error *error)
{
	struct rpcdp_smc *listener = rpcdp_smc_listen(worker, url, SERVICE_BACKLOG, NULL, error);

	if (listener != NULL) {
		rpcdp_smc_set(listener, RPCDP_SMC_URGENT_INLINE, true);
		rpcdp_smc_set_events(listener, &(struct rpcdp_smc_events){.ready = accept_all});
	}
	return listener;
}
