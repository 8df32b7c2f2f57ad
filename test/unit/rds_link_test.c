/* SPDX-License-Identifier: BSD-3-Clause */

/* Two RDS nodes, as their link comes and goes. */

#include "unit/rds_rig.h"

RDS_TEST(both_ends_may_send_first_at_once)
{
	for (unsigned int round = 0; round < 16; round++) {
		struct rpcdp_rds *ends[] = {rds_bind(rig, LOW, 0), rds_bind(rig, HIGH, 0)};
		struct rpcdp_rds *early = ends[round % 2], *late = ends[1 - round % 2];

		rds_put(rig, early, late, 50000, 1);
		for (unsigned int turn = 0; turn < round / 2; turn++)
			rig_turn(rig);
		rds_put(rig, late, early, 50000, 2);
		rds_expect(rig, late, 50000, 1);
		rds_expect(rig, early, 50000, 2);
		rds_exchange(rig, early, late);
		rds_flush(rig, early);
		rds_flush(rig, late);
		RIG_RUN_UNTIL(rig, rpcdp_conn_count(rig->rpcdp) == 2);
		rpcdp_rds_close(early);
		rpcdp_rds_close(late);
		RIG_RUN_UNTIL(rig, rpcdp_conn_count(rig->rpcdp) == 0);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, rds_received), 16 * 4);
}

/* One direction of a verified load. */
struct flow {
	struct rpcdp_rds *from, *to;
	uint64_t sent, received;
};

static size_t size_of(uint64_t index)
{
	static const size_t limits[] = {1, 64, 64, 64, 600, 5000, 20000, 70000};
	uint64_t hash = index * UINT64_C(0x9e3779b97f4a7c15) >> 24;

	return index % 500 == 499 ? MIB : hash / 8 % limits[hash % 8];
}

static void flow_send(struct flow *flow)
{
	for (uint64_t left = random_below(8); left > 0 && flow->sent - flow->received < 64; left--)
		flow->sent += rds_try(flow->from, flow->to, size_of(flow->sent), flow->sent) == 0;
}

/* True once all has arrived. */
static bool flow_receive(struct rig *rig, struct flow *flow)
{
	for (; !rds_is_empty(flow->to); flow->received++)
		rds_expect(rig, flow->to, size_of(flow->received), flow->received);
	return flow->received == flow->sent;
}

/* Receivers read in one step of @laziness. */
static uint64_t flows_step(struct rig *rig, struct flow flows[2], unsigned int laziness)
{
	for (unsigned int i = 0; i < 2; i++) {
		if (random_below(laziness) == 0)
			flow_receive(rig, &flows[i]);
		flow_send(&flows[i]);
	}
	return RTE_MIN(flows[0].received, flows[1].received);
}

static void cut_under_load(struct rig *rig, unsigned int cuts, const char *options,
			   unsigned int laziness)
{
	struct rpcdp_rds *low = rds_bind_with(rig, LOW, 0, options, NULL);
	struct rpcdp_rds *high = rds_bind_with(rig, HIGH, 0, options, NULL);
	struct flow flows[] = {{.from = low, .to = high}, {.from = high, .to = low}};

	for (unsigned int cut = 0; cut < cuts; cut++) {
		uint64_t goal = flows_step(rig, flows, laziness) + 1 + random_below(60);

		RIG_RUN_UNTIL(rig, flows_step(rig, flows, laziness) >= goal);
		if (random_below(2))
			rds_cut(rig, low, HIGH);
		else
			rds_cut(rig, high, LOW);
	}
	RIG_RUN_UNTIL(rig, flow_receive(rig, &flows[0]) + flow_receive(rig, &flows[1]) == 2);
	rds_exchange(rig, low, high);
	rds_flush(rig, low);
	rds_flush(rig, high);
	CHECK(RIG_COUNTER(rig, rds_links_made) > cuts);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_peer_restarts), 0);
}

RDS_TEST(a_hundred_cuts_lose_double_and_reorder_nothing)
{
	cut_under_load(rig, 100, "", 1);
	CHECK(RIG_COUNTER(rig, rds_retransmitted) > 0);
	CHECK(RIG_COUNTER(rig, rds_dropped_old_sequence) > 0);
}

