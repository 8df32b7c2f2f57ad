/* SPDX-License-Identifier: BSD-3-Clause */

/* An RDS node against a scripted peer, on every carrier. */

#include "unit/rds_script.h"

static int send_to_script(const struct script *script, uint16_t port, size_t length)
{
	const struct rpcdp_rds_address to = rds_address(script->host, port);

	return rpcdp_rds_send(script->socket, &to, noise(length), length, 0);
}

static struct rds_header expect_datagram(struct script *script, uint32_t length, bool again)
{
	struct script_message message = script_next_for(script, SCRIPT_PORT);

	CHECK_EQUAL(message.header.datagram.length, length);
	CHECK_EQUAL(message.header.datagram.source_port, script->socket->local.port);
	CHECK_EQUAL(message.header.flags & RDS_RETRANSMITTED, again ? RDS_RETRANSMITTED : 0);
	CHECK(memcmp(message.data, noise(length), length) == 0);
	return message.header;
}

/* Afterwards the node has seen all that went before. */
static void say_and_expect(struct script *script, uint64_t sequence, uint8_t flags)
{
	script_say(script, sequence, 20, flags);
	CHECK_EQUAL(rds_expect(script->rig, script->socket, 20, sequence).sequence, sequence);
}

RDS_TEST(gaps_are_legal_and_an_old_number_is_dropped_only_when_marked)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));

	say_and_expect(script, 5, 0);
	say_and_expect(script, 1000, RDS_RETRANSMITTED);
	script_close(script);
	script = script_connect(rig, LOW, script->socket);
	script_say(script, 5, 20, RDS_RETRANSMITTED);
	script_say(script, 999, 0, RDS_RETRANSMITTED);
	script_say(script, 1000, 9000, RDS_RETRANSMITTED);
	say_and_expect(script, 1001, RDS_RETRANSMITTED);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_old_sequence), 3);
	say_and_expect(script, 1, 0);
	say_and_expect(script, 2, RDS_RETRANSMITTED);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_peer_restarts), 1);
	script_close(script);
}

static void send_probe(struct script *script, uint64_t sequence, uint32_t generation)
{
	struct rds_header probe = {.datagram = {sequence, 0, RDS_PROBE_PORT, RDS_PING_PORT, {0}},
				   .flags = RDS_RETRANSMITTED};

	rds_extensions_put(&probe.datagram,
			   &(struct rds_extensions){.paths = 8, .generation = generation});
	script_send(script, probe, "");
}

RDS_TEST(a_new_generation_starts_the_numbering_again)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));

	send_probe(script, 1, 77);
	say_and_expect(script, 100, 0);
	send_probe(script, 1, 77);
	script_say(script, 2, 1, RDS_RETRANSMITTED);
	send_probe(script, 1, 78);
	say_and_expect(script, 2, RDS_RETRANSMITTED);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_peer_restarts), 1);
	script_close(script);
}

RDS_TEST(an_acknowledgement_rides_along_or_comes_on_request)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));
	struct rds_header header;

	script->sums = true;
	say_and_expect(script, 7, 0);
	CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, 10000), 0);
	CHECK_EQUAL(expect_datagram(script, 10000, false).ack, 7);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_acks_sent), 0);
	script_say(script, 9, 9000, RDS_ACK_REQUIRED);
	do
		header = script_next(script).header;
	while (header.ack == 7);
	CHECK_EQUAL(header.ack, 9);
	script_close(script);
}

