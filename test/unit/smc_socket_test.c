/* SPDX-License-Identifier: BSD-3-Clause */

/* What a program may expect of a stream socket. On TCP, these tests check the expectations. */

#include <fcntl.h>
#include <pthread.h>

#include "unit/smc_rig.h"

#define MOMENT_NS (2 * RPCDP_NS_PER_MS)
#define SMALL "stream_buffer=16KiB"
#define ALL_EVENTS (POLLIN | POLLOUT | POLLPRI | POLLRDHUP)

static char got[64];

static bool has_rings(void)
{
	return smc_mode() != RPCDP_SMC_TCP;
}

/* The kernel's TCP would crawl with a buffer that is smaller than a loopback segment. */
static struct pair small_pair(struct rig *rig)
{
	return smc_pair(rig, has_rings() ? SMALL : "");
}

static void say(struct rpcdp_smc *socket, const char *text, int flags)
{
	CHECK_EQUAL(rpcdp_smc_send(socket, text, strlen(text), flags, 0), strlen(text));
}

static int try_to_hear(struct rpcdp_smc *socket, int flags)
{
	return rpcdp_smc_receive(socket, got, sizeof(got), flags, 0);
}

static int next_result(struct rig *rig, struct rpcdp_smc *socket, int flags)
{
	int result;

	RIG_RUN_UNTIL(rig, (result = try_to_hear(socket, flags)) != -EAGAIN);
	return result;
}

static void hear(struct rig *rig, struct rpcdp_smc *socket, const char *text, int flags)
{
	CHECK_EQUAL(next_result(rig, socket, flags), strlen(text));
	CHECK(memcmp(got, text, strlen(text)) == 0);
}

static void await_bytes(struct rig *rig, struct rpcdp_smc *socket, size_t count)
{
	RIG_RUN_UNTIL(rig, smc_info(socket).readable == count);
}

static int events_of(struct rpcdp_smc *socket)
{
	int events = rpcdp_smc_poll(socket, ALL_EVENTS, 0);

	return RTE_MAX(events, 0);
}

static void await_event(struct rig *rig, struct rpcdp_smc *socket, int event)
{
	RIG_RUN_UNTIL(rig, events_of(socket) & event);
}

static void set(struct rpcdp_smc *socket, enum rpcdp_smc_option option, uint64_t value)
{
	CHECK_EQUAL(rpcdp_smc_set(socket, option, value), 0);
}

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

SMC_TEST(bytes_go_each_way_unchanged)
{
	struct pair pair = smc_pair(rig, "");

	smc_exchange(rig, pair);
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, 3 * MIB + 1);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, 3 * MIB + 1);
}

SMC_TEST(a_listener_only_accepts_and_keeps_its_port)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *socket;
	struct rpcdp_error error;

	CHECK_EQUAL(smc_info(listener).mode, RPCDP_SMC_UNDECIDED);
	CHECK_SAYS(smc_info(listener).url, smc_text("127.0.0.1:%u", smc_port(listener)));
	CHECK_EQUAL(rpcdp_smc_accept(listener, NULL, &socket, 0), -EAGAIN);
	CHECK_EQUAL(rpcdp_smc_send(listener, "a", 1, 0, 0), -ENOTCONN);
	CHECK_EQUAL(try_to_hear(listener, 0), -ENOTCONN);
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
		say(smc_accept(rig, listener), "welcome", 0);
	}
	for (size_t i = 0; i < RTE_DIM(clients); i++) {
		hear(rig, clients[i], "welcome", 0);
		CHECK_EQUAL(smc_info(clients[i]).mode, smc_mode());
	}
}

SMC_TEST(closing_a_listener_resets_only_what_was_not_accepted)
{
	struct pair pair = smc_pair(rig, "");
	struct rpcdp_smc *late = smc_dial(rig, pair.listener, "");

	CHECK_EQUAL(smc_await(rig, late), 0);
	await_event(rig, pair.listener, POLLIN);
	rpcdp_smc_close(pair.listener);
	CHECK_EQUAL(next_result(rig, late, 0), -ECONNRESET);
	smc_exchange(rig, pair);
}

