/* SPDX-License-Identifier: BSD-3-Clause */

/* What the public headers promise, between a client and a server of ours. */

#include <pthread.h>
#include <sys/resource.h>

#include "unit/rig.h"

enum procedure { HOLD = 1, FORGET, WHO, SKIP, LEND };

#define HELD_MAX 64
#define LENT_SIZE 100000

struct scene {
	struct rig *rig;
	rpcdp_conn_t conn;
	struct rpcdp_task *task;
	struct rpcdp_request *held[HELD_MAX];
	struct rpcdp_xdr held_args[HELD_MAX];
	unsigned int held_count, released, opened, lost, closed, writable;
	uint8_t lent[LENT_SIZE];
};

static void hold(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	struct scene *scene = context;

	CHECK_EQUAL(rpcdp_request_defer(request, args), 0);
	scene->held_args[scene->held_count] = *args;
	scene->held[scene->held_count++] = request;
}

static void forget(struct rpcdp_request *request __rte_unused, struct rpcdp_xdr *args __rte_unused,
		   void *context __rte_unused)
{
}

static void who(struct rpcdp_request *request, struct rpcdp_xdr *args __rte_unused,
		void *context __rte_unused)
{
	const struct rpcdp_auth_sys *sys = rpcdp_request_auth_sys(request);
	uint32_t uid = rpcdp_xdr_word(sys != NULL ? sys->uid : 0);

	rpcdp_reply(request, &(struct rpcdp_part){&uid, 4, RPCDP_PART_ENCODED}, 1);
}

static void skip(struct rpcdp_request *request, struct rpcdp_xdr *args __rte_unused, void *context)
{
	const struct rpcdp_part parts[] = {
		{.kind = RPCDP_PART_SKIP_CHUNK},
		{((struct scene *)context)->lent, LENT_SIZE, RPCDP_PART_DIRECT}};

	rpcdp_reply(request, parts, 2);
}

static void count_release(void *context)
{
	((struct scene *)context)->released++;
}

static void lend(struct rpcdp_request *request, struct rpcdp_xdr *args __rte_unused, void *context)
{
	const struct rpcdp_part part = {((struct scene *)context)->lent, LENT_SIZE,
					RPCDP_PART_DIRECT};

	rpcdp_reply_lent(request, &part, 1, count_release, context);
}

static void on_opened(rpcdp_conn_t conn __rte_unused, void *context)
{
	((struct scene *)context)->opened++;
}

static void on_lost(rpcdp_conn_t conn __rte_unused, const struct rpcdp_error *cause __rte_unused,
		    void *context)
{
	((struct scene *)context)->lost++;
}

static void on_closed(rpcdp_conn_t conn __rte_unused, const struct rpcdp_error *cause __rte_unused,
		      void *context)
{
	((struct scene *)context)->closed++;
}

static void on_writable(rpcdp_conn_t conn __rte_unused, void *context)
{
	((struct scene *)context)->writable++;
}

static const struct rpcdp_procedure procedures[] = {
	[HOLD] = {hold, NULL}, [FORGET] = {forget, NULL}, [WHO] = {who, NULL},
	[SKIP] = {skip, NULL}, [LEND] = {lend, NULL},
};
static const struct rpcdp_program programs[] = {
	{RPCDP_TEST_PROGRAM, 1, procedures, RTE_DIM(procedures), false},
	{RPCDP_TEST_PROGRAM, 3, procedures, RTE_DIM(procedures), true},
};

static enum rpcdp_status call(struct scene *scene, struct rpcdp_call made)
{
	return rig_finish(scene->rig, rig_start(scene->conn, made));
}

/* Both ends have the programs, the client has the events, and its window is open. */
static struct scene *set_scene(const char *driver, const char *const *settings)
{
	struct scene *scene = test_alloc(sizeof(*scene));
	struct rpcdp_service service = {programs, RTE_DIM(programs), .context = scene};

	scene->rig = rig_create(driver, settings);
	rig_listen(scene->rig, "", &service);
	service.events =
		(struct rpcdp_conn_events){on_opened, on_lost, on_closed, on_writable, NULL};
	scene->conn = rig_connect(scene->rig, "", &service);
	random_fill(scene->lent, LENT_SIZE);
	CHECK_EQUAL(call(scene, test_call(0, NULL, 0)), RPCDP_OK);
	return scene;
}

static struct outcome *start_held(struct scene *scene, const struct rpcdp_part *part)
{
	unsigned int before = scene->held_count;
	struct outcome *outcome = rig_start(scene->conn, test_call(HOLD, part, part != NULL));

	RIG_RUN_UNTIL(scene->rig, scene->held_count > before);
	return outcome;
}