RDS_TEST(only_what_was_not_acknowledged_is_sent_again_and_marked)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));
	uint64_t sequences[3];

	script->sums = true;
	say_and_expect(script, 1, 0);
	for (uint32_t i = 0; i < 3; i++) {
		CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, 5000 * i), 0);
		sequences[i] = expect_datagram(script, 5000 * i, false).datagram.sequence;
	}
	/* Linux's later fragments repeat the acknowledgement of the first, which may be stale. */
	script_send(script, (struct rds_header){.ack = sequences[0]}, "");
	say_and_expect(script, 2, 0);
	/* This cannot be meant, since no such datagram has gone. */
	script_send(script, (struct rds_header){.ack = sequences[2] + 1000}, "");
	say_and_expect(script, 3, 0);
	script_close(script);
	RIG_RUN_UNTIL(rig, rds_peer(script->socket, LOW)->link == NULL);
	CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, 1), 0);

	script = script_connect(rig, LOW, script->socket);
	CHECK_EQUAL(expect_datagram(script, 5000, true).datagram.sequence, sequences[1]);
	CHECK_EQUAL(expect_datagram(script, 10000, true).datagram.sequence, sequences[2]);
	expect_datagram(script, 1, false);
	script_close(script);
}

RDS_TEST(maps_go_both_ways_as_linux_lays_them_out)
{
	struct script *script = script_connect(
		rig, LOW, rds_bind_with(rig, MIDDLE, 40001, "?receive_buffer=2", NULL));
	struct port_map map = {.bytes[5000] = 2};
	struct script_message message;

	script_send_map(script, &map);
	script_say(script, 1, 3, 0);
	do
		message = script_next(script);
	while (message.header.flags != RDS_CONGESTION_MAP);
	CHECK(message.header.datagram.length == 8192 && memcmp(message.data, &map, 8192) == 0);
	CHECK_EQUAL(send_to_script(script, 40001, 1), -ENOBUFS);
	CHECK_EQUAL(send_to_script(script, 40000, 1), 0);
	CHECK_EQUAL(send_to_script(script, 40001, 1), -ENOBUFS);
	script_send_map(script, &(struct port_map){0});
	RIG_RUN_UNTIL(rig, send_to_script(script, 40001, 1) == 0);
	script_close(script);
}

RDS_RDMA_TEST(credits_are_honoured)
{
	struct script *script = script_create(rig, LOW, rds_bind(rig, MIDDLE, 0), 8);

	script_dial(script);
	for (uint32_t i = 0; i < 20; i++)
		CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, i), 0);
	CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, 50000), 0);
	/* The map and the last datagram take 2 and 13, and one credit is kept back. */
	for (unsigned int granted = 8; granted <= 2 + 20 + 13; granted += 5) {
		RIG_RUN_UNTIL(rig, script->raw->received >= granted - 1);
		rig_run_for(rig, 2);
		CHECK_EQUAL(script->raw->received, granted - 1);
		script_send(script, (struct rds_header){.credits = 5}, "");
	}
	for (uint32_t i = 0; i < 20; i++)
		expect_datagram(script, i, false);
	expect_datagram(script, 50000, false);
	script_close(script);
}

RDS_RDMA_TEST(a_card_grants_credits_and_returns_them_unasked)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));
	const struct rds_node_id own = rds_peer(script->socket, LOW)->id;
	const struct qp *qp = script->raw->qp;
	struct rds_greeting greeting;
	struct script_message message;

	CHECK(rds_greeting_get(qp->private_data, qp->private_length, &own, &greeting) == NULL);
	CHECK_EQUAL(greeting.credits == 0, (qp->capabilities & QP_PUSHES_BACK) != 0);
	for (unsigned int sent = 1; sent < 500; sent++) {
		while (greeting.credits > 0 && sent + 1 >= greeting.credits + script->credits)
			script_next(script);
		say_and_expect(script, sent, 0);
		script_poll(script, &message);
		CHECK(script->credits <= (greeting.credits > 0 ? sent + 1 : 0));
	}
	script_close(script);
}

#define OVERRUN_COUNT 400

/* Ignores the map until it is paused. NULL if the test must be skipped. */
static struct script *overrun(struct rig *rig)
{
	struct script *script = script_connect(
		rig, LOW,
		rds_bind_with(rig, MIDDLE, 0, "?receive_buffer=10k&max_overrun=64k", NULL));

