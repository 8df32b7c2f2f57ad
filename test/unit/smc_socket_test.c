/* SPDX-License-Identifier: BSD-3-Clause */

/* How a stream socket begins, ends and signals. On TCP, these tests check what they expect. */

#include "unit/smc_rig.h"

struct tally {
	unsigned int ready, closed;
};

static void count_ready(struct rpcdp_smc *socket __rte_unused, void *tally)
{
	((struct tally *)tally)->ready++;
}

static void count_closed(void *tally)
{
	((struct tally *)tally)->closed++;
}

static struct tally *watch(struct rig *rig, struct rpcdp_smc *socket)
{
	struct tally *tally = test_alloc(sizeof(*tally));

	rpcdp_smc_set_events(socket, &(struct rpcdp_smc_events){count_ready, count_closed, tally});
	RIG_RUN_UNTIL(rig, tally->ready > 0);
	return tally;
}

SMC_TEST(a_listener_only_accepts_and_keeps_its_port)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *socket;
	struct rpcdp_error error;

	CHECK_EQUAL(smc_info(listener).mode, RPCDP_SMC_UNDECIDED);
	CHECK_SAYS(smc_info(listener).url, smc_text("127.0.0.1:%u", smc_port(listener)));
	CHECK_EQUAL(rpcdp_smc_accept(listener, NULL, &socket, 0), -EAGAIN);
	CHECK_EQUAL(rpcdp_smc_send(listener, "a", 1, 0, 0), -ENOTCONN);
	CHECK_EQUAL(smc_try_to_hear(listener, 0), -ENOTCONN);
	CHECK_EQUAL(rpcdp_smc_shutdown(listener, SHUT_WR), -ENOTCONN);
	CHECK(rpcdp_smc_listen(rig->worker, smc_url("127.0.0.1", smc_port(listener), ""), 1, NULL,
			       &error) == NULL);
	CHECK_EQUAL(error.code, -EADDRINUSE);
	CHECK_EQUAL(rpcdp_smc_accept(smc_join(rig, listener, "").server, NULL, &socket, 0),
		    -EINVAL);
}

static unsigned int backlog_of(const struct rpcdp_smc *listener)
{
	const struct rpcdp_smc *socket;
	unsigned int count = 0;

	TAILQ_FOREACH(socket, &listener->home->sockets, in_home)
		count += socket->parent == listener;
	return count;
}

SMC_TEST(connections_beyond_the_backlog_wait_their_turn)
{
	struct rpcdp_smc *listener = smc_listen_at(rig, smc_url("127.0.0.1", 0, ""), 2);
	struct rpcdp_smc *clients[6];

	for (size_t i = 0; i < RTE_DIM(clients); i++)
		clients[i] = smc_dial(rig, listener, "");
	for (size_t i = 0; i < RTE_DIM(clients); i++) {
		RIG_RUN_UNTIL(rig, backlog_of(listener) == RTE_MIN(RTE_DIM(clients) - i, 2U));
		rig_run_for(rig, 1);
		CHECK(backlog_of(listener) <= 2);
		smc_say(smc_accept(rig, listener), "welcome", 0);
	}
	for (size_t i = 0; i < RTE_DIM(clients); i++) {
		smc_hear(rig, clients[i], "welcome", 0);
		CHECK_EQUAL(smc_info(clients[i]).mode, smc_mode());
	}
}

SMC_TEST(closing_a_listener_resets_only_what_was_not_accepted)
{
	struct pair pair = smc_pair(rig, "");
	struct rpcdp_smc *late = smc_dial(rig, pair.listener, "");

	CHECK_EQUAL(smc_await(rig, late), 0);
	smc_await_event(rig, pair.listener, POLLIN);
	rpcdp_smc_close(pair.listener);
	CHECK_EQUAL(smc_next_result(rig, late, 0), -ECONNRESET);
	smc_exchange(rig, pair);
}

SMC_TEST(connecting_does_not_wait)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *client = smc_dial(rig, listener, "");

	CHECK_EQUAL(smc_info(client).mode, RPCDP_SMC_UNDECIDED);
	CHECK_EQUAL(rpcdp_smc_connected(client, NULL, 0), -EAGAIN);
	CHECK_EQUAL(rpcdp_smc_send(client, "a", 1, 0, 0), -EAGAIN);
	CHECK_EQUAL(smc_try_to_hear(client, 0), -EAGAIN);
	CHECK_EQUAL(smc_events_of(client), 0);
	smc_await_event(rig, client, POLLOUT);
	smc_say(client, "before the accept", 0);
	smc_hear(rig, smc_meet(rig, listener, client).server, "before the accept", 0);
}

