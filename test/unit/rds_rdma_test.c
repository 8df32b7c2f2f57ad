/* SPDX-License-Identifier: BSD-3-Clause */

/* RDMA by cookie, and notifications. */

#include "unit/card.h"
#include "unit/rds_rig.h"

#define SIZE (200 * KIB + 3)
#define READS RPCDP_RDS_PEER_READS
#define WRITES RPCDP_RDS_PEER_WRITES

/* `owner` has the region, and `user` transfers between that and `local`. */
struct pair {
	struct rig *rig;
	struct rpcdp_rds *owner, *user;
	uint8_t *region, *local;
	uint64_t cookie;
};

/* False if the card cannot. */
static bool offer(struct pair *pair, unsigned int access)
{
	const struct rpcdp_rds_address *to = rpcdp_rds_local(pair->user);
	struct rpcdp_rds_outgoing message = {.to = to};
	int result;

	RIG_RUN_UNTIL(pair->rig,
		      (result = rpcdp_rds_region_create(pair->owner, to, pair->region, SIZE, access,
							&pair->cookie, 0)) != -EAGAIN);
	if (result == -EOPNOTSUPP && test_card_url() != NULL)
		return false;
	CHECK_EQUAL(result, 0);
	message.cookie = pair->cookie;
	CHECK_EQUAL(rpcdp_rds_send_message(pair->owner, &message, 0), 0);
	CHECK_EQUAL(rds_expect(pair->rig, pair->user, 0, 0).cookie, pair->cookie);
	return true;
}

static void run_pair(struct rig *rig, unsigned int access, void (*test)(struct rig *, struct pair))
{
	struct pair pair = {.rig = rig,
			    .owner = rds_bind(rig, LOW, 0),
			    .user = rds_bind(rig, HIGH, 0),
			    .region = memcpy(test_alloc(SIZE), noise(1), SIZE),
			    .local = memcpy(test_alloc(SIZE), noise(2), SIZE)};

	if (offer(&pair, access))
		test(rig, pair);
	else
		test_skip("the device has no offsets that fit RDS's cookies");
}

/* It has a `pair`, whose region is on offer for @access. */
#define PAIR_TEST(name, access)                                                                    \
	static void name##_with(struct rig *rig, struct pair pair);                                \
	RDS_RDMA_TEST(name)                                                                        \
	{                                                                                          \
		run_pair(rig, access, name##_with);                                                \
	}                                                                                          \
	static void name##_with(struct rig *rig, struct pair pair)

/* Of @length bytes in three pieces. The datagram has as many bytes as the token says. */
static int transfer(const struct pair *pair, size_t length, struct rpcdp_rds_rdma rdma)
{
	const struct iovec piece = {(void *)noise(0), rdma.token};
	const struct iovec local[] = {{pair->local, length / 3},
				      {NULL, 0},
				      {pair->local + length / 3, length - length / 3}};

	rdma.cookie = pair->cookie;
	rdma.local = local;
	rdma.local_count = RTE_DIM(local);
	return rpcdp_rds_send_message(
		pair->user,
		&(struct rpcdp_rds_outgoing){rpcdp_rds_local(pair->owner), &piece, 1, 0, &rdma}, 0);
}

#define TRANSFER(pair, length, ...)                                                                \
	CHECK_EQUAL(transfer(pair, length, (struct rpcdp_rds_rdma){__VA_ARGS__}), 0)

PAIR_TEST(a_write_lands_before_its_datagram, WRITES)
{
	TRANSFER(&pair, SIZE - 20, .offset = 10, .write = true, .notify = true, .token = 7);
	rds_expect(rig, pair.owner, 7, 0);
	CHECK(memcmp(pair.region, noise(1), 10) == 0 &&
	      memcmp(pair.region + 10, noise(2), SIZE - 20) == 0 &&
	      memcmp(pair.region + SIZE - 10, noise(1) + SIZE - 10, 10) == 0);
	CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DONE), 7);
	CHECK_EQUAL(rpcdp_rds_region_free(pair.user, pair.cookie), -ENOENT);
	CHECK_EQUAL(rpcdp_rds_region_free(pair.owner, pair.cookie), 0);
	CHECK_EQUAL(rpcdp_rds_region_free(pair.owner, pair.cookie), -ENOENT);
}

PAIR_TEST(a_fenced_read_has_ended_when_its_datagram_arrives, READS)
{
	TRANSFER(&pair, SIZE - 5, .offset = 5, .fence = true, .token = 1);
	rds_expect(rig, pair.owner, 1, 0);
	memset(pair.region, 0, SIZE);
	RIG_RUN_UNTIL(rig, pair.user->op_count == 0);
	CHECK(memcmp(pair.local, noise(1) + 5, SIZE - 5) == 0);
	/* It did not ask to be notified. */
	CHECK(rds_is_empty(pair.user));
}

