/* SPDX-License-Identifier: BSD-3-Clause */

/* What only a card has: receives behind credits, shared queues, registrations, and joining. */

#include <sys/mman.h>
#include <unistd.h>

#include "transport/rpc/rpc_conn.h"
#include "unit/raw.h"
#include "verbs/card_qp.h"

static struct card_qp *card_of_conn(rpcdp_conn_t conn)
{
	return card_of(conn_of(conn)->qp);
}

static struct rig *serving_rig(const char *driver, const char *const *settings)
{
	struct rpcdp_service service = rpcdp_test_service();
	struct rig *rig = rig_create(driver, settings);

	rig_listen(rig, "", &service);
	return rig;
}

static struct outcome *start_echo(rpcdp_conn_t conn, const void *from, void *to, uint32_t length)
{
	const struct rpcdp_part part = {from, length, RPCDP_PART_DIRECT};
	struct rpcdp_call call = test_call(1, &part, 1);

	call.sinks = test_alloc(sizeof(*call.sinks));
	*call.sinks = (struct rpcdp_sink){.data = to, .size = length};
	call.sink_count = 1;
	return rig_start(conn, call);
}

static void echo(struct rig *rig, rpcdp_conn_t conn, const void *from, void *to, uint32_t length)
{
	CHECK_EQUAL(rig_finish(rig, start_echo(conn, from, to, length)), RPCDP_OK);
	CHECK(memcmp(from, to, length) == 0);
}

static void call_at_once(struct rig *rig, rpcdp_conn_t conn, unsigned int count)
{
	struct outcome **outcomes = test_alloc(count * sizeof(struct outcome *));

	for (unsigned int i = 0; i < count; i++)
		outcomes[i] = rig_start(conn, test_call(0, NULL, 0));
	for (unsigned int i = 0; i < count; i++)
		CHECK_EQUAL(rig_finish(rig, outcomes[i]), RPCDP_OK);
}

/* Sends as many calls as were granted, and returns the next grant. */
static uint32_t use_whole_grant(struct raw *raw, uint32_t grant)
{
	const struct card_qp *served;
	uint32_t latest = 0;

	raw_await_link(raw);
	RIG_RUN_UNTIL(raw->rig, !TAILQ_EMPTY(&raw->rig->worker->conns));
	served = card_of(TAILQ_FIRST(&raw->rig->worker->conns)->qp);
	/* Besides those for the replies to reverse calls. */
	CHECK(served->receives->posted >= grant + 16);

	for (uint32_t xid = 0; xid < grant; xid++)
		raw_send_words(raw, WORDS(PLAIN_HEADER(xid, 1000), CALL_HEADER(xid, 0)));
	for (uint32_t xid = 0; xid < grant; xid++)
		latest = raw_next_header(raw, NULL).credits;
	return latest;
}

CARD_TEST(every_granted_credit_has_a_receive)
{
	struct rig *rig = serving_rig(driver, NULL);
	struct raw *raw = raw_dial(rig, "");
	uint32_t grant = 1;

	for (unsigned int round = 0; round < 12; round++)
		grant = use_whole_grant(raw, grant);
	CHECK_EQUAL(grant, 256);
	raw_close(raw);
	rig_destroy(rig);
}

CARD_TEST(a_grant_stays_small_when_memory_is_short)
{
	struct rig *rig = serving_rig(driver, (const char *[]){"bulk_memory", "1M", NULL});
	struct raw *raw = raw_dial(rig, "");
	uint32_t grant = 1;

	for (unsigned int round = 0; round < 12; round++)
		grant = use_whole_grant(raw, grant);
	CHECK(grant >= 16 && grant < 256);
	raw_close(raw);
	rig_destroy(rig);
}

CARD_TEST(a_crowd_spreads_over_several_completion_queues)
{
	struct rig *rig = serving_rig(driver, NULL);
	rpcdp_conn_t conns[24];

	for (size_t i = 0; i < RTE_DIM(conns); i++)
		conns[i] = rig_connect(rig, "", NULL);
	CHECK(card_of_conn(conns[0])->hub == card_of_conn(conns[1])->hub);
	CHECK(card_of_conn(conns[0])->hub != card_of_conn(conns[RTE_DIM(conns) - 1])->hub);
	/* Those that leave do so under load, and must take nothing of the others' with them. */
	for (size_t i = 0; i < RTE_DIM(conns); i += 2) {
		for (unsigned int call = 0; call < 20; call++)
			rig_start(conns[i], test_call(0, NULL, 0));
		call_at_once(rig, conns[i + 1], 40);
		conn_break(conn_of(conns[i]), -EIO, "the test broke it");
	}
	rig_turn(rig);
	for (size_t i = 0; i < RTE_DIM(conns); i++)
		call_at_once(rig, conns[i], 100);
	rig_destroy(rig);
}

