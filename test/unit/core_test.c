/* SPDX-License-Identifier: BSD-3-Clause */

/* The core's own data structures, mostly against simple models. */

#include <rpcdp/rpcdp.h>

#include "core/copy.h"
#include "core/soft_keys.h"
#include "gen/histogram.h"
#include "shm/ring.h"
#include "unit/rig.h"

TEST(quantities_read_as_people_type_them)
{
	static const struct {
		int (*parse)(const char *, uint64_t *, struct rpcdp_error *);
		const char *text;
		int64_t value;
	} cases[] = {
		{rpcdp_parse_size, "4k", 4096},	     {rpcdp_parse_size, " 4 KiB ", 4096},
		{rpcdp_parse_size, "1.5m", 3 << 19}, {rpcdp_parse_count, "2M", 2000000},
		{rpcdp_parse_time, "5", 5000000000}, {rpcdp_parse_time, "500MS", 500000000},
		{rpcdp_parse_size, "", -1},	     {rpcdp_parse_size, "-1", -1},
		{rpcdp_parse_size, "1.3", -1},	     {rpcdp_parse_count, "1,000", -1},
		{rpcdp_parse_time, "5 parsecs", -1}, {rpcdp_parse_size, "99999999999T", -1},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		uint64_t value = UINT64_MAX;

		CHECK_EQUAL(cases[i].parse(cases[i].text, &value, NULL),
			    cases[i].value < 0 ? -EINVAL : 0);
		CHECK_EQUAL(value, cases[i].value);
	}
}

TEST(bad_addresses_say_what_is_wrong)
{
	static const char *const cases[][2] = {
		{"demo", "rpc+shm://"},
		{"rpc+iwrap://host", "\"iwarp\""},
		{"rpc+iwarp://::1", "brackets"},
		{"rpc+iwarp://host:65536", "port"},
		{"rpc+shm://", "missing"},
		{"rpc+shm://demo?credit=1", "\"credits\""},
		{"rpc+shm://demo?credits=0", "between"},
		{"rpc+shm://demo?crc=off", "iwarp"},
	};
	struct rpcdp_error error;

	CHECK_EQUAL(rpcdp_address_check("RPC+iWARP://[::1]:1/?crc=no&credits=1k", NULL), 0);
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		CHECK_EQUAL(rpcdp_address_check(cases[i][0], &error), -EINVAL);
		CHECK_SAYS(error.message, cases[i][1]);
	}
}

TEST(the_first_timer_is_always_the_earliest)
{
	struct timer timers[64] = {0};
	struct timer_heap heap = {0};

	for (unsigned int round = 0; round < 20000; round++) {
		struct timer *timer = &timers[random_below(RTE_DIM(timers))];
		uint64_t earliest = RPCDP_FOREVER;

		if (random_below(3) > 0)
			timer_start(&heap, timer, random_below(1000));
		else
			timer_stop(&heap,
				   heap.first != NULL && random_below(2) ? heap.first : timer);
		for (size_t i = 0; i < RTE_DIM(timers); i++)
			earliest = timers[i].running ? RTE_MIN(earliest, timers[i].due) : earliest;
		CHECK_EQUAL(timer_next_due(&heap), earliest);
	}
}

TEST(keys_are_found_until_they_are_removed)
{
	struct soft_keys keys = {0};
	uint32_t handles[200] = {0};

	for (unsigned int round = 0; round < 50000; round++) {
		uint32_t i = (uint32_t)random_below(RTE_DIM(handles));
		struct soft_key *key;

		if (handles[i] == 0) {
			handles[i] = soft_keys_add(&keys, NULL, i, QP_REMOTE_READ)->handle;
			continue;
		}
		key = soft_keys_find(&keys, handles[i]);
		CHECK(key != NULL && key->length == i);
		soft_keys_remove(&keys, key);
		CHECK(soft_keys_find(&keys, handles[i]) == NULL);
		handles[i] = 0;
		if (random_below(100) == 0)
			soft_keys_trim(&keys);
	}
	soft_keys_fini(&keys);
}

TEST(a_copy_of_any_length_and_alignment_stays_in_bounds)
{
	uint8_t from[2048], to[2048], expected[2048];

	random_fill(from, sizeof(from));
	for (size_t length = 0; length < 1900; length++) {
		size_t at = random_below(100), source = random_below(100);

		memset(to, 0, sizeof(to));
		memcpy((uint8_t *)memset(expected, 0, sizeof(expected)) + at, from + source,
		       length);
		copy_bytes(to + at, from + source, length);
		CHECK(memcmp(to, expected, sizeof(to)) == 0);
	}
}