RPC_TEST(versions_and_credentials_are_checked)
{
	const struct rpcdp_auth_sys sys = {.uid = 1234};
	struct scene *scene = set_scene(driver, NULL);
	struct rpcdp_call made = test_call(WHO, NULL, 0);
	struct rpcdp_credential credential;
	struct outcome *outcome;

	made.version = 2;
	outcome = rig_start(scene->conn, made);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_PROG_MISMATCH);
	CHECK(outcome->result.low == 1 && outcome->result.high == 3);
	made.version = 3;
	outcome = rig_start(scene->conn, made);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_AUTH_ERROR);
	CHECK_EQUAL(outcome->result.auth_stat, 5);
	rpcdp_credential_sys(&credential, &sys);
	made.credential = &credential;
	outcome = rig_start(scene->conn, made);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OK);
	CHECK_EQUAL(rpcdp_xdr_get_u32(&outcome->result.xdr), 1234);
	/* The credential does not linger. */
	outcome = rig_start(scene->conn, test_call(WHO, NULL, 0));
	rig_finish(scene->rig, outcome);
	CHECK_EQUAL(rpcdp_xdr_get_u32(&outcome->result.xdr), 0);
	CHECK_EQUAL(call(scene, test_call(FORGET, NULL, 0)), RPCDP_SYSTEM_ERR);
	rig_destroy(scene->rig);
}

static void *answer_held(void *context)
{
	struct scene *scene = context;
	const struct rpcdp_part part = {scene->held_args[0].next,
					(uint32_t)scene->held_args[0].left, RPCDP_PART_ENCODED};

	rpcdp_reply(scene->held[0], &part, 1);
	return NULL;
}

RPC_TEST(a_deferred_request_keeps_its_arguments_for_another_thread)
{
	struct scene *scene = set_scene(driver, NULL);
	const struct rpcdp_part part = {scene->lent, 200, RPCDP_PART_ENCODED};
	struct outcome *outcome = start_held(scene, &part);
	pthread_t thread;

	for (unsigned int i = 0; i < 3000; i++)
		CHECK_EQUAL(call(scene, test_call(WHO, NULL, 0)), RPCDP_OK);
	CHECK_EQUAL(pthread_create(&thread, NULL, answer_held, scene), 0);
	pthread_join(thread, NULL);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OK);
	CHECK(memcmp(outcome->bytes, scene->lent, 200) == 0);
	rig_destroy(scene->rig);
}

RPC_TEST(handles_and_requests_outlive_their_connection)
{
	struct scene *scene = set_scene(driver, NULL);
	struct outcome *outcome = start_held(scene, NULL);
	rpcdp_conn_t served = rpcdp_request_conn(scene->held[0]), reused;
	struct rpcdp_call made = test_call(0, NULL, 0);

	/* Both ends close at once, so each hears of the other's end after its own. */
	rpcdp_conn_close(scene->conn);
	rpcdp_conn_close(served);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OUTCOME_UNKNOWN);
	RIG_RUN_UNTIL(scene->rig, rpcdp_conn_count(scene->rig->rpcdp) == 0);
	CHECK_EQUAL(scene->closed, 1);
	reused = rig_connect(scene->rig, "", NULL);
	CHECK_EQUAL(rpcdp_reply(scene->held[0], NULL, 0), -ENOTCONN);
	CHECK_EQUAL(rpcdp_call(served, &made), -ENOTCONN);
	CHECK_EQUAL(rpcdp_call((rpcdp_conn_t){0}, &made), -ENOTCONN);
	rpcdp_conn_close(scene->conn);
	rpcdp_conn_close(served);
	scene->conn = reused;
	CHECK_EQUAL(call(scene, made), RPCDP_OK);
	rig_destroy(scene->rig);
}

static void expect_still_open(struct rpcdp_result *result __rte_unused, void *context)
{
	struct scene *scene = context;

	CHECK_EQUAL(scene->closed, 0);
	scene->released++;
}

static void *call_from_thread(void *context)
{
	struct rpcdp_call made = test_call(0, NULL, 0);

	made.done = expect_still_open;
	made.context = context;
	((struct scene *)context)->writable +=
		rpcdp_call(((struct scene *)context)->conn, &made) == 0;
	return NULL;
}

/* In every turn, after the mail has been read, another thread makes a call. */
static void race_a_call(void *context)
{
	struct scene *scene = context;
	pthread_t thread;

	CHECK_EQUAL(pthread_create(&thread, NULL, call_from_thread, scene), 0);
	pthread_join(thread, NULL);
	if (scene->closed == 0)
		rpcdp_task_schedule(scene->task, 0);
}