SMC_TEST(connecting_does_not_wait)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *client = smc_dial(rig, listener, "");

	CHECK_EQUAL(smc_info(client).mode, RPCDP_SMC_UNDECIDED);
	CHECK_EQUAL(rpcdp_smc_connected(client, NULL, 0), -EAGAIN);
	CHECK_EQUAL(rpcdp_smc_send(client, "a", 1, 0, 0), -EAGAIN);
	CHECK_EQUAL(try_to_hear(client, 0), -EAGAIN);
	CHECK_EQUAL(events_of(client), 0);
	await_event(rig, client, POLLOUT);
	say(client, "before the accept", 0);
	hear(rig, smc_meet(rig, listener, client).server, "before the accept", 0);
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
	await_event(rig, client, POLLERR);
	CHECK_EQUAL(rpcdp_smc_connected(client, &error, 0), -ECONNREFUSED);
	CHECK_SAYS(error.message, smc_text("127.0.0.1:%u", ntohs(name.sin_port)));
	CHECK_EQUAL(rpcdp_smc_send(client, "a", 1, 0, 0), -ECONNREFUSED);
	CHECK_EQUAL(try_to_hear(client, 0), -ECONNREFUSED);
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

SMC_TEST(vectors_gather_and_scatter)
{
	struct pair pair = smc_pair(rig, "");
	struct iovec out[200], in[] = {{got, 7}, {NULL, 0}, {test_alloc(300), 300}};

	for (size_t i = 0, at = 0; i < RTE_DIM(out); at += i++ % 3)
		out[i] = (struct iovec){(void *)pattern(at), i % 3};
	CHECK_EQUAL(rpcdp_smc_send_vector(pair.client, out, 0, 0, 0), 0);
	CHECK_EQUAL(rpcdp_smc_send_vector(pair.client, out, RTE_DIM(out), 0, 0), 199);
	await_bytes(rig, pair.server, 199);
	CHECK_EQUAL(rpcdp_smc_receive_vector(pair.server, in, RTE_DIM(in), 0, 0), 199);
	CHECK(memcmp(got, pattern(0), 7) == 0 && memcmp(in[2].iov_base, pattern(7), 192) == 0);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, "a", 1, MSG_PEEK, 0), -EOPNOTSUPP);
	CHECK_EQUAL(try_to_hear(pair.server, MSG_TRUNC), -EOPNOTSUPP);
}

SMC_TEST(a_peek_leaves_the_bytes)
{
	struct pair pair = smc_pair(rig, "");

	CHECK_EQUAL(try_to_hear(pair.server, MSG_PEEK), -EAGAIN);
	say(pair.client, "one", 0);
	hear(rig, pair.server, "one", MSG_PEEK);
	say(pair.client, "two", 0);
	await_bytes(rig, pair.server, 6);
	hear(rig, pair.server, "onetwo", MSG_PEEK);
	hear(rig, pair.server, "onetwo", 0);
	CHECK_EQUAL(try_to_hear(pair.server, MSG_PEEK), -EAGAIN);
}

/* Moves a load in small steps, from the worker, while the test waits in a call. */
struct trickle {
	struct load load;
	uint64_t end;
	struct rpcdp_task *task;
};

static void trickle_on(void *argument)
{
	struct trickle *trickle = argument;
	struct load *load = &trickle->load;

	if (load->from != NULL && load->sent < trickle->end)
		load_send(load, RTE_MIN(trickle->end - load->sent, 3000U));
	if (load->to != NULL)
		load_receive(load, 30000);
	rpcdp_task_schedule(trickle->task, rpcdp_now() + RPCDP_NS_PER_US);
}

static void trickle_start(struct rig *rig, struct trickle *trickle)
{
	smc_allow_waiting(rig);
	trickle->task = rpcdp_task_create(rig->worker, trickle_on, trickle);
	rpcdp_task_schedule(trickle->task, 0);
}

SMC_TEST(wait_all_waits_for_all_or_for_the_end)
{
	struct pair pair = small_pair(rig);
	struct trickle trickle = {.load.from = pair.client, .end = 115005};
	uint8_t *bytes = test_alloc(100000);
	const struct {
		size_t position, length;
		int flags;
	} steps[] = {{0, 100000, 0}, {100000, 15000, MSG_PEEK}, {100000, 15000, 0}};

	trickle_start(rig, &trickle);
	for (size_t i = 0; i < RTE_DIM(steps); i++) {
		CHECK_EQUAL(rpcdp_smc_receive(pair.server, bytes, steps[i].length,
					      MSG_WAITALL | steps[i].flags, RIG_PATIENCE_NS),
			    steps[i].length);
		CHECK(memcmp(bytes, pattern(steps[i].position), steps[i].length) == 0);
	}
	RIG_RUN_UNTIL(rig, trickle.load.sent == trickle.end);
	rpcdp_task_destroy(trickle.task);
	rpcdp_smc_close(pair.client);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, bytes, 9, MSG_WAITALL | MSG_PEEK, RPCDP_FOREVER),
		    5);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, bytes, 9, MSG_WAITALL, RPCDP_FOREVER), 5);
}

