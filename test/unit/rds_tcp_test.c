/* SPDX-License-Identifier: BSD-3-Clause */

/* An RDS node against a plain socket that has the ways of Linux's rds_tcp. */

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "unit/rds_script.h"

static uint16_t paths_of(struct script_message message)
{
	struct rds_extensions extensions;

	CHECK(rds_extensions_get(&message.header.datagram, &extensions));
	return extensions.paths;
}

RDS_TCP_TEST(probes_ask_for_one_path_and_are_answered_even_without_ping)
{
	struct script *script =
		script_connect(rig, LOW, rds_bind_with(rig, HIGH, 0, "?ping=0", NULL));
	struct rds_header probe = {.datagram = {1, 0, RDS_PROBE_PORT, RDS_PING_PORT, {0}}};
	struct script_message message = script_next(script);

	CHECK(message.header.datagram.source_port == RDS_PROBE_PORT &&
	      message.header.datagram.port == RDS_PING_PORT && paths_of(message) == 1);
	rds_extensions_put(&probe.datagram, &(struct rds_extensions){.paths = 8, .generation = 5});
	script_send(script, probe, "");
	message = script_next_for(script, RDS_PROBE_PORT);
	CHECK(message.header.datagram.source_port == RDS_PING_PORT && paths_of(message) == 1);
	script_close(script);
}

#define FLOW_COUNT 500
#define FLOW_SIZE 3000

struct flow {
	struct script *script;
	struct rpcdp_rds_address to;
	unsigned int sent, received;
};

static bool has_flowed(struct flow *flow)
{
	struct script_message message;

	while (flow->sent < FLOW_COUNT && rpcdp_rds_send(flow->script->socket, &flow->to,
							 noise(flow->sent), FLOW_SIZE, 0) == 0)
		flow->sent++;
	while (script_poll(flow->script, &message)) {
		/* Linux would take a header alone for a datagram. */
		CHECK(message.header.datagram.sequence != 0);
		if (message.header.datagram.port != SCRIPT_PORT)
			continue;
		CHECK(memcmp(message.data, noise(flow->received++), FLOW_SIZE) == 0);
		if (flow->received % 50 == 0)
			script_say(flow->script, flow->received, 1, RDS_ACK_REQUIRED);
	}
	return flow->received == FLOW_COUNT;
}

RDS_TCP_TEST(a_peer_that_never_acknowledges_takes_more_than_the_send_buffer)
{
	struct rpcdp_rds *socket = rds_bind_with(rig, HIGH, 0, "?send_buffer=128k", NULL);
	struct flow flow = {.script = script_connect(rig, LOW, socket),
			    .to = rds_address(LOW, SCRIPT_PORT)};

	script_send_map(flow.script, &(struct port_map){0});
	RIG_RUN_UNTIL(rig, has_flowed(&flow));
	rds_flush(rig, socket);
	CHECK(RIG_COUNTER(rig, rds_sends_queue_full) > 0);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_acks_sent), 0);
	script_close(flow.script);
}

RDS_TCP_TEST(what_tcp_has_acknowledged_counts_only_once_the_peer_has_spoken)
{
	struct script *script = script_connect(rig, LOW, rds_bind(rig, HIGH, 0));
	const struct rpcdp_rds_address to = rds_address(LOW, SCRIPT_PORT);

	CHECK_EQUAL(rpcdp_rds_send(script->socket, &to, noise(0), 10, 0), 0);
	script_next_for(script, SCRIPT_PORT);
	rig_run_for(rig, 100);
	CHECK_EQUAL(rpcdp_rds_flush(script->socket, 0), -EAGAIN);
	script_send_map(script, &(struct port_map){0});
	rds_flush(rig, script->socket);
	script_close(script);
}

static void expect_silent_end(struct script *script)
{
	RIG_RUN_UNTIL(script->rig, script_has_ended(script));
	CHECK_EQUAL(script->in.end, 0);
	script_close(script);
}

RDS_TCP_TEST(the_lower_node_answers_a_knock_by_connecting)
{
	struct rpcdp_rds *socket = rds_bind(rig, LOW, 0);
	struct script *knock = script_create(rig, HIGH, socket, 0);
	struct script *script = script_create(rig, HIGH, socket, 0);
	int listener = script_listen(HIGH, socket);

	script_dial(knock);
	script_say(knock, 1, 5, 0);
	expect_silent_end(knock);
	script_accept(script, listener);
	script_say(script, 1, 10, RDS_RETRANSMITTED);
	rds_expect(rig, socket, 10, 1);

	/* Linux does not knock again for what it has yet to send. */
	script_close(script);
	script = script_create(rig, HIGH, socket, 0);
	script_accept(script, listener);
	script_close(script);
	close(listener);
}

