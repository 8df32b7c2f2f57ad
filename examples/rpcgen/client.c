/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls echo.x, checks each reply, and prints the rate. Usage: echo-client [URL [CALLS [BYTES]]] */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "echo.h"
#include "plain_tcp.h"

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool echo_once(CLIENT *client, echo_bytes *sent)
{
	echo_bytes *back = echo_1(sent, client);
	bool same;

	if (back == NULL) {
		clnt_perror(client, "echo");
		return false;
	}
	same = back->echo_bytes_len == sent->echo_bytes_len &&
	       (sent->echo_bytes_len == 0 ||
		memcmp(back->echo_bytes_val, sent->echo_bytes_val, sent->echo_bytes_len) == 0);
	if (!same)
		fprintf(stderr, "echo: other bytes came back\n");
	clnt_freeres(client, (xdrproc_t)xdr_echo_bytes, back);
	return same;
}

static bool echo_many(CLIENT *client, unsigned long calls, u_int size)
{
	echo_bytes sent = {size, malloc((size_t)size + 1)};
	unsigned long done = 0;
	double start;

	if (sent.echo_bytes_val == NULL) {
		perror("echo");
		return false;
	}
	for (u_int i = 0; i < size; i++)
		sent.echo_bytes_val[i] = (char)(i % 251);
	start = seconds_now();
	while (done < calls && echo_once(client, &sent))
		done++;
	printf("%lu calls of %u bytes, %.0f a second\n", done, size,
	       (double)done / (seconds_now() - start));
	free(sent.echo_bytes_val);
	return done == calls;
}

int main(int argc, char **argv)
{
	const char *url = argc > 1 ? argv[1] : "rpc+shm://echo";
	unsigned long calls = argc > 2 ? strtoul(argv[2], NULL, 10) : 10000;
	u_int size = argc > 3 ? (u_int)strtoul(argv[3], NULL, 10) : 32;
	struct rpcdp_error error;
	CLIENT *client = is_plain_tcp(url)
				 ? plain_tcp_clnt_create(url, ECHO_PROGRAM, ECHO_VERSION, &error)
				 : rpcdp_clnt_create(url, ECHO_PROGRAM, ECHO_VERSION, &error);
	bool echoed;

	if (client == NULL) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	echoed = echo_many(client, calls, size);
	clnt_destroy(client);
	return !echoed;
}