SMC_TEST(a_send_that_may_wait_sends_all)
{
	struct pair pair = small_pair(rig);
	struct trickle trickle = {.load = {.to = pair.server, .sent = MIB}};

	set(pair.client, RPCDP_SMC_SEND_BUFFER, 128 * KIB);
	trickle_start(rig, &trickle);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, pattern(0), MIB, 0, RIG_PATIENCE_NS), MIB);
	RIG_RUN_UNTIL(rig, trickle.load.received == MIB);
	rpcdp_task_destroy(trickle.task);
}

SMC_TEST(a_wait_times_out_and_keeps_what_it_has_done)
{
	struct pair pair = small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	struct rpcdp_smc *socket;
	const void *data;
	int result;

	smc_allow_waiting(rig);
	CHECK_EQUAL(rpcdp_smc_accept(pair.listener, NULL, &socket, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 1, 0, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_borrow(pair.server, &data, 1, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_poll(pair.server, POLLIN, MOMENT_NS), -ETIMEDOUT);
	say(pair.client, "few", 0);
	await_bytes(rig, pair.server, 3);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 9, MSG_WAITALL, MOMENT_NS), 3);
	while ((result = rpcdp_smc_send(pair.client, pattern(load.sent), MIB, 0, MOMENT_NS)) > 0)
		load.sent += (uint64_t)result;
	CHECK_EQUAL(result, -ETIMEDOUT);
	load_run(rig, &load, 1);
}

static void wait_in_callback(struct rpcdp_smc *socket, void *result)
{
	*(int *)result = rpcdp_smc_receive(socket, got, 1, 0, RPCDP_FOREVER);
}

static void close_socket(void *socket)
{
	rpcdp_smc_close(socket);
}

SMC_TEST(a_wait_fails_in_a_callback_and_when_the_socket_closes)
{
	struct pair pair = smc_pair(rig, "");
	int *result = test_alloc(sizeof(*result));

	rpcdp_smc_set_events(pair.client,
			     &(struct rpcdp_smc_events){wait_in_callback, NULL, result});
	RIG_RUN_UNTIL(rig, *result != 0);
	CHECK_EQUAL(*result, -EDEADLK);
	CHECK_EQUAL(rpcdp_worker_post(rig->worker, close_socket, pair.server), 0);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 1, 0, RIG_PATIENCE_NS), -EBADF);
}

static void borrow(struct rpcdp_smc *socket, size_t most, const char *text)
{
	const void *data;

	CHECK_EQUAL(rpcdp_smc_borrow(socket, &data, most, 0), strlen(text));
	CHECK(memcmp(data, text, strlen(text)) == 0);
}

SMC_TEST(borrowed_bytes_are_released_or_received_again)
{
	struct pair pair = smc_pair(rig, "");

	say(pair.client, "0123456789", 0);
	await_bytes(rig, pair.server, 10);
	borrow(pair.server, 4, "0123");
	borrow(pair.server, 3, "456");
	CHECK_EQUAL(smc_info(pair.server).readable, 3);
	CHECK_EQUAL(try_to_hear(pair.server, 0), -EBUSY);
	CHECK_EQUAL(rpcdp_smc_release(pair.server, 8), -EINVAL);
	CHECK_EQUAL(rpcdp_smc_release(pair.server, 2), 0);
	CHECK_EQUAL(rpcdp_smc_release_and_rewind(pair.server, 3), 0);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 2, 0, 0), 2);
	CHECK(memcmp(got, "56", 2) == 0);
	borrow(pair.server, 100, "789");
}

SMC_TEST(borrowed_bytes_hold_their_space)
{
	struct pair pair = small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	const void *data;
	int length;

	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig, (length = rpcdp_smc_borrow(pair.server, &data, MIB, 0)) > 0);
	load_fill(rig, &load);
	if (has_rings())
		CHECK_EQUAL(load.sent, 16 * KIB);
	CHECK(memcmp(data, pattern(0), (size_t)length) == 0);
	CHECK_EQUAL(rpcdp_smc_release(pair.server, (size_t)length), 0);
	load.received = (uint64_t)length;
	load_run(rig, &load, 100 * KIB);
}

