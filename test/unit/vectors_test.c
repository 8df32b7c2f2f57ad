/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A property of the whole pipeline: whatever mixture of items a call has, in however many buffers,
 * and whichever chunks that takes, the same items come back.
 */

#include "core/conn.h"
#include "unit/rig.h"

#define ITEMS_MAX 6
#define PIECES_MAX 30
#define SOURCE_SIZE (256 * KIB)

struct trial {
	struct rpcdp_part args[2 + ITEMS_MAX * (1 + PIECES_MAX)];
	struct rpcdp_sink sinks[ITEMS_MAX * PIECES_MAX];
	struct {
		const uint8_t *data;
		uint32_t length;
		bool direct;
	} items[ITEMS_MAX];
	uint32_t words[1 + ITEMS_MAX];
	unsigned int item_count;
	struct rpcdp_call call;
	uint8_t *memory;
	bool ended;
};

/* The arguments are a count, and then for each item `bool direct; opaque data<>`. */
static void mirror(struct rpcdp_request *request, struct rpcdp_xdr *args,
		   void *context __rte_unused)
{
	struct rpcdp_part results[2 * ITEMS_MAX];
	uint32_t count = rpcdp_xdr_get_u32(args), half;

	for (uint32_t i = 0; i < count; i++) {
		struct rpcdp_part *item = &results[2 * i];

		item->kind = rpcdp_xdr_get_bool(args) ? RPCDP_PART_DIRECT : RPCDP_PART_OPAQUE;
		item->data = rpcdp_xdr_get_opaque(args, &item->length);
		half = item->length / 2;
		item[1] = (struct rpcdp_part){(const uint8_t *)item->data + half,
					      item->length - half, RPCDP_PART_MORE};
		item->length = half;
	}
	CHECK(!args->failed && args->left == 0);
	CHECK_EQUAL(rpcdp_reply(request, results, 2 * count), 0);
}

static bool is_eligible(struct rpcdp_xdr args, size_t offset)
{
	size_t total = args.left;
	uint32_t length;

	for (uint32_t count = rpcdp_xdr_get_u32(&args); count > 0; count--) {
		if (rpcdp_xdr_get_bool(&args) && total - args.left + 4 == offset)
			return true;
		rpcdp_xdr_get_opaque(&args, &length);
	}
	return false;
}

static void check_results(struct rpcdp_result *result, void *context)
{
	struct trial *trial = context;

	CHECK_EQUAL(result->status, RPCDP_OK);
	for (unsigned int i = 0; i < trial->item_count; i++) {
		uint32_t length;
		const void *data = trial->items[i].direct
					   ? rpcdp_result_get_direct(result, &length)
					   : rpcdp_xdr_get_opaque(&result->xdr, &length);

		CHECK(data != NULL);
		CHECK_EQUAL(length, trial->items[i].length);
		CHECK(memcmp(data, trial->items[i].data, length) == 0);
	}
	CHECK_EQUAL(result->xdr.left, 0);
	trial->ended = true;
}

static void add_pieces(struct trial *trial, const uint8_t *data, uint32_t left,
		       enum rpcdp_part_kind kind)
{
	for (uint64_t pieces = 1 + random_below(random_below(4) ? 3 : PIECES_MAX); pieces > 0;
	     pieces--) {
		uint32_t length = pieces > 1 ? (uint32_t)random_below(2 * left / pieces + 1) : left;

		trial->args[trial->call.arg_count++] = (struct rpcdp_part){data, length, kind};
		kind = RPCDP_PART_MORE;
		data += length;
		left -= length;
	}
}

/* The sinks of one item lie side by side, so that the item can be compared in one go. */
static void add_sinks(struct trial *trial, uint8_t *memory, uint32_t left)
{
	for (uint64_t count = 1 + random_below(4), i = 0; i < count; i++) {
		uint32_t size = i + 1 < count ? (uint32_t)random_below(left + 1) : left;

		trial->sinks[trial->call.sink_count++] =
			(struct rpcdp_sink){memory, size, i > 0, 9};
		memory += size;
		left -= size;
	}
}

