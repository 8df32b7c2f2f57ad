/* SPDX-License-Identifier: BSD-3-Clause */

/* What needs a hand on the card: its variants, its rare moments, and the model's own checks. */

#include <stdio.h>

#include <infiniband/mlx5dv.h>

#include "model.h"
#include "transport/rpc/rpc_conn.h"
#include "unit/raw.h"
#include "verbs/card_qp.h"

struct link {
	struct rig *rig;
	struct raw *client, *server;
};

static struct link link_up(const char *driver, struct model_knobs knobs)
{
	struct link link = {.rig = rig_create(driver, NULL)};

	model_knobs = knobs;
	link.server = raw_listen(link.rig, "");
	link.client = raw_dial(link.rig, "");
	raw_await_link(link.client);
	raw_await_link(link.server);
	return link;
}

static void link_down(struct link link)
{
	raw_close(link.client);
	raw_close(link.server);
	rig_destroy(link.rig);
}

static struct mlx5dv_qp queues_of(const struct raw *raw)
{
	struct mlx5dv_qp queues = {0};
	struct mlx5dv_obj objects = {.qp = {card_of(raw->qp)->queues, &queues}};

	CHECK_EQUAL(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), 0);
	return queues;
}

/* Where the next entry will go. */
static uint32_t next_block(const struct mlx5dv_qp *queues)
{
	return be32toh(queues->dbrec[MLX5_SND_DBR]) % queues->sq.wqe_cnt;
}

static void send_and_compare(struct raw *from, struct raw *to, uint32_t length)
{
	uint8_t bytes[512];
	struct raw_message message;

	random_fill(bytes, length);
	raw_send(from, bytes, length);
	message = raw_next(to);
	CHECK_EQUAL(message.length, length);
	CHECK(memcmp(message.data, bytes, length) == 0);
	/* A raw end keeps only so many. */
	to->received = to->taken = 0;
}

static struct outcome *start_echo(rpcdp_conn_t conn, uint32_t length)
{
	const struct rpcdp_part part = {test_alloc(length), length, RPCDP_PART_DIRECT};
	struct rpcdp_call call = test_call(1, &part, 1);

	call.sinks = test_alloc(sizeof(*call.sinks));
	*call.sinks = (struct rpcdp_sink){.data = test_alloc(length), .size = length};
	call.sink_count = 1;
	return rig_start(conn, call);
}

/* Enough for the completion queues to go round, and to change owners, more than once. */
static void converse(const char *driver, struct model_knobs knobs, unsigned int rounds)
{
	struct link link = link_up(driver, knobs);

	for (unsigned int i = 0; i < rounds; i++) {
		send_and_compare(link.client, link.server, i % 300);
		send_and_compare(link.server, link.client, i % 300);
	}
	link_down(link);
}

CARD_TEST(completions_may_be_128_bytes)
{
	converse(driver, (struct model_knobs){.wide_completions = true}, 10000);
}

CARD_TEST(without_a_thread_domain_there_are_only_doorbells)
{
	converse(driver, (struct model_knobs){.no_thread_domains = true}, 1000);
	CHECK_EQUAL(model_counters.blueflame_copies, 0);
}

CARD_TEST(a_card_may_take_less_inline)
{
	converse(driver, (struct model_knobs){.max_inline = 40}, 1000);
	CHECK(model_counters.inline_entries > 0);
}

CARD_TEST(the_16_bit_counters_wrap)
{
	converse(driver, (struct model_knobs){0}, 70000);
	CHECK(model_counters.own_receives > UINT16_MAX);
	CHECK(model_counters.shared_receives > UINT16_MAX);
	CHECK_EQUAL(model_counters.receiver_not_ready, 0);
}

