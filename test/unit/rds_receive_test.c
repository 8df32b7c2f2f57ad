/* SPDX-License-Identifier: BSD-3-Clause */

/* The ways to receive from an RDS socket, to wait for it, and to use it from other threads. */

#include <poll.h>
#include <pthread.h>

#include "unit/rds_rig.h"

#define SOON RPCDP_NS_PER_MS

RDS_TEST(peeking_leaves_a_datagram_and_truncating_tells_its_length)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);
	struct rpcdp_rds_message peeked, taken;
	uint8_t bytes[11] = {0};

	CHECK_EQUAL(rpcdp_rds_receive(to, bytes, 10, NULL, 0), -EAGAIN);
	rds_put(rig, from, to, 50000, 1);
	rds_put(rig, from, to, 3, 2);
	rds_flush(rig, from);
	CHECK_EQUAL(rpcdp_rds_peek(to, NULL, 0, &peeked, 0), 0);
	CHECK_EQUAL(rpcdp_rds_peek(to, bytes, 4, NULL, 0), 4);
	CHECK_EQUAL(rpcdp_rds_receive(to, bytes, 10, &taken, 0), 10);
	CHECK(peeked.length == 50000 && taken.length == 50000 && peeked.sequence == taken.sequence);
	CHECK(memcmp(bytes, noise(1), 10) == 0 && bytes[10] == 0);
	CHECK(rds_same_address(&peeked.address, rpcdp_rds_local(from)));
	CHECK_EQUAL(rds_expect(rig, to, 3, 2).sequence, taken.sequence + 1);
}

RDS_TEST(datagrams_of_a_burst_last_until_their_last_reference)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);
	const struct rpcdp_rds_message *messages[8];

	for (unsigned int i = 0; i < 7; i++)
		rds_put(rig, from, to, 1 << 3 * i, i);
	rds_flush(rig, from);
	CHECK_EQUAL(rpcdp_rds_receive_burst(to, messages, 0, 0), -EINVAL);
	CHECK_EQUAL(rpcdp_rds_receive_burst(to, messages, 3, 0), 3);
	CHECK_EQUAL(rpcdp_rds_receive_burst(to, messages + 3, 5, 0), 4);
	CHECK_EQUAL(rpcdp_rds_receive_burst(to, messages + 7, 1, 0), -EAGAIN);
	for (unsigned int i = 0; i < 7; i++) {
		rpcdp_rds_hold(messages[i]);
		rpcdp_rds_release(messages[i]);
		rds_put(rig, from, to, 1 << 3 * i, 100);
	}
	rds_flush(rig, from);
	rpcdp_rds_close(to);
	for (unsigned int i = 0; i < 7; i++) {
		CHECK_EQUAL(messages[i]->length, 1 << 3 * i);
		CHECK(memcmp(messages[i]->data, noise(i), messages[i]->length) == 0);
		rpcdp_rds_release(messages[i]);
	}
}

/* A card's model works only in the rig's turns, which a waiting owner does not take. */
RDS_SOFT_TEST(the_owner_waits_by_polling_until_its_time_is_out)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);
	const struct rpcdp_rds_address nobody = rds_address(MIDDLE, 4000);
	const struct rpcdp_rds_message *message;
	uint64_t start;

	rds_exchange(rig, from, to);
	start = clock_now();
	CHECK_EQUAL(rpcdp_rds_receive(to, NULL, 0, NULL, 5 * SOON), -ETIMEDOUT);
	CHECK(clock_now() - start >= 5 * SOON);
	CHECK_EQUAL(rpcdp_rds_receive_burst(to, &message, 1, SOON), -ETIMEDOUT);
	rds_put(rig, from, to, MIB, 1);
	CHECK_EQUAL(rpcdp_rds_peek(to, NULL, 0, NULL, RIG_PATIENCE_NS), 0);
	CHECK_EQUAL(rpcdp_rds_flush(from, RIG_PATIENCE_NS), 0);

	CHECK_EQUAL(rpcdp_rds_set(to, RPCDP_RDS_RECEIVE_BUFFER, 100), 0);
	rds_put(rig, to, from, 1, 0);
	rds_expect(rig, from, 1, 0);
	CHECK_EQUAL(rpcdp_rds_send(from, rpcdp_rds_local(to), "", 0, SOON), -ETIMEDOUT);
	rds_expect(rig, to, MIB, 1);
	CHECK_EQUAL(rpcdp_rds_send(from, rpcdp_rds_local(to), "", 0, RIG_PATIENCE_NS), 0);
	CHECK_EQUAL(rpcdp_rds_reach(from, &nobody, SOON), -ETIMEDOUT);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

