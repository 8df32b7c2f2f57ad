/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define SIZE_MAX_BYTES (UINT32_C(1) << 30)
#define CONNECTIONS_MAX 1000000
#define WINDOW_MAX 1000000
#define RATE_MAX UINT64_C(10000000000)

const char *const op_names[] = {"null", "echo", "read", "write", "callback", NULL};

static const struct cli_option options[] = {
	{"op", "OP", "null, echo, read, write or callback (echo)"},
	{"size", "N", "bytes of data, as in 4k; with N-M, each size in turn (32)"},
	{"window", "N", "operations in flight on each connection (64)"},
	{"connections", "N", "connections that carry the load (1)"},
	{"idle-connections", "N", "more connections, which make one call each first (0)"},
	{"duration", "T", "how long to run, as in 500ms (5s)"},
	{"count", "N", "run until this many operations have ended, as in 2M"},
	{"rate", "N",
	 "operations a second in all; latency then counts from when\n"
	 "each was due (as fast as possible)"},
	{"warmup", "T", "run for this long before measuring; not with --count (0)"},
	{"linger", "T", "keep the connections open for this long afterwards (0)"},
	{"timeout", "T", "the longest that one operation may take (10s)"},
	{"program", "N", "the RPC program (the test service, 0x20004450)"},
	{"program-version", "N", "its version (1)"},
	{"auth", "FLAVOR", "none or sys (none)"},
	{"submit-from", "WHERE", "worker, or a thread beside each worker (worker)"},
	{"reconnect", NULL, "dial again when a link breaks, and repeat its calls"},
	{"verify", NULL, "check every byte, with data that varies"},
	{"json", NULL, "print the result as one JSON object"},
	{"telemetry", "PATH", "serve telemetry on this socket (off)"},
	{0},
};

const struct cli_command gen_command = {
	.name = "rpcdp-gen",
	.synopsis = "URL [OPTION]...",
	.summary = "Loads an RPC server, and reports throughput and latency.",
	.examples = "  rpcdp-gen rpc+shm://demo\n"
		    "  rpcdp-gen rpc+iwarp://127.0.0.1 --op read --size 1M --window 4 --verify\n"
		    "  rpcdp-gen rpc+iwarp://nfs-server --op null --program 100003 "
		    "--program-version 4",
	.options = options,
	.has_runtime = true,
	.operand_name = "URL",
};

static uint64_t count_between(const struct cli *cli, const char *name, uint64_t fallback,
			      uint64_t least, uint64_t most)
{
	uint64_t value = cli_count(cli, name, fallback);

	if (cli_has(cli, name) && (value < least || value > most))
		cli_exit(EXIT_BAD_USAGE, "--%s: %s is not between %" PRIu64 " and %" PRIu64, name,
			 cli_text(cli, name, ""), least, most);
	return value;
}

/* Programs are often written in hexadecimal. */
static uint32_t program_number(const struct cli *cli)
{
	const char *text = cli_text(cli, "program", "");
	size_t digits;

	if (strncasecmp(text, "0x", 2) != 0)
		return (uint32_t)count_between(cli, "program", RPCDP_TEST_PROGRAM, 0, UINT32_MAX);
	digits = strspn(text + 2, "0123456789abcdefABCDEF");
	if (digits == 0 || digits > 8 || text[2 + digits] != '\0')
		cli_exit(EXIT_BAD_USAGE, "--program: \"%s\" is not a 32-bit number", text);
	return (uint32_t)strtoul(text, NULL, 16);
}

static uint64_t positive_time(const struct cli *cli, const char *name, uint64_t fallback)
{
	uint64_t value = cli_time(cli, name, fallback);

	if (value == 0)
		cli_exit(EXIT_BAD_USAGE, "--%s: the time must be more than 0", name);
	return value;
}

static uint32_t one_size(const char *text)
{
	struct rpcdp_error error;
	uint64_t size;

	if (rpcdp_parse_size(text, &size, &error) < 0)
		cli_exit(EXIT_BAD_USAGE, "--size: %s", error.message);
	if (size > SIZE_MAX_BYTES)
		cli_exit(EXIT_BAD_USAGE, "--size: %s is more than 1GiB", text);
	return (uint32_t)size;
}

static void take_sizes(struct workload *work, const char *text)
{
	const char *dash = *text != '\0' ? strchr(text + 1, '-') : NULL;
	char first[64];

	snprintf(first, sizeof(first), "%.*s", (int)(dash != NULL ? dash - text : 63), text);
	work->size_min = one_size(first);
	work->size_max = dash != NULL ? one_size(dash + 1) : work->size_min;
	if (work->size_max < work->size_min)
		cli_exit(EXIT_BAD_USAGE, "--size: in %s, the smaller size must come first", text);
	if (work->op == RPCDP_TEST_NULL)
		work->size_min = work->size_max = 0;
}

static const struct rpcdp_credential *own_credential(void)
{
	static struct rpcdp_credential credential;
	struct rpcdp_auth_sys sys = {.uid = geteuid(), .gid = getegid()};

	gethostname(sys.machine, sizeof(sys.machine) - 1);
	rpcdp_credential_sys(&credential, &sys);
	return &credential;
}

struct workload workload_from(const struct cli *cli)
{
	static const char *const flavors[] = {"none", "sys", NULL};
	static const char *const places[] = {"worker", "thread", NULL};
	struct workload work = {
		.url = cli->operand,
		.op = cli_choice(cli, "op", op_names, RPCDP_TEST_ECHO),
		.program = program_number(cli),
		.version = count_between(cli, "program-version", RPCDP_TEST_VERSION, 0, UINT32_MAX),
		.window = count_between(cli, "window", 64, 1, WINDOW_MAX),
		.connections = count_between(cli, "connections", 1, 1, CONNECTIONS_MAX),
		.idle_connections = count_between(cli, "idle-connections", 0, 0, CONNECTIONS_MAX),
		.count = count_between(cli, "count", NO_LIMIT, 1, INT64_MAX),
		.duration = positive_time(cli, "duration",
					  cli_has(cli, "count") ? NO_LIMIT : 5 * RPCDP_NS_PER_S),
		.warmup = cli_time(cli, "warmup", 0),
		.linger = cli_time(cli, "linger", 0),
		.rate = count_between(cli, "rate", 0, 1, RATE_MAX),
		.timeout = positive_time(cli, "timeout", 10 * RPCDP_NS_PER_S),
		.verify = cli_has(cli, "verify"),
		.json = cli_has(cli, "json"),
		.from_thread = cli_choice(cli, "submit-from", places, 0),
		.reconnect = cli_has(cli, "reconnect"),
		.credential = cli_choice(cli, "auth", flavors, 0) ? own_credential() : NULL,
	};
	struct rpcdp_error error;

	take_sizes(&work, cli_text(cli, "size", "32"));
	if (cli_has(cli, "count") && (cli_has(cli, "duration") || cli_has(cli, "warmup")))
		cli_exit(EXIT_BAD_USAGE, "--count goes with neither --duration nor --warmup");
	/* Another program's procedure 1 is not ECHO, and could do anything. */
	if (work.program != RPCDP_TEST_PROGRAM && !cli_has(cli, "op"))
		cli_exit(EXIT_BAD_USAGE,
			 "--program needs --op too; every program answers --op null");
	if (rpcdp_address_check(work.url, &error) < 0)
		exit(cli_report(&error));
	return work;
}