	if (script->raw != NULL && !raw_can_push_back(script->raw)) {
		test_skip("without retries, only credits can hold RDS's peer back");
		script_close(script);
		return NULL;
	}
	script->sums = true;
	for (unsigned int i = 1; i <= OVERRUN_COUNT; i++)
		script_say(script, i, 4000, RDS_ACK_REQUIRED);
	RIG_RUN_UNTIL(rig, RIG_COUNTER(rig, rds_links_paused) > 0);
	return script;
}

static void check_overrun_is_bounded(struct script *script)
{
	struct script_message message;

	CHECK(script->socket->queued_bytes <= 74 * KIB + QP_BURST_MAX * 4000);
	while (script_poll(script, &message))
		CHECK(message.header.ack <= script->socket->queued_count);
}

RDS_TEST(a_peer_that_ignores_the_map_is_paused_and_loses_nothing)
{
	struct script *script = overrun(rig);

	if (script == NULL)
		return;
	rds_exchange(rig, rds_bind(rig, HIGH, 0), rds_bind(rig, MIDDLE, 0));
	rig_run_for(rig, 50);
	check_overrun_is_bounded(script);
	for (unsigned int i = 1; i <= OVERRUN_COUNT; i++)
		rds_expect(rig, script->socket, 4000, i);
	CHECK(!script_has_ended(script));
	script_close(script);
}

RDS_TEST(a_pause_that_holds_up_acknowledgements_turns_into_refusal)
{
	struct script *script = overrun(rig);
	size_t kept;

	if (script == NULL)
		return;
	CHECK_EQUAL(send_to_script(script, SCRIPT_PORT, 1), 0);
	script_send(script,
		    (struct rds_header){.ack = expect_datagram(script, 1, false).datagram.sequence},
		    "");
	rds_flush(rig, script->socket);
	check_overrun_is_bounded(script);
	kept = script->socket->queued_count;
	for (size_t i = 1; i <= kept; i++)
		rds_expect(rig, script->socket, 4000, i);
	RIG_RUN_UNTIL(rig, script_has_ended(script));
	script_close(script);

	script = script_connect(rig, LOW, script->socket);
	for (unsigned int i = 1; i <= OVERRUN_COUNT; i++)
		script_say(script, i, 4000, RDS_RETRANSMITTED);
	for (size_t i = kept + 1; i <= OVERRUN_COUNT; i++)
		rds_expect(rig, script->socket, 4000, i);
	script_close(script);
}

static void wrong_checksum(struct script *script)
{
	const struct rds_header header = script_header(script, 2, 0, 0);
	uint8_t bytes[RDS_HEADER_SIZE];

	rds_header_put(bytes, &header);
	bytes[3] ^= 1;
	script_send_bytes(script, bytes, sizeof(bytes));
}

static void too_long(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, MIB + 1, 0), noise(0), 4096);
}

static void absurdly_long(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, UINT32_MAX, 0), noise(0), 4096);
}

static void small_map(struct script *script)
{
	script_say(script, 0, 8184, RDS_CONGESTION_MAP);
}

static void empty_map(struct script *script)
{
	script_send(script, (struct rds_header){.flags = RDS_CONGESTION_MAP}, "");
}

static void overlong_extension(struct script *script)
{
	struct rds_header header = script_header(script, 2, 1, 0);

	header.datagram.extensions[0] = UINT64_C(3) << 56;
	header.datagram.extensions[1] = UINT64_C(3) << 48;
	script_send(script, header, "x");
}

static void short_header(struct script *script)
{
	script_send_bytes(script, noise(0), RDS_HEADER_SIZE - 1);
}

static void short_fragment(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, 9000, 0), noise(0), 4095);
}

static void surplus_bytes(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, 10, 0), noise(0), 11);
}

static void long_last_fragment(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, 5000, 0), noise(0), 4096);
	script_send_fragment(script, script_header(script, 2, 5000, 0), noise(0), 4096);
}

static void foreign_fragment(struct script *script)
{
	script_send_fragment(script, script_header(script, 2, 8192, 0), noise(0), 4096);
	script_send_fragment(script, script_header(script, 3, 8192, 0), noise(0), 4096);
}

