/* SPDX-License-Identifier: BSD-3-Clause */

/* Plays scenes against probe.h, and prints what happened. Usage: tirpc-client URL SCENE... */

#include <arpa/inet.h>
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "probe.h"

#define MIB (1U << 20)
#define PATTERN_SIZE (6 * MIB)
#define PATIENT_MS 10000
#define THREADS 4

static const char *url;
static CLIENT *client;
static char *pattern;

static struct timeval milliseconds(long count)
{
	return (struct timeval){count / 1000, count % 1000 * 1000};
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The bytes depend on the number, so that no call can pass with another's reply. */
static struct message message_of(u_int number, u_int length)
{
	return (struct message){number, length, pattern + number % 251};
}

static CLIENT *connect_to_server(void)
{
	struct rpcdp_error error;
	CLIENT *made = (is_plain_tcp(url) ? plain_tcp_clnt_create : rpcdp_clnt_create)(
		url, PROBE_PROGRAM, PROBE_VERSION_LOW, &error);

	if (made == NULL) {
		fprintf(stderr, "%s\n%s\n", clnt_spcreateerror("create"), error.message);
		exit(1);
	}
	return made;
}

static enum clnt_stat call(enum procedure procedure, struct message arguments, long timeout_ms)
{
	struct message results = {0};
	enum clnt_stat status = clnt_call(client, procedure, XDR_MESSAGE, &arguments, XDR_MESSAGE,
					  &results, milliseconds(timeout_ms));

