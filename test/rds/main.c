/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Plays one half of a scenario. A server prints "ready" first. Each prints "passed" at the end, and
 * then stays until SIGTERM: closing a socket of Linux's would discard what it has yet to send.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scenarios.h"

#define PATIENCE_MS 60000
#define SEEDS 65521

static const struct half {
	const char *name;
	void (*play)(struct sock *sock);
} halves[] = {
	{"echo-server", echo_server},
	{"echo-client", echo_client},
	{"sockets-client", sockets_client},
	{"rate-client", rate_client},
	{"congestion-server", congestion_server},
	{"congestion-client", congestion_client},
	{"rdma-server", rdma_server},
	{"rdma-client", rdma_client},
	{"stream-server", stream_server},
	{"stream-client", stream_client},
};

uint16_t base_port;
unsigned int amount;
volatile sig_atomic_t enough, terminated;

const uint8_t *pattern(uint32_t seed)
{
	static uint64_t noise[(DATAGRAM_MAX + SEEDS) / sizeof(uint64_t) + 1];

	if (noise[0] == 0) {
		uint64_t state = 1;

		for (size_t i = 0; i < sizeof(noise) / sizeof(noise[0]); i++) {
			state = state * 6364136223846793005U + 1442695040888963407U;
			noise[i] = state ^ state >> 32;
		}
	}
	return (const uint8_t *)noise + seed % SEEDS;
}

void put(struct sock *sock, uint16_t port, const void *data, size_t length)
{
	sock_send(sock, &(struct outgoing){.port = port, .data = data, .length = length}, true);
}

struct event expect(struct sock *sock, enum event_kind kind)
{
	struct event event;

	if (!sock_next(sock, &event, PATIENCE_MS))
		errx(1, "waited in vain for an event of kind %d", kind);
	if (event.kind != kind)
		errx(1, "an event of kind %d, and not %d", event.kind, kind);
	return event;
}

void expect_datagram(struct sock *sock, uint16_t port, const void *data, size_t length)
{
	struct event event = expect(sock, DATAGRAM);

	if (event.port != port || event.length != length)
		errx(1, "%zu bytes from port %u, and not %zu from %u", event.length, event.port,
		     length, port);
	CHECK(length == 0 || memcmp(event.data, data, length) == 0);
}

static void on_signal(int number)
{
	*(number == SIGTERM ? &terminated : &enough) = 1;
}

static const struct half *find_half(const char *name)
{
	for (size_t i = 0; i < sizeof(halves) / sizeof(halves[0]); i++)
		if (strcmp(halves[i].name, name) == 0)
			return &halves[i];
	errx(2, "no scenario has the half %s", name);
}

int main(int argc, char **argv)
{
	struct sigaction action = {.sa_handler = on_signal};
	const struct half *half;
	struct sock *sock;
	struct event event;

	if (argc != 6 && argc != 7)
		errx(2, "usage: HALF tcp|verbs LOCAL REMOTE PORT [AMOUNT]");
	half = find_half(argv[1]);
	base_port = strtoul(argv[5], NULL, 10);
	amount = argc == 7 ? strtoul(argv[6], NULL, 10) : 0;
	setlinebuf(stdout);
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGTERM, &action, NULL);

	node_start(argv[2], argv[3], argv[4]);
	sock = sock_open(base_port);
	half->play(sock);
	puts("passed");
	while (!terminated)
		CHECK(!sock_next(sock, &event, TICK_MS));
	sock_close(sock);
	node_stop();
	return 0;
}
