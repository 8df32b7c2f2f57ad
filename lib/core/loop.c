/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/loop.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/error.h"

#define TIMERS_PER_TURN 256

/* While pollers are hot, descriptors are looked at less and less often. */
#define EPOLL_INTERVAL_MIN (1 * RPCDP_NS_PER_US)
#define EPOLL_INTERVAL_MAX (128 * RPCDP_NS_PER_US)

/* A poller cools when it has found nothing for both of these. */
#define COOL_AFTER_NS (1 * RPCDP_NS_PER_MS)
#define COOL_AFTER_POLLS 64
/* Beyond this many hot pollers, one epoll_wait() is cheaper than their empty system calls. */
#define COSTLY_POLLERS_MAX 4

/* A thread that has been idle this long asks whether another wants its CPU. */
#define YIELD_AFTER_NS (8 * RPCDP_NS_PER_US)
/* A yield this slow ran another thread; one this much slower ran a thread that never yields. */
#define YIELD_SHARED_NS 800
#define YIELD_HOGGED_NS (500 * RPCDP_NS_PER_US)
#define HOGGED_YIELDS_MAX 3
#define NO_YIELD_NS (50 * RPCDP_NS_PER_MS)

_Thread_local char loop_this_thread;

static void clear_counter(struct watch *watch, uint32_t events __rte_unused)
{
	eventfd_t count;

	eventfd_read(watch->fd, &count);
}

static void alarm_rang(struct watch *watch, uint32_t events)
{
	clear_counter(watch, events);
	OWNER_OF(watch, struct loop, alarm)->alarm_due = RPCDP_FOREVER;
}

int loop_init(struct loop *loop, struct rpcdp_error *error)
{
	clock_init();
	*loop = (struct loop){
		.now = clock_now(),
		.owner = &loop_this_thread,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.doorbell = {clear_counter, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
		.alarm = {alarm_rang, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)},
		.alarm_due = RPCDP_FOREVER,
	};
	TAILQ_INIT(&loop->hot_set);
	TAILQ_INIT(&loop->jobs);
	if (loop->epoll_fd < 0 || loop->doorbell.fd < 0 || loop->alarm.fd < 0 ||
	    loop_watch(loop, &loop->doorbell, EPOLLIN) < 0 ||
	    loop_watch(loop, &loop->alarm, EPOLLIN) < 0) {
		int code = error_set_system(error, -errno, "cannot make an event loop");

		loop_fini(loop);
		return code;
	}
	return 0;
}

void loop_fini(struct loop *loop)
{
	close(loop->alarm.fd);
	close(loop->doorbell.fd);
	close(loop->epoll_fd);
}

void loop_disown(struct loop *loop)
{
	atomic_store(&loop->owner, NULL);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
	struct epoll_event interest = {.events = events, .data.ptr = watch};

	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, watch->fd, &interest) == 0 ||
	    (errno == EEXIST &&
	     epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, watch->fd, &interest) == 0))
		return 0;
	return -errno;
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	for (int i = 0; i < loop->event_count; i++)
		if (loop->events[i].data.ptr == watch)
			loop->events[i].data.ptr = NULL;
}

/* The caller has just published something, in the order that loop_arm() relies on. */
static void wake(struct loop *loop)
{
	if (atomic_load(&loop->dozing) && atomic_exchange(&loop->dozing, false))
		eventfd_write(loop->doorbell.fd, 1);
}

void loop_post_chain(struct loop *loop, struct mail *newest, struct mail *oldest)
{
	oldest->next = atomic_load_explicit(&loop->mailbox, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&loop->mailbox, &oldest->next, newest))
		continue;
	wake(loop);
}

void loop_post(struct loop *loop, struct mail *mail)
{
	loop_post_chain(loop, mail, mail);
}

void loop_stop(struct loop *loop)
{
	int interrupted_errno = errno;

	atomic_store(&loop->stopping, true);
	wake(loop);
	errno = interrupted_errno;
}

void loop_heat_slow(struct loop *loop, struct poller *poller)
{
	poller->hot = true;
	poller->empty_polls = 0;
	poller->last_work = loop->now;
	TAILQ_INSERT_TAIL(&loop->hot_set, poller, in_hot_set);
	loop->hot_count++;
	/* Where one cold connection woke, others may follow. */
	loop->epoll_interval = 0;
	loop->epoll_due = 0;
}