RDS_TEST(cuts_between_congested_ports_lose_nothing_either)
{
	cut_under_load(rig, 30, "?receive_buffer=8k&send_buffer=256k&max_overrun=64k", 20);
	CHECK(RIG_COUNTER(rig, rds_sends_congested) > 0);
}

static bool is_gone(const struct rig *rig, enum host host)
{
	struct rpcdp_rds_address address = rds_address(host, 0);
	struct resident *resident;

	LIST_FOREACH(resident, &rig->worker->residents, in_worker)
		if (node_id_is(&node_of(resident)->id, address.node))
			return false;
	return true;
}

RDS_TEST(a_restarted_peer_is_no_duplicate_and_gets_what_waited)
{
	struct rpcdp_rds *stays = rds_bind(rig, MIDDLE, 0);

	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct rpcdp_rds *restarts = rds_bind(rig, host, 4000);
		const struct rpcdp_rds_address address = rds_address(host, 4000);

		for (unsigned int life = 0; life < 3; life++) {
			rds_exchange(rig, restarts, stays);
			rds_flush(rig, stays);
			rds_flush(rig, restarts);
			rpcdp_rds_close(restarts);
			RIG_RUN_UNTIL(rig, is_gone(rig, host));
			CHECK_EQUAL(rpcdp_rds_send(stays, &address, noise(life), 100, 0), 0);
			rig_run_for(rig, 5 * life);
			restarts = rds_bind(rig, host, 4000);
			rds_expect(rig, restarts, 100, life);
		}
	}
}

RDS_TEST(an_unreachable_node_is_reported_and_tried_until_it_comes)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *from =
		rds_bind_with(rig, HIGH, 0, "?reconnect_timeout=10ms", &watcher->events);
	const struct rpcdp_rds_address to = rds_address(LOW, 4000), node = rds_address(LOW, 0);

	CHECK_EQUAL(rpcdp_rds_send(from, &to, noise(1), 100, 0), 0);
	RIG_RUN_UNTIL(rig, watcher->unreachable >= 2);
	CHECK(rds_same_address(&watcher->missing, &node));
	CHECK_EQUAL(watcher->cause.code, -ECONNREFUSED);
	rds_expect(rig, rds_bind(rig, LOW, 4000), 100, 1);
}

RDS_TEST(a_peer_that_breaks_every_link_is_unreachable_too)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *from =
		rds_bind_with(rig, LOW, 0, "?reconnect_timeout=10ms", &watcher->events);
	struct rpcdp_rds *to = rds_bind_with(rig, HIGH, 0, "?max_datagram=8k", NULL);

	rds_put(rig, from, to, 8 * KIB + 1, 0);
	RIG_RUN_UNTIL(rig, watcher->unreachable > 0 && rpcdp_rds_cancel(from, NULL) == 1);
	rds_exchange(rig, from, to);
}

RDS_TEST(dialling_stops_when_what_waits_is_cancelled)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *from =
		rds_bind_with(rig, LOW, 0, "?reconnect_timeout=10ms", &watcher->events);
	const struct rpcdp_rds_address to = rds_address(HIGH, 4000);
	const struct rds_peer *peer;

	CHECK_EQUAL(rpcdp_rds_send(from, &to, noise(1), 100, 0), 0);
	RIG_RUN_UNTIL(rig, watcher->unreachable > 0);
	CHECK_EQUAL(rpcdp_rds_cancel(from, &to), 1);
	peer = rds_peer(from, HIGH);
	RIG_RUN_UNTIL(rig, peer->dialling == NULL && !peer->redial.running);
	CHECK_EQUAL(from->node->outbox_bytes, 0);
}

