/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream socket's queues and options, and urgent bytes. */

#include "unit/smc_rig.h"

SMC_TEST(the_queue_lengths_account_for_every_byte)
{
	struct pair pair = smc_small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};

	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig,
		      smc_info(pair.server).readable + smc_info(pair.client).unsent == load.sent);
	CHECK(smc_info(pair.client).unacknowledged >= RTE_MAX(smc_info(pair.client).unsent, 1U));
	load_run(rig, &load, 0);
	smc_say(pair.server, "thanks", 0);
	RIG_RUN_UNTIL(rig, smc_info(pair.client).unacknowledged == 0);
	CHECK_EQUAL(smc_info(pair.client).unsent, 0);
	CHECK_EQUAL(smc_info(pair.server).readable, 0);
}

/* The kernel's own timer could send corked bytes at any moment; the rig's only in a turn. */
static void check_held(struct rpcdp_smc *socket, size_t count)
{
	if (smc_has_rings())
		CHECK_EQUAL(smc_info(socket).unsent, count);
}

SMC_TEST(corked_bytes_wait_but_not_for_ever)
{
	struct pair pair = smc_pair(rig, "");

	smc_say(pair.client, "more", MSG_MORE);
	check_held(pair.client, 4);
	smc_say(pair.client, "!", 0);
	check_held(pair.client, 0);
	smc_await_bytes(rig, pair.server, 5);
	smc_set(pair.server, RPCDP_SMC_CORK, true);
	smc_say(pair.server, "one", 0);
	smc_say(pair.server, "two", 0);
	check_held(pair.server, 6);
	smc_set(pair.server, RPCDP_SMC_CORK, false);
	check_held(pair.server, 0);
	smc_await_bytes(rig, pair.client, 6);
	smc_set(pair.server, RPCDP_SMC_CORK, true);
	smc_say(pair.server, "left", 0);
	smc_await_bytes(rig, pair.client, 10);
	smc_hear(rig, pair.client, "onetwoleft", 0);
}

SMC_TEST(with_no_delay_small_writes_do_not_gather)
{
	struct pair pair = smc_pair(rig, "");

	smc_say(pair.client, "a", 0);
	smc_say(pair.client, "b", 0);
	check_held(pair.client, smc_mode() == RPCDP_SMC_RDMA);
	smc_await_bytes(rig, pair.server, 2);
	smc_set(pair.server, RPCDP_SMC_NO_DELAY, true);
	smc_say(pair.server, "a", 0);
	smc_say(pair.server, "b", 0);
	check_held(pair.server, 0);
	smc_await_bytes(rig, pair.client, 2);
}

SMC_TEST(a_deferred_accept_waits_for_bytes_or_for_its_time)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *client = smc_dial(rig, listener, "");

	smc_set(listener, RPCDP_SMC_DEFER_ACCEPT, 2 * RIG_PATIENCE_NS);
	CHECK_EQUAL(smc_await(rig, client), 0);
	rig_run_for(rig, 5);
	CHECK_EQUAL(smc_events_of(listener), 0);
	smc_say(client, "now", 0);
	CHECK_EQUAL(smc_try_to_hear(smc_meet(rig, listener, client).server, 0), 3);
	smc_set(listener, RPCDP_SMC_DEFER_ACCEPT, MOMENT_NS);
	smc_exchange(rig, smc_join(rig, listener, ""));
	CHECK_EQUAL(rpcdp_smc_set(client, RPCDP_SMC_DEFER_ACCEPT, 1), -EISCONN);
}

SMC_TEST(each_end_chooses_its_receive_buffer)
{
	struct rpcdp_smc *listener = smc_listen(rig, "");
	struct pair pair;

	smc_set(listener, RPCDP_SMC_RECEIVE_BUFFER, 100000);
	pair = smc_join(rig, listener, "stream_buffer=70000");
	CHECK(smc_info(pair.server).receive_buffer >= 100000);
	CHECK(smc_info(pair.client).receive_buffer >= 70000);
	CHECK_EQUAL(rpcdp_smc_set(pair.client, RPCDP_SMC_RECEIVE_BUFFER, MIB), -EISCONN);
	if (!smc_has_rings())
		return;
	pair = smc_join(rig, listener, "stream_buffer=1");
	CHECK_EQUAL(smc_info(pair.client).receive_buffer, 16 * KIB);
	CHECK_EQUAL(smc_info(pair.client).send_buffer, 128 * KIB);
	CHECK_EQUAL(smc_info(pair.server).receive_buffer, 128 * KIB);
	CHECK_EQUAL(smc_info(pair.server).send_buffer, 16 * KIB);
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, MIB);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, MIB);
}