RDS_TEST(the_descriptor_is_readable_while_there_is_something_to_do)
{
	struct rpcdp_rds *from = rds_bind_with(rig, LOW, 0, "?send_buffer=16k", NULL);
	struct rpcdp_rds *to = rds_bind(rig, HIGH, 0);
	int fd = rpcdp_rds_fd(to), sender_fd = rpcdp_rds_fd(from);

	CHECK(fd >= 0 && fd == rpcdp_rds_fd(to) && !is_readable(fd));
	rds_put(rig, from, to, 1, 0);
	rds_put(rig, from, to, 2, 0);
	RIG_RUN_UNTIL(rig, is_readable(fd) && RIG_COUNTER(rig, rds_received) == 2);
	rds_expect(rig, to, 1, 0);
	CHECK(is_readable(fd));
	rds_expect(rig, to, 2, 0);
	CHECK(!is_readable(fd) && !is_readable(sender_fd));

	while (rds_try(from, to, 1000, 0) == 0)
		continue;
	RIG_RUN_UNTIL(rig, is_readable(sender_fd));
	CHECK(rds_is_empty(from) && !is_readable(sender_fd));
}

/* Takes datagrams in its callback, up to its `allowance`. */
struct taker {
	struct watcher watcher;
	unsigned int allowance, taken, offers;
	bool closes;
	int waiting_result;
};

static unsigned int take(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			 unsigned int count, void *context)
{
	struct taker *taker = context;

	taker->offers++;
	count = RTE_MIN(count, taker->allowance - taker->taken);
	for (unsigned int i = 0; i < count; i++, taker->taken++)
		CHECK(messages[i].length == 50 * taker->taken &&
		      memcmp(messages[i].data, noise(taker->taken), messages[i].length) == 0);
	taker->waiting_result = rpcdp_rds_receive(socket, NULL, 0, NULL, RPCDP_FOREVER);
	if (taker->closes)
		rpcdp_rds_close(socket);
	return count;
}

static struct rpcdp_rds *bind_taker(struct rig *rig, enum host host, struct taker *taker)
{
	struct rpcdp_rds_events events = watcher_create()->events;

	events.receive = take;
	events.context = taker;
	return rds_bind_with(rig, host, 0, "", &events);
}

RDS_TEST(what_a_callback_leaves_waits_in_order_until_it_resumes)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0);

	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct taker *taker = test_alloc(sizeof(*taker));
		struct rpcdp_rds *to = bind_taker(rig, host, taker);
		unsigned int offers;

		taker->allowance = 5;
		for (unsigned int i = 0; i < 300; i++)
			CHECK_EQUAL(rds_try(from, to, 50 * i, i), 0);
		rds_flush(rig, from);
		RIG_RUN_UNTIL(rig, taker->taken == 5);
		offers = taker->offers;
		rig_run_for(rig, 2);
		CHECK_EQUAL(taker->offers, offers);
		CHECK_EQUAL(taker->waiting_result, -EDEADLK);
		taker->allowance = 300;
		rpcdp_rds_resume(to);
		RIG_RUN_UNTIL(rig, taker->taken == 300);
	}
}

RDS_TEST(a_socket_may_close_in_its_receive_callback)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0);

	for (enum host host = LOW; host <= HIGH; host += 2) {
		struct taker *taker = test_alloc(sizeof(*taker));
		struct rpcdp_rds *to = bind_taker(rig, host, taker);

		*taker = (struct taker){.allowance = 1, .closes = true};
		for (unsigned int i = 0; i < 100; i++)
			CHECK_EQUAL(rds_try(from, to, 50 * i, i), 0);
		RIG_RUN_UNTIL(rig, taker->watcher.closed > 0);
		rig_run_for(rig, 2);
		CHECK(taker->offers == 1 && taker->watcher.closed == 1);
	}
}

static void close_when_writable(struct rpcdp_rds *socket, void *context __rte_unused)
{
	rpcdp_rds_close(socket);
	CHECK_EQUAL(rds_try(socket, socket, 1, 0), -EBADF);
}

static void close_when_unreachable(struct rpcdp_rds *socket,
				   const struct rpcdp_rds_address *peer __rte_unused,
				   const struct rpcdp_error *cause __rte_unused, void *context)
{
	close_when_writable(socket, context);
}

static void close_when_notified(struct rpcdp_rds *socket,
				const struct rpcdp_rds_notification *notification, void *context)
{
	CHECK_EQUAL(notification->notice, RPCDP_RDS_UNCONGESTED);
	close_when_writable(socket, context);
}