SMC_TEST(a_refusal_fails_every_call)
{
	struct sockaddr_in name = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int deaf = socket(AF_INET, SOCK_STREAM, 0);
	struct rpcdp_smc *client;
	struct rpcdp_error error;

	CHECK_EQUAL(bind(deaf, (struct sockaddr *)&name, sizeof(name)), 0);
	getsockname(deaf, (struct sockaddr *)&name, &(socklen_t){sizeof(name)});
	client = smc_dial_at(rig, smc_url("127.0.0.1", ntohs(name.sin_port), ""));
	smc_await_event(rig, client, POLLERR);
	CHECK_EQUAL(rpcdp_smc_connected(client, &error, 0), -ECONNREFUSED);
	CHECK_SAYS(error.message, smc_text("127.0.0.1:%u", ntohs(name.sin_port)));
	CHECK_EQUAL(rpcdp_smc_send(client, "a", 1, 0, 0), -ECONNREFUSED);
	CHECK_EQUAL(smc_try_to_hear(client, 0), -ECONNREFUSED);
	close(deaf);
}

static bool is_named(const struct sockaddr_storage *name, const char *host)
{
	struct smc_name own = name_of((const struct sockaddr *)name);
	char text[INET6_ADDRSTRLEN];

	name_format(&own.address, text);
	return strcmp(text, host) == 0;
}

static void check_names(struct pair pair, const char *client_host, const char *server_host)
{
	struct rpcdp_smc_info client = smc_info(pair.client), server = smc_info(pair.server);

	CHECK(is_named(&client.local, client_host) && is_named(&server.remote, client_host));
	CHECK(is_named(&client.remote, server_host) && is_named(&server.local, server_host));
	CHECK_EQUAL(name_of((struct sockaddr *)&client.remote).port, smc_port(pair.listener));
	CHECK_EQUAL(name_of((struct sockaddr *)&server.remote).port, smc_port(pair.client));
}

SMC_TEST(the_names_are_those_of_tcp)
{
	struct pair pair = smc_pair(rig, "");
	struct rpcdp_smc *bound =
		rpcdp_smc_connect(rig->worker, smc_url("127.0.0.1", smc_port(pair.listener), ""),
				  "tcp://127.0.0.9:0", NULL, NULL);

	check_names(pair, "127.0.0.1", "127.0.0.1");
	CHECK(bound != NULL);
	check_names(smc_meet(rig, pair.listener, bound), "127.0.0.9", "127.0.0.1");
}

SMC_TEST(ipv6_works_too)
{
	struct rpcdp_smc *listener = smc_listen_at(rig, smc_url("[::1]", 0, ""), 1);
	struct pair pair =
		smc_meet(rig, listener, smc_dial_at(rig, smc_url("[::1]", smc_port(listener), "")));

	check_names(pair, "::1", "::1");
	smc_exchange(rig, pair);
}

static void shut_in_turn(struct rig *rig, struct rpcdp_smc *first, struct rpcdp_smc *second)
{
	smc_say(first, "question", 0);
	CHECK_EQUAL(rpcdp_smc_shutdown(first, SHUT_WR), 0);
	CHECK_EQUAL(rpcdp_smc_send(first, "a", 1, 0, 0), -EPIPE);
	smc_await_event(rig, second, POLLRDHUP);
	CHECK_EQUAL(smc_events_of(second), POLLIN | POLLOUT | POLLRDHUP);
	smc_hear(rig, second, "question", 0);
	CHECK_EQUAL(smc_try_to_hear(second, 0), 0);
	load_run(rig, &(struct load){.from = second, .to = first}, MIB);
	CHECK_EQUAL(rpcdp_smc_shutdown(second, SHUT_WR), 0);
	CHECK_EQUAL(smc_next_result(rig, first, 0), 0);
	CHECK_EQUAL(smc_events_of(first), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
}

SMC_TEST(either_end_can_stop_writing_and_go_on_reading)
{
	struct pair one = smc_pair(rig, ""), other = smc_join(rig, one.listener, "");

	shut_in_turn(rig, one.client, one.server);
	shut_in_turn(rig, other.server, other.client);
}

SMC_TEST(after_shutting_reading_a_receive_does_not_wait)
{
	struct pair pair = smc_pair(rig, "");

	smc_say(pair.client, "early", 0);
	smc_await_bytes(rig, pair.server, 5);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, 99), -EINVAL);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, SHUT_RD), 0);
	smc_hear(rig, pair.server, "early", 0);
	CHECK_EQUAL(smc_try_to_hear(pair.server, 0), 0);
	CHECK_EQUAL(smc_events_of(pair.server), POLLIN | POLLOUT | POLLRDHUP);
	smc_say(pair.server, "still", 0);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, SHUT_RDWR), 0);
	CHECK(smc_events_of(pair.server) & POLLHUP);
	smc_hear(rig, pair.client, "still", 0);
	CHECK_EQUAL(smc_next_result(rig, pair.client, 0), 0);
}