/* An empty Write takes one block, and no receive. */
static void move_to_block(struct link link, uint32_t blocks_before_end)
{
	struct mlx5dv_qp queues = queues_of(link.client);

	while (next_block(&queues) != queues.sq.wqe_cnt - blocks_before_end) {
		raw_post(link.client, (struct qp_work){.opcode = QP_WRITE});
		rig_turn(link.rig);
	}
}

CARD_TEST(inline_sends_of_every_length_cross_the_end_of_the_ring)
{
	struct link link = link_up(driver, (struct model_knobs){0});
	uint32_t longest = card_of(link.client->qp)->max_inline, crossings = 0;

	for (uint32_t length = 1; length <= longest; length++) {
		/* After the control segment and the length. */
		for (uint32_t room = 1; room * MLX5_SEND_WQE_BB < 16 + 4 + length; room++) {
			move_to_block(link, room);
			send_and_compare(link.client, link.server, length);
			CHECK_EQUAL(model_counters.wrapped_entries, ++crossings);
		}
	}
	CHECK(crossings > 0);
	link_down(link);
}

CARD_TEST(a_bind_crosses_the_end_of_the_ring)
{
	struct link link = link_up(driver, (struct model_knobs){0});

	for (uint32_t room = 1; room <= 2; room++) {
		uint64_t *memory = test_alloc(8);
		struct qp_work write = {.opcode = QP_WRITE, .local = "12345678", .length = 8};

		move_to_block(link, room);
		write.remote = raw_expose(link.client, memory, 8, QP_REMOTE_WRITE);
		raw_do(link.server, write);
		CHECK(memcmp(memory, write.local, 8) == 0);
		move_to_block(link, 1);
		raw_revoke(link.client, write.remote);
		CHECK_EQUAL(model_counters.wrapped_entries, 2 * room);
	}
	link_down(link);
}

CARD_TEST(a_lone_send_goes_by_blueflame)
{
	struct link link = link_up(driver, (struct model_knobs){0});

	for (uint32_t length = 1; length <= card_of(link.client->qp)->max_inline; length++) {
		send_and_compare(link.client, link.server, length);
		CHECK_EQUAL(model_counters.blueflame_copies, length);
	}
	link_down(link);
}

CARD_TEST(removing_the_device_ends_every_call)
{
	struct rpcdp_service service = rpcdp_test_service();
	struct rig *rig = rig_create(driver, NULL);
	struct outcome *outcomes[32];
	rpcdp_conn_t conn;

	rig_listen(rig, "", &service);
	conn = rig_connect(rig, "?reconnect=off", NULL);
	CHECK_EQUAL(rig_finish(rig, start_echo(conn, 100)), RPCDP_OK);
	for (size_t i = 0; i < RTE_DIM(outcomes); i++)
		outcomes[i] = start_echo(conn, MIB);
	RIG_RUN_UNTIL(rig, model_counters.binds > 0);
	for (unsigned int i = 0; i < 4; i++)
		rig_turn(rig);
	model_remove_device();
	for (size_t i = 0; i < RTE_DIM(outcomes); i++)
		CHECK(rig_finish(rig, outcomes[i]) != RPCDP_OK);
	rig_destroy(rig);
}

/* Closes both ends with completions unread, and dials again before the worker can poll. */
static void replace_link(struct link *link, bool drained)
{
	struct raw *next = raw_create(link->rig, "");
	struct loop *control = &link->rig->rpcdp->control.loop;

	for (unsigned int i = 0; i < 50; i++) {
		raw_send(link->client, "stale", 5);
		raw_send(link->server, "stale", 5);
	}
	model_turn();
	model_knobs.cannot_stop = !drained;
	raw_break_link(link->client);
	raw_break_link(link->server);
	model_knobs.cannot_stop = false;
	loop_poll(control);
	CHECK_EQUAL(next->endpoint.driver->dial(&next->setup, NULL), 0);
	for (uint64_t end = clock_now() + 10 * RPCDP_NS_PER_MS; clock_now() < end;)
		loop_poll(control);
	raw_close(link->client);
	link->client = next;
	raw_await_link(link->client);
	raw_await_link(link->server);
}

