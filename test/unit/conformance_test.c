/* SPDX-License-Identifier: BSD-3-Clause */

/* What core/qp.h promises. Every driver in the build runs all of this. */

#include <poll.h>

#include "unit/card.h"
#include "unit/raw.h"

struct link {
	struct rig *rig;
	struct raw *client, *server;
};

/* The client has spoken, so on every driver the server may too. */
static struct link link_up(const char *driver)
{
	struct link link = {.rig = rig_create(driver, NULL)};

	link.server = raw_listen(link.rig, "");
	link.client = raw_dial(link.rig, "");
	raw_await_link(link.client);
	raw_await_link(link.server);
	raw_send(link.client, "hello", 5);
	CHECK_EQUAL(raw_next(link.server).length, 5);
	return link;
}

static void link_down(struct link link)
{
	raw_close(link.client);
	raw_close(link.server);
	rig_destroy(link.rig);
}

static struct qp_work transfer(enum qp_opcode opcode, void *local, uint32_t length,
			       struct qp_key remote)
{
	return (struct qp_work){
		.opcode = opcode, .length = length, .local = local, .remote = remote};
}

static uint8_t *random_bytes(size_t length)
{
	uint8_t *bytes = test_alloc(length);

	random_fill(bytes, length);
	return bytes;
}

/* A Send after a Write arrives after it. */
static void await_writes(struct link link)
{
	raw_do(link.server, (struct qp_work){.opcode = QP_SEND, .local = "x", .length = 1});
	raw_next(link.client);
}

static void expect_refusal(struct link link, struct qp_work work)
{
	raw_post(link.server, work);
	/* A card may refuse without a word to its host, and iWARP without one to the other. */
	RIG_RUN_UNTIL(link.rig, link.client->error.code == -EPROTO ||
					(test_card_url() != NULL && link.server->error.code != 0));
	link_down(link);
}

RDMA_TEST(private_data_crosses_both_ways)
{
	struct link link = {.rig = rig_create(driver, NULL)};

	link.server = raw_listen(link.rig, "");
	link.client = raw_dial(link.rig, "");
	link.client->setup.private_length = 56;
	random_fill(link.client->setup.private_data, 56);
	raw_await_link(link.client);
	raw_await_link(link.server);
	CHECK_EQUAL(link.server->qp->private_length, 56);
	CHECK(memcmp(link.server->qp->private_data, link.client->setup.private_data, 56) == 0);
	CHECK_EQUAL(get_be32(link.client->qp->private_data), 0xf6ab0e18);
	link_down(link);
}

static const char *refuse(struct qp_setup *setup __rte_unused, const char *peer __rte_unused,
			  const uint8_t *data __rte_unused, size_t length __rte_unused)
{
	return "the test says so";
}

RDMA_TEST(a_refused_or_missing_listener_fails_the_dial)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client;

	server->setup.refuse = refuse;
	client = raw_dial(rig, "");
	RIG_RUN_UNTIL(rig, client->error.code != 0);
	CHECK_EQUAL(client->error.code, -ECONNREFUSED);
	raw_close(server);
	client = raw_dial(rig, "");
	RIG_RUN_UNTIL(rig, client->error.code != 0);
	CHECK_SAYS(client->error.message, "nothing listens");
	rig_destroy(rig);
}

RDMA_TEST(sends_of_any_length_arrive_whole_and_in_order)
{
	struct link link = link_up(driver);
	uint32_t largest = link.server->setup.receive_size, lengths[40];
	uint8_t *bytes = random_bytes(largest + RTE_DIM(lengths));

	for (unsigned int round = 0; round < 100; round++) {
		bool posted = random_below(2);

		for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
			lengths[i] = (uint32_t)random_below((largest >> random_below(14)) + 1);
			/* Only posted work keeps its order behind other posted work. */
			if (posted)
				raw_post(link.client, transfer(QP_SEND, bytes + i, lengths[i],
							       (struct qp_key){0}));
			else
				raw_send(link.client, bytes + i, lengths[i] %= 400);
		}
		for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
			struct raw_message message = raw_next(link.server);

			CHECK_EQUAL(message.length, lengths[i]);
			CHECK(memcmp(message.data, bytes + i, lengths[i]) == 0);
		}
	}
	link_down(link);
}