static void make_trial(struct trial *trial, const uint8_t *source)
{
	trial->call = test_call(1, trial->args, 1);
	trial->call.sinks = trial->sinks;
	trial->call.done = check_results;
	trial->call.context = trial;
	trial->call.max_results = 4;
	trial->call.repeatable = random_below(4) == 0;
	trial->ended = false;
	trial->item_count = (unsigned int)random_below(ITEMS_MAX + 1);
	trial->words[0] = rpcdp_xdr_word(trial->item_count);
	trial->args[0] = (struct rpcdp_part){trial->words, 4, RPCDP_PART_ENCODED};
	for (unsigned int i = 0; i < trial->item_count; i++) {
		uint32_t length = (uint32_t)random_below(SOURCE_SIZE / 2 >> random_below(17));
		bool direct = random_below(3) > 0;

		trial->items[i].data = source + random_below(SOURCE_SIZE / 2);
		trial->items[i].length = length;
		trial->items[i].direct = direct;
		trial->words[1 + i] = rpcdp_xdr_word(direct);
		trial->args[trial->call.arg_count++] =
			(struct rpcdp_part){&trial->words[1 + i], 4, RPCDP_PART_ENCODED};
		add_pieces(trial, trial->items[i].data, length,
			   direct ? RPCDP_PART_DIRECT : RPCDP_PART_OPAQUE);
		if (direct)
			add_sinks(trial, trial->memory + i * SOURCE_SIZE,
				  length + (uint32_t)random_below(3) * 50);
		else
			trial->call.max_results += 4 + (uint32_t)rpcdp_xdr_padded(length);
	}
}

static void run_trials(const char *driver, const char *options, bool service_workers)
{
	static const struct rpcdp_procedure procedures[] = {{0}, {mirror, is_eligible}};
	static const struct rpcdp_program program = {RPCDP_TEST_PROGRAM, 1, procedures, 2, false};
	const struct rpcdp_service service = {&program, 1, .service_workers = service_workers};
	struct rig *rig = rig_create(driver, (const char *[]){"bulk_memory", "8M", NULL});
	struct trial *trials = test_alloc(8 * sizeof(*trials));
	rpcdp_conn_t conn;
	uint8_t *source;
	bool invalidates;

	rpcdp_worker_create(rig->rpcdp, RPCDP_WORKER_SERVICE, NULL);
	rig_listen(rig, options, &service);
	conn = rig_connect(rig, "", NULL);
	invalidates = conn_of(conn)->qp->capabilities & QP_CAN_INVALIDATE;
	source = rpcdp_conn_alloc(conn, SOURCE_SIZE);
	random_fill(source, SOURCE_SIZE);
	for (unsigned int i = 0; i < 1500; i++) {
		struct trial *trial = &trials[i % 8];
		int result;

		if (i < 8)
			trial->memory = test_alloc(ITEMS_MAX * SOURCE_SIZE);
		else
			RIG_RUN_UNTIL(rig, trial->ended);
		make_trial(trial, source);
		RIG_RUN_UNTIL(rig, (result = rpcdp_call(conn, &trial->call)) != -EAGAIN);
		CHECK_EQUAL(result, 0);
	}
	for (unsigned int i = 0; i < 8; i++)
		RIG_RUN_UNTIL(rig, trials[i].ended);
	CHECK(strcmp(driver, "tcp") == 0 ||
	      (RIG_COUNTER(rig, long_calls) > 0 && RIG_COUNTER(rig, long_replies) > 0 &&
	       (RIG_COUNTER(rig, remote_invalidations) > 0) == invalidates));
	rig_destroy(rig);
}

RPC_TEST(any_items_come_back)
{
	run_trials(driver, "", false);
}

RDMA_TEST(any_items_come_back_at_the_least_threshold)
{
	run_trials(driver, "?inline_threshold=1k", false);
}

RPC_TEST(any_items_come_back_from_a_service_worker)
{
	run_trials(driver, "", true);
}
