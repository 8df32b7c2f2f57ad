/* SPDX-License-Identifier: BSD-3-Clause */

/* Fills the disk with blocking calls from threads, then reads a million blocks past a held call. */

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "block.h"

#define WRITERS 4
#define WINDOW 128
#define READS 1000000
#define EXTENT 64

struct read {
	uint32_t words[2];
	struct rpcdp_sink sink;
	uint8_t data[BLOCK_SIZE];
};

static uint32_t model[BLOCK_COUNT][BLOCK_SIZE / 4];
static rpcdp_conn_t conn;
static atomic_uint next_extent;
static unsigned int reads_started, reads_ended;
static bool hold_ended;

static struct rpcdp_call call_of(uint32_t procedure, const struct rpcdp_part *args,
				 unsigned int count)
{
	return (struct rpcdp_call){BLOCK_PROGRAM,      1,
				   procedure,	       .args = args,
				   .arg_count = count, .timeout_ns = RPCDP_FOREVER};
}

static void call_and_wait(struct rpcdp_call call, const void *expected)
{
	struct rpcdp_result result;
	uint32_t length;

	if (rpcdp_call_wait(conn, &call, &result) != RPCDP_OK)
		errx(1, "procedure %u: %s", call.procedure, rpcdp_status_text(result.status));
	if (expected != NULL &&
	    (rpcdp_result_get_direct(&result, &length) == NULL || length != call.sinks->size ||
	     memcmp(call.sinks->data, expected, length) != 0))
		errx(1, "blocks came back wrong");
	rpcdp_result_release(&result);
}

/* Few blocks come inline, and many in a chunk. */
static void read_back(uint32_t first, uint32_t count)
{
	static _Thread_local uint8_t data[EXTENT * BLOCK_SIZE];
	const uint32_t words[] = {rpcdp_xdr_word(first), rpcdp_xdr_word(count)};
	const struct rpcdp_part args = {words, sizeof(words), RPCDP_PART_ENCODED};
	struct rpcdp_sink sink = {.data = data, .size = count * BLOCK_SIZE};
	struct rpcdp_call call = call_of(BLOCK_READ, &args, 1);

	call.sinks = &sink;
	call.sink_count = 1;
	call_and_wait(call, model[first]);
}

static void *write_extents(void *worker)
{
	static atomic_uint finished;

	for (uint32_t first; (first = atomic_fetch_add(&next_extent, EXTENT)) < BLOCK_COUNT;) {
		uint32_t word = rpcdp_xdr_word(first);
		const struct rpcdp_part args[] = {
			{&word, 4, RPCDP_PART_ENCODED},
			{model[first], EXTENT * BLOCK_SIZE, RPCDP_PART_DIRECT}};

		call_and_wait(call_of(BLOCK_WRITE, args, 2), NULL);
		read_back(first, first / EXTENT % EXTENT + 1);
	}
	if (++finished == WRITERS)
		rpcdp_worker_stop(worker);
	return NULL;
}

static void start_read(struct read *read);

static void read_ended(struct rpcdp_result *result, void *context)
{
	struct read *read = context;
	uint32_t length;

	if (rpcdp_result_get_direct(result, &length) == NULL || length != BLOCK_SIZE ||
	    memcmp(read->data, model[rpcdp_xdr_word(read->words[0])], BLOCK_SIZE) != 0)
		errx(1, "a block came back wrong (%s)", rpcdp_status_name(result->status));
	reads_ended++;
	if (reads_started < READS)
		start_read(read);
}

static void start_read(struct read *read)
{
	const struct rpcdp_part args = {read->words, sizeof(read->words), RPCDP_PART_ENCODED};
	struct rpcdp_call call = call_of(BLOCK_READ, &args, 1);

	read->words[0] = rpcdp_xdr_word(reads_started++ * 7919 % BLOCK_COUNT);
	read->words[1] = rpcdp_xdr_word(1);
	read->sink = (struct rpcdp_sink){.data = read->data, .size = BLOCK_SIZE};
	call.sinks = &read->sink;
	call.sink_count = 1;
	call.done = read_ended;
	call.context = read;
	if (rpcdp_call(conn, &call) < 0)
		errx(1, "a read was refused");
}

static void print_passed(struct rpcdp_result *result, void *context)
{
	(void)context;
	printf("%u passed the held call\n", rpcdp_xdr_get_u32(&result->xdr));
	hold_ended = true;
}

int main(int argc, char **argv)
{
	static struct read reads[WINDOW];
	struct rpcdp *rpcdp = rpcdp_create(NULL, NULL);
	struct rpcdp_worker *worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, NULL);
	struct rpcdp_call hold = call_of(BLOCK_HOLD, NULL, 0);
	pthread_t writers[WRITERS];
	struct rpcdp_error error;

	for (uint32_t i = 0; i < sizeof(model) / 4; i++)
		model[i / (BLOCK_SIZE / 4)][i % (BLOCK_SIZE / 4)] = i * UINT32_C(2654435761);
	if (rpcdp_connect_wait(worker, argv[argc - 1], NULL, NULL, &conn, &error) < 0)
		errx(1, "%s", error.message);
	for (unsigned int i = 0; i < WRITERS; i++)
		if (pthread_create(&writers[i], NULL, write_extents, worker) != 0)
			errx(1, "cannot start a thread");
	rpcdp_worker_run(worker);
	for (unsigned int i = 0; i < WRITERS; i++)
		pthread_join(writers[i], NULL);

	hold.done = print_passed;
	rpcdp_call(conn, &hold);
	for (unsigned int i = 0; i < WINDOW; i++)
		start_read(&reads[i]);
	while (reads_ended < READS)
		rpcdp_worker_wait(worker, RPCDP_FOREVER);
	call_and_wait(call_of(BLOCK_RELEASE, NULL, 0), NULL);
	while (!hold_ended)
		rpcdp_worker_wait(worker, RPCDP_FOREVER);
	rpcdp_destroy(rpcdp);
	return EXIT_SUCCESS;
}