SMC_TEST(a_splice_takes_only_what_was_written)
{
	struct pair pair = smc_pair(rig, "");
	struct load load = {.from = pair.client, .to = pair.server};
	int ends[2], size, result;
	uint8_t *bytes;

	CHECK_EQUAL(pipe2(ends, O_NONBLOCK), 0);
	size = fcntl(ends[1], F_SETPIPE_SZ, 1);
	bytes = test_alloc((size_t)size);
	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig, smc_info(pair.server).readable >= (size_t)size);
	result = rpcdp_smc_splice(pair.server, ends[1], MIB, 0);
	CHECK(result > 0 && result <= size);
	CHECK_EQUAL(rpcdp_smc_splice(pair.server, ends[1], MIB, 0), -EAGAIN);
	CHECK_EQUAL(read(ends[0], bytes, (size_t)size), result);
	CHECK(memcmp(bytes, pattern(0), (size_t)result) == 0);
	load.received = (uint64_t)result;
	load_run(rig, &load, 0);
	close(ends[0]);
	smc_exchange(rig, pair);
	say(pair.client, "kept", 0);
	await_bytes(rig, pair.server, 4);
	CHECK_EQUAL(rpcdp_smc_splice(pair.server, ends[1], MIB, 0), -EPIPE);
	hear(rig, pair.server, "kept", 0);
	rpcdp_smc_close(pair.client);
	await_event(rig, pair.server, POLLRDHUP);
	CHECK_EQUAL(rpcdp_smc_splice(pair.server, ends[1], MIB, 0), 0);
	close(ends[1]);
}

static void shut_in_turn(struct rig *rig, struct rpcdp_smc *first, struct rpcdp_smc *second)
{
	say(first, "question", 0);
	CHECK_EQUAL(rpcdp_smc_shutdown(first, SHUT_WR), 0);
	CHECK_EQUAL(rpcdp_smc_send(first, "a", 1, 0, 0), -EPIPE);
	await_event(rig, second, POLLRDHUP);
	CHECK_EQUAL(events_of(second), POLLIN | POLLOUT | POLLRDHUP);
	hear(rig, second, "question", 0);
	CHECK_EQUAL(try_to_hear(second, 0), 0);
	load_run(rig, &(struct load){.from = second, .to = first}, MIB);
	CHECK_EQUAL(rpcdp_smc_shutdown(second, SHUT_WR), 0);
	CHECK_EQUAL(next_result(rig, first, 0), 0);
	CHECK_EQUAL(events_of(first), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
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

	say(pair.client, "early", 0);
	await_bytes(rig, pair.server, 5);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, 99), -EINVAL);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, SHUT_RD), 0);
	hear(rig, pair.server, "early", 0);
	CHECK_EQUAL(try_to_hear(pair.server, 0), 0);
	CHECK_EQUAL(events_of(pair.server), POLLIN | POLLOUT | POLLRDHUP);
	say(pair.server, "still", 0);
	CHECK_EQUAL(rpcdp_smc_shutdown(pair.server, SHUT_RDWR), 0);
	CHECK(events_of(pair.server) & POLLHUP);
	hear(rig, pair.client, "still", 0);
	CHECK_EQUAL(next_result(rig, pair.client, 0), 0);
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
	CHECK_EQUAL(next_result(rig, pair.server, 0), 0);
	CHECK_EQUAL(try_to_hear(pair.server, 0), 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_send(pair.server, "a", 1, 0, 0) == -EPIPE);
	CHECK_EQUAL(tally->closed, 1);
}

SMC_TEST(a_client_may_come_and_go_before_the_accept)
{
	struct rpcdp_smc *listener = smc_listen(rig, "");

	for (unsigned int contact = 0; contact < 2; contact++) {
		struct rpcdp_smc *client = smc_dial(rig, listener, ""), *server;

		CHECK_EQUAL(smc_await(rig, client), 0);
		say(client, "in passing", MSG_MORE);
		rpcdp_smc_close(client);
		server = smc_accept(rig, listener);
		CHECK_EQUAL(smc_info(server).mode, smc_mode());
		hear(rig, server, "in passing", 0);
		CHECK_EQUAL(next_result(rig, server, 0), 0);
	}
}

