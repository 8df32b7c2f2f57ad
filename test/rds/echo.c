/* SPDX-License-Identifier: BSD-3-Clause */

/* A plain echo server, and clients for any such server. */

#include <stdio.h>
#include <time.h>

#include "scenarios.h"

#define SOCKETS 12
#define RATE_SIZE 32
#define RATE_WINDOW 64

void echo_server(struct sock *sock)
{
	struct event event;

	puts("ready");
	while (!terminated)
		if (sock_next(sock, &event, TICK_MS))
			put(sock, event.port, event.data, event.length);
}

/* Three sizes in flight at once, so that each one's end must be found exactly. */
static void echo_around(struct sock *sock, size_t middle)
{
	for (size_t size = middle - 1; size <= middle + 1; size++)
		put(sock, base_port, pattern(size), size);
	for (size_t size = middle - 1; size <= middle + 1; size++)
		expect_datagram(sock, base_port, pattern(size), size);
}

void echo_client(struct sock *sock)
{
	/* A header is 48 bytes, a fragment 4,096 and a congestion map 8,192. */
	static const size_t sizes[] = {1, 48, 4096 - 48, 4096, 8192, 12288, 65536, 300000};

	for (size_t size = 0; size <= 5000; size += 2500) {
		put(sock, 0, pattern(0), size);
		expect_datagram(sock, 0, NULL, 0);
	}
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		echo_around(sock, sizes[i]);
	for (size_t size = DATAGRAM_MAX - 1; size <= DATAGRAM_MAX; size++) {
		put(sock, base_port, pattern(size), size);
		expect_datagram(sock, base_port, pattern(size), size);
	}
}

/* Linux would spread these sockets over several TCP connections, if its peer offered them. */
void sockets_client(struct sock *sock)
{
	struct sock *socks[SOCKETS] = {sock};

	for (int i = 1; i < SOCKETS; i++)
		socks[i] = sock_open(base_port + i);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < SOCKETS; i++)
			put(socks[i], base_port, pattern(round * SOCKETS + i), 100);
		for (int i = 0; i < SOCKETS; i++)
			expect_datagram(socks[i], base_port, pattern(round * SOCKETS + i), 100);
	}
	for (int i = 1; i < SOCKETS; i++)
		sock_close(socks[i]);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double echoes_per_second(struct sock *sock, double seconds)
{
	double start = now(), elapsed;
	unsigned int count = 0;

	do {
		for (int i = 0; i < RATE_WINDOW; i++, count++) {
			CHECK(expect(sock, DATAGRAM).length == RATE_SIZE);
			put(sock, base_port, pattern(0), RATE_SIZE);
		}
		elapsed = now() - start;
	} while (elapsed < seconds);
	return count / elapsed;
}

/* The benchmark's load, for `amount` seconds after one of warming up. */
void rate_client(struct sock *sock)
{
	struct event event;

	/* Between two Linux nodes, what is sent while their paths come up can stall for good. */
	CHECK(sock_send(sock, &(struct outgoing){.port = base_port}, false) == 0);
	expect_datagram(sock, base_port, NULL, 0);
	CHECK(!sock_next(sock, &event, 5 * TICK_MS));

	for (int i = 0; i < RATE_WINDOW; i++)
		put(sock, base_port, pattern(0), RATE_SIZE);
	echoes_per_second(sock, 1);
	printf("{\"ops_per_s\": %.0f}\n", echoes_per_second(sock, amount));
	for (int i = 0; i < RATE_WINDOW; i++)
		expect(sock, DATAGRAM);
	/* Nothing is left to send. */
	terminated = 1;
}