SMC_TEST(an_urgent_byte_is_read_apart_and_leaves_a_mark)
{
	struct pair pair = smc_pair(rig, "");

	for (unsigned int round = 0; round < 2; round++) {
		CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_OOB), -EINVAL);
		smc_say(pair.client, "before!", MSG_OOB);
		smc_say(pair.client, "after", 0);
		smc_await_event(rig, pair.server, POLLPRI);
		CHECK(!smc_info(pair.server).at_mark);
		smc_hear(rig, pair.server, "!", MSG_OOB | MSG_PEEK);
		smc_hear(rig, pair.server, "!", MSG_OOB);
		CHECK(!(smc_events_of(pair.server) & POLLPRI));
		CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_OOB), -EINVAL);
		smc_hear(rig, pair.server, "before", 0);
		CHECK(smc_info(pair.server).at_mark);
		smc_hear(rig, pair.server, "after", 0);
		CHECK(!smc_info(pair.server).at_mark);
	}
}

SMC_TEST(an_urgent_byte_can_be_read_at_the_mark_but_not_past_it)
{
	struct pair pair = smc_pair(rig, "");
	char got[6];

	smc_allow_waiting(rig);
	smc_say(pair.client, "one!", MSG_OOB);
	smc_say(pair.client, "two", 0);
	smc_await_event(rig, pair.server, POLLPRI);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 6, MSG_WAITALL, RIG_PATIENCE_NS), 3);
	smc_hear(rig, pair.server, "!", MSG_OOB);
	smc_hear(rig, pair.server, "two", 0);
	smc_say(pair.client, "?", MSG_OOB);
	smc_say(pair.client, "three", 0);
	smc_hear(rig, pair.server, "three", 0);
	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_OOB), -EINVAL);
}

SMC_TEST(an_inline_urgent_byte_comes_after_the_mark)
{
	struct pair pair = smc_pair(rig, "");

	smc_set(pair.server, RPCDP_SMC_URGENT_INLINE, true);
	smc_say(pair.client, "before!", MSG_OOB);
	smc_await_event(rig, pair.server, POLLPRI);
	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_OOB), -EINVAL);
	smc_hear(rig, pair.server, "before", 0);
	CHECK(smc_info(pair.server).at_mark);
	smc_hear(rig, pair.server, "!", 0);
	CHECK(!smc_info(pair.server).at_mark);
	smc_exchange(rig, pair);
}

/* A TCP whose buffer is full does not take the byte, and so has nothing to announce. */
SMC_RING_TEST(an_urgent_byte_that_finds_no_room_is_pending)
{
	struct pair pair = smc_small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};

	load_fill(rig, &load);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, "!", 1, MSG_OOB, 0), -EAGAIN);
	RIG_RUN_UNTIL(rig, smc_try_to_hear(pair.server, MSG_OOB) == -EAGAIN);
	load_run(rig, &load, 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_send(pair.client, "!", 1, MSG_OOB, 0) == 1);
	smc_hear(rig, pair.server, "!", MSG_OOB);
	load_run(rig, &load, 100 * KIB);
	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_OOB), -EINVAL);
}

SMC_TEST(bytes_behind_an_urgent_one_arrive_after_a_close)
{
	struct pair pair = smc_pair(rig, "");

	smc_say(pair.client, "before!", MSG_OOB);
	smc_say(pair.client, "after", 0);
	rpcdp_smc_close(pair.client);
	smc_await_event(rig, pair.server, POLLPRI);
	smc_hear(rig, pair.server, "before", 0);
	smc_hear(rig, pair.server, "after", 0);
	CHECK_EQUAL(smc_next_result(rig, pair.server, 0), 0);
}
