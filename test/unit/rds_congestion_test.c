/* SPDX-License-Identifier: BSD-3-Clause */

/* RDS's back-pressure: congested ports, and full send queues. */

#include "runtime/telemetry_ask.h"
#include "unit/rds_rig.h"

#define PORT 4000
#define CROWD 1000

/* `from` fills `slow`, and `beside` is another port of slow's node. */
struct scene {
	struct watcher *watcher;
	struct rpcdp_rds *from, *slow, *beside;
};

static struct scene scene_create(struct rig *rig, enum host receiver)
{
	struct watcher *watcher = watcher_create();

	return (struct scene){watcher, rds_bind_with(rig, LOW, 0, "", &watcher->events),
			      rds_bind_with(rig, receiver, PORT, "?receive_buffer=1000", NULL),
			      rds_bind(rig, receiver, 0)};
}

/* Whether a send is refused, once the news has travelled. One that is not goes to the queue. */
static bool is_refused(struct rig *rig, const struct scene *scene, size_t length)
{
	int result;

	rds_exchange(rig, scene->from, scene->beside);
	result = rds_try(scene->from, scene->slow, length, 0);
	CHECK(result == 0 || result == -ENOBUFS);
	return result != 0;
}

static void congest(struct rig *rig, const struct scene *scene)
{
	CHECK(!is_refused(rig, scene, 1001));
	CHECK(is_refused(rig, scene, 1));
}

RDS_TEST(a_port_is_congested_from_above_its_buffer_until_below_half)
{
	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct scene scene = scene_create(rig, host);

		CHECK(!is_refused(rig, &scene, 500));
		CHECK(!is_refused(rig, &scene, 500));
		CHECK(!is_refused(rig, &scene, 500));
		CHECK(is_refused(rig, &scene, 1));
		rds_expect(rig, scene.slow, 500, 0);
		rds_expect(rig, scene.slow, 500, 0);
		CHECK(is_refused(rig, &scene, 1));
		rds_expect(rig, scene.slow, 500, 0);

		CHECK(!is_refused(rig, &scene, 502));
		CHECK(!is_refused(rig, &scene, 499));
		CHECK(is_refused(rig, &scene, 1));
		scene.watcher->writable = 0;
		rds_expect(rig, scene.slow, 502, 0);
		RIG_RUN_UNTIL(rig, scene.watcher->writable > 0);
		CHECK(!is_refused(rig, &scene, 1));
	}
}

RDS_TEST(empty_datagrams_congest_a_port_too)
{
	struct scene scene = scene_create(rig, HIGH);

	for (unsigned int count = 0; !is_refused(rig, &scene, 0); count++)
		CHECK(count < 100);
}

RDS_TEST(resizing_the_buffer_or_closing_changes_the_bit)
{
	struct scene scene = scene_create(rig, HIGH);

	congest(rig, &scene);
	CHECK_EQUAL(rpcdp_rds_set(scene.slow, RPCDP_RDS_RECEIVE_BUFFER, 1), -EINVAL);
	CHECK_EQUAL(rpcdp_rds_set(scene.slow, 99, 5000), -EINVAL);
	CHECK_EQUAL(rpcdp_rds_set(scene.slow, RPCDP_RDS_RECEIVE_BUFFER, 5000), 0);
	CHECK(!is_refused(rig, &scene, 1));
	CHECK_EQUAL(rpcdp_rds_set(scene.slow, RPCDP_RDS_RECEIVE_BUFFER, 2), 0);
	CHECK(is_refused(rig, &scene, 1));
	rpcdp_rds_close(scene.slow);
	scene.slow = rds_bind(rig, HIGH, PORT);
	CHECK(!is_refused(rig, &scene, 7));
	rds_expect(rig, scene.slow, 7, 0);
}

RDS_TEST(the_map_reaches_every_peer_and_every_new_link)
{
	struct scene scene = scene_create(rig, HIGH), late = scene;

	congest(rig, &scene);
	late.from = rds_bind(rig, MIDDLE, 0);
	CHECK(is_refused(rig, &late, 1));
	/* The port is freed while there is no link to say so on. */
	rds_cut(rig, scene.slow, LOW);
	rds_expect(rig, scene.slow, 1001, 0);
	rds_put(rig, scene.from, scene.slow, 1, 0);
	CHECK(!is_refused(rig, &late, 1));
}

