/* SPDX-License-Identifier: BSD-3-Clause */

/* Random calls on both ends of a connection, against a model of the bytes between them. */

#include "unit/smc_rig.h"

#define STEPS 60000
#define PIECES 4
#define LENGTH_MAX 40000

/* Positions in the pattern, which urgent bytes are no part of. */
struct direction {
	struct load load;
	/* Where the borrowed bytes end, and the latest of them. */
	uint64_t lent, loan_start;
	const void *loan;
	/* The position that the latest urgent byte came before, plus one; and that byte. */
	uint64_t mark;
	uint8_t urgent;
};

typedef void action_fn(struct direction *way);

static size_t any_length(void)
{
	static const size_t limits[] = {2, 100, 3000, LENGTH_MAX};

	return 1 + random_below(limits[random_below(RTE_DIM(limits))]);
}

static void split(const uint8_t *bytes, size_t length, struct iovec pieces[PIECES])
{
	for (size_t i = 0; i < PIECES; i++) {
		size_t step = i == PIECES - 1 ? length : random_below(length + 1);

		pieces[i] = (struct iovec){(void *)bytes, step};
		bytes += step;
		length -= step;
	}
}

static size_t moved(int result, size_t most)
{
	if (result <= 0)
		CHECK_EQUAL(result, -EAGAIN);
	CHECK(result <= (int)most);
	return (size_t)RTE_MAX(result, 0);
}

static void send_some(struct direction *way)
{
	size_t length = any_length();
	struct iovec pieces[PIECES];

	split(pattern(way->load.sent), length, pieces);
	way->load.sent += moved(rpcdp_smc_send_vector(way->load.from, pieces, PIECES,
						      random_below(8) == 0 ? MSG_MORE : 0, 0),
				length);
}

/* A second urgent byte would turn an unread first one into an ordinary one. */
static void send_urgent(struct direction *way)
{
	uint8_t byte = (uint8_t)random_below(256);

	if (way->load.received >= way->mark &&
	    moved(rpcdp_smc_send(way->load.from, &byte, 1, MSG_OOB, 0), 1) == 1) {
		way->mark = way->load.sent + 1;
		way->urgent = byte;
	}
}

static void set_some(struct direction *way)
{
	CHECK_EQUAL(rpcdp_smc_set(way->load.from, RPCDP_SMC_CORK, random_below(4) == 0), 0);
	CHECK_EQUAL(rpcdp_smc_set(way->load.from, RPCDP_SMC_NO_DELAY, random_below(2)), 0);
}

static void check_bytes(const struct direction *way, uint64_t from, const void *bytes,
			size_t length)
{
	CHECK(from + length <= way->load.sent);
	/* On TCP, bytes that were borrowed and are received again have lost the mark. */
	if (smc_mode() != RPCDP_SMC_TCP)
		CHECK(from + 1 >= way->mark || from + length < way->mark);
	CHECK(memcmp(bytes, pattern(from), length) == 0);
}

static void receive_some(struct direction *way)
{
	static uint8_t bytes[LENGTH_MAX];
	int flags = random_below(4) == 0 ? MSG_PEEK : 0, result;
	size_t length = any_length();
	struct iovec pieces[PIECES];

	split(bytes, length, pieces);
	result = rpcdp_smc_receive_vector(way->load.to, pieces, PIECES, flags, 0);
	if (way->lent > way->load.received) {
		CHECK_EQUAL(result, -EBUSY);
		return;
	}
	length = moved(result, length);
	check_bytes(way, way->lent, bytes, length);
	if (flags == 0)
		way->lent = way->load.received += length;
}

static void receive_urgent(struct direction *way)
{
	uint8_t byte;
	int result = rpcdp_smc_receive(way->load.to, &byte, 1, MSG_OOB, 0);

	CHECK(result == 1 ? byte == way->urgent : result == -EAGAIN || result == -EINVAL);
}

static void borrow_some(struct direction *way)
{
	size_t length = any_length();
	const void *loan;

	length = moved(rpcdp_smc_borrow(way->load.to, &loan, length, 0), length);
	if (length == 0)
		return;
	check_bytes(way, way->lent, loan, length);
	way->loan = loan;
	way->loan_start = way->lent;
	way->lent += length;
}

static void release_some(struct direction *way)
{
	uint64_t held = way->lent - way->load.received;
	uint64_t length = random_below(2) ? held : random_below(held + 1);

	if (held > 0 && way->loan_start >= way->load.received)
		CHECK(memcmp(way->loan, pattern(way->loan_start), way->lent - way->loan_start) ==
		      0);
	CHECK_EQUAL(rpcdp_smc_release(way->load.to, held + 1), -EINVAL);
	way->load.received += length;
	if (random_below(2)) {
		CHECK_EQUAL(rpcdp_smc_release(way->load.to, length), 0);
	} else {
		CHECK_EQUAL(rpcdp_smc_release_and_rewind(way->load.to, length), 0);
		way->lent = way->load.received;
	}
}

static void check_lengths(struct direction *way)
{
	size_t unread = way->load.sent - way->lent + (way->lent < way->mark);

	CHECK(smc_info(way->load.to).readable <= unread);
	CHECK(smc_info(way->load.from).unsent <= unread);
}

static void finish(struct rig *rig, struct direction *way)
{
	CHECK_EQUAL(rpcdp_smc_release_and_rewind(way->load.to, 0), 0);
	CHECK_EQUAL(rpcdp_smc_shutdown(way->load.from, SHUT_WR), 0);
	load_run(rig, &way->load, 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_receive(way->load.to, &way->urgent, 1, 0, 0) == 0);
}

SMC_TEST(random_calls_keep_every_byte_in_its_place)
{
	static action_fn *const actions[] = {
		send_some,    send_some,    send_some,	  send_urgent,	set_some,
		receive_some, receive_some, receive_some, receive_some, receive_urgent,
		borrow_some,  release_some, release_some, check_lengths};
	struct pair pair = smc_pair(rig, smc_mode() != RPCDP_SMC_TCP ? "stream_buffer=16KiB" : "");
	struct direction ways[] = {{.load = {.from = pair.client, .to = pair.server}},
				   {.load = {.from = pair.server, .to = pair.client}}};

	for (unsigned int step = 0; step < STEPS; step++) {
		actions[random_below(RTE_DIM(actions))](&ways[random_below(2)]);
		if (random_below(3) == 0)
			rig_turn(rig);
	}
	finish(rig, &ways[0]);
	finish(rig, &ways[1]);
	CHECK(ways[0].load.received > MIB && ways[1].load.received > MIB);
}
