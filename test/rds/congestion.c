/* SPDX-License-Identifier: BSD-3-Clause */

/* The client fills a socket that the server reads only when it is told to, on another port. */

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "scenarios.h"

#define SLOW_PORT (base_port + 1)
#define BUFFER 4096
#define SIZE 1000
#define FLOOD 300

/* The server carries it out, and then sends it back. */
struct order {
	enum { NOTHING, READ, REOPEN, FINISH } verb;
	/* The datagrams to read, each of which has its number as its seed. */
	uint32_t first, end;
};

static struct sock *open_slow(void)
{
	struct sock *slow = sock_open(SLOW_PORT);

	sock_set_receive_buffer(slow, BUFFER);
	return slow;
}

void congestion_server(struct sock *sock)
{
	struct sock *slow = open_slow();
	struct order order;
	struct event event;

	puts("ready");
	do {
		event = expect(sock, DATAGRAM);
		CHECK(event.length == sizeof(order));
		memcpy(&order, event.data, sizeof(order));
		for (uint32_t number = order.first; number < order.end; number++)
			expect_datagram(slow, SLOW_PORT, pattern(number), SIZE);
		if (order.verb == REOPEN) {
			sock_close(slow);
			slow = open_slow();
		}
		put(sock, base_port, &order, sizeof(order));
	} while (order.verb != FINISH);
	CHECK(!sock_next(slow, &event, 0));
	sock_close(slow);
}

static void command(struct sock *sock, struct order order)
{
	put(sock, base_port, &order, sizeof(order));
	expect_datagram(sock, base_port, &order, sizeof(order));
}

static int try_send(struct sock *sender, uint32_t number)
{
	struct outgoing message = {.port = SLOW_PORT, .data = pattern(number), .length = SIZE};

	return sock_send(sender, &message, false);
}

/* @return the number of the datagram that was refused. */
static uint32_t congest(struct sock *sock, struct sock *sender, uint32_t first)
{
	uint32_t next = first;
	struct event event;

	/* The map is sent ahead of the answer, so the first datagram too many is the last. */
	for (; next <= first + BUFFER / SIZE; next++) {
		CHECK(try_send(sender, next) == 0);
		command(sock, (struct order){.verb = NOTHING});
	}
	for (int i = 0; i < 10; i++) {
		CHECK(try_send(sender, next) == -ENOBUFS);
		command(sock, (struct order){.verb = NOTHING});
	}
	CHECK(!sock_next(sender, &event, 0));
	return next;
}

static void expect_release(struct sock *sender)
{
	CHECK(expect(sender, UNCONGESTED).value == UINT64_C(1) << SLOW_PORT % 64);
}

void congestion_client(struct sock *sock)
{
	struct sock *sender = sock_open(SLOW_PORT);
	struct order flood = {READ, 0, FLOOD};
	uint32_t end;

	sock_monitor_congestion(sender);
	for (uint32_t first = 0; first < 30; first += 10) {
		end = congest(sock, sender, first);
		/* Three are left, which is under the limit but over half of it. */
		command(sock, (struct order){READ, first, end - 3});
		CHECK(try_send(sender, end) == -ENOBUFS);
		command(sock, (struct order){READ, end - 3, end});
		expect_release(sender);
	}
	congest(sock, sender, 0);
	command(sock, (struct order){.verb = REOPEN});
	expect_release(sender);

	/* Sends that wait, while the port is congested and released again and again. */
	put(sock, base_port, &flood, sizeof(flood));
	for (uint32_t number = 0; number < FLOOD; number++)
		put(sender, SLOW_PORT, pattern(number), SIZE);
	expect_datagram(sock, base_port, &flood, sizeof(flood));
	command(sock, (struct order){.verb = FINISH});
	sock_close(sender);
}