PAIR_TEST(a_use_once_region_goes_with_the_datagram, READS | RPCDP_RDS_USE_ONCE)
{
	TRANSFER(&pair, SIZE, .notify = true, .token = 1);
	rds_expect(rig, pair.owner, 1, 0);
	CHECK_EQUAL(rpcdp_rds_region_free(pair.owner, pair.cookie), -ENOENT);
	CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DONE), 1);
	CHECK(memcmp(pair.local, noise(1), SIZE) == 0);
	TRANSFER(&pair, 10, .fence = true, .token = 2);
	CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DROPPED), 2);
	rds_exchange(rig, pair.user, pair.owner);
}

PAIR_TEST(notifications_come_before_data_and_wait_for_room, READS | WRITES)
{
	struct rpcdp_rds_notification taken[40];
	const struct rpcdp_rds_message *message;
	unsigned int left = 0;

	rds_put(rig, pair.owner, pair.user, 9, 9);
	for (unsigned int i = 0; i < 40; i++)
		TRANSFER(&pair, 100 + i, .write = i % 3, .notify = true, .token = i);
	RIG_RUN_UNTIL(rig, rpcdp_rds_notifications(pair.user, NULL, 0, &left) == 0 && left == 40);
	CHECK_EQUAL(rpcdp_rds_receive(pair.user, NULL, 0, NULL, 0), -ENOMSG);
	CHECK_EQUAL(rpcdp_rds_notifications(pair.user, taken, 39, &left), 39);
	CHECK_EQUAL(left, 1);
	CHECK_EQUAL(rpcdp_rds_receive_burst(pair.user, &message, 1, RPCDP_FOREVER), -ENOMSG);
	CHECK_EQUAL(rpcdp_rds_notifications(pair.user, taken + 39, 1, &left), 1);
	CHECK_EQUAL(left, 0);
	for (unsigned int i = 0; i < 40; i++) {
		CHECK(taken[i].notice == RPCDP_RDS_RDMA_DONE && taken[i].value == i);
		rds_expect(rig, pair.owner, i, 0);
	}
	rds_expect(rig, pair.user, 9, 9);
}

PAIR_TEST(a_transfer_that_the_region_forbids_costs_only_itself_and_the_link, READS)
{
	for (unsigned int fault = 0; fault < 3; fault++) {
		uint64_t cookie = pair.cookie;

		pair.cookie ^= fault == 0 ? 0x5a5a00 : 0;
		TRANSFER(&pair, 100, .offset = fault == 1 ? SIZE - 99 : 0, .write = fault == 2,
			 .fence = true, .token = 50);
		rds_put(rig, pair.user, pair.owner, 5, fault);
		CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DROPPED), 50);
		CHECK_EQUAL(rds_expect_notice(rig, pair.owner, RPCDP_RDS_REGION_LOST), cookie);
		rds_expect(rig, pair.owner, 5, fault);
		CHECK(memcmp(pair.region, noise(1), SIZE) == 0);
		offer(&pair, READS);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, rds_rdma_failed), 3);
}

PAIR_TEST(a_cut_drops_operations_and_sends_only_the_rest_again, READS)
{
	struct rpcdp_rds_outgoing stale = {.to = rpcdp_rds_local(pair.user), .cookie = pair.cookie};

	/* The owner reads no more, so nothing is acknowledged. */
	conn_pause_receiving(&rds_peer(pair.owner, HIGH)->link->conn, true);
	for (unsigned int i = 0; i < 3; i++) {
		TRANSFER(&pair, SIZE, .fence = true, .token = 100 + i);
		rds_put(rig, pair.user, pair.owner, i, i);
	}
	rds_cut(rig, pair.owner, HIGH);
	CHECK_EQUAL(rds_expect_notice(rig, pair.owner, RPCDP_RDS_REGION_LOST), pair.cookie);
	for (unsigned int i = 0; i < 3; i++) {
		CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DROPPED), 100 + i);
		rds_expect(rig, pair.owner, i, i);
	}
	rds_exchange(rig, pair.user, pair.owner);
	CHECK_EQUAL(rpcdp_rds_send_message(pair.owner, &stale, 0), -EINVAL);
	CHECK_EQUAL(rpcdp_rds_region_free(pair.owner, pair.cookie), -ENOENT);
}

PAIR_TEST(under_cuts_each_operation_ends_once_and_truthfully, READS | WRITES)
{
	for (unsigned int round = 0; round < 30; round++) {
		struct rpcdp_rds_notification taken[9];
		struct rpcdp_rds_message about;
		unsigned int arrived = 0;

		for (unsigned int i = 0; i < 8; i++)
			TRANSFER(&pair, 1 + random_below(SIZE), .write = random_below(2),
				 .fence = random_below(2), .notify = true, .token = i);
		for (uint64_t turns = random_below(20); turns > 0; turns--)
			rig_turn(rig);
		rds_cut(rig, round % 2 ? pair.owner : pair.user, round % 2 ? HIGH : LOW);
		rds_expect_notice(rig, pair.owner, RPCDP_RDS_REGION_LOST);
		RIG_RUN_UNTIL(rig, pair.user->op_count == 0);
		CHECK_EQUAL(rpcdp_rds_notifications(pair.user, taken, 9, NULL), 8);
		rds_put(rig, pair.user, pair.owner, 99, 0);
		do {
			RIG_RUN_UNTIL(rig, rpcdp_rds_receive(pair.owner, NULL, 0, &about, 0) == 0);
		} while (about.length == arrived && ++arrived);
		CHECK_EQUAL(about.length, 99);
		for (unsigned int i = 0; i < 8; i++)
			CHECK(taken[i].value == i &&
			      (taken[i].notice == RPCDP_RDS_RDMA_DROPPED ||
			       (taken[i].notice == RPCDP_RDS_RDMA_DONE && i < arrived)));
		offer(&pair, READS | WRITES);
	}
}