CARD_TEST(a_flood_costs_only_its_own_connection)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *flooder = raw_dial(rig, "");
	const struct hub *hub;

	raw_await_link(flooder);
	raw_await_link(server);
	hub = card_of(server->qp)->hub;
	if (hub->srq == NULL) {
		test_skip("the device shares no receives");
	} else {
		server->qp->receive_paused = true;
		for (unsigned int i = 0; i < 1000; i++)
			raw_send(flooder, "more", 4);
		RIG_RUN_UNTIL(rig, server->qp->error.code != 0);
		CHECK_SAYS(server->qp->error.message, "more than it was granted");
		CHECK(hub->receives.posted >= hub->receives.wanted);
	}
	raw_close(flooder);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(a_key_is_of_no_use_on_another_connection)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *servers[2], *clients[2];
	char url[sizeof(rig->url)];
	uint64_t *memory = test_alloc(8);
	struct qp_key key;

	memcpy(url, rig->url, sizeof(url));
	for (unsigned int i = 0; i < 2; i++) {
		memcpy(rig->url, url, sizeof(url));
		servers[i] = raw_listen(rig, "");
		clients[i] = raw_dial(rig, "");
		raw_await_link(clients[i]);
		raw_await_link(servers[i]);
		raw_send(clients[i], "hello", 5);
		raw_next(servers[i]);
	}
	key = raw_expose(clients[0], memory, 8, QP_REMOTE_WRITE);
	raw_post(servers[1],
		 (struct qp_work){
			 .opcode = QP_WRITE, .local = "12345678", .length = 8, .remote = key});
	RIG_RUN_UNTIL(rig, clients[1]->error.code != 0 || servers[1]->error.code != 0);
	CHECK_EQUAL(*memory, 0);
	CHECK_EQUAL(clients[0]->error.code, 0);
	for (unsigned int i = 0; i < 2; i++) {
		raw_close(clients[i]);
		raw_close(servers[i]);
	}
	rig_destroy(rig);
}

CARD_TEST(a_key_reaches_no_further_into_a_registered_region)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client = raw_dial(rig, "");
	uint64_t *region = test_alloc(4096);
	struct qp_key key;

	CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, region, 4096), 0);
	raw_await_link(client);
	raw_await_link(server);
	key = raw_expose(server, region, 8, QP_REMOTE_WRITE);
	key.offset += 8;
	raw_post(client,
		 (struct qp_work){
			 .opcode = QP_WRITE, .local = "12345678", .length = 8, .remote = key});
	RIG_RUN_UNTIL(rig, client->error.code != 0 || server->error.code != 0);
	CHECK_EQUAL(region[1], 0);
	raw_close(client);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(windows_are_used_again_oldest_first)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client = raw_dial(rig, "");
	struct qp_key first[3];

	raw_await_link(client);
	raw_await_link(server);
	if (!(client->qp->capabilities & QP_REVOKES_LATER))
		test_skip("the device has no windows");
	for (size_t i = 0; i < RTE_DIM(first); i++)
		first[i] = raw_expose(client, test_alloc(8), 8, QP_REMOTE_READ);
	for (size_t i = 0; i < RTE_DIM(first); i++) {
		raw_revoke(client, first[i]);
		client->qp->ops->release(client->qp, first[i].handle);
	}
	for (size_t i = 0; i < RTE_DIM(first) && (client->qp->capabilities & QP_REVOKES_LATER); i++)
		CHECK_EQUAL(raw_expose(client, test_alloc(8), 8, QP_REMOTE_READ).handle,
			    ibv_inc_rkey(first[i].handle));
	raw_close(client);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(a_handle_is_not_given_out_again_until_it_is_released)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client = raw_dial(rig, "");
	struct qp_work abandoned = {.opcode = QP_REVOKE};
	uint64_t *memory = test_alloc(8);

	raw_await_link(client);
	raw_await_link(server);
	abandoned.remote = raw_expose(client, memory, 8, QP_REMOTE_WRITE);
	CHECK(client->qp->ops->revoke(client->qp, &abandoned));
	for (unsigned int i = 0; i < 300; i++) {
		struct qp_key key = raw_expose(client, memory, 8, QP_REMOTE_WRITE);

		CHECK(key.handle != abandoned.remote.handle);
		raw_revoke(client, key);
		client->qp->ops->release(client->qp, key.handle);
	}
	raw_close(client);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(a_key_can_be_withdrawn_while_its_bind_is_under_way)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client = raw_dial(rig, "");
	struct qp_work revoke = {.opcode = QP_REVOKE};

	raw_await_link(client);
	raw_await_link(server);
	CHECK_EQUAL(client->qp->ops->expose(client->qp, test_alloc(8), 8, QP_REMOTE_READ,
					    &revoke.remote),
		    0);
	client->qp->ops->flush(client->qp);
	CHECK(client->qp->ops->revoke(client->qp, &revoke));
	rig_run_for(rig, 20);
	/* The link may have to end, but never because the device found the window gone. */
	CHECK(client->error.code == 0 || client->error.code == -ECONNRESET);
	raw_close(client);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(memory_that_is_mapped_anew_is_registered_anew)
{
	const uint32_t size = 256 * KIB;
	struct rig *rig = serving_rig(driver, NULL);
	rpcdp_conn_t conn = rig_connect(rig, "", NULL);
	uint8_t *memory = mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (unsigned int round = 0; round < 4; round++) {
		CHECK(mmap(memory, 2 * size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
		CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, memory, 2 * size), 0);
		random_fill(memory, size);
		echo(rig, conn, memory, memory + size, size);
		CHECK_EQUAL(rpcdp_memory_unregister(rig->rpcdp, memory), 0);
		/* The server's own buffers lose their pages, or their addresses, too. */
		echo(rig, conn, memory + round, test_alloc(20000), 20000);
		pool_trim(&rig->worker->pool);
	}
	munmap(memory, 2 * size);
	rig_destroy(rig);
	CHECK_EQUAL(memlock_used(LOCK_CACHED) + memlock_used(LOCK_BRIEF) +
			    memlock_used(LOCK_MESSAGES),
		    0);
}

