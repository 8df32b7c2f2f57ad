/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Each node sends the other numbered datagrams, and prints what became of those that it was sent.
 * The client ends this at SIGUSR1; or, given an amount, once it has broken the link that many
 * times, with RDMA to a region that does not exist.
 */

#include <stdio.h>
#include <string.h>

#include "scenarios.h"

#define WINDOW 32
#define LENGTH_MAX 10000
#define NUMBERS (1 << 26)
#define BAD_COOKIE UINT64_C(0x7fffff01)

struct head {
	uint32_t number;
	/* The number after the highest that its sender has received. */
	uint32_t reached;
	uint32_t last;
};

static struct {
	uint32_t sent, peer_reached;
	bool sent_last, received_last;
	uint32_t reached, received, doubled, reordered;
	uint8_t seen[NUMBERS / 8];
	/* The next cut waits until `reached` has come to `cut_at`. */
	uint32_t cuts_begun, cuts, cut_at;
} stream;

/* Most are small, and every fourth may take several fragments. */
static size_t body_length(uint32_t number)
{
	return number * 2654435761U % (number % 4 == 0 ? LENGTH_MAX : 200);
}

static bool send_next(struct sock *sock, bool last)
{
	static uint8_t data[sizeof(struct head) + LENGTH_MAX];
	struct head head = {stream.sent, stream.reached, last};
	size_t length = body_length(head.number);
	struct outgoing message = {
		.port = base_port, .data = data, .length = sizeof(head) + length};

	memcpy(data, &head, sizeof(head));
	memcpy(data + sizeof(head), pattern(head.number), length);
	if (sock_send(sock, &message, false) < 0)
		return false;
	stream.sent++;
	stream.sent_last = last;
	return true;
}

static void receive(const struct event *event)
{
	const uint8_t *data = event->data;
	struct head head;

	CHECK(event->length >= sizeof(head));
	memcpy(&head, data, sizeof(head));
	CHECK(head.number < NUMBERS && event->length == sizeof(head) + body_length(head.number));
	CHECK(memcmp(data + sizeof(head), pattern(head.number), body_length(head.number)) == 0);
	if (stream.seen[head.number / 8] & 1 << head.number % 8) {
		stream.doubled++;
		return;
	}
	stream.seen[head.number / 8] |= 1 << head.number % 8;
	stream.received++;
	if (head.number < stream.reached) {
		stream.reordered++;
		return;
	}
	stream.reached = head.number + 1;
	stream.peer_reached = head.reached;
	stream.received_last = head.last;
}

static void begin_cut(struct sock *sock)
{
	static uint8_t source[8];
	struct transfer transfer = {.cookie = BAD_COOKIE,
				    .token = stream.cuts,
				    .local = {{source, sizeof(source)}},
				    .local_count = 1,
				    .write = stream.cuts % 2};

	if (sock_send(sock, &(struct outgoing){base_port, source, 1, NULL, &transfer}, false) < 0)
		return;
	stream.cuts_begun++;
	/* Whatever the window says, so that the cut has something to strand. */
	send_next(sock, false);
}

static void end_cut(const struct event *event)
{
	CHECK(event->kind == TRANSFER_FAILED && event->value == stream.cuts);
	stream.cuts++;
	/* More than can have been waiting, so the link is back by then. */
	stream.cut_at = stream.reached + 2 * WINDOW + stream.cuts % WINDOW;
}

/* Sends what the window allows, and takes one event. */
static void turn(struct sock *sock, bool ending)
{
	struct event event;

	while (!stream.sent_last && stream.sent - stream.peer_reached < WINDOW &&
	       send_next(sock, ending))
		;
	if (!sock_next(sock, &event, TICK_MS)) {
		/* Were datagrams lost, the window might never open. */
		if (!stream.sent_last)
			send_next(sock, ending);
	} else if (event.kind == DATAGRAM) {
		receive(&event);
	} else {
		end_cut(&event);
	}
	CHECK(!terminated);
}

static void report(void)
{
	printf("{\"received\": %u, \"lost\": %u, \"doubled\": %u, \"reordered\": %u, \"cuts\": "
	       "%u}\n",
	       stream.received, stream.reached - stream.received, stream.doubled, stream.reordered,
	       stream.cuts);
}

void stream_server(struct sock *sock)
{
	struct event first;

	puts("ready");
	first = expect(sock, DATAGRAM);
	receive(&first);
	while (!stream.sent_last)
		turn(sock, stream.received_last);
	report();
}

void stream_client(struct sock *sock)
{
	stream.cut_at = 2 * WINDOW;
	while (!stream.received_last) {
		bool settled = stream.cuts == stream.cuts_begun && stream.reached >= stream.cut_at;

		if (settled && stream.cuts < amount)
			begin_cut(sock);
		turn(sock, amount > 0 ? settled && stream.cuts == amount : enough);
	}
	report();
}
