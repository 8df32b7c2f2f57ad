/* SPDX-License-Identifier: BSD-3-Clause */

/* What lies under stream sockets: link groups, cursors, and falling back to TCP. */

#include "unit/smc_rig.h"

static void check_group(struct pair pair, const struct dialect *dialect, unsigned int links)
{
	const struct rpcdp_smc_info ends[] = {smc_info(pair.client), smc_info(pair.server)};

	for (size_t i = 0; i < RTE_DIM(ends); i++) {
		CHECK_EQUAL(ends[i].version, dialect->version);
		CHECK_EQUAL(ends[i].release, dialect->release);
		CHECK_EQUAL(ends[i].links, links);
		CHECK(ends[i].fallback_reason == NULL);
	}
}

static void make_contacts(struct rig *rig, const struct dialect *dialect, unsigned int links)
{
	const char *options = smc_options(dialect, links);
	uint64_t made = RIG_COUNTER(rig, smc_links_made);
	struct pair first = smc_pair(rig, options);

	check_group(first, dialect, links);
	for (unsigned int i = 0; i < 3; i++) {
		struct pair later;

		/* A key must work on a link that has had nothing to do since it was made. */
		rig_run_for(rig, 2);
		later = smc_join(rig, first.listener, options);
		check_group(later, dialect, links);
		CHECK(later.client->buffer->group == first.client->buffer->group);
		CHECK(later.server->buffer->group == first.server->buffer->group);
		smc_exchange(rig, later);
		smc_exchange(rig, first);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_lost), 0);
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_made) - made, 2 * links);
}

SMC_RDMA_TEST(later_contacts_share_the_first_ones_links_in_each_version)
{
	for (const struct dialect *dialect = dialects; dialect < dialects + DIALECTS; dialect++) {
		make_contacts(rig, dialect, 1);
		make_contacts(rig, dialect, 2);
	}
}

SMC_RDMA_TEST(the_lower_release_is_agreed)
{
	const char *low = dialects[V2_0].options, *high = dialects[V2_1].options;

	check_group(smc_join(rig, smc_listen(rig, low), high), &dialects[V2_0], 1);
	check_group(smc_join(rig, smc_listen(rig, high), low), &dialects[V2_0], 1);
}

SMC_RDMA_TEST(a_second_address_at_either_end_makes_a_second_link)
{
	for (const struct dialect *dialect = dialects; dialect < dialects + DIALECTS; dialect++) {
		for (unsigned int own = 1; own <= 2; own++) {
			struct pair pair = smc_join(rig, smc_listen(rig, smc_options(dialect, own)),
						    smc_options(dialect, 3 - own));

			check_group(pair, dialect, 2);
			smc_exchange(rig, pair);
		}
	}
}

SMC_RDMA_TEST(the_256th_connection_starts_a_second_group)
{
	const char *options = smc_text("%s&" SMALL, smc_options(&dialects[V2_1], 2));
	struct rpcdp_smc *listener = smc_listen(rig, options);
	struct pair *full = smc_join_many(rig, listener, options, CONNECTIONS_MAX), *more;

	CHECK_EQUAL(smc_group_count(rig), 2);
	more = smc_join_many(rig, listener, options, 5);
	CHECK_EQUAL(smc_group_count(rig), 4);
	for (unsigned int i = 0; i < CONNECTIONS_MAX; i++) {
		smc_exchange(rig, full[i]);
		smc_exchange(rig, more[i % 5]);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_lost), 0);
}

SMC_RING_TEST(the_count_of_wraps_wraps_too)
{
	struct pair pair = smc_pair(rig, SMALL);
	struct load load = {.from = pair.client, .to = pair.server};

	CHECK_EQUAL(smc_info(pair.server).receive_buffer, SMALL_SIZE);
	load_run(rig, &load, 1001);
	while (load.sent / SMALL_SIZE < UINT16_MAX + 100)
		load_run(rig, &load, 16 * MIB);
}

static void check_on_tcp(struct rpcdp_smc *socket, enum smc_reason reason, enum smc_reason peers)
{
	struct rpcdp_smc_info info = smc_info(socket);

	CHECK_EQUAL(info.mode, RPCDP_SMC_TCP);
	CHECK_SAYS(info.fallback_reason, reason_name(reason));
	CHECK_EQUAL(info.peer_diagnosis, reason == REASON_peer_declined ? reason_code(peers) : 0);
}

static void check_fallback(struct rig *rig, struct rpcdp_smc *listener, struct rpcdp_smc *client,
			   enum smc_reason servers, enum smc_reason clients)
{
	struct pair pair = {listener, client, smc_accept(rig, listener)};

	CHECK_EQUAL(smc_await(rig, client), 0);
	check_on_tcp(pair.server, servers, clients);
	check_on_tcp(client, clients, servers);
	smc_exchange(rig, pair);
}

static void fall_back(struct rig *rig, const char *listening, const char *dialling,
		      enum smc_reason servers, enum smc_reason clients)
{
	struct rpcdp_smc *listener = smc_listen(rig, listening);

