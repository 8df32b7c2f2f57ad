/* SPDX-License-Identifier: BSD-3-Clause */

/* The responder as a scripted requester sees it, word for word. */

#include "unit/card.h"
#include "unit/raw.h"

#define ERR_CHUNK(xid) xid, 1, ANY, RDMA_ERROR, RDMA_ERR_CHUNK

static struct raw *requester(const char *driver, const char *server_options, bool private_data)
{
	struct rpcdp_service service = rpcdp_test_service();
	struct rig *rig = rig_create(driver, NULL);
	struct raw *raw;

	rig_listen(rig, server_options, &service);
	raw = raw_dial(rig, "");
	if (!private_data)
		raw->setup.private_length = 0;
	raw_await_link(raw);
	return raw;
}

/* The connection has lived through whatever came before, and sent nothing unasked. */
static void finish(struct raw *raw)
{
	raw_send_words(raw, WORDS(PLAIN_HEADER(99, 1), CALL_HEADER(99, 0)));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(99, ANY), SUCCESS_HEADER(99)));
	raw_close(raw);
	rig_destroy(raw->rig);
}

static bool is_pattern(const uint8_t *bytes, uint32_t length, uint32_t seed)
{
	for (uint32_t i = 0; i < length; i++)
		if (bytes[i] != (seed + i) % 251)
			return false;
	return true;
}

RDMA_TEST(the_grant_grows_to_the_limit_and_is_never_zero)
{
	struct raw *raw = requester(driver, "?credits=40", true);
	uint32_t granted = 0;

	for (uint32_t xid = 0; xid < 200; xid++) {
		raw_send_words(raw, WORDS(PLAIN_HEADER(xid, xid % 2 ? 0 : UINT32_MAX),
					  CALL_HEADER(xid, 0)));
		granted = raw_next_header(raw, NULL).credits;
		CHECK(granted >= 1 && granted <= (xid == 0 ? 16 : 40));
	}
	CHECK_EQUAL(granted, 40);
	finish(raw);
}

RDMA_TEST(calls_sent_all_at_once_after_connecting_are_all_served)
{
	/* A card takes as many as the server would ever grant, and a software driver any number. */
	uint32_t count = test_card_url() != NULL ? 256 : 3000;
	struct raw *raw = requester(driver, count > 256 ? "?credits=4" : "", true);

	for (uint32_t xid = 0; xid < count; xid++)
		raw_send_words(raw, WORDS(PLAIN_HEADER(xid, 1), CALL_HEADER(xid, 2),
					  raw->setup.receive_size / 4, xid));
	RIG_RUN_UNTIL(raw->rig, raw->received == count);
	raw->taken = raw->received;
	finish(raw);
}

RDMA_TEST(bad_transport_headers_get_their_errors)
{
	struct raw *raw = requester(driver, "", true);

	raw_send_words(raw, WORDS(1, 2, 1, RDMA_MSG, 0, 0, 0, CALL_HEADER(1, 0)));
	raw_expect_words(raw, WORDS(1, 2, ANY, RDMA_ERROR, RDMA_ERR_VERS, 1, 1));
	raw_send_words(raw, WORDS(2, 1, 1, RDMA_MSGP, 0, 0, 0, 0, 0, CALL_HEADER(2, 0)));
	raw_expect_words(raw, WORDS(ERR_CHUNK(2)));
	raw_send_words(raw, WORDS(3, 1, 1, RDMA_NOMSG, 0, 0, 0));
	raw_expect_words(raw, WORDS(ERR_CHUNK(3)));
	raw_send_words(raw, WORDS(PLAIN_HEADER(4, 1), CALL_HEADER(5, 0)));
	raw_expect_words(raw, WORDS(ERR_CHUNK(4)));
	raw_send_words(raw, WORDS(6, 1, 1, RDMA_MSG, 0, 1, UINT32_MAX, 0, 0));
	raw_expect_words(raw, WORDS(ERR_CHUNK(6)));
	/* These get no answer. */
	raw_send_words(raw, WORDS(7, 1, 1, RDMA_MSG, 0, 0));
	raw_send_words(raw, WORDS(8, 1, 1, RDMA_DONE, 0, 0, 0));
	raw_send_words(raw, WORDS(9, 1, 1, RDMA_ERROR, 77));
	finish(raw);
}