void loop_forget(struct loop *loop, struct poller *poller)
{
	if (!poller->hot)
		return;
	if (loop->next_poller == poller)
		loop->next_poller = TAILQ_NEXT(poller, in_hot_set);
	TAILQ_REMOVE(&loop->hot_set, poller, in_hot_set);
	poller->hot = false;
	loop->hot_count--;
}

static unsigned int run_mail(struct loop *loop)
{
	struct mail *newest = atomic_exchange(&loop->mailbox, NULL), *oldest = NULL, *next;
	unsigned int count = 0;

	for (; newest != NULL; newest = next) {
		next = newest->next;
		newest->next = oldest;
		oldest = newest;
	}
	for (; oldest != NULL; oldest = next, count++) {
		next = oldest->next;
		oldest->deliver(oldest);
	}
	return count;
}

static void collect_events(struct loop *loop, int timeout_ms)
{
	int count = epoll_wait(loop->epoll_fd, loop->events, LOOP_EVENTS_MAX, timeout_ms);

	loop->event_count = RTE_MAX(count, 0);
}

static unsigned int run_descriptors(struct loop *loop)
{
	unsigned int work = 0;

	/* A sleep has collected them already. */
	if (loop->event_count == 0)
		collect_events(loop, 0);
	loop->epoll_interval =
		RTE_MIN(loop->epoll_interval * 2 + EPOLL_INTERVAL_MIN, EPOLL_INTERVAL_MAX);
	loop->epoll_due = loop->hot_count > 0 ? loop->now + loop->epoll_interval : 0;
	for (int i = 0; i < loop->event_count; i++) {
		struct watch *watch = loop->events[i].data.ptr;

		if (watch == NULL)
			continue;
		work += watch != &loop->alarm && watch != &loop->doorbell;
		watch->ready(watch, loop->events[i].events);
	}
	loop->event_count = 0;
	return work;
}

static bool should_cool(const struct loop *loop, const struct poller *poller)
{
	if (poller->costly && loop->hot_count > COSTLY_POLLERS_MAX)
		return true;
	return poller->empty_polls >= COOL_AFTER_POLLS &&
	       loop->now - poller->last_work >= COOL_AFTER_NS;
}

static bool cool(struct loop *loop, struct poller *poller)
{
	if (!poller->arm(poller))
		return false;
	loop_forget(loop, poller);
	return true;
}

static unsigned int run_pollers(struct loop *loop)
{
	unsigned int total = 0;

	for (struct poller *poller = TAILQ_FIRST(&loop->hot_set); poller != NULL;
	     poller = loop->next_poller) {
		unsigned int work;

		loop->next_poller = TAILQ_NEXT(poller, in_hot_set);
		work = poller->poll(poller);
		if (work > 0) {
			total += work;
			poller->empty_polls = 0;
			poller->last_work = loop->now;
		} else {
			poller->empty_polls++;
			if (unlikely(should_cool(loop, poller)))
				cool(loop, poller);
		}
	}
	return total;
}

static unsigned int run_timers(struct loop *loop)
{
	unsigned int count = 0;

	for (; count < TIMERS_PER_TURN && timer_next_due(&loop->timers) <= loop->now; count++) {
		struct timer *timer = loop->timers.first;

		timer_stop(&loop->timers, timer);
		timer->fire(timer);
	}
	return count;
}

static unsigned int run_jobs(struct loop *loop)
{
	unsigned int count = 0;

	for (; !TAILQ_EMPTY(&loop->jobs); count++) {
		struct job *job = TAILQ_FIRST(&loop->jobs);

		loop_cancel_job(loop, job);
		job->run(job);
	}
	return count;
}

unsigned int loop_poll(struct loop *loop)
{
	unsigned int work = 0;

	if (unlikely(!loop_is_mine(loop)))
		atomic_store(&loop->owner, &loop_this_thread);
	if (unlikely(loop->armed)) {
		loop->armed = false;
		atomic_store(&loop->dozing, false);
	}
	loop->now = clock_now();
	loop->in_turn = true;
	gauge_set(&loop->heartbeat, loop->now);
	if (atomic_load_explicit(&loop->mailbox, memory_order_relaxed) != NULL)
		work += run_mail(loop);
	if (unlikely(loop->now >= loop->epoll_due))
		work += run_descriptors(loop);
	work += run_pollers(loop);
	work += run_timers(loop);
	work += run_jobs(loop);
	loop->in_turn = false;
	gauge_add(&loop->busy_turns, work > 0);
	return work;
}