RPC_TEST(closed_comes_after_the_calls_of_other_threads)
{
	struct scene *scene = set_scene(driver, NULL);

	scene->task = rpcdp_task_create(scene->rig->worker, race_a_call, scene);
	rpcdp_task_schedule(scene->task, 0);
	rpcdp_conn_close(scene->conn);
	RIG_RUN_UNTIL(scene->rig, scene->closed > 0);
	CHECK(scene->released > 0 && scene->released == scene->writable);
	rig_destroy(scene->rig);
}

RPC_TEST(a_client_comes_back_when_its_server_closes)
{
	struct scene *scene = set_scene(driver, NULL);
	struct outcome *outcome = start_held(scene, NULL);
	rpcdp_conn_t served = rpcdp_request_conn(scene->held[0]);

	rpcdp_reply(scene->held[0], NULL, 0);
	rpcdp_conn_close(served);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OK);
	RIG_RUN_UNTIL(scene->rig, scene->lost == 1);
	CHECK_EQUAL(call(scene, test_call(0, NULL, 0)), RPCDP_OK);
	CHECK_EQUAL(scene->opened, 2);
	rig_destroy(scene->rig);
}

static void ignore_result(struct rpcdp_result *result __rte_unused, void *context __rte_unused)
{
}

RPC_TEST(a_full_queue_says_so_and_later_that_it_is_writable)
{
	struct scene *scene =
		set_scene(driver, (const char *[]){"credits", "1", "max_queued_calls", "4", NULL});
	struct rpcdp_call calls[6];

	for (unsigned int i = 0; i < RTE_DIM(calls); i++) {
		calls[i] = test_call(0, NULL, 0);
		calls[i].done = ignore_result;
	}
	start_held(scene, NULL);
	CHECK_EQUAL(rpcdp_call_burst(scene->conn, calls, 6), 4);
	CHECK_EQUAL(rpcdp_call(scene->conn, calls), -EAGAIN);
	rig_run_for(scene->rig, 5);
	CHECK_EQUAL(scene->writable, 0);
	rpcdp_reply(scene->held[0], NULL, 0);
	RIG_RUN_UNTIL(scene->rig, scene->writable > 0);
	CHECK_EQUAL(rpcdp_call(scene->conn, calls), 0);
	rig_destroy(scene->rig);
}

RPC_TEST(bad_calls_fail_at_once)
{
	struct scene *scene = set_scene(driver, (const char *[]){"max_message", "64k", NULL});
	struct rpcdp_part part = {scene->lent, 64 * KIB + 1, RPCDP_PART_DIRECT};
	struct rpcdp_call made = test_call(WHO, &part, 1);

	CHECK_EQUAL(rpcdp_call(scene->conn, &made), -EINVAL);
	made.done = ignore_result;
	CHECK_EQUAL(rpcdp_call(scene->conn, &made), -EMSGSIZE);
	part = (struct rpcdp_part){"x", 1, RPCDP_PART_MORE};
	CHECK_EQUAL(rpcdp_call(scene->conn, &made), -EINVAL);
	CHECK_EQUAL(RIG_COUNTER(scene->rig, marshal_failures), 3);
	rig_destroy(scene->rig);
}

RPC_TEST(deadlines_and_cancelling_end_only_their_own_calls)
{
	struct scene *scene = set_scene(driver, NULL);
	struct outcome *patient = start_held(scene, NULL), *cancelled = start_held(scene, NULL);
	struct rpcdp_call hasty = test_call(HOLD, NULL, 0);

	hasty.timeout_ns = 20 * RPCDP_NS_PER_MS;
	CHECK_EQUAL(call(scene, hasty), RPCDP_TIMED_OUT);
	CHECK_EQUAL(rpcdp_cancel(scene->conn, cancelled), 0);
	RIG_RUN_UNTIL(scene->rig, scene->held_count == 3);
	for (unsigned int i = 0; i < 3; i++)
		rpcdp_reply(scene->held[i], NULL, 0);
	CHECK_EQUAL(rig_finish(scene->rig, cancelled), RPCDP_CANCELLED);
	CHECK_EQUAL(rig_finish(scene->rig, patient), RPCDP_OK);
	rig_destroy(scene->rig);
}

RDMA_TEST(a_binding_can_leave_a_chunk_unused)
{
	struct scene *scene = set_scene(driver, NULL);
	struct rpcdp_sink sinks[] = {{test_alloc(LENT_SIZE), LENT_SIZE, false, 0},
				     {test_alloc(LENT_SIZE), LENT_SIZE, false, 0}};
	struct rpcdp_call made = test_call(SKIP, NULL, 0);
	struct outcome *outcome;
	uint32_t length;

	made.sinks = sinks;
	made.sink_count = 2;
	outcome = rig_start(scene->conn, made);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OK);
	rpcdp_result_skip_sink(&outcome->result);
	CHECK(rpcdp_result_get_direct(&outcome->result, &length) == sinks[1].data);
	CHECK(length == LENT_SIZE && memcmp(sinks[1].data, scene->lent, LENT_SIZE) == 0);
	rig_destroy(scene->rig);
}