RDMA_TEST(the_server_may_be_the_first_with_something_to_say)
{
	struct link link = {.rig = rig_create(driver, NULL)};

	link.server = raw_listen(link.rig, "");
	link.client = raw_dial(link.rig, "");
	raw_await_link(link.client);
	raw_await_link(link.server);
	link.client->qp->ops->flush(link.client->qp);
	if (test_card_url() != NULL && link.server->qp->must_stay_silent) {
		test_skip("an iWARP card shows its host nothing short of a Send");
		link_down(link);
		return;
	}
	raw_send(link.server, "hello", 5);
	CHECK_EQUAL(raw_next(link.client).length, 5);
	link_down(link);
}

/* Only the receiver's own memory follows a message on a card, and that starts as zeros. */
RDMA_TEST(padding_is_zero_whatever_memory_was_used_before)
{
	const uint32_t length = 3001;
	struct link link = link_up(driver);
	struct qp_event events[QP_BURST_MAX];
	struct qp *client = link.client->qp;

	link.client->left_alone = true;
	for (unsigned int i = 0; i < 200; i++) {
		struct pool *pool = &link.rig->worker->pool;

		pool_free(pool, memset(pool_alloc(pool, 4096), 0xfe, 4096), 4096);
		raw_post(link.server,
			 transfer(QP_SEND, test_alloc(length), length, (struct qp_key){0}));
		RIG_RUN_UNTIL(link.rig, client->ops->poll(client, events) != 0);
		CHECK_EQUAL(get_be32(events[0].data + length - 1), 0);
	}
	link_down(link);
}

RDMA_TEST(a_send_above_the_receive_size_breaks_the_link)
{
	struct link link = link_up(driver);
	uint32_t length = link.client->setup.receive_size + 1;

	expect_refusal(link, transfer(QP_SEND, test_alloc(length), length, (struct qp_key){0}));
}

RDMA_TEST(writes_and_reads_move_exactly_their_bytes)
{
	const uint32_t size = 3 * MIB;
	struct link link = link_up(driver);
	uint8_t *shared = shared_heap_alloc(&link.server->heap, size), *own = random_bytes(size);
	uint8_t *memory = shared_heap_alloc(&link.client->heap, size), *model = test_alloc(size);
	uint8_t *back = test_alloc(size);
	struct qp_key key = raw_expose(link.client, memory, size, QP_REMOTE_READ | QP_REMOTE_WRITE);

	random_fill(shared, size);
	for (unsigned int round = 0; round < 60; round++) {
		uint32_t length = (uint32_t)random_below((size >> random_below(22)) + 1);
		uint32_t at = (uint32_t)random_below(size - length + 1);
		uint8_t *source = (round % 2 ? shared : own) + random_below(size - length + 1);
		struct qp_key place = {key.handle, key.offset + at};

		memcpy(model + at, source, length);
		raw_post(link.server, transfer(QP_WRITE, source, length, place));
		raw_do(link.server, transfer(QP_READ, back, length, place));
		CHECK(memcmp(back, source, length) == 0);
		CHECK(memcmp(memory, model, size) == 0);
	}
	link_down(link);
}

RDMA_TEST(reads_beyond_the_depth_wait_their_turn)
{
	const uint32_t count = 500, each = 1000;
	struct link link = link_up(driver);
	uint8_t *memory = random_bytes(count * each), *back = test_alloc(count * each);
	struct qp_key key = raw_expose(link.client, memory, count * each, QP_REMOTE_READ);

	for (uint32_t at = 0; at < count * each; at += each)
		raw_post(link.server, transfer(QP_READ, back + at, each,
					       (struct qp_key){key.handle, key.offset + at}));
	await_writes(link);
	CHECK_EQUAL(link.server->completions, 1);
	CHECK(memcmp(back, memory, count * each) == 0);
	link_down(link);
}

RDMA_TEST(a_completion_stands_for_the_reads_before_it)
{
	struct link link = link_up(driver);
	uint8_t *memory = random_bytes(MIB), *back = test_alloc(MIB);

	raw_post(link.server, transfer(QP_READ, back, MIB,
				       raw_expose(link.client, memory, MIB, QP_REMOTE_READ)));
	await_writes(link);
	CHECK(memcmp(back, memory, MIB) == 0);
	link_down(link);
}