CARD_TEST(read_only_memory_can_be_sent)
{
	const uint32_t size = 64 * KIB;
	struct rig *rig = serving_rig(driver, NULL);
	uint8_t *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	random_fill(memory, size);
	CHECK_EQUAL(mprotect(memory, size, PROT_READ), 0);
	CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, memory, size), 0);
	echo(rig, rig_connect(rig, "", NULL), memory, test_alloc(size), size);
	rig_destroy(rig);
	munmap(memory, size);
}

CARD_TEST(a_reply_that_waits_for_its_keys_outlives_the_link)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *raw = raw_listen(rig, "");
	rpcdp_conn_t conn = rig_connect(rig, "?reconnect=off", NULL);
	struct outcome *outcome = start_echo(conn, test_alloc(9000), test_alloc(9000), 9000);
	const struct requester *requester = &rpc_conn_from(conn_of(conn))->requester;
	uint32_t xid;

	raw_await_link(raw);
	xid = raw_next_header(raw, NULL).xid;
	raw_send_words(raw, WORDS(PLAIN_HEADER(xid, 1), SUCCESS_HEADER(xid), 0));
	RIG_RUN_UNTIL(rig, requester->held_replies > 0 || outcome->ends > 0);
	CHECK_EQUAL(outcome->ends, !(conn_of(conn)->qp->capabilities & QP_REVOKES_LATER));
	conns_abort(rig->worker);
	CHECK_EQUAL(rig_finish(rig, outcome), RPCDP_OK);
	raw_close(raw);
	rig_destroy(rig);
}

CARD_TEST(two_ends_join_without_a_listener)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *ends[2] = {raw_create(rig, "?stall_timeout=100ms"), raw_create(rig, "")};
	const struct driver *card = ends[0]->endpoint.driver;
	uint64_t *memory = test_alloc(8), back = 0;
	struct qp_identity identities[2];
	struct rpcdp_error error;
	struct qp_key key;
	struct qp *early;

	if (card->prepare(&ends[0]->setup, &identities[0], &early, &error) == -EOPNOTSUPP) {
		test_skip("iWARP needs its connection manager");
		rig_destroy(rig);
		return;
	}
	CHECK_EQUAL(early->ops->expose(early, memory, 8,
				       QP_REMOTE_READ | QP_REMOTE_WRITE | QP_LASTING, &key),
		    0);
	CHECK_EQUAL(card->prepare(&ends[1]->setup, &identities[1], &early, &error), 0);
	for (unsigned int i = 0; i < 2; i++)
		CHECK_EQUAL(card->join(&ends[i]->setup, &identities[1 - i], &error), 0);
	raw_await_link(ends[0]);
	raw_await_link(ends[1]);
	raw_send(ends[0], "hello", 5);
	CHECK_EQUAL(raw_next(ends[1]).length, 5);
	for (uint64_t round = 1; round < 300; round++) {
		raw_post(ends[1],
			 (struct qp_work){
				 .opcode = QP_WRITE, .local = &round, .length = 8, .remote = key});
		raw_do(ends[1],
		       (struct qp_work){
			       .opcode = QP_READ, .local = &back, .length = 8, .remote = key});
		CHECK(back == round && *memory == round);
	}
	/* Nothing tells of this end but the probes of an idle link. */
	raw_close(ends[1]);
	RIG_RUN_UNTIL(rig, ends[0]->error.code != 0);
	CHECK_EQUAL(ends[0]->error.code, -ETIMEDOUT);
	raw_close(ends[0]);
	rig_destroy(rig);
}