static void check_reset(struct rig *rig, struct rpcdp_smc *socket)
{
	await_event(rig, socket, POLLERR);
	CHECK(events_of(socket) & POLLHUP);
	RIG_RUN_UNTIL(rig, rpcdp_smc_connected(socket, NULL, 0) == -ECONNRESET);
	CHECK_EQUAL(try_to_hear(socket, 0), -ECONNRESET);
	CHECK_EQUAL(rpcdp_smc_send(socket, "a", 1, 0, 0), -ECONNRESET);
	CHECK_EQUAL(rpcdp_smc_shutdown(socket, SHUT_WR), -ENOTCONN);
}

SMC_TEST(a_close_with_unread_bytes_is_a_reset)
{
	struct pair pair = smc_pair(rig, "");

	say(pair.client, "unread", 0);
	await_bytes(rig, pair.server, 6);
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
	say(client, "news", 0);
	RIG_RUN_UNTIL(rig, is_readable(fd) && tally->ready > 0);
	CHECK_EQUAL(events_of(pair.server), POLLIN | POLLOUT);
	hear(rig, pair.server, "news", 0);
	CHECK(!is_readable(fd));
	tally->ready = 0;
	rpcdp_smc_wake(pair.server);
	RIG_RUN_UNTIL(rig, tally->ready > 0);
	rpcdp_smc_abort(client);
	RIG_RUN_UNTIL(rig, is_readable(fd));
}

SMC_TEST(a_full_socket_becomes_writable_when_the_peer_reads)
{
	struct pair pair = small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	int fd = rpcdp_smc_fd(pair.client, POLLOUT);

	set(pair.client, RPCDP_SMC_SEND_BUFFER, 128 * KIB);
	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig, (load_send(&load, MIB), !is_readable(fd)));
	load_run(rig, &load, 0);
	RIG_RUN_UNTIL(rig, is_readable(fd));
	CHECK_EQUAL(events_of(pair.client), POLLOUT);
}

SMC_TEST(the_queue_lengths_account_for_every_byte)
{
	struct pair pair = small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};

	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig,
		      smc_info(pair.server).readable + smc_info(pair.client).unsent == load.sent);
	CHECK(smc_info(pair.client).unacknowledged >= RTE_MAX(smc_info(pair.client).unsent, 1U));
	load_run(rig, &load, 0);
	say(pair.server, "thanks", 0);
	RIG_RUN_UNTIL(rig, smc_info(pair.client).unacknowledged == 0);
	CHECK_EQUAL(smc_info(pair.client).unsent, 0);
	CHECK_EQUAL(smc_info(pair.server).readable, 0);
}

/* The kernel's own timer could send corked bytes at any moment; the rig's only in a turn. */
static void check_held(struct rpcdp_smc *socket, size_t count)
{
	if (has_rings())
		CHECK_EQUAL(smc_info(socket).unsent, count);
}

SMC_TEST(corked_bytes_wait_but_not_for_ever)
{
	struct pair pair = smc_pair(rig, "");

	say(pair.client, "more", MSG_MORE);
	check_held(pair.client, 4);
	say(pair.client, "!", 0);
	check_held(pair.client, 0);
	await_bytes(rig, pair.server, 5);
	set(pair.server, RPCDP_SMC_CORK, true);
	say(pair.server, "one", 0);
	say(pair.server, "two", 0);
	check_held(pair.server, 6);
	set(pair.server, RPCDP_SMC_CORK, false);
	check_held(pair.server, 0);
	await_bytes(rig, pair.client, 6);
	set(pair.server, RPCDP_SMC_CORK, true);
	say(pair.server, "left", 0);
	await_bytes(rig, pair.client, 10);
	hear(rig, pair.client, "onetwoleft", 0);
}

SMC_TEST(with_no_delay_small_writes_do_not_gather)
{
	struct pair pair = smc_pair(rig, "");

	say(pair.client, "a", 0);
	say(pair.client, "b", 0);
	check_held(pair.client, smc_mode() == RPCDP_SMC_RDMA);
	await_bytes(rig, pair.server, 2);
	set(pair.server, RPCDP_SMC_NO_DELAY, true);
	say(pair.server, "a", 0);
	say(pair.server, "b", 0);
	check_held(pair.server, 0);
	await_bytes(rig, pair.client, 2);
}

