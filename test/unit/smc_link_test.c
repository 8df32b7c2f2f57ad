/* SPDX-License-Identifier: BSD-3-Clause */

/* What lies under stream sockets: handshakes, link groups, and links that come and go. */

#include <dirent.h>

#include "unit/smc_rig.h"

#define SMALL "stream_buffer=16KiB"
#define SMALL_SIZE (16 * KIB)

static const struct dialect {
	const char *options;
	unsigned int version, release;
} dialects[] = {{"assume_smc=off", 1, 0}, {"ueid=UNIT&smc_release=0", 2, 0}, {"ueid=UNIT", 2, 1}};

#define FOR_EACH_DIALECT(dialect)                                                                  \
	for (const struct dialect *(dialect) = dialects; (dialect) < dialects + RTE_DIM(dialects); \
	     (dialect)++)

static const char *options_for(const struct dialect *dialect, unsigned int addresses)
{
	return smc_text("%s&%s", dialect->options, smc_local(addresses));
}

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
	const char *options = options_for(dialect, links);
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
	FOR_EACH_DIALECT(dialect)
	{
		make_contacts(rig, dialect, 1);
		make_contacts(rig, dialect, 2);
	}
}

SMC_RDMA_TEST(the_lower_release_is_agreed)
{
	const char *low = dialects[1].options, *high = dialects[2].options;

	check_group(smc_join(rig, smc_listen(rig, low), high), &dialects[1], 1);
	check_group(smc_join(rig, smc_listen(rig, high), low), &dialects[1], 1);
}

SMC_RDMA_TEST(a_second_address_at_either_end_makes_a_second_link)
{
	FOR_EACH_DIALECT(dialect)
	{
		for (unsigned int own = 1; own <= 2; own++) {
			struct pair pair = smc_join(rig, smc_listen(rig, options_for(dialect, own)),
						    options_for(dialect, 3 - own));

			check_group(pair, dialect, 2);
			smc_exchange(rig, pair);
		}
	}
}

/* False while the client does not know its own port. */
static bool pair_off(struct pair *pairs, unsigned int count, struct rpcdp_smc *server)
{
	uint16_t port = name_of((struct sockaddr *)&server->remote_name).port;

	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		if (pair->server == NULL && smc_port(pair->client) == port) {
			pair->server = server;
			return true;
		}
	}
	return false;
}

/* Dials all at once, and pairs the ends by their ports. */
static struct pair *join_many(struct rig *rig, struct rpcdp_smc *listener, const char *options,
			      unsigned int count)
{
	struct pair *pairs = test_alloc(count * sizeof(*pairs));

	for (unsigned int i = 0; i < count; i++)
		pairs[i] = (struct pair){listener, smc_dial(rig, listener, options), NULL};
	for (unsigned int accepted = 0; accepted < count; accepted++) {
		struct rpcdp_smc *server = smc_accept(rig, listener);

		CHECK_EQUAL(smc_info(server).mode, smc_mode());
		RIG_RUN_UNTIL(rig, pair_off(pairs, count, server));
	}
	for (unsigned int i = 0; i < count; i++)
		CHECK_EQUAL(smc_await(rig, pairs[i].client), 0);
	return pairs;
}

static unsigned int group_count(struct rig *rig)
{
	const struct smc_group *group;
	unsigned int count = 0;

	LIST_FOREACH(group, &home_find(rig->worker)->groups, in_home)
		count++;
	return count;
}

