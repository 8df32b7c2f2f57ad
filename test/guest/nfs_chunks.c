/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sends an NFS server NULL calls with each kind of chunk. NULL ignores its arguments, but Linux's
 * transport still checks the header, reads every chunk, and answers through a Reply chunk.
 */

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include <rpcdp/rpcdp.h>

#include "core/context.h"

#define NFS_PROGRAM 100003

static uint8_t data[4 * MIB];

static void try(rpcdp_conn_t conn, const char *what, struct rpcdp_call call)
{
	const struct counters *counters = &rpcdp_conn_worker(conn)->counters;
	uint64_t long_calls = counters->long_calls, invalidations = counters->remote_invalidations;
	struct rpcdp_result result;

	call.program = NFS_PROGRAM;
	call.version = 4;
	rpcdp_call_wait(conn, &call, &result);
	rpcdp_result_release(&result);
	printf("%s: %s, long calls %" PRIu64 ", invalidations %" PRIu64 "\n", what,
	       rpcdp_status_name(result.status), counters->long_calls - long_calls,
	       counters->remote_invalidations - invalidations);
}

int main(int argc, char **argv)
{
	const struct rpcdp_part parts[] = {
		{data, 6001, RPCDP_PART_OPAQUE},    {data, 60001, RPCDP_PART_DIRECT},
		{data, 7, RPCDP_PART_MORE},	    {data, 5000, RPCDP_PART_MORE},
		{data, 4 * MIB, RPCDP_PART_OPAQUE},
	};
	struct rpcdp_sink sink = {.data = data, .size = 100000};
	struct rpcdp *rpcdp = rpcdp_create(NULL, NULL);
	struct rpcdp_error error;
	rpcdp_conn_t conn;

	if (rpcdp_connect_wait(rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, NULL), argv[argc - 1],
			       NULL, NULL, &conn, &error) < 0)
		errx(1, "%s", error.message);
	try(conn, "Read chunk", (struct rpcdp_call){.args = parts + 1, .arg_count = 1});
	try(conn, "Read chunk of three segments",
	    (struct rpcdp_call){.args = parts + 1, .arg_count = 3});
	try(conn, "long call", (struct rpcdp_call){.args = parts, .arg_count = 1});
	try(conn, "long call with a Read chunk",
	    (struct rpcdp_call){.args = parts, .arg_count = 2});
	try(conn, "Write chunk", (struct rpcdp_call){.sinks = &sink, .sink_count = 1});
	try(conn, "Reply chunk", (struct rpcdp_call){.max_results = 100000});
	try(conn, "too large for Linux", (struct rpcdp_call){.args = parts + 4, .arg_count = 1});
	rpcdp_destroy(rpcdp);
	return 0;
}
