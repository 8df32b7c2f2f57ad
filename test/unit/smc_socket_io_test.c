/* SPDX-License-Identifier: BSD-3-Clause */

/* Each way of sending and receiving on a stream socket, and of waiting for it. */

#include <fcntl.h>
#include <pthread.h>

#include "unit/smc_rig.h"

static char got[64];

SMC_TEST(bytes_go_each_way_unchanged)
{
	struct pair pair = smc_pair(rig, "");

	smc_exchange(rig, pair);
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, 3 * MIB + 1);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, 3 * MIB + 1);
}

SMC_TEST(vectors_gather_and_scatter)
{
	struct pair pair = smc_pair(rig, "");
	struct iovec out[200], in[] = {{got, 7}, {NULL, 0}, {test_alloc(300), 300}};

	for (size_t i = 0, at = 0; i < RTE_DIM(out); at += i++ % 3)
		out[i] = (struct iovec){(void *)pattern(at), i % 3};
	CHECK_EQUAL(rpcdp_smc_send_vector(pair.client, out, 0, 0, 0), 0);
	CHECK_EQUAL(rpcdp_smc_send_vector(pair.client, out, RTE_DIM(out), 0, 0), 199);
	smc_await_bytes(rig, pair.server, 199);
	CHECK_EQUAL(rpcdp_smc_receive_vector(pair.server, in, RTE_DIM(in), 0, 0), 199);
	CHECK(memcmp(got, pattern(0), 7) == 0 && memcmp(in[2].iov_base, pattern(7), 192) == 0);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, "a", 1, MSG_PEEK, 0), -EOPNOTSUPP);
	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_TRUNC), -EOPNOTSUPP);
}

SMC_TEST(a_peek_leaves_the_bytes)
{
	struct pair pair = smc_pair(rig, "");

	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_PEEK), -EAGAIN);
	smc_say(pair.client, "one", 0);
	smc_hear(rig, pair.server, "one", MSG_PEEK);
	smc_say(pair.client, "two", 0);
	smc_await_bytes(rig, pair.server, 6);
	smc_hear(rig, pair.server, "onetwo", MSG_PEEK);
	smc_hear(rig, pair.server, "onetwo", 0);
	CHECK_EQUAL(smc_try_to_hear(pair.server, MSG_PEEK), -EAGAIN);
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
	struct pair pair = smc_small_pair(rig);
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
	struct pair pair = smc_small_pair(rig);
	struct trickle trickle = {.load = {.to = pair.server, .sent = MIB}};

	smc_set(pair.client, RPCDP_SMC_SEND_BUFFER, 128 * KIB);
	trickle_start(rig, &trickle);
	CHECK_EQUAL(rpcdp_smc_send(pair.client, pattern(0), MIB, 0, RIG_PATIENCE_NS), MIB);
	RIG_RUN_UNTIL(rig, trickle.load.received == MIB);
	rpcdp_task_destroy(trickle.task);
}

SMC_TEST(a_wait_times_out_and_keeps_what_it_has_done)
{
	struct pair pair = smc_small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	struct rpcdp_smc *socket;
	const void *data;
	int result;

	smc_allow_waiting(rig);
	CHECK_EQUAL(rpcdp_smc_accept(pair.listener, NULL, &socket, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 1, 0, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_borrow(pair.server, &data, 1, MOMENT_NS), -ETIMEDOUT);
	CHECK_EQUAL(rpcdp_smc_poll(pair.server, POLLIN, MOMENT_NS), -ETIMEDOUT);
	smc_say(pair.client, "few", 0);
	smc_await_bytes(rig, pair.server, 3);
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

	smc_say(pair.client, "0123456789", 0);
	smc_await_bytes(rig, pair.server, 10);
	borrow(pair.server, 4, "0123");
	borrow(pair.server, 3, "456");
	CHECK_EQUAL(smc_info(pair.server).readable, 3);
	CHECK_EQUAL(smc_try_to_hear(pair.server, 0), -EBUSY);
	CHECK_EQUAL(rpcdp_smc_release(pair.server, 8), -EINVAL);
	CHECK_EQUAL(rpcdp_smc_release(pair.server, 2), 0);
	CHECK_EQUAL(rpcdp_smc_release_and_rewind(pair.server, 3), 0);
	CHECK_EQUAL(rpcdp_smc_receive(pair.server, got, 2, 0, 0), 2);
	CHECK(memcmp(got, "56", 2) == 0);
	borrow(pair.server, 100, "789");
}

SMC_TEST(borrowed_bytes_hold_their_space)
{
	struct pair pair = smc_small_pair(rig);
	struct load load = {.from = pair.client, .to = pair.server};
	const void *data;
	int length;

	load_fill(rig, &load);
	RIG_RUN_UNTIL(rig, (length = rpcdp_smc_borrow(pair.server, &data, MIB, 0)) > 0);
	load_fill(rig, &load);
	if (smc_has_rings())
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
	smc_say(pair.client, "kept", 0);
	smc_await_bytes(rig, pair.server, 4);
	CHECK_EQUAL(rpcdp_smc_splice(pair.server, ends[1], MIB, 0), -EPIPE);
	smc_hear(rig, pair.server, "kept", 0);
	rpcdp_smc_close(pair.client);
	smc_await_event(rig, pair.server, POLLRDHUP);
	CHECK_EQUAL(rpcdp_smc_splice(pair.server, ends[1], MIB, 0), 0);
	close(ends[1]);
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