/* An alarm that is set for earlier stays: waking once for nothing is cheaper than moving it. */
static bool set_alarm(struct loop *loop, uint64_t due)
{
	uint64_t now = clock_now();
	struct itimerspec delay = {0};

	if (due <= now)
		return false;
	if (due >= loop->alarm_due)
		return true;
	loop->alarm_due = due;
	delay.it_value.tv_sec = (time_t)((due - now) / RPCDP_NS_PER_S);
	delay.it_value.tv_nsec = (long)((due - now) % RPCDP_NS_PER_S);
	return timerfd_settime(loop->alarm.fd, 0, &delay, NULL) == 0;
}

static bool arm_until(struct loop *loop, uint64_t deadline)
{
	while (!TAILQ_EMPTY(&loop->hot_set))
		if (!cool(loop, TAILQ_FIRST(&loop->hot_set)))
			return false;
	if (!TAILQ_EMPTY(&loop->jobs) ||
	    !set_alarm(loop, RTE_MIN(deadline, timer_next_due(&loop->timers))))
		return false;
	loop->epoll_due = 0;
	loop->armed = true;
	/* Sequentially consistent, as in wake(): one of the two sees the other. */
	atomic_store(&loop->dozing, true);
	return atomic_load(&loop->mailbox) == NULL;
}

bool loop_arm(struct loop *loop)
{
	return arm_until(loop, RPCDP_FOREVER);
}

static void sleep_until(struct loop *loop, uint64_t deadline, bool stoppable)
{
	if (!arm_until(loop, deadline) || (stoppable && atomic_load(&loop->stopping)))
		return;
	gauge_add(&loop->sleeps, 1);
	collect_events(loop, -1);
}

/*
 * The peer may be waiting for this very CPU, and a yield hands it over far sooner than a sleep and
 * a wake-up. But a thread that never yields back keeps it for a whole time slice, and beside such
 * a thread it is the sleeper that is served promptly.
 */
static void offer_cpu(struct loop *loop)
{
	uint64_t start = clock_now(), away;

	sched_yield();
	away = clock_now() - start;
	loop->cpu_shared = away > YIELD_SHARED_NS;
	if (away < YIELD_HOGGED_NS)
		return;
	/* Hogged yields count while they make up most of the time. */
	loop->hogged_yields = start - loop->last_hogged < away ? loop->hogged_yields + 1 : 1;
	loop->last_hogged = start + away;
	if (loop->hogged_yields >= HOGGED_YIELDS_MAX)
		loop->no_yield_until = loop->last_hogged + NO_YIELD_NS;
}

static unsigned int wait_for_work(struct loop *loop, uint64_t timeout_ns, bool stoppable)
{
	unsigned int work = loop_poll(loop);
	uint64_t idle_since = loop->now, next_yield = idle_since + YIELD_AFTER_NS;
	uint64_t deadline = time_after(idle_since, timeout_ns);

	while (work == 0 && loop->now < deadline &&
	       !(stoppable && atomic_load_explicit(&loop->stopping, memory_order_relaxed))) {
		bool may_yield = loop->now >= loop->no_yield_until;

		if (loop->now - idle_since >= loop->spin_ns ||
		    (!may_yield && loop->spin_ns != RPCDP_FOREVER && loop->now >= next_yield)) {
			sleep_until(loop, deadline, stoppable);
		} else if (may_yield && (loop->cpu_shared || loop->now >= next_yield)) {
			offer_cpu(loop);
			next_yield = loop->now + YIELD_AFTER_NS;
		}
		work = loop_poll(loop);
	}
	return work;
}

unsigned int loop_wait(struct loop *loop, uint64_t timeout_ns)
{
	return wait_for_work(loop, timeout_ns, true);
}

void loop_run_until(struct loop *loop, const bool *done)
{
	while (!*done)
		wait_for_work(loop, RPCDP_FOREVER, false);
}

void loop_run(struct loop *loop)
{
	while (!atomic_load_explicit(&loop->stopping, memory_order_relaxed))
		wait_for_work(loop, RPCDP_FOREVER, true);
	atomic_store(&loop->stopping, false);
}