	if (status == RPC_SUCCESS && (procedure == ECHO || procedure == SLOW_ECHO) &&
	    (results.number != arguments.number || results.length != arguments.length ||
	     (results.length > 0 && memcmp(results.bytes, arguments.bytes, results.length) != 0))) {
		fprintf(stderr, "an echo of %u bytes came back wrong\n", arguments.length);
		exit(1);
	}
	if (status == RPC_SUCCESS && procedure == DESCRIBE)
		printf("%s%s\n", results.bytes, results.number != 0 ? ", with a port" : "");
	if (status == RPC_SUCCESS && procedure == TAKE_COUNT)
		printf("%u notes in order\n", results.number);
	clnt_freeres(client, XDR_MESSAGE, &results);
	return status;
}

/* clnt_sperror() shows each detail of `struct rpc_err`. */
static void report(const char *what, enum clnt_stat status)
{
	printf("%s (%d)\n", clnt_sperror(client, what), status);
}

static void try(const char *what, enum procedure procedure, u_int number, u_int length)
{
	report(what, call(procedure, message_of(number, length), PATIENT_MS));
}

static void sizes(void)
{
	u_int echoed = 0;

	for (u_int length = 0; length < 8; length++)
		echoed += call(ECHO, message_of(length, length), PATIENT_MS) == RPC_SUCCESS;
	/* Headers put each inline threshold a little below a power of two. */
	for (u_int power = 1024; power <= 64 * 1024; power *= 2)
		for (u_int length = power - 128; length <= power; length += 4)
			echoed += call(ECHO, message_of(length, length), PATIENT_MS) == RPC_SUCCESS;
	printf("%u echoes\n", echoed);
	try("1 MiB", ECHO, 1, MIB);
	try("5 MiB", ECHO, 2, 5 * MIB + 1);
	try("large results", FILL, 16 * MIB, 0);
}

static void limits(void)
{
	try("at the limit", ECHO, 0, MIB);
	try("arguments", ECHO, 0, 2 * MIB);
	try("beyond the server", FILL, 17 * MIB, 0);
	try("results", FILL, 2 * MIB, 0);
	try("afterwards", ECHO, 0, 8);
}

static bool_t xdr_refusing(XDR *xdr, void *value)
{
	(void)value;
	return xdr->x_op == XDR_FREE;
}

static void try_as(const char *what, u_int request, uint32_t value)
{
	uint32_t usual = request == CLSET_PROG ? PROBE_PROGRAM : PROBE_VERSION_LOW;

	clnt_control(client, request, &value);
	try(what, DESCRIBE, 0, 0);
	clnt_control(client, request, &usual);
}

static void errors(void)
{
	struct timeval patient = milliseconds(PATIENT_MS);
	struct message empty = {0};

	try("procedure", NO_SUCH_PROCEDURE, 0, 0);
	try_as("program", CLSET_PROG, PROBE_PROGRAM + 1);
	try_as("version", CLSET_VERS, 9);
	try("system", FAIL, 0, 0);
	try("weak", WANT_STRONGER_AUTH, 0, 0);
	report("garbage", clnt_call(client, ECHO, XDR_NOTHING, NULL, XDR_NOTHING, NULL, patient));
	report("decode", clnt_call(client, ECHO, XDR_MESSAGE, &empty, (xdrproc_t)xdr_refusing, NULL,
				   patient));
	report("encode",
	       clnt_call(client, ECHO, (xdrproc_t)xdr_refusing, NULL, XDR_NOTHING, NULL, patient));
	try("afterwards", ECHO, 0, 8);
}

static void time_out(const char *what, enum procedure procedure, struct message arguments,
		     long timeout_ms)
{
	long start = now_ms();

	report(what, call(procedure, arguments, timeout_ms));
	if (now_ms() - start < 29 || now_ms() - start > 2000)
		printf("after %ld ms\n", now_ms() - start);
}

static void timeouts(void)
{
	struct timeval brief = milliseconds(30);

	time_out("slow first call", SLOW_ECHO, message_of(250, 8), 30);
	time_out("behind it", NOTE, message_of(0, 8), 30);
	try("next", ECHO, 1, 8);
	try("count", TAKE_COUNT, 0, 0);
	time_out("long late reply", SLOW_ECHO, message_of(200, 100000), 30);
	try("next", ECHO, 2, 100000);
	clnt_control(client, CLSET_TIMEOUT, &brief);
	time_out("set timeout", NOTE, message_of(9, 8), PATIENT_MS);
}

/* libtirpc's own client takes the next reply for the missing one, and throws it away. */
static void silence(void)
{
	for (u_int i = 0; i < 3; i++)
		time_out("no reply", NOTE, message_of(i, 8), 30);
	try("count", TAKE_COUNT, 0, 0);
}

static void control(void)
{
	static const u_int unsupported[] = {CLSET_RETRY_TIMEOUT, CLGET_RETRY_TIMEOUT,
					    CLSET_SVC_ADDR, CLSET_PUSH_TIMOD, 999};
	struct timeval timeout = {-1, 0};
	struct sockaddr_storage server = {0};
	struct netbuf address = {0};
	uint32_t value = 0;
	int fd = -1;

	try_as("other version", CLSET_VERS, PROBE_VERSION_HIGH);
	printf("bad timeout %d\n", clnt_control(client, CLSET_TIMEOUT, &timeout));
	clnt_control(client, CLGET_TIMEOUT, &timeout);
	printf("the last call's timeout %ld\n", timeout.tv_sec);
	timeout = (struct timeval){7, 5};
	clnt_control(client, CLSET_TIMEOUT, &timeout);
	try("echo", ECHO, 0, 0);
	clnt_control(client, CLGET_TIMEOUT, &timeout);
	printf("timeout %ld %ld\n", timeout.tv_sec, timeout.tv_usec);
	clnt_control(client, CLGET_PROG, &value);
	printf("program %x\n", value);
	clnt_control(client, CLGET_VERS, &value);
	printf("version %u\n", value);
	clnt_control(client, CLGET_SERVER_ADDR, &server);
	clnt_control(client, CLGET_SVC_ADDR, &address);
	printf("server %s, twice %d\n",
	       server.ss_family == AF_INET ? inet_ntoa(((struct sockaddr_in *)&server)->sin_addr)
					   : "here",
	       address.len > 0 && memcmp(address.buf, &server, address.len) == 0);
	printf("descriptor %d\n", clnt_control(client, CLGET_FD, &fd) && fd > 2);
	printf("close %d\n", clnt_control(client, CLSET_FD_CLOSE, NULL));
	printf("no value %d\n", clnt_control(client, CLGET_XID, NULL));
	for (size_t i = 0; i < sizeof(unsupported) / sizeof(*unsupported); i++)
		printf("request %u: %d\n", unsupported[i],
		       clnt_control(client, unsupported[i], &server));
}

/* A retransmission, while the first try is still in flight. */
static void xid(void)
{
	uint32_t chosen = 0x1234, used = 0;

	for (int i = 0; i < 2; i++) {
		clnt_control(client, CLSET_XID, &chosen);
		report("try", call(SLOW_ECHO, message_of(150, 100000), i == 0 ? 30 : PATIENT_MS));
		clnt_control(client, CLGET_XID, &used);
		printf("xid %x\n", used);
	}
}

static int marshal_expiring(AUTH *auth, XDR *xdr)
{
	return xdr_opaque_auth(xdr, &auth->ah_cred) && xdr_opaque_auth(xdr, &auth->ah_verf);
}

static int refresh_expiring(AUTH *auth, void *reply)
{
	(void)reply;
	printf("refreshed to %d\n", ++auth->ah_cred.oa_base[0]);
	return TRUE;
}

static int refuse_verifier(AUTH *auth, struct opaque_auth *verifier)
{
	(void)auth;
	(void)verifier;
	return FALSE;
}

static void credentials(void)
{
	AUTH *none = client->cl_auth;
	struct auth_ops operations = *none->ah_ops;
	char age = 0;
	AUTH expiring = {.ah_cred = {FLAVOR_EXPIRING, &age, 1}, .ah_ops = &operations};
	gid_t groups[] = {7, 8, 9};

	client->cl_auth = authunix_create("somewhere", 1234, 56, 3, groups);
	try("AUTH_SYS", DESCRIBE, 0, 0);
	auth_destroy(client->cl_auth);
	operations.ah_marshal = marshal_expiring;
	operations.ah_refresh = refresh_expiring;
	client->cl_auth = &expiring;
	try("refreshed in time", ECHO, 0, 8);
	operations.ah_validate = refuse_verifier;
	try("bad verifier", ECHO, 0, 8);
	age++;
	try("never fresh", ECHO, 0, 8);
	client->cl_auth = none;
}

static enum clnt_stat send_note(u_int number, u_int length, xdrproc_t decode)
{
	struct message note = message_of(number, length);