SMC_RDMA_TEST(the_256th_connection_starts_a_second_group)
{
	const char *options = smc_text("%s&" SMALL, options_for(&dialects[2], 2));
	struct rpcdp_smc *listener = smc_listen(rig, options);
	struct pair *full = join_many(rig, listener, options, CONNECTIONS_MAX), *more;

	CHECK_EQUAL(group_count(rig), 2);
	more = join_many(rig, listener, options, 5);
	CHECK_EQUAL(group_count(rig), 4);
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

static struct smc_group *group_of(const struct rpcdp_smc *socket)
{
	return socket->buffer->group;
}

/* The peer is not told. */
static void cut(const struct rpcdp_smc *socket, unsigned int index)
{
	conn_break(group_of(socket)->links[index]->conn, -ECONNRESET, "the test has cut it");
}

static bool has_both_links(struct pair pair)
{
	return smc_info(pair.client).links == 2 && smc_info(pair.server).links == 2;
}

/* More than one message of version 1 lists, so that the keys for a new link take several. */
#define LOADED_PAIRS 5
#define LOADS (2 * LOADED_PAIRS)

/* Returns the least that any has received. */
static uint64_t loads_step(struct load loads[LOADS])
{
	uint64_t least = UINT64_MAX;

	for (struct load *load = loads; load < loads + LOADS; load++) {
		if (random_below(2))
			load_send(load, 1 + random_below(random_below(2) ? 100 : SMALL_SIZE));
		if (random_below(2))
			load_receive(load, 1 + random_below(SMALL_SIZE));
		least = RTE_MIN(least, load->received);
	}
	return least;
}

static void cut_under_load(struct rig *rig, const struct dialect *dialect)
{
	const char *options = smc_text("%s&" SMALL, options_for(dialect, 2));
	struct pair *pairs = join_many(rig, smc_listen(rig, options), options, LOADED_PAIRS);
	struct load loads[LOADS];

	for (size_t i = 0; i < LOADED_PAIRS; i++) {
		loads[2 * i] = (struct load){.from = pairs[i].client, .to = pairs[i].server};
		loads[2 * i + 1] = (struct load){.from = pairs[i].server, .to = pairs[i].client};
	}
	for (unsigned int cuts = 1; cuts <= 40; cuts++) {
		uint64_t goal = loads_step(loads) + random_below(4 * SMALL_SIZE);
		unsigned int index = (unsigned int)random_below(2);

		RIG_RUN_UNTIL(rig, loads_step(loads) >= goal);
		if (cuts % 3 != 0)
			cut(pairs->client, index);
		if (cuts % 3 != 1)
			cut(pairs->server, index);
		RIG_RUN_UNTIL(
			rig, (loads_step(loads), RIG_COUNTER(rig, smc_links_made) == 4 + 2 * cuts));
		CHECK(has_both_links(*pairs));
		CHECK_EQUAL(RIG_COUNTER(rig, smc_links_lost), 2 * cuts);
	}
	for (size_t i = 0; i < LOADS; i++)
		load_run(rig, &loads[i], 1);
	smc_exchange(rig, smc_join(rig, pairs->listener, options));
	CHECK(RIG_COUNTER(rig, smc_failovers) > 40);
	CHECK_EQUAL(RIG_COUNTER(rig, smc_failed), 0);
}

SMC_RDMA_TEST(a_lost_link_costs_no_byte_and_comes_back_in_version_1)
{
	cut_under_load(rig, &dialects[0]);
}

SMC_RDMA_TEST(a_lost_link_costs_no_byte_and_comes_back_in_version_2)
{
	cut_under_load(rig, &dialects[2]);
}

SMC_RDMA_TEST(a_full_group_survives_both_links_in_turn)
{
	FOR_EACH_DIALECT(dialect)
	{
		const char *options = smc_text("%s&" SMALL, options_for(dialect, 2));
		struct rpcdp_smc *listener = smc_listen(rig, options);
		struct pair *pairs = join_many(rig, listener, options, CONNECTIONS_MAX);

		for (unsigned int index = 0; index < 2; index++) {
			uint64_t made = RIG_COUNTER(rig, smc_links_made);

			cut(pairs->server, index);
			RIG_RUN_UNTIL(rig, RIG_COUNTER(rig, smc_links_made) == made + 2);
		}
		for (struct pair *pair = pairs; pair < pairs + CONNECTIONS_MAX; pair++) {
			smc_exchange(rig, *pair);
			rpcdp_smc_close(pair->client);
			rpcdp_smc_close(pair->server);
		}
		RIG_RUN_UNTIL(rig, context_bulk_memory_used(rig->rpcdp) == 0);
	}
}

static int next_result(struct rig *rig, struct rpcdp_smc *socket)
{
	uint8_t byte;
	int result;

	RIG_RUN_UNTIL(rig, (result = rpcdp_smc_receive(socket, &byte, 1, 0, 0)) != -EAGAIN);
	return result;
}

SMC_RDMA_TEST(the_last_bytes_and_the_close_survive_a_lost_link)
{
	const char *options = options_for(&dialects[2], 2);
	struct pair keeper = smc_pair(rig, options);

	for (unsigned int round = 0; round < 16; round++) {
		struct pair pair = smc_join(rig, keeper.listener, options);
		struct load load = {.from = pair.client, .to = pair.server};
		unsigned int index = pair.client->buffer->link->index;
		uint64_t made = RIG_COUNTER(rig, smc_links_made);

		load_send(&load, 50000);
		rpcdp_smc_close(pair.client);
		for (unsigned int turn = 0; turn < round / 4; turn++)
			rig_turn(rig);
		cut(round % 2 ? keeper.client : keeper.server, index);
		if (round & 2)
			rpcdp_worker_poll(rig->worker);
		load_run(rig, &load, 0);
		CHECK_EQUAL(next_result(rig, pair.server), 0);
		rpcdp_smc_close(pair.server);
		RIG_RUN_UNTIL(rig, RIG_COUNTER(rig, smc_links_made) == made + 2 &&
					   group_of(keeper.client)->buffer_count == 1 &&
					   group_of(keeper.server)->buffer_count == 1);
	}
}

/* It may connect in either mode, or be reset; but it does not hang, and spoils nothing. */
static void see_through(struct rig *rig, struct rpcdp_smc *listener, struct rpcdp_smc *client)
{
	struct rpcdp_smc *server = NULL;
	int result = smc_await(rig, client);
	uint8_t byte = 0;

	if (result == 0)
		rpcdp_smc_send(client, "x", 1, 0, 0);
	RIG_RUN_UNTIL(rig,
		      (rpcdp_smc_accept(listener, NULL, &server, 0),
		       (result = rpcdp_smc_connected(client, NULL, 0)) != 0 ||
			       (server != NULL && rpcdp_smc_receive(server, &byte, 1, 0, 0) == 1)));
	CHECK(result == 0 ? byte == 'x' : result == -ECONNRESET);
	rpcdp_smc_close(client);
	rpcdp_smc_close(server);
}

static void turn_until_work(struct rig *rig, unsigned int turns)
{
	for (unsigned int tries = 0; turns > 0 && tries < 10000; tries++)
		turns -= rig_turn(rig) > 0;
}

SMC_RDMA_TEST(a_link_may_break_at_each_step_of_a_later_contact)
{
	const char *options = smc_text("%s&handshake_timeout=60s", options_for(&dialects[2], 2));
	struct pair keeper = smc_pair(rig, options);

	for (unsigned int round = 0; round < 4 * 12; round++) {
		struct rpcdp_smc *client = smc_dial(rig, keeper.listener, options), *stray;
		uint64_t made = RIG_COUNTER(rig, smc_links_made);

		turn_until_work(rig, round / 4);
		cut(round % 2 ? keeper.client : keeper.server, round / 2 % 2);
		see_through(rig, keeper.listener, client);
		RIG_RUN_UNTIL(rig, (rpcdp_smc_accept(keeper.listener, NULL, &stray, 0) == 0
					    ? rpcdp_smc_close(stray)
					    : (void)0,
				    RIG_COUNTER(rig, smc_links_made) == made + 2 &&
					    group_of(keeper.client)->buffer_count == 1 &&
					    group_of(keeper.server)->buffer_count == 1));
		smc_exchange(rig, keeper);
	}
}

SMC_RDMA_TEST(an_accept_that_names_a_lost_link_does_not_cost_the_group)
{
	const char *options = options_for(&dialects[2], 2);
	struct pair keeper = smc_pair(rig, options), pair = keeper;
	struct smc_buffer *const *offered = &group_of(keeper.server)->buffers[1];

	pair.client = smc_dial(rig, keeper.listener, options);
	RIG_RUN_UNTIL(rig, *offered != NULL && (*offered)->socket->step == STEP_CONFIRM);
	/* The client loses the link before it reads the Accept, and TCP is faster than the card. */
	loop_unwatch(&rig->worker->loop, &pair.client->tcp);
	cut(keeper.client, (*offered)->link->index);
	while (RIG_COUNTER(rig, smc_links_lost) == 0)
		rpcdp_worker_poll(rig->worker);
	CHECK_EQUAL(socket_take_tcp(pair.client, pair.client->tcp.fd, pair.client->tcp.ready), 0);
	CHECK_EQUAL(rpcdp_smc_accept(keeper.listener, NULL, &pair.server, RIG_PATIENCE_NS), 0);
	smc_exchange(rig, pair);
	smc_exchange(rig, keeper);
	CHECK_SAYS(smc_info(pair.client).fallback_reason, "link_failed");
}

static bool is_steady(const struct rpcdp_smc *socket, unsigned int links)
{
	const struct smc_group *group = group_of(socket);

	return group->adding == NULL && group_link_count(group) == links;
}

SMC_RDMA_TEST(a_link_may_break_again_while_it_is_added)
{
	for (unsigned int round = 0; round < 4; round++) {
		const char *options = options_for(&dialects[round & 2], 2);
		struct pair pair = smc_pair(rig, options);
		struct rpcdp_smc *end = round % 2 ? pair.client : pair.server;
		struct smc_link *const *adding = &group_of(end)->adding;

		cut(end, 0);
		RIG_RUN_UNTIL(rig,
			      *adding != NULL && (*adding)->conn != NULL && (*adding)->qp != NULL);
		cut(end, 0);
		RIG_RUN_UNTIL(rig, *adding == NULL);
		smc_exchange(rig, pair);
		RIG_RUN_UNTIL(rig, is_steady(pair.client, smc_info(pair.server).links) &&
					   is_steady(pair.server, smc_info(pair.client).links));
		smc_exchange(rig, smc_join(rig, pair.listener, options));
	}
}

SMC_RDMA_TEST(losing_the_last_link_resets_and_the_next_contact_is_a_first)
{
	for (unsigned int round = 0; round < 4; round++) {
		unsigned int links = 1 + round / 2;
		const char *options = options_for(&dialects[2], links);
		struct pair pair = smc_pair(rig, options);
		struct rpcdp_smc *near = round % 2 ? pair.client : pair.server;
		struct rpcdp_smc *far = round % 2 ? pair.server : pair.client;
		struct load load = {.from = far, .to = near};
		struct rpcdp_error error;

		load_send(&load, 100);
		RIG_RUN_UNTIL(rig, smc_info(near).readable == 100);
		for (unsigned int index = 0; index < links; index++)
			cut(near, index);
		RIG_RUN_UNTIL(rig, rpcdp_smc_connected(near, &error, 0) == -ECONNRESET);
		CHECK_SAYS(error.message, "the last RDMA link");
		load_run(rig, &load, 0);
		CHECK_EQUAL(next_result(rig, near), -ECONNRESET);
		rpcdp_smc_close(near);
		CHECK_EQUAL(next_result(rig, far), -ECONNRESET);
		rpcdp_smc_close(far);
		RIG_RUN_UNTIL(rig, group_count(rig) == 2 * round);
		smc_exchange(rig, smc_join(rig, pair.listener, options));
	}
}

SMC_RDMA_TEST(a_group_that_one_end_has_lost_is_given_up_by_the_other)
{
	struct pair pair = smc_pair(rig, "");
	struct smc_group *remembered = group_of(pair.server);
	struct rpcdp_smc *client;

	cut(pair.client, 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_connected(pair.client, NULL, 0) < 0);
	client = smc_dial(rig, pair.listener, "");
	see_through(rig, pair.listener, client);
	RIG_RUN_UNTIL(rig, remembered->state == GROUP_ENDED);
	smc_exchange(rig, smc_join(rig, pair.listener, ""));
}

static unsigned int descriptor_count(void)
{
	DIR *directory = opendir("/proc/self/fd");
	unsigned int count = 0;

	CHECK(directory != NULL);
	while (readdir(directory) != NULL)
		count++;
	closedir(directory);
	return count;
}

static unsigned int peer_key_count(const struct smc_group *group)
{
	unsigned int count = 0;

	for (size_t i = 0; i < RTE_DIM(group->peer_keys); i++)
		count += group->peer_keys[i].on[0].handle != 0;
	return count;
}

/* Each way of ending, in turn. */
static void use_briefly(struct rig *rig, struct pair pair, unsigned int turn)
{
	/* Thousands of ports in TIME-WAIT would be missed by other tests. */
	setsockopt(pair.client->tcp.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
		   sizeof(struct linger));
	smc_exchange(rig, pair);
	(turn & 2 ? rpcdp_smc_abort : rpcdp_smc_close)(turn & 1 ? pair.client : pair.server);
	if (turn & 4)
		CHECK_EQUAL(next_result(rig, turn & 1 ? pair.server : pair.client),
			    turn & 2 ? -ECONNRESET : 0);
	rpcdp_smc_close(turn & 1 ? pair.server : pair.client);
}

SMC_RING_TEST(ten_thousand_short_connections_leave_nothing)
{
	struct pair keeper = smc_pair(rig, SMALL);
	unsigned int descriptors, conns = rpcdp_conn_count(rig->rpcdp);
	size_t memory = context_bulk_memory_used(rig->rpcdp);

	rig_run_for(rig, 1);
	descriptors = descriptor_count();
	for (unsigned int batch = 0; batch < 250; batch++) {
		struct pair *pairs = join_many(rig, keeper.listener, SMALL, 40);

		for (unsigned int i = 0; i < 40; i++)
			use_briefly(rig, pairs[i], i);
	}
	RIG_RUN_UNTIL(rig, rpcdp_conn_count(rig->rpcdp) == conns &&
				   context_bulk_memory_used(rig->rpcdp) == memory);
	CHECK_EQUAL(RIG_COUNTER(rig, smc_closed), 2 * 10000);
	CHECK_EQUAL(descriptor_count(), descriptors);
	if (smc_mode() == RPCDP_SMC_RDMA) {
		CHECK_EQUAL(peer_key_count(group_of(keeper.client)), 1);
		CHECK_EQUAL(peer_key_count(group_of(keeper.server)), 1);
	}
	smc_exchange(rig, keeper);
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
	FOR_EACH_DIALECT(dialect)
	{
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
		CHECK_EQUAL(next_result(rig, victim), -EPROTO);
		CHECK_EQUAL(next_result(rig, liar), -ECONNRESET);
		CHECK_EQUAL(RIG_COUNTER(rig, smc_bad_cursors), round + 1);
		rpcdp_smc_close(liar);
		rpcdp_smc_close(victim);
		smc_exchange(rig, bystander);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_lost), 0);
}