SMC_TEST(a_deferred_accept_waits_for_bytes_or_for_its_time)
{
	struct rpcdp_smc *listener = smc_listen(rig, ""), *client = smc_dial(rig, listener, "");

	set(listener, RPCDP_SMC_DEFER_ACCEPT, 2 * RIG_PATIENCE_NS);
	CHECK_EQUAL(smc_await(rig, client), 0);
	rig_run_for(rig, 5);
	CHECK_EQUAL(events_of(listener), 0);
	say(client, "now", 0);
	CHECK_EQUAL(try_to_hear(smc_meet(rig, listener, client).server, 0), 3);
	set(listener, RPCDP_SMC_DEFER_ACCEPT, MOMENT_NS);
	smc_exchange(rig, smc_join(rig, listener, ""));
	CHECK_EQUAL(rpcdp_smc_set(client, RPCDP_SMC_DEFER_ACCEPT, 1), -EISCONN);
}

SMC_TEST(each_end_chooses_its_receive_buffer)
{
	struct rpcdp_smc *listener = smc_listen(rig, "");
	struct pair pair;

	set(listener, RPCDP_SMC_RECEIVE_BUFFER, 100000);
	pair = smc_join(rig, listener, "stream_buffer=70000");
	CHECK(smc_info(pair.server).receive_buffer >= 100000);
	CHECK(smc_info(pair.client).receive_buffer >= 70000);
	CHECK_EQUAL(rpcdp_smc_set(pair.client, RPCDP_SMC_RECEIVE_BUFFER, MIB), -EISCONN);
	if (!has_rings())
		return;
	pair = smc_join(rig, listener, "stream_buffer=1");
	CHECK_EQUAL(smc_info(pair.client).receive_buffer, 16 * KIB);
	CHECK_EQUAL(smc_info(pair.client).send_buffer, 128 * KIB);
	CHECK_EQUAL(smc_info(pair.server).receive_buffer, 128 * KIB);
	CHECK_EQUAL(smc_info(pair.server).send_buffer, 16 * KIB);
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, MIB);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, MIB);
}

SMC_TEST(an_urgent_byte_is_read_apart_and_leaves_a_mark)
{
	struct pair pair = smc_pair(rig, "");

	for (unsigned int round = 0; round < 2; round++) {
		CHECK_EQUAL(try_to_hear(pair.server, MSG_OOB), -EINVAL);
		say(pair.client, "before!", MSG_OOB);
		say(pair.client, "after", 0);
		await_event(rig, pair.server, POLLPRI);
		CHECK(!smc_info(pair.server).at_mark);
		hear(rig, pair.server, "!", MSG_OOB | MSG_PEEK);
		hear(rig, pair.server, "!", MSG_OOB);
		CHECK(!(events_of(pair.server) & POLLPRI));
		CHECK_EQUAL(try_to_hear(pair.server, MSG_OOB), -EINVAL);
		hear(rig, pair.server, "before", 0);
		CHECK(smc_info(pair.server).at_mark);
		hear(rig, pair.server, "after", 0);
		CHECK(!smc_info(pair.server).at_mark);
	}
}

SMC_TEST(an_urgent_byte_can_be_read_at_the_mark_but_not_past_it)
{
	struct pair pair = smc_pair(rig, "");

	smc_allow_waiting(rig);
	say(pair.client, "one!", MSG_OOB);
	say(pair.client, "two", 0);
	await_event(rig, pair.server, POLLPRI);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 6, MSG_WAITALL, RIG_PATIENCE_NS), 3);
	hear(rig, pair.server, "!", MSG_OOB);
	hear(rig, pair.server, "two", 0);
	say(pair.client, "?", MSG_OOB);
	say(pair.client, "three", 0);
	hear(rig, pair.server, "three", 0);
	CHECK_EQUAL(try_to_hear(pair.server, MSG_OOB), -EINVAL);
}

SMC_TEST(an_inline_urgent_byte_comes_after_the_mark)
{
	struct pair pair = smc_pair(rig, "");

	set(pair.server, RPCDP_SMC_URGENT_INLINE, true);
	say(pair.client, "before!", MSG_OOB);
	await_event(rig, pair.server, POLLPRI);
	CHECK_EQUAL(try_to_hear(pair.server, MSG_OOB), -EINVAL);
	hear(rig, pair.server, "before", 0);
	CHECK(smc_info(pair.server).at_mark);
	hear(rig, pair.server, "!", 0);
	CHECK(!smc_info(pair.server).at_mark);
	smc_exchange(rig, pair);
}

