/* SPDX-License-Identifier: BSD-3-Clause */

/* The requester as a scripted responder sees it. */

#include "unit/card.h"
#include "unit/raw.h"

struct pair {
	struct rig *rig;
	struct raw *raw;
	rpcdp_conn_t conn;
};

static struct pair pair_up(const char *driver, const char *client_options)
{
	struct rpcdp_service service = rpcdp_test_service_for_client();
	struct pair pair = {.rig = rig_create(driver, NULL)};

	pair.raw = raw_listen(pair.rig, "");
	pair.conn = rig_connect(pair.rig, client_options, &service);
	raw_await_link(pair.raw);
	return pair;
}

static void pair_down(struct pair pair)
{
	raw_close(pair.raw);
	rig_destroy(pair.rig);
}

static struct outcome *start_null(struct pair pair)
{
	return rig_start(pair.conn, test_call(0, NULL, 0));
}

static uint32_t answer_next(struct pair pair, uint32_t credits)
{
	uint32_t xid = raw_next_header(pair.raw, NULL).xid;

	raw_send_words(pair.raw, WORDS(PLAIN_HEADER(xid, credits), SUCCESS_HEADER(xid)));
	return xid;
}

static void open_window(struct pair pair)
{
	struct outcome *first = start_null(pair);

	answer_next(pair, 16);
	CHECK_EQUAL(rig_finish(pair.rig, first), RPCDP_OK);
}

static void expect_unanswered(struct pair pair, unsigned int count)
{
	RIG_RUN_UNTIL(pair.rig, pair.raw->received - pair.raw->taken >= count);
	rig_run_for(pair.rig, 10);
	CHECK_EQUAL(pair.raw->received - pair.raw->taken, count);
}

static struct qp_key key_of(const struct rpcrdma_segment *segment)
{
	return (struct qp_key){segment->handle, segment->offset};
}

RDMA_TEST(a_call_is_spelt_as_the_rfcs_have_it)
{
	const struct rpcdp_auth_sys sys = {7, "host", 1000, 100, 1, {27}};
	const struct rpcdp_part part = {"abcde", 5, RPCDP_PART_DIRECT};
	struct pair pair = pair_up(driver, "?credits=9&inline_threshold=4k");
	struct rpcdp_call call = test_call(1, &part, 1);
	struct rpcdp_credential credential;

	CHECK(memcmp(pair.raw->qp->private_data,
		     (pair.raw->qp->capabilities & QP_CAN_INVALIDATE)
			     ? "\xf6\xab\x0e\x18\x01\x01\x03\x03"
			     : "\xf6\xab\x0e\x18\x01\x00\x03\x03",
		     8) == 0);
	CHECK_EQUAL(rpcdp_credential_sys(&credential, &sys), 0);
	call.credential = &credential;
	rig_start(pair.conn, call);
	raw_expect_words(pair.raw,
			 WORDS(PLAIN_HEADER(ANY, 9), ANY, 0, 2, RPCDP_TEST_PROGRAM, 1, 1, 1, 28, 7,
			       4, 0x686f7374, 1000, 100, 1, 27, 0, 0, 5, 0x61626364, 0x65000000));
	pair_down(pair);
}

RDMA_TEST(calls_in_flight_follow_the_grant)
{
	struct pair pair = pair_up(driver, "?credits=8");

	for (unsigned int i = 0; i < 20; i++)
		start_null(pair);
	expect_unanswered(pair, 1);
	answer_next(pair, 0);
	expect_unanswered(pair, 1);
	answer_next(pair, 5);
	expect_unanswered(pair, 5);
	answer_next(pair, 1000);
	expect_unanswered(pair, 8);
	answer_next(pair, 2);
	expect_unanswered(pair, 7);
	pair_down(pair);
}

RDMA_TEST(unknown_and_repeated_replies_are_dropped_and_counted)
{
	struct pair pair = pair_up(driver, "");
	uint32_t xid;

	start_null(pair);
	xid = answer_next(pair, 4);
	raw_send_words(pair.raw, WORDS(PLAIN_HEADER(xid, 4), SUCCESS_HEADER(xid)));
	raw_send_words(pair.raw, WORDS(PLAIN_HEADER(xid - 7, 4), SUCCESS_HEADER(xid - 7)));
	open_window(pair);
	CHECK_EQUAL(RIG_COUNTER(pair.rig, dropped_unknown_xid), 2);
	pair_down(pair);
}