RDMA_TEST(a_fenced_send_waits_for_earlier_reads)
{
	struct link link = link_up(driver);
	uint8_t *memory = random_bytes(MIB), *back = test_alloc(MIB);

	raw_post(link.server, transfer(QP_READ, back, MIB,
				       raw_expose(link.client, memory, MIB, QP_REMOTE_READ)));
	raw_post(link.server, (struct qp_work){.opcode = QP_SEND,
					       .flags = QP_FENCED,
					       .local = back + MIB - 64,
					       .length = 64});
	CHECK(memcmp(raw_next(link.client).data, memory + MIB - 64, 64) == 0);
	link_down(link);
}

RDMA_TEST(small_sends_pass_a_bulk_transfer)
{
	const uint32_t size = 64 * MIB;
	struct link link = link_up(driver);
	struct qp_work write =
		transfer(QP_WRITE, test_alloc(size), size,
			 raw_expose(link.client, test_alloc(size), size, QP_REMOTE_WRITE));

	write.flags = QP_SIGNALLED;
	raw_post(link.server, write);
	raw_do(link.server,
	       (struct qp_work){
		       .opcode = QP_SEND, .flags = QP_UNORDERED, .local = "x", .length = 1});
	raw_next(link.client);
	CHECK_EQUAL(link.server->completions, 1);
	link_down(link);
}

RDMA_TEST(an_unknown_key_is_refused)
{
	struct link link = link_up(driver);
	struct qp_key key = raw_expose(link.client, test_alloc(8), 8, QP_REMOTE_WRITE);

	key.handle ^= 0x100;
	expect_refusal(link, transfer(QP_WRITE, "12345678", 8, key));
}

RDMA_TEST(a_write_past_the_end_places_nothing)
{
	struct link link = link_up(driver);
	uint64_t *memory = test_alloc(16);

	expect_refusal(link, transfer(QP_WRITE, "123456789", 9,
				      raw_expose(link.client, memory, 8, QP_REMOTE_WRITE)));
	CHECK_EQUAL(memory[0] | memory[1], 0);
}

RDMA_TEST(a_read_before_the_start_is_refused)
{
	struct link link = link_up(driver);
	struct qp_key key = raw_expose(link.client, test_alloc(8), 8, QP_REMOTE_READ);

	key.offset--;
	expect_refusal(link, transfer(QP_READ, test_alloc(8), 8, key));
}

RDMA_TEST(a_key_gives_only_its_own_access)
{
	for (unsigned int access = QP_REMOTE_READ; access <= QP_REMOTE_WRITE; access++) {
		struct link link = link_up(driver);

		expect_refusal(link, transfer(access == QP_REMOTE_READ ? QP_WRITE : QP_READ,
					      test_alloc(8), 8,
					      raw_expose(link.client, test_alloc(8), 8, access)));
	}
}

RDMA_TEST(revoked_memory_is_never_touched)
{
	struct link link = link_up(driver);
	uint64_t *memory = test_alloc(8);
	struct qp_key key = raw_expose(link.client, memory, 8, QP_REMOTE_READ | QP_REMOTE_WRITE);
	raw_revoke(link.client, key);
	raw_post(link.server, transfer(QP_WRITE, "12345678", 8, key));
	expect_refusal(link, transfer(QP_READ, test_alloc(8), 8, key));
	CHECK_EQUAL(*memory, 0);
}

RDMA_TEST(an_unsignalled_revocation_is_done_at_once)
{
	struct link link = link_up(driver);
	uint64_t *memory = test_alloc(8);
	struct qp_key key = raw_expose(link.client, memory, 8, QP_REMOTE_READ | QP_REMOTE_WRITE);

	CHECK(link.client->qp->ops->revoke(link.client->qp,
					   &(struct qp_work){.opcode = QP_REVOKE, .remote = key}));
	raw_post(link.server, transfer(QP_WRITE, "12345678", 8, key));
	expect_refusal(link, transfer(QP_READ, test_alloc(8), 8, key));
	CHECK_EQUAL(*memory, 0);
}