RDMA_TEST(a_stream_of_malformed_messages_stops_nothing)
{
	struct raw *raw = requester(driver, "", true);
	uint8_t bytes[200];

	for (unsigned int i = 0; i < 2000; i++) {
		random_fill(bytes, sizeof(bytes));
		put_be32(bytes + 4, (uint32_t)random_below(3));
		put_be32(bytes + 12, (uint32_t)random_below(6));
		raw_send(raw, bytes, (uint32_t)random_below(sizeof(bytes)));
		RIG_RUN_UNTIL(raw->rig, RIG_COUNTER(raw->rig, messages_received) + 32 > i);
	}
	RIG_RUN_UNTIL(raw->rig,
		      RIG_COUNTER(raw->rig, messages_received) == 2000 &&
			      raw->received == RIG_COUNTER(raw->rig, transport_errors_sent));
	CHECK(RIG_COUNTER(raw->rig, dropped_short) > 0 &&
	      RIG_COUNTER(raw->rig, dropped_malformed) > 0);
	raw->taken = raw->received;
	finish(raw);
}

RDMA_TEST(every_standard_rejection_is_spelt_as_the_rfc_has_it)
{
	const uint32_t program = RPCDP_TEST_PROGRAM;
	struct raw *raw = requester(driver, "", true);

	raw_send_words(raw, WORDS(PLAIN_HEADER(1, 1), 1, 0, 3, program, 1, 0, 0, 0, 0, 0));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(1, ANY), 1, 1, 1, 0, 2, 2));
	raw_send_words(raw, WORDS(PLAIN_HEADER(2, 1), 2, 0, 2, 100003, 1, 0, 0, 0, 0, 0));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(2, ANY), 2, 1, 0, 0, 0, 1));
	raw_send_words(raw, WORDS(PLAIN_HEADER(3, 1), 3, 0, 2, program, 9, 0, 0, 0, 0, 0));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(3, ANY), 3, 1, 0, 0, 0, 2, 1, 1));
	raw_send_words(raw, WORDS(PLAIN_HEADER(4, 1), CALL_HEADER(4, 5)));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(4, ANY), 4, 1, 0, 0, 0, 3));
	raw_send_words(raw, WORDS(PLAIN_HEADER(5, 1), CALL_HEADER(5, 1), 100));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(5, ANY), 5, 1, 0, 0, 0, 4));
	/* RPCSEC_GSS, and then an AUTH_SYS credential that ends early. */
	raw_send_words(raw, WORDS(PLAIN_HEADER(6, 1), 6, 0, 2, program, 1, 0, 6, 0, 0, 0));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(6, ANY), 6, 1, 1, 1, 2));
	raw_send_words(raw, WORDS(PLAIN_HEADER(7, 1), 7, 0, 2, program, 1, 0, 1, 4, 0, 0, 0));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(7, ANY), 7, 1, 1, 1, 1));
	finish(raw);
}

RDMA_TEST(without_private_data_the_threshold_is_1024)
{
	struct raw *raw = requester(driver, "", false);

	raw_send_words(raw, WORDS(PLAIN_HEADER(1, 1), CALL_HEADER(1, 2), 968, 0));
	CHECK_EQUAL(raw_next(raw).length, 1024);
	raw_send_words(raw, WORDS(PLAIN_HEADER(2, 1), CALL_HEADER(2, 2), 969, 0));
	raw_expect_words(raw, WORDS(ERR_CHUNK(2)));
	finish(raw);
}

RDMA_TEST(a_segment_for_padding_comes_back_empty)
{
	for (int private_data = 0; private_data < 2; private_data++) {
		struct raw *raw = requester(driver, "", private_data);
		uint8_t *memory = test_alloc(5007);
		struct qp_key data = raw_expose(raw, memory, 5003, QP_REMOTE_WRITE);
		struct qp_key pad = raw_expose(raw, memory + 5003, 4, QP_REMOTE_WRITE);

		raw_send_words(raw, WORDS(1, 1, 1, RDMA_MSG, 0, 1, 2, SEGMENT(data, 5003),
					  SEGMENT(pad, 4), 0, 0, CALL_HEADER(1, 2), 5003, 7));
		raw_expect_words(raw, WORDS(1, 1, ANY, RDMA_MSG, 0, 1, 2, SEGMENT(data, 5003),
					    SEGMENT(pad, 0), 0, 0, SUCCESS_HEADER(1), 5003));
		CHECK(is_pattern(memory, 5003, 7));
		/* Only a requester that asked has a key invalidated. */
		CHECK_EQUAL(raw->messages[0].invalidated,
			    private_data && (raw->qp->capabilities & QP_CAN_INVALIDATE)
				    ? data.handle
				    : 0);
		finish(raw);
	}
}

RDMA_TEST(an_empty_write_chunk_asks_for_its_item_inline)
{
	struct raw *raw = requester(driver, "", true);

	raw_send_words(raw, WORDS(1, 1, 1, RDMA_MSG, 0, 1, 0, 0, 0, CALL_HEADER(1, 2), 3, 1));
	raw_expect_words(
		raw, WORDS(1, 1, ANY, RDMA_MSG, 0, 1, 0, 0, 0, SUCCESS_HEADER(1), 3, 0x01020300));
	finish(raw);
}

