/* SPDX-License-Identifier: BSD-3-Clause */

/* Links that break: under load, during a handshake, and for good. */

#include "unit/smc_rig.h"

/* The peer is not told. */
static void cut(const struct rpcdp_smc *socket, unsigned int index)
{
	conn_break(smc_group_of(socket)->links[index]->conn, -ECONNRESET, "the test has cut it");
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
	const char *options = smc_text("%s&" SMALL, smc_options(dialect, 2));
	struct pair *pairs = smc_join_many(rig, smc_listen(rig, options), options, LOADED_PAIRS);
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
	cut_under_load(rig, &dialects[V1]);
}

SMC_RDMA_TEST(a_lost_link_costs_no_byte_and_comes_back_in_version_2)
{
	cut_under_load(rig, &dialects[V2_1]);
}

SMC_RDMA_TEST(a_full_group_survives_both_links_in_turn)
{
	for (const struct dialect *dialect = dialects; dialect < dialects + DIALECTS; dialect++) {
		const char *options = smc_text("%s&" SMALL, smc_options(dialect, 2));
		struct rpcdp_smc *listener = smc_listen(rig, options);
		struct pair *pairs = smc_join_many(rig, listener, options, CONNECTIONS_MAX);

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

SMC_RDMA_TEST(the_last_bytes_and_the_close_survive_a_lost_link)
{
	const char *options = smc_options(&dialects[V2_1], 2);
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
		CHECK_EQUAL(smc_next_result(rig, pair.server, 0), 0);
		rpcdp_smc_close(pair.server);
		RIG_RUN_UNTIL(rig, RIG_COUNTER(rig, smc_links_made) == made + 2 &&
					   smc_group_of(keeper.client)->buffer_count == 1 &&
					   smc_group_of(keeper.server)->buffer_count == 1);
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
	const char *options = smc_text("%s&handshake_timeout=60s", smc_options(&dialects[V2_1], 2));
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
					    smc_group_of(keeper.client)->buffer_count == 1 &&
					    smc_group_of(keeper.server)->buffer_count == 1));
		smc_exchange(rig, keeper);
	}
}

SMC_RDMA_TEST(an_accept_that_names_a_lost_link_does_not_cost_the_group)
{
	const char *options = smc_options(&dialects[V2_1], 2);
	struct pair keeper = smc_pair(rig, options), pair = keeper;
	struct smc_buffer *const *offered = &smc_group_of(keeper.server)->buffers[1];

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
	const struct smc_group *group = smc_group_of(socket);

	return group->adding == NULL && group_link_count(group) == links;
}

SMC_RDMA_TEST(a_link_may_break_again_while_it_is_added)
{
	for (unsigned int round = 0; round < 4; round++) {
		const char *options = smc_options(&dialects[round < 2 ? V1 : V2_1], 2);
		struct pair pair = smc_pair(rig, options);
		struct rpcdp_smc *end = round % 2 ? pair.client : pair.server;
		struct smc_link *const *adding = &smc_group_of(end)->adding;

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
		const char *options = smc_options(&dialects[V2_1], links);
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
		CHECK_EQUAL(smc_next_result(rig, near, 0), -ECONNRESET);
		rpcdp_smc_close(near);
		CHECK_EQUAL(smc_next_result(rig, far, 0), -ECONNRESET);
		rpcdp_smc_close(far);
		RIG_RUN_UNTIL(rig, smc_group_count(rig) == 2 * round);
		smc_exchange(rig, smc_join(rig, pair.listener, options));
	}
}

SMC_RDMA_TEST(a_group_that_one_end_has_lost_is_given_up_by_the_other)
{
	struct pair pair = smc_pair(rig, "");
	struct smc_group *remembered = smc_group_of(pair.server);
	struct rpcdp_smc *client;

	cut(pair.client, 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_connected(pair.client, NULL, 0) < 0);
	client = smc_dial(rig, pair.listener, "");
	see_through(rig, pair.listener, client);
	RIG_RUN_UNTIL(rig, remembered->state == GROUP_ENDED);
	smc_exchange(rig, smc_join(rig, pair.listener, ""));
}