RDS_TCP_TEST(a_knock_is_answered_again_if_the_link_ends_unused)
{
	struct rpcdp_rds *socket = rds_bind(rig, LOW, 0);
	struct script *knock = script_create(rig, HIGH, socket, 0);
	int listener = script_listen(HIGH, socket);

	script_dial(knock);
	expect_silent_end(knock);
	for (int i = 0; i < 3; i++) {
		struct script *script = script_create(rig, HIGH, socket, 0);

		script_accept(script, listener);
		script_next(script);
		script_close(script);
	}
	close(listener);
}

RDS_TCP_TEST(the_higher_node_only_knocks)
{
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds *socket =
		rds_bind_with(rig, HIGH, 0, "?reconnect_timeout=10ms", &watcher->events);
	const struct rpcdp_rds_address to = rds_address(LOW, SCRIPT_PORT);
	struct script *script = script_create(rig, LOW, socket, 0);
	int listener = script_listen(LOW, socket);

	CHECK_EQUAL(rpcdp_rds_send(socket, &to, noise(0), 10, 0), 0);
	script_accept(script, listener);
	expect_silent_end(script);
	RIG_RUN_UNTIL(rig, watcher->unreachable > 0);
	CHECK_SAYS(watcher->cause.message, "does not connect back");
	script = script_connect(rig, LOW, socket);
	CHECK_EQUAL(script_next_for(script, SCRIPT_PORT).header.flags & RDS_RETRANSMITTED, 0);
	script_close(script);
	close(listener);
}

/* Without a turn of the rig, until TCP has acknowledged it, and Linux would have freed it. */
static void deposit(struct script *script)
{
	uint64_t deadline = clock_now() + RIG_PATIENCE_NS;
	int waiting;

	do {
		usleep(1000);
		script_push(script);
		CHECK(ioctl(script->fd, SIOCOUTQ, &waiting) == 0 && clock_now() < deadline);
	} while (waiting > 0 || script->out.start < script->out.end);
}

RDS_TCP_TEST(replaced_connections_are_drained_in_order)
{
	struct rpcdp_rds *socket = rds_bind(rig, HIGH, 0);
	struct script *scripts[] = {script_connect(rig, LOW, socket),
				    script_create(rig, LOW, socket, 0),
				    script_create(rig, LOW, socket, 0)};
	const unsigned int each = 600;

	for (unsigned int i = 0; i < RTE_DIM(scripts); i++) {
		if (i > 0)
			script_dial(scripts[i]);
		for (unsigned int j = 1; j <= each; j++)
			script_say(scripts[i], i * each + j, 4, 0);
		deposit(scripts[i]);
	}
	for (unsigned int i = 1; i <= RTE_DIM(scripts) * each; i++)
		rds_expect(rig, socket, 4, i);
	RIG_RUN_UNTIL(rig, script_has_ended(scripts[0]) && script_has_ended(scripts[1]));
	CHECK(!script_has_ended(scripts[2]));
	for (unsigned int i = 0; i < RTE_DIM(scripts); i++)
		script_close(scripts[i]);
}

RDS_TCP_TEST(a_connection_that_is_reset_is_drained_too)
{
	struct rpcdp_rds *socket = rds_bind(rig, HIGH, 0);
	struct script *script = script_connect(rig, LOW, socket);
	const struct rpcdp_rds_address to = rds_address(LOW, SCRIPT_PORT);

	for (unsigned int i = 1; i <= 600; i++)
		script_say(script, i, 4, 0);
	deposit(script);
	setsockopt(script->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
		   sizeof(struct linger));
	script_close(script);
	/* So it is a write that finds the connection broken. */
	for (unsigned int i = 1; i <= 600; i++) {
		CHECK_EQUAL(rpcdp_rds_send(socket, &to, noise(0), 1000, 0), 0);
		if (i == 1)
			CHECK_EQUAL(rpcdp_rds_send(socket, &to, noise(0), 200000, 0), 0);
		rds_expect(rig, socket, 4, i);
	}
}
