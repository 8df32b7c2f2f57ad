/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Plays one half of each of some scenarios, and describes every connection. A server prints "ready"
 * first. Each prints "passed" at the end, and then stays until SIGTERM, since the library's sockets
 * only finish closing while their worker polls.
 */

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "sock.h"

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
/* A prime, so that a byte in the wrong place of a ring is a wrong byte. */
#define PERIOD 1000003
#define PIECE_MAX 100000
#define CROWD_PIECE 3001
/* More than the buffers hold, so its receiver has to report. */
#define COUNTERFLOW 300000

static uint8_t noise[PERIOD + PIECE_MAX], piece[PIECE_MAX];
static bool is_server;
static volatile sig_atomic_t enough, terminated;

static const uint8_t *pattern(size_t position)
{
	return noise + position % PERIOD;
}

static void make_noise(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < PERIOD; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		noise[i] = state >> 56;
	}
	memcpy(noise + PERIOD, noise, PIECE_MAX);
}

static size_t least(size_t one, size_t other)
{
	return one < other ? one : other;
}

static struct sock *meet(void)
{
	struct sock *sock = is_server ? sock_accept() : sock_connect();

	sock_describe(sock);
	return sock;
}

/* How many bytes a call that need not have moved any has moved. */
static size_t moved(int result, const char *what)
{
	if (result <= 0 && result != -EAGAIN)
		errx(1, "%s: %s", what, result == 0 ? "the end came early" : strerror(-result));
	return result > 0 ? result : 0;
}

static void put(struct sock *sock, const void *data, size_t length, int flags)
{
	for (size_t done = 0; done < length;) {
		sock_wait(sock, POLLOUT);
		done += moved(sock_send(sock, (const char *)data + done, length - done, flags),
			      "send");
	}
}

/* Into `piece`. */
static int get(struct sock *sock, size_t most)
{
	int result;

	while ((result = sock_receive(sock, piece, least(most, PIECE_MAX), 0)) == -EAGAIN)
		sock_wait(sock, POLLIN);
	return result;
}

static void expect(struct sock *sock, const uint8_t *data, size_t length)
{
	for (size_t done = 0, step; done < length; done += step) {
		step = moved(get(sock, length - done), "receive");
		CHECK(memcmp(piece, data + done, step) == 0);
	}
}

static void put_pattern(struct sock *sock, size_t start, size_t end)
{
	for (; start < end; start += PIECE_MAX)
		put(sock, pattern(start), least(end - start, PIECE_MAX), 0);
}

static void expect_pattern(struct sock *sock, size_t start, size_t end)
{
	for (; start < end; start += PIECE_MAX)
		expect(sock, pattern(start), least(end - start, PIECE_MAX));
}

static void expect_end(struct sock *sock)
{
	CHECK(get(sock, 1) == 0);
}

static void serve_echo(struct sock *sock)
{
	int length;

	while ((length = get(sock, PIECE_MAX)) != 0)
		put(sock, piece, moved(length, "receive"), 0);
}

/* Sends as far ahead as it can, in pieces of every size. */
static void demand_echo(struct sock *sock, size_t total)
{
	for (size_t sent = 0, received = 0, turn = 0; received < total; turn++) {
		size_t size = 1 + turn * 7919 % (turn % 3 == 0 ? 64 : PIECE_MAX), step;

		sock_wait(sock, POLLIN | (sent < total ? POLLOUT : 0));
		if (sent < total)
			sent += moved(sock_send(sock, pattern(sent), least(size, total - sent), 0),
				      "send");
		step = moved(sock_receive(sock, piece, size, 0), "receive");
		CHECK(memcmp(piece, pattern(received), step) == 0);
		received += step;
	}
}

static void echo(size_t total)
{
	struct sock *sock = meet();

	if (is_server)
		serve_echo(sock);
	else
		demand_echo(sock, total);
	sock_close(sock);
}

/* One connection, which echoes without a pause until the client has SIGUSR1. */
static void stream(size_t round)
{
	struct sock *sock = meet();

	puts("flowing");
	if (is_server)
		serve_echo(sock);
	for (bool is_last = is_server; !is_last;) {
		is_last = enough;
		demand_echo(sock, round);
	}
	sock_close(sock);
}

