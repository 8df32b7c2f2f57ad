/* SPDX-License-Identifier: BSD-3-Clause */

/* What connections leave behind, and contexts that end in the middle of a handshake. */

#include <dirent.h>

#include "unit/smc_rig.h"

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
	smc_exchange(rig, pair);
	(turn & 2 ? rpcdp_smc_abort : rpcdp_smc_close)(turn & 1 ? pair.client : pair.server);
	if (turn & 4)
		CHECK_EQUAL(smc_next_result(rig, turn & 1 ? pair.server : pair.client, 0),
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
		struct pair *pairs = smc_join_many(rig, keeper.listener, SMALL, 40);

		for (unsigned int i = 0; i < 40; i++)
			use_briefly(rig, pairs[i], i);
	}
	RIG_RUN_UNTIL(rig, rpcdp_conn_count(rig->rpcdp) == conns &&
				   context_bulk_memory_used(rig->rpcdp) == memory);
	CHECK_EQUAL(RIG_COUNTER(rig, smc_closed), 2 * 10000);
	CHECK_EQUAL(descriptor_count(), descriptors);
	if (smc_mode() == RPCDP_SMC_RDMA) {
		CHECK_EQUAL(peer_key_count(smc_group_of(keeper.client)), 1);
		CHECK_EQUAL(peer_key_count(smc_group_of(keeper.server)), 1);
	}
	smc_exchange(rig, keeper);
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
	const char *options = smc_mode() == RPCDP_SMC_RDMA ? smc_options(&dialects[V2_1], 2) : "";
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
