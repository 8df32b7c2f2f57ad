/* SPDX-License-Identifier: BSD-3-Clause */

/* Asks the example server for 40 + 2. Usage: client [URL] */

#include <stdio.h>

#include <rpcdp/rpcdp.h>

enum { ADDER_PROGRAM = 0x20000001, ADDER_VERSION = 1, ADD = 1 };

static bool print_sum(rpcdp_conn_t conn, uint32_t first, uint32_t second)
{
	const uint32_t words[] = {rpcdp_xdr_word(first), rpcdp_xdr_word(second)};
	const struct rpcdp_part args = {words, sizeof(words), RPCDP_PART_ENCODED};
	const struct rpcdp_call call = {.program = ADDER_PROGRAM,
					.version = ADDER_VERSION,
					.procedure = ADD,
					.args = &args,
					.arg_count = 1};
	struct rpcdp_result result;
	enum rpcdp_status status = rpcdp_call_wait(conn, &call, &result);
	uint32_t sum = rpcdp_xdr_get_u32(&result.xdr);

	if (status == RPCDP_OK && result.xdr.failed)
		status = RPCDP_BAD_REPLY;
	rpcdp_result_release(&result);
	if (status == RPCDP_OK)
		printf("%u + %u = %u\n", first, second, sum);
	else
		fprintf(stderr, "%s\n", rpcdp_status_text(status));
	return status == RPCDP_OK;
}

int main(int argc, char **argv)
{
	const char *url = argc > 1 ? argv[1] : "rpc+shm://adder";
	struct rpcdp_worker *worker = NULL;
	struct rpcdp_error error;
	struct rpcdp *rpcdp = rpcdp_create(NULL, &error);
	rpcdp_conn_t conn;
	bool worked = false;

	if (rpcdp != NULL)
		worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error);
	if (worker != NULL && rpcdp_connect_wait(worker, url, NULL, NULL, &conn, &error) == 0)
		worked = print_sum(conn, 40, 2);
	else
		fprintf(stderr, "%s\n", error.message);
	rpcdp_destroy(rpcdp);
	return !worked;
}
