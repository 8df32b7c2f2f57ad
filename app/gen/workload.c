/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/workload.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "common/url.h"
#include "gen/nfs3.h"

#define SIZE_MAX_BYTES (UINT32_C(1) << 30)
#define SCRATCH_BYTES_MAX (UINT32_C(64) << 20)
#define CONNECTIONS_MAX 1000000
#define WINDOW_MAX 1000000
#define RATE_MAX UINT64_C(10000000000)

const char *const op_names[] = {"null", "echo",	       "read",	   "write",	"callback",
				"ping", "nfs-getattr", "nfs-read", "nfs-write", NULL};

static const struct cli_option options[] = {
	{"op", "OP",
	 "null, echo, read, write or callback; for an NFSv3 server,\n"
	 "nfs-getattr, nfs-read or nfs-write; for RDS, echo, write\n"
	 "or ping; for SMC and TCP, echo or write (echo)"},
	{"export", "PATH", "for NFS: the directory in which to make a scratch file"},
	{"mount", "URL",
	 "for NFS: the MOUNT service, as rpc+tcp://HOST[:PORT]\n"
	 "(ask the portmapper on the server's host)"},
	{"size", "N", "bytes of data, as in 4k; with N-M, each size in turn (32)"},
	{"window", "N", "operations in flight on each connection (64)"},
	{"connections", "N", "connections that carry the load; for RDS, sockets (1)"},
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
	{"auth", "FLAVOR", "none or sys (none; for NFS, sys)"},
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
	.summary = "Loads an RPC, RDS or SMC server, and reports throughput and latency.",
	.examples = "  rpcdp-gen rpc+shm://demo\n"
		    "  rpcdp-gen rpc+iwarp://127.0.0.1 --op read --size 1M --window 4 --verify\n"
		    "  rpcdp-gen rds+shm://demo:4000 --size 0-8k --verify\n"
		    "  rpcdp-gen rds+tcp://192.0.2.1 --op ping\n"
		    "  rpcdp-gen smc+shm://127.0.0.1:5000 --op write --size 64k\n"
		    "  rpcdp-gen rpc+iwarp://nfs-server --op nfs-write --export /srv --size 64k\n"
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
	if (work->op == RPCDP_TEST_NULL || work->op == OP_PING || work->op == OP_NFS_GETATTR)
		work->size_min = work->size_max = 0;
}

/* AUTH_SYS has room for only the first few. */
static void add_groups(struct rpcdp_auth_sys *sys)
{
	static gid_t groups[NGROUPS_MAX];
	int count = getgroups(NGROUPS_MAX, groups);

	for (int i = 0;
	     i < count && sys->group_count < sizeof(sys->groups) / sizeof(sys->groups[0]); i++)
		sys->groups[sys->group_count++] = groups[i];
}

static const struct rpcdp_credential *own_credential(bool with_groups)
{
	static struct rpcdp_credential credential;
	struct rpcdp_auth_sys sys = {.uid = geteuid(), .gid = getegid()};

	if (with_groups)
		add_groups(&sys);
	gethostname(sys.machine, sizeof(sys.machine) - 1);
	rpcdp_credential_sys(&credential, &sys);
	return &credential;
}

uint32_t workload_nfs_ranges(const struct workload *work)
{
	return SCRATCH_BYTES_MAX / (work->size_max > 0 ? work->size_max : 1);
}

static void refuse_rpc_options(const struct cli *cli, const char *protocol)
{
	static const char *const rpc_only[] = {"program",     "program-version", "auth",
					       "submit-from", "export",		 "mount"};

	for (size_t i = 0; i < sizeof(rpc_only) / sizeof(rpc_only[0]); i++)
		if (cli_has(cli, rpc_only[i]))
			cli_exit(EXIT_BAD_USAGE, "--%s is for RPC, not for %s", rpc_only[i],
				 protocol);
}

static void check_stream(const struct workload *work, const struct cli *cli)
{
	if (work->op != RPCDP_TEST_ECHO && work->op != RPCDP_TEST_WRITE)
		cli_exit(EXIT_BAD_USAGE, "--op: for a stream, give echo or write");
	refuse_rpc_options(cli, "a stream");
	if (work->reconnect)
		cli_exit(EXIT_BAD_USAGE, "--reconnect: a broken stream cannot be taken up again");
	if (work->op == RPCDP_TEST_ECHO && work->size_min == 0)
		cli_exit(EXIT_BAD_USAGE, "--size: an echo on a stream has at least 1 byte");
}