	check_fallback(rig, listener, smc_dial(rig, listener, dialling), servers, clients);
}

SMC_RING_TEST(either_end_can_force_tcp)
{
	struct pair pair = {.listener = smc_listen(rig, "")};

	pair.client = smc_dial(rig, pair.listener, "force_tcp=on");
	pair.server = smc_accept(rig, pair.listener);
	CHECK_EQUAL(smc_await(rig, pair.client), 0);
	check_on_tcp(pair.client, REASON_forced_tcp, REASON_NONE);
	/* Which, depends on the privilege to look for the TCP option. */
	CHECK(pair.server->reason == REASON_peer_not_smc ||
	      pair.server->reason == REASON_no_tcp_option);
	smc_exchange(rig, pair);
	fall_back(rig, "force_tcp=on", "", REASON_forced_tcp,
		  smc_mode() == RPCDP_SMC_RDMA ? pair.server->reason : REASON_peer_not_smc);
}

SMC_RDMA_TEST(ends_that_disagree_stay_on_tcp)
{
	struct rpcdp_smc *rdma = smc_listen(rig, "");
	struct rpcdp_smc *shm = smc_listen_at(rig, "smc+shm://127.0.0.1:0", 1);

	fall_back(rig, "ueid=ONE", "ueid=OTHER", REASON_eid_mismatch, REASON_peer_declined);
	fall_back(rig, "ueid=ONE", "", REASON_version_mismatch, REASON_peer_declined);
	fall_back(rig, "", "ueid=ONE", REASON_version_mismatch, REASON_peer_declined);
	check_fallback(rig, shm, smc_dial(rig, shm, ""), REASON_mode_mismatch,
		       REASON_peer_declined);
	check_fallback(rig, rdma,
		       smc_dial_at(rig, smc_text("smc+shm://127.0.0.1:%u", smc_port(rdma))),
		       REASON_mode_mismatch, REASON_peer_declined);
}

SMC_RDMA_TEST(an_end_without_a_device_stays_on_tcp)
{
	for (const struct dialect *dialect = dialects; dialect < dialects + DIALECTS; dialect++) {
		const char *without = smc_text("%s&local=127.0.0.1", dialect->options);

		fall_back(rig, without, dialect->options, REASON_no_device, REASON_peer_declined);
		fall_back(rig, dialect->options, without, REASON_peer_declined, REASON_no_device);
	}
}

SMC_RING_TEST(too_many_handshakes_stay_on_tcp_while_they_are_limited)
{
	struct rpcdp_smc *listener = smc_listen(rig, "max_queued_handshakes=0");

	smc_join(rig, listener, "");
	rpcdp_smc_limit_handshakes(rig->rpcdp, true);
	check_fallback(rig, listener, smc_dial(rig, listener, ""), REASON_too_many_handshakes,
		       REASON_peer_declined);
	rpcdp_smc_limit_handshakes(rig->rpcdp, false);
	smc_join(rig, listener, "");
}

enum lie { WROTE_TOO_MUCH, WENT_BACK, OFFSET_OUTSIDE, READ_TOO_MUCH, LIES };

/* Has @socket report a cursor that cannot be, with no bytes behind it. */
static void tell(struct rpcdp_smc *socket, enum lie lie)
{
	const uint64_t positions[LIES] = {SMALL_SIZE + 1, -2 * SMALL_SIZE, SMALL_SIZE, 0};
	struct flow *flow = &socket->flow, honest = *flow;

	flow->announced = flow->uncorked = flow->written = positions[lie];
	flow->out_shift += lie == OFFSET_OUTSIDE;
	flow->consumed += lie == READ_TOO_MUCH;
	flow->update_forced = true;
	if (socket->mode == RPCDP_SMC_RDMA)
		socket->buffer->posted = flow->written;
	socket->path->push(socket);
	*flow = honest;
	if (socket->mode == RPCDP_SMC_RDMA)
		socket->buffer->posted = 0;
}

SMC_RING_TEST(a_cursor_out_of_range_aborts_only_its_connection)
{
	struct pair bystander = smc_pair(rig, SMALL);

	for (unsigned int round = 0; round < 2 * LIES; round++) {
		struct pair pair = smc_join(rig, bystander.listener, SMALL);
		struct rpcdp_smc *liar = round < LIES ? pair.client : pair.server;
		struct rpcdp_smc *victim = round < LIES ? pair.server : pair.client;

		tell(liar, round % LIES);
		CHECK_EQUAL(smc_next_result(rig, victim, 0), -EPROTO);
		CHECK_EQUAL(smc_next_result(rig, liar, 0), -ECONNRESET);
		CHECK_EQUAL(RIG_COUNTER(rig, smc_bad_cursors), round + 1);
		rpcdp_smc_close(liar);
		rpcdp_smc_close(victim);
		smc_exchange(rig, bystander);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_lost), 0);
}