/* Twice, after @before ordinary bytes, which must fit any buffer. It waits while bytes go back. */
static void urgent(size_t before, bool sends)
{
	struct sock *sock = meet();

	for (int turn = 0; turn < 2 && sends; turn++) {
		put(sock, pattern(0), before + 1, MSG_OOB);
		expect_pattern(sock, 0, COUNTERFLOW + 1);
		put(sock, pattern(2), 100, 0);
	}
	for (int turn = 0; turn < 2 && !sends; turn++) {
		CHECK(sock_wait(sock, POLLPRI) == POLLPRI);
		put_pattern(sock, 0, COUNTERFLOW);
		CHECK(sock_receive(sock, piece, 1, MSG_OOB) == 1 && piece[0] == *pattern(before));
		expect(sock, pattern(0), before);
		put_pattern(sock, COUNTERFLOW, COUNTERFLOW + 1);
		expect(sock, pattern(2), 100);
	}
	if (sends)
		expect_end(sock);
	sock_close(sock);
}

static void client_urges(size_t before)
{
	urgent(before, !is_server);
}

static void server_urges(size_t before)
{
	urgent(before, is_server);
}

/* The server only begins to send once the client has finished, and closes behind its last byte. */
static void half_close(size_t total)
{
	struct sock *sock = meet();

	if (!is_server) {
		put_pattern(sock, 0, total);
		sock_finish_writing(sock);
		CHECK(sock_send(sock, piece, 1, 0) == -EPIPE);
	}
	expect_pattern(sock, 0, total);
	expect_end(sock);
	if (is_server)
		put_pattern(sock, 0, total);
	sock_close(sock);
}

/* The client closes with bytes unread. */
static void reset(size_t unread)
{
	struct sock *sock = meet();

	if (is_server) {
		expect(sock, pattern(0), 1);
		put(sock, pattern(0), unread, 0);
		/* Linux's recv() reports only the end, and its send() only EPIPE. */
		CHECK(sock_wait(sock, POLLIN) & POLLERR);
		CHECK(get(sock, 1) <= 0 && sock_send(sock, piece, 1, 0) < 0);
	} else {
		put(sock, pattern(0), 1, 0);
		sock_wait(sock, POLLIN);
	}
	sock_close(sock);
}

static void exchange(struct sock **socks, size_t count, size_t round)
{
	for (int turn = 0; turn < 2; turn++) {
		for (size_t i = 0; i < count; i++) {
			size_t start = ((round * 2 + turn) * count + i) * CROWD_PIECE;

			(turn == is_server ? put_pattern : expect_pattern)(socks[i], start,
									   start + CROWD_PIECE);
		}
	}
}

/* Each connection has bytes of its own, before and after the client's pause until SIGUSR1. */
static void crowd(size_t count)
{
	struct sock *socks[BACKLOG];

	CHECK(count <= BACKLOG);
	for (size_t i = 0; i < count; i++)
		socks[i] = meet();
	exchange(socks, count, 0);
	puts("holding");
	while (!is_server && !enough)
		node_idle();
	exchange(socks, count, 1);
	for (size_t i = 0; i < count; i++) {
		if (is_server)
			expect_end(socks[i]);
		sock_close(socks[i]);
	}
}

static void play(char *step)
{
	static const struct {
		const char *name;
		void (*play)(size_t amount);
	} scenarios[] = {
		{"echo", echo},
		{"stream", stream},
		{"client-urges", client_urges},
		{"server-urges", server_urges},
		{"half-close", half_close},
		{"reset", reset},
		{"crowd", crowd},
	};
	const char *name = strsep(&step, "=");

	for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]) && step; i++) {
		if (strcmp(scenarios[i].name, name) == 0) {
			scenarios[i].play(strtoul(step, NULL, 10));
			return;
		}
	}
	errx(2, "%s is not a scenario with an amount", name);
}

static void on_signal(int number)
{
	*(number == SIGTERM ? &terminated : &enough) = 1;
}

int main(int argc, char **argv)
{
	struct sigaction action = {.sa_handler = on_signal};

	if (argc < 4)
		errx(2, "usage: client|server URL SCENARIO=AMOUNT...");
	is_server = strcmp(argv[1], "server") == 0;
	setlinebuf(stdout);
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	make_noise();

	node_start(argv[2]);
	if (is_server) {
		node_listen();
		puts("ready");
	}
	for (int i = 3; i < argc; i++)
		play(argv[i]);
	puts("passed");
	while (!terminated)
		node_idle();
	node_stop();
	return 0;
}