TEST(a_ring_never_overwrites_what_is_unread_and_never_sticks)
{
	_Atomic uint64_t consumed = 0;
	struct ring_reader reader = {.base = test_alloc(RING_SIZE)};
	struct ring_writer writer;
	uint8_t written = 0, read = 0;
	unsigned int unread = 0;

	ring_writer_init(&writer, (uint8_t *)reader.base, &consumed);
	for (unsigned int round = 0; round < 60000; round++) {
		uint32_t length = 8 + 4 * (uint32_t)random_below(15000 >> random_below(14));

		if (round == 30000)
			ring_ask_for_long_lap(&writer);
		if (random_below(100) < (round / 1000 % 2 ? 60 : 30)) {
			if (length > writer.room && ring_make_room(&writer, length) != RING_READY) {
				CHECK(unread > 0 || ring_peek(&reader) == FRAME_WRAP);
				continue;
			}
			memset(ring_open_frame(&writer) + FRAME_HEAD, written++,
			       length - FRAME_HEAD);
			ring_publish(&writer, length);
			unread++;
		} else if (unread > 0) {
			CHECK_EQUAL(ring_begin_frame(&reader, ring_peek(&reader)), RING_READY);
			CHECK(reader.next[0] == read && reader.end[-1] == read);
			ring_end_frame(&reader);
			consumed = reader.position;
			read++;
			unread--;
		}
	}
	consumed = writer.position + RING_LINE;
	CHECK_EQUAL(ring_make_room(&writer, 8), RING_CORRUPT);
	ring_reset_lap(&writer);
}

struct claim {
	struct budget_waiter waiter;
	unsigned int *turns, turn;
};

static void note_turn(struct budget_waiter *waiter)
{
	struct claim *claim = OWNER_OF(waiter, struct claim, waiter);

	claim->turn = ++*claim->turns;
}

TEST(the_budget_serves_waiters_in_turn)
{
	struct rig *rig = rig_create("shm", NULL);
	struct budget *budget = &rig->rpcdp->receive_budget;
	unsigned int turns = 0;
	struct claim large = {{.granted = note_turn}, &turns, 0}, small = large;

	CHECK(budget_take(budget, budget->limit - 1));
	budget_wait(&rig->worker->receive_queue, &large.waiter, 2 * budget->limit);
	budget_wait(&rig->worker->receive_queue, &small.waiter, 1);
	CHECK(!budget_take(budget, 1));
	budget_give(budget, budget->limit - 1);
	rig_run_for(rig, 2);
	CHECK(large.turn == 1 && small.turn == 0);
	budget_give(budget, 2 * budget->limit);
	RIG_RUN_UNTIL(rig, small.turn == 2);
	budget_give(budget, 1);
	rig_destroy(rig);
}

TEST(registered_ranges_may_not_overlap)
{
	struct rig *rig = rig_create("shm", NULL);
	uint8_t *memory = test_alloc(20000);

	CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, memory, 10000), 0);
	CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, memory + 9999, 10), -EEXIST);
	CHECK_EQUAL(rpcdp_memory_register(rig->rpcdp, memory + 10000, 10), 0);
	CHECK_EQUAL(rpcdp_memory_unregister(rig->rpcdp, memory + 1), -ENOENT);
	CHECK_EQUAL(rpcdp_memory_unregister(rig->rpcdp, memory), 0);
	rig_destroy(rig);
}

TEST(quantiles_are_within_a_bucket_of_the_truth)
{
	for (unsigned int shift = 0; shift < 50; shift++) {
		struct histogram *histogram = test_alloc(sizeof(*histogram));
		uint64_t median = UINT64_C(500) << shift, found;

		for (uint64_t i = 1; i <= 1000; i++)
			histogram_add(histogram, i << shift, 1);
		found = histogram_quantile(histogram, 0.5);
		CHECK(found >= median && found <= median + median / 64);
		CHECK_EQUAL(histogram_quantile(histogram, 0), UINT64_C(1) << shift);
		CHECK_EQUAL(histogram_quantile(histogram, 1), 2 * median);
	}
}