	return clnt_call(client, NOTE, XDR_MESSAGE, &note, decode, NULL, milliseconds(0));
}

/* Far more calls than credits, with long ones among them. */
static void batch(void)
{
	u_int batched = 0, shipped = 0;

	for (u_int i = 0; i < 6000; i++)
		batched += send_note(i, i % 1000 == 500 ? 300000 : 8 + i % 2 * 2000, NULL) ==
			   RPC_SUCCESS;
	try("batch", TAKE_COUNT, 0, 0);
	for (u_int i = 0; i < 600; i++)
		shipped += call(ECHO, message_of(i, 8), 0) == RPC_TIMEDOUT;
	try("after unwanted replies", ECHO, 1, 9);
	printf("%u batched, %u shipped\n", batched, shipped);
}

/* They arrive though their client is destroyed at once. */
static void one_way(void)
{
	for (u_int i = 0; i < 20; i++)
		send_note(i, i == 19 ? 300000 : 8, XDR_NOTHING);
	report("last", send_note(20, 8, XDR_NOTHING));
	clnt_destroy(client);
	usleep(100000);
	client = connect_to_server();
	try("count", TAKE_COUNT, 0, 0);
}

static void *echo_often(void *first)
{
	for (u_int i = 0; i < 200; i++)
		if (call(ECHO, message_of(*(u_int *)first + i, i * 100), PATIENT_MS) != RPC_SUCCESS)
			printf("a call failed\n");
	return NULL;
}

static void threads(void)
{
	pthread_t started[THREADS];
	u_int firsts[THREADS];

	for (u_int i = 0; i < THREADS; i++) {
		firsts[i] = i * 1000;
		if (pthread_create(&started[i], NULL, echo_often, &firsts[i]) != 0)
			exit(1);
	}
	for (u_int i = 0; i < THREADS; i++)
		pthread_join(started[i], NULL);
	try("afterwards", ECHO, 0, 8);
}

static void kill_server(void)
{
	try("killed", DIE, 0, 0);
	call(ECHO, message_of(0, 0), PATIENT_MS);
	try("afterwards", ECHO, 0, 0);
}

static void stop_server(void)
{
	try("exit", EXIT, 0, 0);
}

/* Keeps the server busy for as long as it answers. */
static void flood(void)
{
	try("flooding", ECHO, 0, 0);
	while (call(ECHO, message_of(0, 8), PATIENT_MS) == RPC_SUCCESS)
		continue;
}

static void rest(void)
{
	printf("resting\n");
	call(NOTE, message_of(~0U, 0), 60000);
}

static long count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	long count = 0;

	while (readdir(directory) != NULL)
		count++;
	closedir(directory);
	return count;
}

/* Each handle ends with a call still in flight. */
static void churn(void)
{
	long before = count_descriptors();

	for (int i = 0; i < 20; i++) {
		call(ECHO, message_of(0, 100000), PATIENT_MS);
		call(SLOW_ECHO, message_of(3, 8), 1);
		clnt_destroy(client);
		client = connect_to_server();
	}
	printf("%ld more descriptors\n", count_descriptors() - before);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{"sizes", sizes},	{"limits", limits},    {"errors", errors},
		{"timeouts", timeouts}, {"control", control},  {"credentials", credentials},
		{"xid", xid},		{"batch", batch},      {"one-way", one_way},
		{"threads", threads},	{"kill", kill_server}, {"exit", stop_server},
		{"flood", flood},	{"rest", rest},	       {"churn", churn},
		{"silence", silence},
	};

	pattern = malloc(PATTERN_SIZE);
	if (argc < 3 || pattern == NULL)
		return 2;
	for (u_int i = 0; i < PATTERN_SIZE; i++)
		pattern[i] = (char)(i % 251);
	signal(SIGPIPE, SIG_IGN);
	setvbuf(stdout, NULL, _IOLBF, 0);
	url = argv[1];
	client = connect_to_server();
	for (int i = 2; i < argc; i++)
		for (size_t j = 0; j < sizeof(scenes) / sizeof(*scenes); j++)
			if (strcmp(argv[i], scenes[j].name) == 0)
				scenes[j].play();
	clnt_destroy(client);
	return 0;
}