RDMA_TEST(a_send_can_invalidate_a_key)
{
	struct link link = link_up(driver);
	struct qp_key key = raw_expose(link.client, test_alloc(8), 8, QP_REMOTE_WRITE);
	struct qp_work send = transfer(QP_SEND, "x", 1, key);

	if (!(link.client->qp->capabilities & QP_CAN_INVALIDATE)) {
		test_skip("the device has no windows");
		link_down(link);
		return;
	}
	send.flags = QP_INVALIDATE;
	raw_do(link.server, send);
	CHECK_EQUAL(raw_next(link.client).invalidated, key.handle);
	expect_refusal(link, transfer(QP_WRITE, "12345678", 8, key));
}

RDMA_TEST(a_paused_receiver_pushes_back_and_loses_nothing)
{
	const uint32_t count = 2000;
	struct link link = link_up(driver);
	uint32_t length = link.client->setup.receive_size - 7;
	uint8_t *bytes = random_bytes(length + count);

	if (!raw_can_push_back(link.client)) {
		test_skip("the device does not try a Send again");
		link_down(link);
		return;
	}
	link.client->qp->receive_paused = true;
	for (uint32_t i = 0; i < count; i++)
		raw_post(link.server, (struct qp_work){.opcode = QP_SEND,
						       .flags = QP_SIGNALLED,
						       .local = bytes + i,
						       .length = length});
	rig_run_for(link.rig, 30);
	CHECK_EQUAL(link.client->received, 0);
	CHECK(link.server->completions < count);
	link.client->qp->receive_paused = false;
	loop_heat(&link.rig->worker->loop, &link.client->poller);
	for (uint32_t i = 0; i < count; i++)
		CHECK(memcmp(raw_next(link.client).data, bytes + i, length) == 0);
	link_down(link);
}

RDMA_TEST(an_armed_end_is_woken_also_after_a_trim)
{
	struct link link = link_up(driver);
	struct pollfd descriptor = {.fd = rpcdp_worker_fd(link.rig->worker), .events = POLLIN};
	uint32_t step = link.server->setup.receive_size / 32;

	for (uint32_t round = 0; round < 20; round++) {
		raw_do(link.server, (struct qp_work){.opcode = QP_SEND, .local = ""});
		raw_next(link.client);
		RIG_RUN_UNTIL(link.rig, rig_turn(link.rig) == 0 &&
						rpcdp_worker_arm(link.rig->worker) &&
						poll(&descriptor, 1, 0) == 0);
		link.client->qp->ops->trim(link.client->qp);
		link.server->qp->ops->trim(link.server->qp);
		raw_send(link.client, test_alloc(step * round), step * round);
		test_card_turn();
		CHECK_EQUAL(poll(&descriptor, 1, 5000), 1);
		CHECK_EQUAL(raw_next(link.server).length, step * round);
	}
	link_down(link);
}

RDMA_TEST(what_was_sent_before_a_shutdown_arrives)
{
	struct link link = link_up(driver);

	for (unsigned int i = 0; i < 100; i++)
		raw_send(link.client, &i, sizeof(i));
	link.client->qp->ops->shutdown(link.client->qp);
	RIG_RUN_UNTIL(link.rig, link.server->error.code != 0);
	CHECK_EQUAL(link.server->error.code, -ESHUTDOWN);
	CHECK_EQUAL(link.server->received, 101);
	link_down(link);
}

RDMA_TEST(a_close_in_mid_transfer_completes_nothing)
{
	const uint32_t size = 64 * MIB;
	struct link link = link_up(driver);
	uint8_t *memory = shared_heap_alloc(&link.client->heap, size);
	struct qp_work read = transfer(QP_READ, test_alloc(size), size,
				       raw_expose(link.client, memory, size, QP_REMOTE_READ));

	memory[0] = 1;
	read.flags = QP_SIGNALLED;
	raw_post(link.server, read);
	RIG_RUN_UNTIL(link.rig, *(uint8_t *)read.local == 1);
	raw_break_link(link.client);
	RIG_RUN_UNTIL(link.rig, link.server->error.code != 0);
	CHECK_EQUAL(link.server->completions, 0);
	link_down(link);
}