RDS_TEST(reaching_a_node_makes_the_link_and_says_so)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *from = rds_bind_with(rig, HIGH, 0, "", &watcher->events);
	struct rpcdp_rds *to = rds_bind(rig, LOW, 0);

	CHECK_EQUAL(rpcdp_rds_reach(from, rpcdp_rds_local(from), 0), 0);
	CHECK_EQUAL(rpcdp_rds_reach(from, rpcdp_rds_local(to), 0), -EAGAIN);
	RIG_RUN_UNTIL(rig, watcher->writable > 0);
	CHECK_EQUAL(rpcdp_rds_reach(from, rpcdp_rds_local(to), 0), 0);
	CHECK(rds_is_empty(to));
}

RDS_TEST(what_a_nodes_last_socket_sent_is_still_delivered)
{
	struct rpcdp_rds *to = rds_bind(rig, MIDDLE, 0);

	rig->rpcdp->settings.drain_timeout = RIG_PATIENCE_NS;
	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct rpcdp_rds *from = rds_bind(rig, host, 0);

		for (unsigned int i = 0; i < 20; i++)
			rds_put(rig, from, to, 10000 * i, i);
		rds_close_soon(rig, from);
		for (unsigned int i = 0; i < 20; i++)
			rds_expect(rig, to, 10000 * i, i);
		RIG_RUN_UNTIL(rig, is_gone(rig, host));
	}
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_undeliverable), 0);
}

RDS_SOFT_TEST(closing_a_nodes_last_socket_waits_for_delivery)
{
	struct rpcdp_rds *to = rds_bind(rig, HIGH, 0), *from;

	rig->rpcdp->settings.drain_timeout = RIG_PATIENCE_NS;
	from = rds_bind(rig, LOW, 0);
	rds_exchange(rig, from, to);
	for (unsigned int i = 0; i < 3; i++)
		rds_put(rig, from, to, MIB, i);
	rpcdp_rds_close(from);
	CHECK_EQUAL(to->queued_count, 3);
}

RDS_TEST(a_node_without_sockets_gives_up_at_its_deadline)
{
	const struct rpcdp_rds_address to = rds_address(HIGH, 4000);
	struct rpcdp_rds *from;

	rig->rpcdp->settings.drain_timeout = 20 * RPCDP_NS_PER_MS;
	from = rds_bind(rig, LOW, 0);
	CHECK_EQUAL(rpcdp_rds_send(from, &to, noise(0), 100, 0), 0);
	rds_close_soon(rig, from);
	RIG_RUN_UNTIL(rig, is_gone(rig, LOW));
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_undeliverable), 1);
}

/* These two also give their rig a turn. */
static bool has_drained(struct rig *other)
{
	rig_turn(other);
	return rpcdp_conn_count(other->rpcdp) == 0;
}

static bool has_arrived(struct rig *other, uint64_t count)
{
	rig_turn(other);
	return RIG_COUNTER(other, rds_received) == count;
}

RDS_TEST(a_drain_delivers_what_is_queued_and_refuses_the_rest)
{
	struct rig *leaving = rig_create(driver, NULL);
	struct rpcdp_rds *to = rds_bind(rig, HIGH, 0), *from;
	struct rpcdp_error error;

	leaving->rpcdp->settings = rig->rpcdp->settings;
	from = rds_bind(leaving, LOW, 0);
	rds_put(leaving, from, to, 1, 0);
	RIG_RUN_UNTIL(leaving, has_arrived(rig, 1));
	for (unsigned int i = 1; i < 20; i++)
		rds_put(leaving, from, to, 1 + 10000 * i, i);
	rpcdp_drain(leaving->rpcdp);
	RIG_RUN_UNTIL(rig, has_drained(leaving));
	for (unsigned int i = 0; i < 20; i++)
		rds_expect(rig, to, 1 + 10000 * i, i);
	CHECK_EQUAL(rds_try(from, to, 1, 0), -ESHUTDOWN);
	CHECK(rpcdp_rds_bind(leaving->worker, rds_url(LOW, 0, ""), NULL, &error) == NULL);
	CHECK_EQUAL(error.code, -ESHUTDOWN);
	CHECK_EQUAL(RIG_COUNTER(leaving, rds_dropped_undeliverable), 0);
	rpcdp_destroy(leaving->rpcdp);
}