RDMA_TEST(transport_errors_end_their_calls)
{
	struct pair pair = pair_up(driver, "");
	struct outcome *chunk = start_null(pair), *version = start_null(pair),
		       *bad = start_null(pair);
	uint32_t xid = raw_next_header(pair.raw, NULL).xid;

	/* 20 bytes, as Linux sends it. */
	raw_send_words(pair.raw, WORDS(xid, 1, 1, RDMA_ERROR, RDMA_ERR_CHUNK));
	CHECK_EQUAL(rig_finish(pair.rig, chunk), RPCDP_ERR_CHUNK);
	xid = raw_next_header(pair.raw, NULL).xid;
	raw_send_words(pair.raw, WORDS(xid, 1, 1, RDMA_ERROR, RDMA_ERR_VERS, 2, 3));
	CHECK_EQUAL(rig_finish(pair.rig, version), RPCDP_ERR_VERS);
	CHECK(version->result.low == 2 && version->result.high == 3);
	xid = raw_next_header(pair.raw, NULL).xid;
	raw_send_words(pair.raw, WORDS(xid, 1, 1, RDMA_MSG, 7, 7, 7));
	CHECK_EQUAL(rig_finish(pair.rig, bad), RPCDP_BAD_REPLY);
	pair_down(pair);
}

static struct outcome *start_read(struct pair pair, uint8_t *memory, uint64_t timeout_ms)
{
	struct rpcdp_sink *sink = test_alloc(sizeof(*sink));
	struct rpcdp_call call = test_call(2, NULL, 0);

	*sink = (struct rpcdp_sink){.data = memory, .size = 100000};
	call.sinks = sink;
	call.sink_count = 1;
	call.timeout_ns = timeout_ms * RPCDP_NS_PER_MS;
	return rig_start(pair.conn, call);
}

RDMA_TEST(a_write_after_the_deadline_touches_nothing)
{
	struct pair pair = pair_up(driver, "");
	uint8_t *memory = test_alloc(100000);
	struct rpcrdma_header call;
	struct outcome *outcome;

	open_window(pair);
	outcome = start_read(pair, memory, 20);
	call = raw_next_header(pair.raw, NULL);
	CHECK_EQUAL(rig_finish(pair.rig, outcome), RPCDP_TIMED_OUT);
	raw_post(pair.raw, (struct qp_work){.opcode = QP_WRITE,
					    .local = "late",
					    .length = 4,
					    .remote = key_of(call.segments)});
	/* A card cannot discard it, and ends the link. */
	if (test_card_url() != NULL) {
		RIG_RUN_UNTIL(pair.rig, RIG_COUNTER(pair.rig, reconnects) == 1);
	} else {
		raw_do(pair.raw, (struct qp_work){.opcode = QP_WRITE});
		raw_send_words(pair.raw,
			       WORDS(call.xid, 1, 16, RDMA_MSG, 0, 1, 1, SEGMENT(*call.segments, 4),
				     0, 0, SUCCESS_HEADER(call.xid), 4));
		RIG_RUN_UNTIL(pair.rig, RIG_COUNTER(pair.rig, dropped_late_reply) == 1);
	}
	open_window(pair);
	CHECK_EQUAL(memory[0], 0);
	pair_down(pair);
}

RDMA_TEST(a_chunk_that_comes_back_longer_is_a_bad_reply)
{
	struct pair pair = pair_up(driver, "");
	struct outcome *outcome = start_read(pair, test_alloc(100000), 0);
	struct rpcrdma_header call = raw_next_header(pair.raw, NULL);

	raw_send_words(pair.raw,
		       WORDS(call.xid, 1, 1, RDMA_MSG, 0, 1, 1, SEGMENT(*call.segments, 100001), 0,
			     0, SUCCESS_HEADER(call.xid), 100001));
	CHECK_EQUAL(rig_finish(pair.rig, outcome), RPCDP_BAD_REPLY);
	pair_down(pair);
}