RDMA_TEST(a_reply_chunk_is_used_only_when_needed)
{
	const uint32_t size = 1052672;
	struct raw *raw = requester(driver, "?remote_invalidation=off", true);
	uint8_t *memory = test_alloc(size);
	struct qp_key key = raw_expose(raw, memory, size, QP_REMOTE_WRITE);

	raw_send_words(raw,
		       WORDS(1, 1, 1, RDMA_MSG, 0, 0, 1, 1, SEGMENT(key, size), CALL_HEADER(1, 0)));
	raw_expect_words(
		raw, WORDS(1, 1, ANY, RDMA_MSG, 0, 0, 1, 1, SEGMENT(key, 0), SUCCESS_HEADER(1)));
	raw_send_words(raw, WORDS(2, 1, 1, RDMA_MSG, 0, 0, 1, 1, SEGMENT(key, size),
				  CALL_HEADER(2, 2), MIB + 1, 0));
	raw_expect_words(raw, WORDS(2, 1, ANY, RDMA_NOMSG, 0, 0, 1, 1, SEGMENT(key, 28 + MIB + 4)));
	CHECK_EQUAL(get_be32(memory + 24), MIB + 1);
	CHECK(is_pattern(memory + 28, MIB + 1, 0));
	finish(raw);
}

RDMA_TEST(a_reply_larger_than_its_chunk_writes_nothing)
{
	struct raw *raw = requester(driver, "", true);
	uint64_t *memory = test_alloc(50000);
	struct qp_key key = raw_expose(raw, memory, 50000, QP_REMOTE_WRITE);

	raw_send_words(raw, WORDS(1, 1, 1, RDMA_MSG, 0, 1, 1, SEGMENT(key, 40000), 0, 0,
				  CALL_HEADER(1, 2), 40001, 1));
	raw_expect_words(raw, WORDS(ERR_CHUNK(1)));
	raw_send_words(raw, WORDS(2, 1, 1, RDMA_MSG, 0, 0, 1, 1, SEGMENT(key, 40000),
				  CALL_HEADER(2, 2), 39973, 1));
	raw_expect_words(raw, WORDS(ERR_CHUNK(2)));
	CHECK_EQUAL(*memory, 0);
	finish(raw);
}

RDMA_TEST(unsound_read_chunks_are_refused_before_any_allocation)
{
	/* Two segments, as position and length, for an ECHO whose data belongs at 44. */
	static const uint32_t cases[][4] = {
		{48, 100000, 48, 0},	  {43, 100000, 43, 0},
		{44, 100000, 48, 100000}, {44, UINT32_MAX, 44, UINT32_MAX},
		{44, 16 * MIB, 44, 1},	  {0, 100000, 0, 0},
		{44, 100000, 40, 100000},
	};
	struct raw *raw = requester(driver, "", true);

	for (uint32_t i = 0; i < RTE_DIM(cases); i++) {
		raw_send_words(raw, WORDS(i, 1, 1, RDMA_MSG, 1, cases[i][0], 5, cases[i][1], 0, 0,
					  1, cases[i][2], 5, cases[i][3], 0, 0, 0, 0, 0,
					  CALL_HEADER(i, 1), 100000));
		raw_expect_words(raw, WORDS(ERR_CHUNK(i)));
	}
	CHECK_EQUAL(RIG_COUNTER(raw->rig, buffer_growths) + RIG_COUNTER(raw->rig, rdma_read_bytes),
		    0);
	finish(raw);
}

RDMA_TEST(too_many_segments_are_refused)
{
	struct raw *raw = requester(driver, "?max_segments=4", true);
	const struct qp_key key = {5, 0};

	raw_send_words(raw,
		       WORDS(1, 1, 1, RDMA_MSG, 0, 0, 1, 5, SEGMENT(key, 4), SEGMENT(key, 4),
			     SEGMENT(key, 4), SEGMENT(key, 4), SEGMENT(key, 4), CALL_HEADER(1, 0)));
	raw_expect_words(raw, WORDS(ERR_CHUNK(1)));
	finish(raw);
}