RDMA_TEST(lent_memory_is_released_once_whatever_happens)
{
	struct scene *scene = set_scene(driver, NULL);
	struct rpcdp_sink sink = {test_alloc(LENT_SIZE), LENT_SIZE, false, 0};
	struct rpcdp_call made = test_call(LEND, NULL, 0);

	CHECK_EQUAL(call(scene, made), RPCDP_ERR_CHUNK);
	made.sinks = &sink;
	made.sink_count = 1;
	CHECK_EQUAL(call(scene, made), RPCDP_OK);
	rig_destroy(scene->rig);
	CHECK_EQUAL(scene->released, 2);
}

RDMA_TEST(reverse_messages_must_fit_inline)
{
	struct scene *scene = set_scene(driver, (const char *[]){"inline_threshold", "4k", NULL});
	struct rpcdp_part part = {scene->lent, 4096 - 28 - 40 + 1, RPCDP_PART_ENCODED};
	struct rpcdp_call made = test_call(WHO, &part, 1);

	start_held(scene, NULL);
	scene->conn = rpcdp_request_conn(scene->held[0]);
	made.done = ignore_result;
	CHECK_EQUAL(rpcdp_call(scene->conn, &made), -EMSGSIZE);
	part.length--;
	CHECK_EQUAL(call(scene, made), RPCDP_OK);
	CHECK_EQUAL(call(scene, test_call(LEND, NULL, 0)), RPCDP_ERR_CHUNK);
	rpcdp_reply(scene->held[0], NULL, 0);
	rig_destroy(scene->rig);
}

RPC_TEST(a_drain_finishes_what_was_taken_on)
{
	struct scene *scene = set_scene(driver, NULL);
	struct outcome *outcome = start_held(scene, NULL);
	struct rpcdp_call made = test_call(0, NULL, 0);

	rpcdp_drain(scene->rig->rpcdp);
	rig_run_for(scene->rig, 20);
	CHECK_EQUAL(rpcdp_conn_count(scene->rig->rpcdp), 2);
	made.done = ignore_result;
	CHECK_EQUAL(rpcdp_call(scene->conn, &made), -ENOTCONN);
	rpcdp_reply(scene->held[0], NULL, 0);
	CHECK_EQUAL(rig_finish(scene->rig, outcome), RPCDP_OK);
	rig_destroy(scene->rig);
}

/* The sanitizer's own allocator does not survive such a limit. */
#ifndef POOL_USES_HEAP
RPC_TEST(a_failed_growth_fails_that_call_alone)
{
	struct scene *scene = set_scene(driver, NULL);
	const struct rpcdp_part part = {test_alloc(8 * MIB), 8 * MIB, RPCDP_PART_OPAQUE};
	struct rpcdp_call made = test_call(WHO, &part, 1);
	struct rlimit before;
	int result;

	made.done = ignore_result;
	getrlimit(RLIMIT_AS, &before);
	setrlimit(RLIMIT_AS, &(struct rlimit){1, before.rlim_max});
	result = rpcdp_call(scene->conn, &made);
	setrlimit(RLIMIT_AS, &before);
	CHECK_EQUAL(result, -ENOMEM);
	CHECK_EQUAL(RIG_COUNTER(scene->rig, buffer_growth_failures), 1);
	CHECK_EQUAL(call(scene, made), RPCDP_OK);
	rig_destroy(scene->rig);
}
#endif

RPC_TEST(a_grown_buffer_is_counted_once_and_used_again)
{
	struct scene *scene = set_scene(driver, NULL);
	const struct rpcdp_part part = {scene->lent, LENT_SIZE, RPCDP_PART_OPAQUE};
	uint64_t growths;

	CHECK_EQUAL(call(scene, test_call(WHO, &part, 1)), RPCDP_OK);
	growths = RIG_COUNTER(scene->rig, buffer_growths);
	CHECK(growths > 0 && RIG_COUNTER(scene->rig, buffer_growth_bytes) >= growths * LENT_SIZE);
	for (unsigned int i = 0; i < 50; i++)
		CHECK_EQUAL(call(scene, test_call(WHO, &part, 1)), RPCDP_OK);
	CHECK(RIG_COUNTER(scene->rig, buffer_growths) <= growths + 1);
	rig_destroy(scene->rig);
}