RDMA_TEST(memory_is_out_of_reach_once_the_reply_is_in)
{
	struct pair pair = pair_up(driver, "");
	uint8_t *memory = test_alloc(100000);
	struct outcome *outcome = start_read(pair, memory, 0);
	struct rpcrdma_header call = raw_next_header(pair.raw, NULL);

	raw_send_words(pair.raw, WORDS(PLAIN_HEADER(call.xid, 1), SUCCESS_HEADER(call.xid), 0));
	CHECK_EQUAL(rig_finish(pair.rig, outcome), RPCDP_OK);
	raw_post(pair.raw, (struct qp_work){.opcode = QP_WRITE,
					    .local = "late",
					    .length = 4,
					    .remote = key_of(call.segments)});
	RIG_RUN_UNTIL(pair.rig, RIG_COUNTER(pair.rig, reconnects) == 1);
	CHECK_EQUAL(memory[0], 0);
	pair_down(pair);
}

RDMA_TEST(a_broken_link_repeats_only_what_may_be_repeated)
{
	struct pair pair = pair_up(driver, "");
	struct rpcdp_call safe = test_call(0, NULL, 0);
	struct outcome *unsafe, *repeated[2];
	uint32_t xid;

	open_window(pair);
	safe.repeatable = true;
	unsafe = start_null(pair);
	repeated[0] = rig_start(pair.conn, safe);
	repeated[1] = rig_start(pair.conn, safe);
	expect_unanswered(pair, 3);
	raw_next(pair.raw);
	xid = raw_next_header(pair.raw, NULL).xid;
	raw_next(pair.raw);
	raw_break_link(pair.raw);
	CHECK_EQUAL(rig_finish(pair.rig, unsafe), RPCDP_OUTCOME_UNKNOWN);
	/* The window is back to 1. */
	expect_unanswered(pair, 1);
	CHECK_EQUAL(answer_next(pair, 4), xid);
	CHECK_EQUAL(answer_next(pair, 4), xid + 1);
	CHECK_EQUAL(rig_finish(pair.rig, repeated[0]), RPCDP_OK);
	CHECK_EQUAL(rig_finish(pair.rig, repeated[1]), RPCDP_OK);
	pair_down(pair);
}

RDMA_TEST(when_dead_calls_hold_every_credit_it_reconnects)
{
	struct pair pair = pair_up(driver, "");
	struct outcome *dead = start_null(pair), *next = start_null(pair);

	raw_next(pair.raw);
	CHECK_EQUAL(rpcdp_cancel(pair.conn, dead), 0);
	CHECK_EQUAL(rig_finish(pair.rig, dead), RPCDP_CANCELLED);
	answer_next(pair, 1);
	CHECK_EQUAL(rig_finish(pair.rig, next), RPCDP_OK);
	CHECK_EQUAL(RIG_COUNTER(pair.rig, reconnects), 1);
	pair_down(pair);
}

RDMA_TEST(calls_give_up_on_a_link_that_stays_down)
{
	struct pair pair = pair_up(driver, "?reconnect_timeout=30ms");
	struct outcome *sent = start_null(pair), *queued = start_null(pair);

	raw_next(pair.raw);
	raw_close(pair.raw);
	CHECK_EQUAL(rig_finish(pair.rig, sent), RPCDP_OUTCOME_UNKNOWN);
	CHECK_EQUAL(rig_finish(pair.rig, queued), RPCDP_NOT_CONNECTED);
	rig_destroy(pair.rig);
}

RDMA_TEST(reverse_calls_have_credits_of_their_own_and_no_chunks)
{
	struct pair pair = pair_up(driver, "?reverse_credits=5");
	struct outcome *forward = start_null(pair);
	uint32_t xid = raw_next_header(pair.raw, NULL).xid;

	raw_send_words(pair.raw, WORDS(PLAIN_HEADER(xid, 1000), CALL_HEADER(xid, 1), 4, 42));
	raw_expect_words(pair.raw, WORDS(PLAIN_HEADER(xid, 5), SUCCESS_HEADER(xid), 4, 42));
	raw_send_words(pair.raw, WORDS(xid, 1, 1, RDMA_MSG, 0, 1, 0, 0, 0, CALL_HEADER(xid, 0)));
	raw_expect_words(pair.raw, WORDS(xid, 1, 5, RDMA_ERROR, RDMA_ERR_CHUNK));
	CHECK_EQUAL(forward->ends, 0);
	pair_down(pair);
}