static void take_rds(struct workload *work, const struct cli *cli)
{

	if (work->op != RPCDP_TEST_ECHO && work->op != RPCDP_TEST_WRITE && work->op != OP_PING)
		cli_exit(EXIT_BAD_USAGE, "--op: for RDS, give echo, write or ping");
	refuse_rpc_options(cli, "RDS");
	if (work->op == RPCDP_TEST_WRITE && work->size_min < RPCDP_TEST_WRITE_HEAD)
		cli_exit(EXIT_BAD_USAGE, "--size: an RDS write has at least %d bytes",
			 RPCDP_TEST_WRITE_HEAD);
	if (work->op == OP_PING && cli_has(cli, "size"))
		cli_exit(EXIT_BAD_USAGE, "--size: a ping has no data");
	if (work->op == OP_PING && !cli_has(cli, "window"))
		work->window = 1;
	if (work->op == OP_PING && !cli_has(cli, "rate") && !cli_has(cli, "count"))
		work->rate = 1;
	work->has_one_worker = !url_is_shm(work->url) || strstr(work->url, "local=") != NULL;
}

static void check_mount(const struct workload *work)
{
	struct rpcdp_error error;

	if (work->mount_url == NULL) {
		if (url_is_shm(work->url))
			cli_exit(EXIT_BAD_USAGE, "a shm address has no host to ask for MOUNT: add "
						 "--mount rpc+tcp://HOST[:PORT]");
	} else if (!url_starts_with(work->mount_url, "rpc+tcp://")) {
		cli_exit(EXIT_BAD_USAGE, "--mount: give rpc+tcp://HOST or rpc+tcp://HOST:PORT");
	} else if (rpcdp_address_check(work->mount_url, &error) < 0) {
		cli_exit(EXIT_BAD_USAGE, "--mount: %s", error.message);
	}
}

static void take_nfs(struct workload *work, const struct cli *cli)
{
	if (work->export == NULL)
		cli_exit(EXIT_BAD_USAGE, "--op %s needs --export PATH", op_names[work->op]);
	if (*work->export == '\0' || strlen(work->export) > MOUNT_PATH_MAX)
		cli_exit(EXIT_BAD_USAGE, "--export: a path has 1 to %d bytes", MOUNT_PATH_MAX);
	if (cli_has(cli, "program") || cli_has(cli, "program-version"))
		cli_exit(EXIT_BAD_USAGE,
			 "--op %s goes with neither --program nor --program-version",
			 op_names[work->op]);
	check_mount(work);
	if (work->size_max > SCRATCH_BYTES_MAX)
		cli_exit(EXIT_BAD_USAGE, "--size: for NFS, the most is %" PRIu32 "MiB",
			 SCRATCH_BYTES_MAX >> 20);
	if (work->op == OP_NFS_WRITE && work->verify &&
	    (uint64_t)work->window * work->connections > workload_nfs_ranges(work))
		cli_exit(EXIT_BAD_USAGE,
			 "--verify gives each write in flight its own part of a file of %" PRIu32
			 "MiB: lower --size, --window or --connections",
			 SCRATCH_BYTES_MAX >> 20);
	work->program = RPCDP_NFS_PROGRAM;
	work->version = NFS3_VERSION;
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
		.is_rds = url_is_rds(cli->operand),
		.is_stream = url_is_stream(cli->operand),
		.export = cli_text(cli, "export", NULL),
		.mount_url = cli_text(cli, "mount", NULL),
		.cli = cli,
	};
	struct rpcdp_error error;

	if (cli_choice(cli, "auth", flavors, workload_is_nfs(&work)))
		work.credential = own_credential(workload_is_nfs(&work));
	take_sizes(&work, cli_text(cli, "size", "32"));
	if (cli_has(cli, "count") && (cli_has(cli, "duration") || cli_has(cli, "warmup")))
		cli_exit(EXIT_BAD_USAGE, "--count goes with neither --duration nor --warmup");
	/* Another program's procedure 1 is not ECHO, and could do anything. */
	if (work.program != RPCDP_TEST_PROGRAM && !cli_has(cli, "op"))
		cli_exit(EXIT_BAD_USAGE,
			 "--program needs --op too; every program answers --op null");
	if (rpcdp_address_check(work.url, &error) < 0)
		exit(cli_report(&error));
	if (work.is_rds)
		take_rds(&work, cli);
	else if (work.is_stream)
		check_stream(&work, cli);
	else if (work.op == OP_PING)
		cli_exit(EXIT_BAD_USAGE,
			 "--op ping is for RDS; every RPC program answers --op null");
	else if (workload_is_nfs(&work))
		take_nfs(&work, cli);
	else if (work.export != NULL || work.mount_url != NULL)
		cli_exit(EXIT_BAD_USAGE,
			 "--export and --mount need --op nfs-getattr, nfs-read or nfs-write");
	return work;
}