/* The client's rig and the server's take turns, until @turns have found work. False if fewer do. */
static bool shake_hands(struct rig *rigs[2], struct pair *pair, unsigned int turns)
{
	uint64_t deadline = clock_now() + RIG_PATIENCE_NS;

	for (unsigned int i = 0; turns > 0; i++) {
		CHECK(clock_now() < deadline);
		rpcdp_smc_accept(pair->listener, NULL, &pair->server, 0);
		if (pair->server != NULL && rpcdp_smc_connected(pair->client, NULL, 0) == 0)
			return false;
		turns -= rig_turn(rigs[i % 2]) > 0;
	}
	return true;
}

static bool has_noticed(struct rpcdp_smc *socket)
{
	return rpcdp_smc_poll(socket, POLLRDHUP, 0) > 0;
}

/* Whether the server has nothing left but its listener. */
static bool is_alone(struct rpcdp_smc *listener)
{
	struct rpcdp_smc *socket;

	if (rpcdp_smc_accept(listener, NULL, &socket, 0) == 0)
		rpcdp_smc_abort(socket);
	return TAILQ_NEXT(TAILQ_FIRST(&listener->home->sockets), in_home) == NULL;
}

/* False if the handshake takes fewer than @turns. */
static bool destroy_after(unsigned int turns, bool kills_server, bool is_later)
{
	const char *options = smc_mode() == RPCDP_SMC_RDMA ? options_for(&dialects[2], 2) : "";
	struct rig *rigs[] = {rig_create(smc_driver(), NULL), rig_create(smc_driver(), NULL)};
	struct pair pair = {.listener = smc_listen(rigs[1], options)};
	struct rig *survivor = rigs[!kills_server];
	bool was_early;

	for (unsigned int contact = 0; contact <= is_later; contact++) {
		rpcdp_smc_close(pair.client);
		rpcdp_smc_close(pair.server);
		pair = (struct pair){pair.listener, smc_dial(rigs[0], pair.listener, options),
				     NULL};
		was_early = shake_hands(rigs, &pair, contact < is_later ? UINT32_MAX : turns);
	}
	rpcdp_destroy(rigs[kills_server]->rpcdp);
	if (kills_server) {
		RIG_RUN_UNTIL(survivor, has_noticed(pair.client));
		rpcdp_smc_close(pair.client);
	} else {
		rpcdp_smc_close(pair.server);
		RIG_RUN_UNTIL(survivor, is_alone(pair.listener));
		rpcdp_smc_close(pair.listener);
	}
	rig_destroy(survivor);
	return was_early;
}

static void destroy_at_each_step(bool kills_server)
{
	unsigned int descriptors = 0;

	for (unsigned int is_later = 0; is_later <= (smc_mode() == RPCDP_SMC_RDMA); is_later++) {
		for (unsigned int turns = 0; destroy_after(turns, kills_server, is_later);
		     turns++) {
			/* The first listener may have loaded the program for the TCP option. */
			if (descriptors == 0)
				descriptors = descriptor_count();
			CHECK_EQUAL(descriptor_count(), descriptors);
		}
	}
}

SMC_RING_TEST(a_client_may_be_destroyed_at_each_step_of_a_handshake)
{
	destroy_at_each_step(false);
}

SMC_RING_TEST(a_server_may_be_destroyed_at_each_step_of_a_handshake)
{
	destroy_at_each_step(true);
}