RDMA_TEST(only_eligible_items_may_be_read_chunks)
{
	struct raw *raw = requester(driver, "?remote_invalidation=off", true);
	struct qp_key key = raw_expose(raw, "abcde", 5, QP_REMOTE_READ);

	raw_send_words(raw, WORDS(1, 1, 1, RDMA_MSG, 1, 44, SEGMENT(key, 5), 0, 0, 0,
				  CALL_HEADER(1, 1), 5));
	raw_expect_words(raw,
			 WORDS(PLAIN_HEADER(1, ANY), SUCCESS_HEADER(1), 5, 0x61626364, 0x65000000));
	raw_send_words(raw, WORDS(2, 1, 1, RDMA_MSG, 1, 44, SEGMENT(key, 5), 0, 0, 0,
				  CALL_HEADER(2, 4), 5));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(2, ANY), 2, 1, 0, 0, 0, 4));
	finish(raw);
}

RDMA_TEST(a_call_and_a_reverse_call_may_share_an_xid)
{
	struct raw *raw = requester(driver, "?reverse_credits=3", true);
	struct rpcrdma_header reverse;

	raw_send_words(raw, WORDS(PLAIN_HEADER(1, 1), CALL_HEADER(1, 4), 4, 1234));
	reverse = raw_next_header(raw, NULL);
	CHECK_EQUAL(reverse.credits, 3);
	raw_send_words(raw, WORDS(PLAIN_HEADER(reverse.xid, 1), CALL_HEADER(reverse.xid, 0)));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(reverse.xid, ANY), SUCCESS_HEADER(reverse.xid)));
	raw_send_words(raw,
		       WORDS(PLAIN_HEADER(reverse.xid, 1), SUCCESS_HEADER(reverse.xid), 4, 5678));
	raw_expect_words(raw, WORDS(PLAIN_HEADER(1, ANY), SUCCESS_HEADER(1), 4, 5678));
	finish(raw);
}

RDMA_TEST(reverse_calls_keep_to_the_grant_and_the_slots)
{
	static const uint32_t grants[] = {0, 1000}, windows[] = {1, 3};
	struct raw *raw = requester(driver, "?reverse_credits=3", true);

	for (uint32_t xid = 0; xid < 8; xid++)
		raw_send_words(raw, WORDS(PLAIN_HEADER(xid, 1), CALL_HEADER(xid, 4), 0));
	for (unsigned int i = 0; i < RTE_DIM(grants); i++) {
		uint32_t xid = raw_next_header(raw, NULL).xid;

		rig_run_for(raw->rig, 10);
		CHECK_EQUAL(raw->received, raw->taken);
		raw_send_words(raw, WORDS(PLAIN_HEADER(xid, grants[i]), SUCCESS_HEADER(xid), 0));
		raw_expect_words(raw, WORDS(PLAIN_HEADER(i, ANY), SUCCESS_HEADER(i), 0));
		RIG_RUN_UNTIL(raw->rig, raw->received - raw->taken >= windows[i]);
		rig_run_for(raw->rig, 10);
		CHECK_EQUAL(raw->received - raw->taken, windows[i]);
	}
	raw_close(raw);
	RIG_RUN_UNTIL(raw->rig, RIG_COUNTER(raw->rig, calls_failed) == 6);
	rig_destroy(raw->rig);
}

RDMA_TEST(an_unanswered_reverse_call_times_out)
{
	struct raw *raw = requester(driver, "?call_timeout=20ms", true);

	raw_send_words(raw, WORDS(PLAIN_HEADER(1, 1), CALL_HEADER(1, 4), 0));
	raw_next(raw);
	raw_expect_words(raw, WORDS(PLAIN_HEADER(1, ANY), 1, 1, 0, 0, 0, 5));
	CHECK_EQUAL(RIG_COUNTER(raw->rig, calls_timed_out), 1);
	finish(raw);
}

/* A card answers a Read whatever its host does. */
SOFT_TEST(a_peer_that_stalls_a_transfer_is_dropped)
{
	struct raw *raw = requester(driver, "?stall_timeout=50ms", true);
	struct rig *rig = raw->rig;
	struct qp_key key = raw_expose(raw, test_alloc(MIB), MIB, QP_REMOTE_READ);

	raw->qp->receive_paused = true;
	raw_send_words(raw, WORDS(1, 1, 1, RDMA_MSG, 1, 44, SEGMENT(key, MIB), 0, 0, 0,
				  CALL_HEADER(1, 1), MIB));
	RIG_RUN_UNTIL(rig, rig->rpcdp->receive_budget.used > 0);
	/* Other traffic is no excuse. */
	for (unsigned int i = 0; rpcdp_conn_count(rig->rpcdp) > 0; i++) {
		CHECK(i < 1000);
		raw_send_words(raw, WORDS(PLAIN_HEADER(2, 1), CALL_HEADER(2, 0)));
		rig_run_for(rig, 5);
	}
	CHECK_SAYS(rig->rpcdp->closes[0].cause.message, "stall_timeout");
	raw_close(raw);
	rig_destroy(rig);
}