RDS_TEST(a_nodes_last_socket_may_close_in_any_other_callback)
{
	struct rpcdp_rds *to = rds_bind_with(rig, MIDDLE, 0, "?receive_buffer=2", NULL), *from;
	const struct rpcdp_rds_address nobody = rds_address(HIGH, 4000);
	struct watcher *watcher = watcher_create();
	struct rpcdp_rds_events events = watcher->events;

	events.writable = close_when_writable;
	from = rds_bind_with(rig, LOW, 0, "?reconnect_timeout=10ms", &events);
	CHECK_EQUAL(rpcdp_rds_reach(from, rpcdp_rds_local(to), 0), -EAGAIN);
	RIG_RUN_UNTIL(rig, watcher->closed == 1);

	events = watcher->events;
	events.unreachable = close_when_unreachable;
	from = rds_bind_with(rig, LOW, 0, "?reconnect_timeout=10ms", &events);
	CHECK_EQUAL(rpcdp_rds_reach(from, &nobody, 0), -EAGAIN);
	RIG_RUN_UNTIL(rig, watcher->closed == 2);

	events = watcher->events;
	events.notify = close_when_notified;
	from = rds_bind_with(rig, HIGH, 0, "", &events);
	CHECK_EQUAL(rpcdp_rds_set(from, RPCDP_RDS_CONGESTION_MONITOR, 1), 0);
	RIG_RUN_UNTIL(rig, rds_try(from, to, 0, 0) == -ENOBUFS);
	CHECK_EQUAL(rpcdp_rds_set(to, RPCDP_RDS_RECEIVE_BUFFER, GIB), 0);
	RIG_RUN_UNTIL(rig, watcher->closed == 3);
}

/* Only the test's own thread may check, so this one keeps a result. */
struct visitor {
	pthread_t thread;
	struct rpcdp_worker *worker;
	const char *url;
	struct rpcdp_rds *socket;
	struct rpcdp_rds_address to;
	int result;
	atomic_bool done;
};

#define VISITS 200

static struct visitor *visit(void *(*function)(void *), struct visitor wanted)
{
	struct visitor *visitor = memcpy(test_alloc(sizeof(wanted)), &wanted, sizeof(wanted));

	noise(0);
	CHECK_EQUAL(pthread_create(&visitor->thread, NULL, function, visitor), 0);
	return visitor;
}

static bool has_left(struct visitor *visitor)
{
	sched_yield();
	return visitor->done && pthread_join(visitor->thread, NULL) == 0;
}

static void *send_all(void *context)
{
	struct visitor *visitor = context;
	struct rpcdp_rds *socket = rpcdp_rds_bind(visitor->worker, visitor->url, NULL, NULL);

	for (unsigned int i = 0; socket != NULL && i < VISITS; i++)
		visitor->result +=
			rpcdp_rds_send(socket, &visitor->to, noise(i), 100 * i, RPCDP_FOREVER) == 0;
	visitor->result += socket != NULL && rpcdp_rds_flush(socket, RPCDP_FOREVER) == 0;
	rpcdp_rds_close(socket);
	visitor->done = true;
	return NULL;
}

static void *receive_all(void *context)
{
	struct visitor *visitor = context;
	const struct rpcdp_rds_message *message;

	for (unsigned int i = 0; i < VISITS && rpcdp_rds_receive_burst(visitor->socket, &message, 1,
								       RPCDP_FOREVER) == 1;
	     i++) {
		visitor->result += message->length == 100 * i &&
				   memcmp(message->data, noise(i), message->length) == 0;
		rpcdp_rds_release(message);
	}
	visitor->result += rpcdp_rds_peek(visitor->socket, NULL, 0, NULL, SOON) == -ETIMEDOUT;
	visitor->done = true;
	return NULL;
}

RDS_TEST(other_threads_bind_send_receive_and_wait)
{
	struct rpcdp_rds *to = rds_bind_with(rig, HIGH, 0, "?receive_buffer=10k", NULL);
	struct visitor *receiver = visit(receive_all, (struct visitor){.socket = to});
	struct visitor *sender =
		visit(send_all, (struct visitor){.worker = rig->worker,
						 .url = rds_url(LOW, 0, "?send_buffer=16k"),
						 .to = *rpcdp_rds_local(to)});

	RIG_RUN_UNTIL(rig, has_left(sender));
	RIG_RUN_UNTIL(rig, has_left(receiver));
	CHECK_EQUAL(sender->result, VISITS + 1);
	CHECK_EQUAL(receiver->result, VISITS + 1);
}

static void *receive_one(void *context)
{
	struct visitor *visitor = context;

	visitor->result = rpcdp_rds_receive(visitor->socket, NULL, 0, NULL, RPCDP_FOREVER);
	visitor->done = true;
	return NULL;
}

RDS_TEST(closing_wakes_a_blocked_receiver)
{
	struct rpcdp_rds *socket = rds_bind(rig, LOW, 0);
	struct visitor *receiver = visit(receive_one, (struct visitor){.socket = socket});

	RIG_RUN_UNTIL(rig, !TAILQ_EMPTY(&socket->errands));
	rpcdp_rds_close(socket);
	RIG_RUN_UNTIL(rig, has_left(receiver));
	CHECK_EQUAL(receiver->result, -EBADF);
}