SMC_TEST(what_was_sent_before_a_close_arrives)
{
	struct pair pair = smc_pair(rig, "");
	struct load load = {.from = pair.client, .to = pair.server};
	struct tally *tally = watch(rig, pair.client);

	load_fill(rig, &load);
	rpcdp_smc_close(pair.client);
	RIG_RUN_UNTIL(rig, tally->closed > 0);
	load_run(rig, &load, 0);
	CHECK_EQUAL(smc_next_result(rig, pair.server, 0), 0);
	CHECK_EQUAL(smc_try_to_hear(pair.server, 0), 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_send(pair.server, "a", 1, 0, 0) == -EPIPE);
	CHECK_EQUAL(tally->closed, 1);
}

SMC_TEST(a_client_may_come_and_go_before_the_accept)
{
	struct rpcdp_smc *listener = smc_listen(rig, "");

	for (unsigned int contact = 0; contact < 2; contact++) {
		struct rpcdp_smc *client = smc_dial(rig, listener, ""), *server;

		CHECK_EQUAL(smc_await(rig, client), 0);
		smc_say(client, "in passing", MSG_MORE);
		rpcdp_smc_close(client);
		server = smc_accept(rig, listener);
		CHECK_EQUAL(smc_info(server).mode, smc_mode());
		smc_hear(rig, server, "in passing", 0);
		CHECK_EQUAL(smc_next_result(rig, server, 0), 0);
	}
}

static void check_reset(struct rig *rig, struct rpcdp_smc *socket)
{
	smc_await_event(rig, socket, POLLERR);
	CHECK(smc_events_of(socket) & POLLHUP);
	RIG_RUN_UNTIL(rig, rpcdp_smc_connected(socket, NULL, 0) == -ECONNRESET);
	CHECK_EQUAL(smc_try_to_hear(socket, 0), -ECONNRESET);
	CHECK_EQUAL(rpcdp_smc_send(socket, "a", 1, 0, 0), -ECONNRESET);
	CHECK_EQUAL(rpcdp_smc_shutdown(socket, SHUT_WR), -ENOTCONN);
}

SMC_TEST(a_close_with_unread_bytes_is_a_reset)
{
	struct pair pair = smc_pair(rig, "");

	smc_say(pair.client, "unread", 0);
	smc_await_bytes(rig, pair.server, 6);
	rpcdp_smc_close(pair.server);
	check_reset(rig, pair.client);
}

SMC_TEST(an_abort_is_a_reset)
{
	struct pair one = smc_pair(rig, ""), other = smc_join(rig, one.listener, "");

	rpcdp_smc_abort(one.client);
	check_reset(rig, one.server);
	smc_exchange(rig, other);
	rpcdp_smc_abort(other.server);
	check_reset(rig, other.client);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

SMC_TEST(the_descriptor_and_the_event_follow_the_socket)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *client = smc_dial(rig, listener, "");
	int door = rpcdp_smc_fd(listener, POLLIN), fd;
	struct tally *tally;
	struct pair pair;

	CHECK(!is_readable(door));
	RIG_RUN_UNTIL(rig, is_readable(door));
	pair = smc_meet(rig, listener, client);
	CHECK(!is_readable(door));
	fd = rpcdp_smc_fd(pair.server, POLLOUT);
	CHECK(is_readable(fd));
	CHECK_EQUAL(rpcdp_smc_fd(pair.server, POLLIN), fd);
	CHECK(!is_readable(fd));
	tally = watch(rig, pair.server);
	tally->ready = 0;
	smc_say(client, "news", 0);
	RIG_RUN_UNTIL(rig, is_readable(fd) && tally->ready > 0);
	CHECK_EQUAL(smc_events_of(pair.server), POLLIN | POLLOUT);
	smc_hear(rig, pair.server, "news", 0);
	CHECK(!is_readable(fd));
	tally->ready = 0;
	rpcdp_smc_wake(pair.server);
	RIG_RUN_UNTIL(rig, tally->ready > 0);
	rpcdp_smc_abort(client);
	RIG_RUN_UNTIL(rig, is_readable(fd));
}

SMC_TEST(a_full_socket_becomes_writable_when_the_peer_reads)
{
	struct pair pair = smc_small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	int fd = rpcdp_smc_fd(pair.client, POLLOUT);

	smc_set(pair.client, RPCDP_SMC_SEND_BUFFER, 128 * KIB);
	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig, (load_send(&load, MIB), !is_readable(fd)));
	load_run(rig, &load, 0);
	RIG_RUN_UNTIL(rig, is_readable(fd));
	CHECK_EQUAL(smc_events_of(pair.client), POLLOUT);
}