RDS_RDMA_TEST(operations_that_have_not_begun_can_be_cancelled)
{
	struct pair pair = {.owner = rds_bind(rig, LOW, 0),
			    .user = rds_bind(rig, HIGH, 0),
			    .local = test_alloc(SIZE),
			    .cookie = 1};

	TRANSFER(&pair, SIZE, .token = 3);
	CHECK_EQUAL(rpcdp_rds_cancel(pair.user, rpcdp_rds_local(pair.owner)), 1);
	CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_CANCELLED), 3);
	TRANSFER(&pair, SIZE, .token = 4);
	rds_put(rig, pair.user, pair.owner, 5, 5);
	rds_close_soon(rig, pair.user);
	rds_expect(rig, pair.owner, 5, 5);
}

PAIR_TEST(closing_waits_for_a_transfer_and_withdraws_regions, READS)
{
	struct pair second = pair;
	struct watcher *watcher = watcher_create();

	second.user = rds_bind_with(rig, HIGH, 0, "", &watcher->events);
	RIG_RUN_UNTIL(rig, rds_peer(pair.user, LOW)->clear_link != NULL);
	TRANSFER(&second, SIZE, .token = 1);
	rds_close_soon(rig, second.user);
	RIG_RUN_UNTIL(rig, watcher->closed > 0);
	CHECK(memcmp(pair.local, noise(1), SIZE) == 0);

	rds_flush(rig, pair.owner);
	rpcdp_rds_close(pair.owner);
	pair.owner = rds_bind(rig, LOW, 0);
	TRANSFER(&pair, SIZE, .token = 2);
	CHECK_EQUAL(rds_expect_notice(rig, pair.user, RPCDP_RDS_RDMA_DROPPED), 2);
}

PAIR_TEST(senseless_regions_and_transfers_are_refused, READS)
{
	const struct rpcdp_rds_address *to = rpcdp_rds_local(pair.user);
	const struct rpcdp_rds_address elsewhere = rds_address(MIDDLE, 4000);
	struct rpcdp_rds_outgoing misdirected = {.to = &elsewhere, .cookie = pair.cookie};
	uint64_t cookie;

	CHECK_EQUAL(rpcdp_rds_send_message(pair.owner, &misdirected, 0), -EINVAL);
	CHECK_EQUAL(rpcdp_rds_region_create(pair.owner, to, pair.region, 0, READS, &cookie, 0),
		    -EINVAL);
	CHECK_EQUAL(rpcdp_rds_region_create(pair.owner, to, pair.region, 1, 0, &cookie, 0),
		    -EINVAL);
	CHECK_EQUAL(rpcdp_rds_region_create(pair.user, to, pair.region, 1, READS, &cookie, 0),
		    -EOPNOTSUPP);
	CHECK_EQUAL(transfer(&pair, 0, (struct rpcdp_rds_rdma){0}), -EINVAL);
	pair.cookie = 0;
	CHECK_EQUAL(transfer(&pair, 1, (struct rpcdp_rds_rdma){0}), -EINVAL);
	/* Nor does a refusal that needed a page leave that in the queue. */
	rds_put(rig, pair.user, pair.owner, 1, 1);
	CHECK_EQUAL(transfer(&pair, 1, (struct rpcdp_rds_rdma){.token = MIB}), -EINVAL);
	rds_flush(rig, pair.user);
	rds_expect(rig, pair.owner, 1, 1);
	rds_exchange(rig, pair.user, pair.owner);
}

RDS_TCP_TEST(tcp_has_no_rdma)
{
	struct pair pair = {.owner = rds_bind(rig, LOW, 0),
			    .user = rds_bind(rig, HIGH, 0),
			    .local = test_alloc(1),
			    .cookie = 1};
	const struct rpcdp_rds_address *to = rpcdp_rds_local(pair.user);
	struct rpcdp_rds_outgoing offering = {.to = to, .cookie = 1};

	CHECK_EQUAL(transfer(&pair, 1, (struct rpcdp_rds_rdma){0}), -EOPNOTSUPP);
	CHECK_EQUAL(rpcdp_rds_send_message(pair.owner, &offering, 0), -EOPNOTSUPP);
	CHECK_EQUAL(rpcdp_rds_region_create(pair.owner, to, pair.local, 1, READS, &pair.cookie, 0),
		    -EOPNOTSUPP);
}