/* A TCP whose buffer is full does not take the byte, and so has nothing to announce. */
SMC_RING_TEST(an_urgent_byte_that_finds_no_room_is_pending)
{
	struct pair pair = small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};

	load_fill(rig, &load);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, "!", 1, MSG_OOB, 0), -EAGAIN);
	RIG_RUN_UNTIL(rig, try_to_hear(pair.server, MSG_OOB) == -EAGAIN);
	load_run(rig, &load, 0);
	RIG_RUN_UNTIL(rig, rpcdp_smc_send(pair.client, "!", 1, MSG_OOB, 0) == 1);
	hear(rig, pair.server, "!", MSG_OOB);
	load_run(rig, &load, 100 * KIB);
	CHECK_EQUAL(try_to_hear(pair.server, MSG_OOB), -EINVAL);
}

SMC_TEST(bytes_behind_an_urgent_one_arrive_after_a_close)
{
	struct pair pair = smc_pair(rig, "");

	say(pair.client, "before!", MSG_OOB);
	say(pair.client, "after", 0);
	rpcdp_smc_close(pair.client);
	await_event(rig, pair.server, POLLPRI);
	hear(rig, pair.server, "before", 0);
	hear(rig, pair.server, "after", 0);
	CHECK_EQUAL(next_result(rig, pair.server, 0), 0);
}

#define ECHO_SIZE (100 * KIB)

/* A thread that does not own the worker. It cannot check, so it keeps what it found. */
struct guest {
	struct rpcdp_worker *worker;
	struct rpcdp_smc *listener;
	const char *url;
	pthread_t thread;
	struct rpcdp_smc_info info;
	bool succeeded;
	atomic_bool is_done;
	uint8_t bytes[ECHO_SIZE];
};

static bool send_all(struct rpcdp_smc *socket, const uint8_t *bytes)
{
	return rpcdp_smc_send(socket, bytes, ECHO_SIZE, 0, RIG_PATIENCE_NS) == ECHO_SIZE;
}

static bool receive_all(struct guest *guest, struct rpcdp_smc *socket)
{
	return rpcdp_smc_receive(socket, guest->bytes, ECHO_SIZE + 1, MSG_WAITALL,
				 RIG_PATIENCE_NS) == ECHO_SIZE &&
	       rpcdp_smc_info(socket, &guest->info) == 0;
}

static void *serve(void *argument)
{
	struct guest *guest = argument;
	struct rpcdp_smc *socket = NULL;

	guest->succeeded = rpcdp_smc_accept(guest->listener, NULL, &socket, RIG_PATIENCE_NS) == 0 &&
			   receive_all(guest, socket) && send_all(socket, guest->bytes);
	rpcdp_smc_close(socket);
	guest->is_done = true;
	return NULL;
}

static void *ask(void *argument)
{
	struct guest *guest = argument;
	struct rpcdp_smc *socket = rpcdp_smc_connect(guest->worker, guest->url, NULL, NULL, NULL);

	guest->succeeded = socket != NULL && send_all(socket, pattern(0)) &&
			   rpcdp_smc_shutdown(socket, SHUT_WR) == 0 && receive_all(guest, socket);
	rpcdp_smc_close(socket);
	guest->is_done = true;
	return NULL;
}

SMC_TEST(other_threads_can_call_and_wait)
{
	struct guest *guests = test_alloc(2 * sizeof(*guests));

	guests[0].listener = smc_listen(rig, "");
	guests[1].worker = rig->worker;
	guests[1].url = smc_url("127.0.0.1", smc_port(guests[0].listener), "");
	for (size_t i = 0; i < 2; i++)
		CHECK_EQUAL(
			pthread_create(&guests[i].thread, NULL, i == 0 ? serve : ask, &guests[i]),
			0);
	RIG_RUN_UNTIL(rig, guests[0].is_done && guests[1].is_done);
	for (size_t i = 0; i < 2; i++) {
		pthread_join(guests[i].thread, NULL);
		CHECK(guests[i].succeeded);
		CHECK_EQUAL(guests[i].info.mode, smc_mode());
		CHECK(memcmp(guests[i].bytes, pattern(0), ECHO_SIZE) == 0);
	}
}