CARD_TEST(stale_completions_do_not_reach_the_next_owner_of_a_number)
{
	/* This one keeps the completion queues alive while the other comes and goes. */
	struct link lasting = link_up(driver, (struct model_knobs){0}), link = lasting;
	uint32_t number;

	snprintf(link.rig->url, sizeof(link.rig->url), "rpc+%s://%s:0", driver, MODEL_ADDRESS);
	link.server = raw_listen(link.rig, "");
	link.client = raw_dial(link.rig, "");
	raw_await_link(link.client);
	raw_await_link(link.server);
	number = card_of(link.client->qp)->number;
	for (unsigned int round = 0; round < 4; round++) {
		replace_link(&link, round % 2);
		CHECK_EQUAL(card_of(link.client->qp)->number, number);
		send_and_compare(link.client, link.server, 100);
		send_and_compare(link.server, link.client, 100);
	}
	send_and_compare(lasting.client, lasting.server, 100);
	raw_close(link.client);
	raw_close(link.server);
	link_down(lasting);
}

enum target { ENTRY, REGISTER, RECORD };

/* Posts a Send of 8 bytes, inline, flips bits in one byte of @target, and returns the fault. */
static const char *corrupt(const char *driver, bool blueflame, enum target target, uint32_t offset,
			   uint8_t bits)
{
	struct link link = link_up(driver, (struct model_knobs){.no_thread_domains = !blueflame});
	struct mlx5dv_qp queues = queues_of(link.client);
	uint8_t *targets[] = {[ENTRY] = (uint8_t *)queues.sq.buf +
					next_block(&queues) * queues.sq.stride,
			      [REGISTER] = queues.bf.reg,
			      [RECORD] = (uint8_t *)&queues.dbrec[MLX5_SND_DBR]};
	const char *fault;

	raw_send(link.client, "12345678", 8);
	targets[target][offset] ^= bits;
	model_turn();
	fault = model_take_fault();
	CHECK(fault != NULL);
	fault = memcpy(test_alloc(strlen(fault) + 1), fault, strlen(fault));
	/* The quickest way out of whatever state the driver is in now. */
	model_remove_device();
	link_down(link);
	model_reset();
	return fault;
}

CARD_TEST(the_model_catches_corruption)
{
	CHECK_SAYS(corrupt(driver, false, ENTRY, 2, 1), "doorbell is not the start of an entry");
	CHECK_SAYS(corrupt(driver, false, ENTRY, 9, 1), "reserved bytes");
	CHECK_SAYS(corrupt(driver, false, ENTRY, 11, 0x40), "flags that do not belong");
	CHECK_SAYS(corrupt(driver, false, ENTRY, 16, 0x80), "does not cover the data");
	CHECK_SAYS(corrupt(driver, false, ENTRY, 19, 0x10), "does not suit its inline data");
	CHECK_SAYS(corrupt(driver, false, RECORD, 3, 2), "has had no doorbell");
	CHECK_SAYS(corrupt(driver, false, RECORD, 2, 0x40), "the record went from");
	CHECK_SAYS(corrupt(driver, false, REGISTER, 20, 1), "other threads may write");
	CHECK_SAYS(corrupt(driver, true, ENTRY, 20, 1), "BlueFlame copy differs");
}

CARD_TEST(the_model_catches_leaks_and_early_destruction)
{
	struct rig *rig = rig_create(driver, NULL);
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	ibv_free_device_list(devices);
	CHECK(ibv_close_device(context) != 0);
	CHECK_SAYS(model_take_fault(), "destroyed while in use");
	CHECK_SAYS(model_find_leak(), "protection domain");
	CHECK_EQUAL(ibv_dealloc_pd(pd), 0);
	CHECK_EQUAL(ibv_close_device(context), 0);
	rig_destroy(rig);
}
