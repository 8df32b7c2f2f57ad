/* SPDX-License-Identifier: BSD-3-Clause */

/* The client offers regions, and the server writes and reads them. */

#include <stdio.h>
#include <string.h>

#include "scenarios.h"

#define PAGE 4096
#define UNTOUCHED 0xa5
#define TOKEN 0xfedcba9800000000

static const struct shape {
	/* Where the region starts in the client's memory, and the transfer in the region. */
	size_t start, offset;
	size_t length;
	/* The server's memory is this many pieces, with `gap` bytes before each. */
	unsigned int pieces, gap;
} shapes[] = {
	{0, 0, PAGE, 1, 0},	      {1, 0, 1, 1, 3},	       {PAGE - 1, 0, 2, 2, PAGE - 1},
	{123, 4567, 20001, 3, 77},    {2049, 1, 300007, 2, 1}, {0, 0, DATAGRAM_MAX, 1, 0},
	{777, 0, DATAGRAM_MAX, 3, 5},
};

/* Each shape is written and read, in a region that is used once and in one that is used twice. */
#define TRIALS (4 * sizeof(shapes) / sizeof(shapes[0]))

struct trial {
	struct shape shape;
	bool write;
	unsigned int uses;
};

static _Alignas(PAGE) uint8_t memory[DATAGRAM_MAX + 4 * PAGE];

static struct trial trial_at(uint32_t number)
{
	return (struct trial){shapes[number / 4], number & 1, number & 2 ? 2 : 1};
}

/* Checks that `memory` holds the pattern in these pieces and nothing else, and wipes it. */
static void take_pattern(const struct iovec *pieces, unsigned int count, uint32_t seed)
{
	const uint8_t *expected = pattern(seed);

	for (unsigned int i = 0; i < count; expected += pieces[i++].iov_len) {
		CHECK(memcmp(pieces[i].iov_base, expected, pieces[i].iov_len) == 0);
		memset(pieces[i].iov_base, UNTOUCHED, pieces[i].iov_len);
	}
	CHECK(memory[0] == UNTOUCHED && memcmp(memory, memory + 1, sizeof(memory) - 1) == 0);
}

static void place_pattern(const struct iovec *pieces, unsigned int count, uint32_t seed)
{
	const uint8_t *source = pattern(seed);

	for (unsigned int i = 0; i < count; source += pieces[i++].iov_len)
		memcpy(pieces[i].iov_base, source, pieces[i].iov_len);
}

static void serve_transfer(struct sock *sock, struct trial trial, uint64_t cookie, uint32_t seed)
{
	struct transfer transfer = {.cookie = cookie,
				    .offset = trial.shape.offset,
				    .token = TOKEN + seed,
				    .local_count = trial.shape.pieces,
				    .write = trial.write,
				    .fence = !trial.write};
	size_t left = trial.shape.length;
	uint8_t *next = memory;

	for (unsigned int i = 0; i < trial.shape.pieces; i++) {
		size_t length = left / (trial.shape.pieces - i);

		transfer.local[i] = (struct iovec){next + trial.shape.gap, length};
		next += trial.shape.gap + length;
		left -= length;
	}
	if (trial.write)
		place_pattern(transfer.local, transfer.local_count, seed);
	sock_send(sock, &(struct outgoing){base_port, &seed, sizeof(seed), NULL, &transfer}, true);
	CHECK(expect(sock, TRANSFER_DONE).value == transfer.token);
	take_pattern(transfer.local, transfer.local_count, seed);
	put(sock, base_port, NULL, 0);
}

void rdma_server(struct sock *sock)
{
	memset(memory, UNTOUCHED, sizeof(memory));
	puts("ready");
	expect_datagram(sock, base_port, NULL, 0);
	put(sock, base_port, NULL, 0);
	for (uint32_t number = 0; number < TRIALS; number++) {
		struct trial trial = trial_at(number);
		uint64_t cookie = expect(sock, DATAGRAM).value;

		CHECK(cookie != 0);
		for (unsigned int use = 0; use < trial.uses; use++) {
			if (use > 0)
				CHECK(expect(sock, DATAGRAM).value == 0);
			serve_transfer(sock, trial, cookie, 2 * number + use);
		}
	}
}

static void request_transfer(struct sock *sock, struct trial trial, struct region *offer,
			     uint32_t seed)
{
	struct iovec target = {memory + trial.shape.start + trial.shape.offset, trial.shape.length};

	if (!trial.write)
		place_pattern(&target, 1, seed);
	sock_send(sock, &(struct outgoing){base_port, &seed, sizeof(seed), offer, NULL}, true);
	expect_datagram(sock, base_port, &seed, sizeof(seed));
	/* But for the fence, this could spoil a read that is still under way. */
	take_pattern(&target, 1, seed);
	expect_datagram(sock, base_port, NULL, 0);
}

void rdma_client(struct sock *sock)
{
	memset(memory, UNTOUCHED, sizeof(memory));
	/* Linux makes regions only on a connection that is up. */
	put(sock, base_port, NULL, 0);
	expect_datagram(sock, base_port, NULL, 0);
	for (uint32_t number = 0; number < TRIALS; number++) {
		struct trial trial = trial_at(number);
		struct region region = {.start = memory + trial.shape.start,
					.length = trial.shape.offset + trial.shape.length,
					.use_once = trial.uses == 1};

		/* For whoever reads of a failure. */
		printf("trial %u\n", number);
		for (unsigned int use = 0; use < trial.uses; use++)
			request_transfer(sock, trial, use == 0 ? &region : NULL, 2 * number + use);
		CHECK(sock_free_region(sock, &region) == !region.use_once);
	}
}