RDS_TEST(a_malformed_message_costs_its_link_and_is_counted_by_cause)
{
	const struct counters *counters = &rig->worker->counters;
	const struct {
		void (*commit)(struct script *script);
		const gauge_t *counter;
		bool needs_sends;
	} faults[] = {
		{wrong_checksum, &counters->rds_dropped_bad_checksum, false},
		{too_long, &counters->rds_dropped_bad_header, false},
		{absurdly_long, &counters->rds_dropped_bad_header, false},
		{small_map, &counters->rds_dropped_bad_map, false},
		{empty_map, &counters->rds_dropped_bad_map, false},
		{overlong_extension, &counters->rds_dropped_bad_extension, false},
		{short_header, &counters->rds_dropped_bad_header, true},
		{short_fragment, &counters->rds_dropped_bad_fragment, true},
		{surplus_bytes, &counters->rds_dropped_bad_fragment, true},
		{long_last_fragment, &counters->rds_dropped_bad_fragment, true},
		{foreign_fragment, &counters->rds_dropped_bad_fragment, true},
	};
	struct rpcdp_rds *socket = rds_bind(rig, MIDDLE, 0), *bystander = rds_bind(rig, HIGH, 0);

	rds_exchange(rig, socket, bystander);
	for (size_t i = 0; i < RTE_DIM(faults); i++) {
		uint64_t before = gauge_get(faults[i].counter);
		struct script *script;

		if (faults[i].needs_sends && strcmp(driver, "tcp") == 0)
			continue;
		script = script_connect(rig, LOW, socket);
		script_say(script, 1, 10, 0);
		faults[i].commit(script);
		script_say(script, 4, 10, 0);
		RIG_RUN_UNTIL(rig, script_has_ended(script));
		CHECK_EQUAL(gauge_get(faults[i].counter), before + 1);
		script_close(script);
		rds_expect(rig, socket, 10, 1);
		rds_exchange(rig, bystander, socket);
	}
	CHECK_EQUAL(rds_peer(socket, HIGH)->links_made, 1);
}

RDS_TEST(a_link_that_ends_within_a_datagram_delivers_none_of_it)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, MIDDLE, 0));

	script_send_fragment(script, script_header(script, 1, 100000, 0), noise(1), 4096);
	rig_run_for(rig, 5);
	script_close(script);
	script = script_connect(rig, LOW, script->socket);
	script_say(script, 1, 100000, RDS_RETRANSMITTED);
	rds_expect(rig, script->socket, 100000, 1);
	script_close(script);
}

enum greeting_fault { TOO_SHORT, OLD_VERSION, SERVICE, OTHER_NODE, OWN_ADDRESS, GREETING_FAULTS };

static void spoil(struct qp_setup *setup, enum greeting_fault fault)
{
	size_t size = setup->private_length == RDS_GREETING_MAX ? 16 : 4;
	uint8_t *destination = setup->private_data + size, *common = destination + size;

	if (fault == TOO_SHORT)
		setup->private_length = 8;
	common[1] -= fault == OLD_VERSION;
	common[4] += fault == SERVICE;
	destination[3] += fault == OTHER_NODE;
	if (fault == OWN_ADDRESS)
		memcpy(setup->private_data, destination, size);
}

RDS_RDMA_TEST(a_bad_greeting_is_refused_and_counted)
{
	struct rpcdp_rds *socket = rds_bind(rig, MIDDLE, 0);
	const struct counters *counters = &rig->rpcdp->control.counters;

	for (enum greeting_fault fault = 0; fault < GREETING_FAULTS; fault++) {
		struct script *script = script_create(rig, LOW, socket, 0);

		spoil(&script->raw->setup, fault);
		script_dial(script);
		CHECK_EQUAL(script->raw->error.code, -ECONNREFUSED);
		RIG_RUN_UNTIL(rig, gauge_get(&counters->handshakes_failed) == fault + 1);
		script_close(script);
	}
	CHECK_EQUAL(socket->node->peer_count, 0);
	rds_exchange(rig, rds_bind(rig, LOW, 0), socket);
}
