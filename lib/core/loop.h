/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_LOOP_H
#define RPCDP_CORE_LOOP_H

/*
 * The event loop under every worker and under the control thread. A turn reads the clock, then
 * runs mail, ready descriptors, hot pollers, due timers and, last, deferred jobs.
 * Only loop_post() and loop_stop() may be called by a thread other than the owner.
 */

#include <sys/epoll.h>

#include "core/clock.h"
#include "core/timer.h"

#define LOOP_EVENTS_MAX 64

/* A descriptor of interest. */
struct watch {
	void (*ready)(struct watch *watch, uint32_t events);
	int fd;
};

/* A message from any thread. The loop is done with it when `deliver` starts. */
struct mail {
	void (*deliver)(struct mail *mail);
	struct mail *next;
};

/* A source of work that is polled in every turn while hot, and costs nothing while cold. */
struct poller {
	/* Returns the amount of work done. */
	unsigned int (*poll)(struct poller *poller);
	/* Arranges a wake-up, then looks again. False means that there is work: stay hot. */
	bool (*arm)(struct poller *poller);
	bool hot;
	/* An empty poll costs a system call, so among many it is better left to epoll. */
	bool costly;
	uint32_t empty_polls;
	uint64_t last_work;
	TAILQ_ENTRY(poller) in_hot_set;
};

/* Something to do once at the end of the turn, however often it was asked for. */
struct job {
	void (*run)(struct job *job);
	bool queued;
	TAILQ_ENTRY(job) in_queue;
};

struct loop {
	uint64_t now;
	_Atomic(const void *) owner;
	bool in_turn, armed;
	/* How long it stays awake without work; RPCDP_FOREVER never sleeps. */
	uint64_t spin_ns;
	TAILQ_HEAD(, poller) hot_set;
	struct poller *next_poller;
	unsigned int hot_count;
	TAILQ_HEAD(, job) jobs;
	struct timer_heap timers;

	int epoll_fd;
	uint64_t epoll_due, epoll_interval;
	struct watch doorbell, alarm;
	uint64_t alarm_due;
	struct epoll_event events[LOOP_EVENTS_MAX];
	int event_count;

	/* What the last yields showed of other threads on this CPU. */
	bool cpu_shared;
	unsigned int hogged_yields;
	uint64_t last_hogged, no_yield_until;

	/* For telemetry: the start of the latest turn, and counts of turns and sleeps. */
	gauge_t heartbeat, busy_turns, sleeps;

	/* Other threads write these. */
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic(struct mail *) mailbox;
	atomic_bool dozing;
	atomic_bool stopping;
};

/* Its address names the calling thread. */
extern _Thread_local char loop_this_thread __attribute__((tls_model("initial-exec")));

/* The calling thread becomes the owner. */
int loop_init(struct loop *loop, struct rpcdp_error *error);
void loop_fini(struct loop *loop);

static inline bool loop_is_mine(const struct loop *loop)
{
	return atomic_load_explicit(&loop->owner, memory_order_relaxed) == &loop_this_thread;
}

/* Between turns `now` is stale. */
static inline uint64_t loop_time(const struct loop *loop)
{
	return likely(loop->in_turn) ? loop->now : clock_now();
}

/* Until its next turn the loop has no owner, so every thread reaches it by mail. */
void loop_disown(struct loop *loop);

/* These behave as their namesakes in <rpcdp/worker.h>. */
unsigned int loop_poll(struct loop *loop);
unsigned int loop_wait(struct loop *loop, uint64_t timeout_ns);
bool loop_arm(struct loop *loop);
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* Waits and works until a callback sets *@done, whether or not the loop is stopped. */
void loop_run_until(struct loop *loop, const bool *done);

/* Adds @watch, or changes its events. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
/* Afterwards `ready` does not run, even for an event of this turn. Call it before close(). */
void loop_unwatch(struct loop *loop, struct watch *watch);

/* Any thread. Mail from one thread arrives in order. */
void loop_post(struct loop *loop, struct mail *mail);
/* Any thread. Posts a chain that is linked from @newest back to @oldest. */
void loop_post_chain(struct loop *loop, struct mail *newest, struct mail *oldest);

void loop_heat_slow(struct loop *loop, struct poller *poller);
/* Takes @poller out of the hot set without arming it. */
void loop_forget(struct loop *loop, struct poller *poller);

static inline void loop_heat(struct loop *loop, struct poller *poller)
{
	if (unlikely(!poller->hot))
		loop_heat_slow(loop, poller);
}

static inline void loop_defer(struct loop *loop, struct job *job)
{
	if (!job->queued) {
		job->queued = true;
		TAILQ_INSERT_TAIL(&loop->jobs, job, in_queue);
	}
}

static inline void loop_cancel_job(struct loop *loop, struct job *job)
{
	if (job->queued) {
		job->queued = false;
		TAILQ_REMOVE(&loop->jobs, job, in_queue);
	}
}

#endif
