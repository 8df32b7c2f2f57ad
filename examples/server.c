/* SPDX-License-Identifier: BSD-3-Clause */

/* Serves one procedure that adds two numbers. Usage: server [URL] */

#include <signal.h>
#include <stdio.h>

#include <rpcdp/rpcdp.h>

enum { ADDER_PROGRAM = 0x20000001, ADDER_VERSION = 1, ADD = 1 };

static struct rpcdp_worker *worker;

static void add(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	uint32_t first = rpcdp_xdr_get_u32(args), second = rpcdp_xdr_get_u32(args);
	uint32_t sum = rpcdp_xdr_word(first + second);
	struct rpcdp_part result = {&sum, sizeof(sum), RPCDP_PART_ENCODED};

	(void)context;
	if (args->failed)
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
	else
		rpcdp_reply(request, &result, 1);
}

static void stop(int signal_number)
{
	(void)signal_number;
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is safe there. */
	rpcdp_worker_stop(worker);
}

int main(int argc, char **argv)
{
	static const struct rpcdp_procedure procedures[] = {[ADD] = {.handler = add}};
	static const struct rpcdp_program program = {ADDER_PROGRAM, ADDER_VERSION, procedures, 2,
						     false};
	const struct rpcdp_service service = {.programs = &program, .program_count = 1};
	const char *url = argc > 1 ? argv[1] : "rpc+shm://adder";
	struct rpcdp_listener *listener = NULL;
	struct rpcdp_error error;
	struct rpcdp *rpcdp = rpcdp_create(NULL, &error);

	if (rpcdp != NULL && (worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error)) != NULL)
		listener = rpcdp_listen(rpcdp, url, &service, &error);
	if (listener != NULL) {
		signal(SIGINT, stop);
		signal(SIGTERM, stop);
		printf("ready %s\n", rpcdp_listener_url(listener));
		fflush(stdout);
		rpcdp_worker_run(worker);
	} else {
		fprintf(stderr, "%s\n", error.message);
	}
	rpcdp_destroy(rpcdp);
	return listener == NULL;
}
