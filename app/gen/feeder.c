/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/feeder.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "gen/load.h"

#define BURST 64

struct refusal {
	feeder_refused_fn *refused;
	struct op *op;
	int code;
};

static void deliver_refusal(void *context)
{
	struct refusal *refusal = context;

	refusal->refused(refusal->op, refusal->code);
	free(refusal);
}

static void report_refusal(const struct feeder *feeder, struct op *op, int code)
{
	struct refusal *refusal = malloc(sizeof(*refusal));

	if (refusal != NULL)
		*refusal = (struct refusal){feeder->refused, op, code};
	if (refusal == NULL || rpcdp_worker_post(feeder->worker, deliver_refusal, refusal) < 0)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
}

/* Submits operations of one connection from @first on, and returns how many it dealt with. */
static size_t submit_burst(const struct feeder *feeder, size_t first, size_t available)
{
	struct op *op = feeder->ring[first & feeder->mask];
	struct rpcdp_call calls[BURST];
	unsigned int count = 0;
	int taken;

	for (; count < BURST && count < available &&
	       feeder->ring[(first + count) & feeder->mask]->client == op->client;
	     count++)
		calls[count] = feeder->ring[(first + count) & feeder->mask]->call;
	taken = rpcdp_call_burst(op->client->conn, calls, count);
	if (taken >= 0 || taken == -EAGAIN)
		return taken > 0 ? (size_t)taken : 0;
	report_refusal(feeder, op, taken);
	return 1;
}

static void *feed(void *argument)
{
	struct feeder *feeder = argument;

	for (size_t done = 0; !atomic_load_explicit(&feeder->stopping, memory_order_relaxed);) {
		size_t available =
			atomic_load_explicit(&feeder->pushed, memory_order_acquire) - done;
		size_t taken = available > 0 ? submit_burst(feeder, done, available) : 0;

		done += taken;
		if (taken == 0)
			sched_yield();
	}
	return NULL;
}

struct feeder *feeder_create(size_t op_count)
{
	struct feeder *feeder = aligned_alloc(_Alignof(struct feeder), sizeof(*feeder));
	size_t size = 1;

	while (size < op_count)
		size *= 2;
	if (feeder != NULL)
		*feeder = (struct feeder){.ring = calloc(size, sizeof(struct op *)),
					  .mask = size - 1};
	if (feeder == NULL || feeder->ring == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	return feeder;
}

void feeder_start(struct feeder *feeder, struct rpcdp_worker *worker, feeder_refused_fn *refused)
{
	int code;

	feeder->worker = worker;
	feeder->refused = refused;
	code = pthread_create(&feeder->thread, NULL, feed, feeder);
	if (code != 0)
		cli_exit(EXIT_RUN_FAILED, "cannot start a thread: %s", strerror(code));
}

void feeder_stop(struct feeder *feeder)
{
	if (feeder == NULL || feeder->worker == NULL)
		return;
	atomic_store(&feeder->stopping, true);
	pthread_join(feeder->thread, NULL);
}

void feeder_free(struct feeder *feeder)
{
	if (feeder != NULL)
		free(feeder->ring);
	free(feeder);
}