RDS_TCP_TEST(telemetry_lists_what_has_congested_a_port)
{
	struct scene scene = scene_create(rig, HIGH);
	const char *from, *to;
	int congested, bytes, length;
	json_int_t sequence;
	json_t *report;

	congest(rig, &scene);
	report = telemetry_rds(rig->rpcdp);
	CHECK_EQUAL(json_unpack(report, "{s[{s[{sb si s[{sI si ss ss}!]}]}]}", "nodes", "sockets",
				"congested", &congested, "queued_bytes", &bytes, "queued",
				"sequence", &sequence, "length", &length, "from", &from, "to", &to),
		    0);
	CHECK(congested && bytes == 1001 && length == 1001);
	CHECK_EQUAL(sequence, rds_expect(rig, scene.slow, 1001, 0).sequence);
	CHECK_SAYS(from, rds_url(LOW, rpcdp_rds_local(scene.from)->port, ""));
	CHECK_SAYS(to, rds_url(HIGH, PORT, ""));
	json_decref(report);
}

RDS_TEST(a_monitor_is_told_of_ports_that_refused_it)
{
	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct scene scene = scene_create(rig, host);
		struct rpcdp_rds *bystander = rds_bind(rig, LOW, 0);

		congest(rig, &scene);
		rds_expect(rig, scene.slow, 1001, 0);
		CHECK_EQUAL(rpcdp_rds_set(bystander, RPCDP_RDS_CONGESTION_MONITOR, 1), 0);
		rds_exchange(rig, scene.from, scene.beside);
		CHECK_EQUAL(rpcdp_rds_set(scene.from, RPCDP_RDS_CONGESTION_MONITOR, 1), 0);
		congest(rig, &scene);
		rds_expect(rig, scene.slow, 1001, 0);
		CHECK_EQUAL(rds_expect_notice(rig, scene.from, RPCDP_RDS_UNCONGESTED),
			    UINT64_C(1) << PORT % 64);
		CHECK(rds_is_empty(scene.from) && rds_is_empty(bystander));
	}
}

RDS_TEST(a_full_send_queue_refuses_until_it_is_writable)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *from = rds_bind_with(rig, LOW, 0, "?send_buffer=64k", &watcher->events);
	struct rpcdp_rds *to = rds_bind(rig, HIGH, 0), *elsewhere = rds_bind(rig, MIDDLE, 0);

	for (size_t size = 100; size <= 100000; size *= 10) {
		unsigned int count = 0;

		rds_flush(rig, from);
		while (rds_try(from, to, size, count) == 0)
			CHECK(++count * size <= 128 * KIB);
		CHECK(count > 0 && rds_try(from, to, size, 0) == -EAGAIN);
		CHECK_EQUAL(rds_try(from, elsewhere, size, 0), 0);
		/* Nothing but `writable` says when to try again. */
		do {
			watcher->writable = 0;
			RIG_RUN_UNTIL(rig, watcher->writable > 0);
		} while (rds_try(from, to, size, count) != 0);
		for (unsigned int i = 0; i <= count; i++)
			rds_expect(rig, to, size, i);
	}
}

RDS_TEST(one_stalled_socket_among_a_thousand_holds_up_no_other)
{
	struct rpcdp_rds *from = rds_bind_with(rig, LOW, 0, "?send_buffer=256k", NULL), *to[CROWD];
	unsigned int taken = 0;

	for (unsigned int i = 0; i < CROWD; i++)
		to[i] = rds_bind_with(rig, HIGH, 0, "?receive_buffer=64k", NULL);
	for (unsigned int round = 0; round < 10; round++) {
		for (unsigned int i = 1; i < CROWD; i++) {
			taken += rds_try(from, to[0], 1000, taken) == 0;
			rds_put(rig, from, to[i], 100, round + i);
		}
		for (unsigned int i = 1; i < CROWD; i++)
			rds_expect(rig, to[i], 100, round + i);
	}
	/* Its buffer, and what was on its way when the map left. */
	CHECK(taken > 64 && taken * 1000 <= 64 * KIB + 2 * 256 * KIB);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_links_paused), 0);
	for (unsigned int i = 0; i < taken; i++)
		rds_expect(rig, to[0], 1000, i);
	rds_exchange(rig, from, to[0]);
}
