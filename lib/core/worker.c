/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/conn.h"
#include "core/error.h"
#include "core/pipe.h"

#define SPIN_NS (200 * RPCDP_NS_PER_US)
#define TRIM_DELAY_NS (500 * RPCDP_NS_PER_MS)
/* Grown buffers kept for reuse, as a part of "bulk_memory". */
#define CACHE_SHARE 8

struct rpcdp_task {
	struct timer timer;
	struct rpcdp_worker *worker;
	rpcdp_task_fn *function;
	void *context;
	uint64_t last_run;
	LIST_ENTRY(rpcdp_task) in_worker;
};

struct posted_function {
	struct mail mail;
	rpcdp_task_fn *function;
	void *context;
};

static void trim(struct timer *timer)
{
	pool_trim(&OWNER_OF(timer, struct rpcdp_worker, trim_timer)->pool);
}

void worker_trim_soon(struct rpcdp_worker *worker)
{
	if (!worker->trim_timer.running)
		timer_start(&worker->loop.timers, &worker->trim_timer,
			    worker->loop.now + TRIM_DELAY_NS);
}

static void drain(struct mail *mail)
{
	struct rpcdp_worker *worker = OWNER_OF(mail, struct rpcdp_worker, drain_mail);
	struct resident *resident;

	LIST_FOREACH(resident, &worker->residents, in_worker)
		resident->drain(resident);
	conns_drain(worker);
}

static bool enlist(struct rpcdp *rpcdp, struct rpcdp_worker *worker)
{
	pthread_mutex_lock(&rpcdp->lock);
	worker->index = rpcdp->worker_count;
	if (worker->index < WORKERS_MAX) {
		rpcdp->workers[worker->index] = worker;
		atomic_store(&rpcdp->worker_count, worker->index + 1);
	}
	pthread_mutex_unlock(&rpcdp->lock);
	return worker->index < WORKERS_MAX;
}

struct rpcdp_worker *rpcdp_worker_create(struct rpcdp *rpcdp, enum rpcdp_worker_role role,
					 struct rpcdp_error *error)
{
	struct rpcdp_worker *worker = aligned_alloc(_Alignof(struct rpcdp_worker), sizeof(*worker));

	if (worker == NULL) {
		error_set_system(error, -ENOMEM, "cannot make a worker");
		return NULL;
	}
	*worker = (struct rpcdp_worker){.rpcdp = rpcdp,
					.role = role,
					.cpu = -1,
					.trim_timer.fire = trim,
					.drain_mail.deliver = drain};
	if (loop_init(&worker->loop, error) < 0) {
		free(worker);
		return NULL;
	}
	worker->loop.spin_ns = rpcdp->settings.poll == POLL_ALWAYS ? RPCDP_FOREVER : SPIN_NS;
	TAILQ_INIT(&worker->conns);
	pool_init(&worker->pool, rpcdp->settings.bulk_memory / CACHE_SHARE, &worker->counters,
		  &rpcdp->regions);
	budget_queue_init(&worker->receive_queue, &rpcdp->receive_budget, &worker->loop);
	budget_queue_init(&worker->send_queue, &rpcdp->send_budget, &worker->loop);
	budget_queue_init(&worker->reply_queue, &rpcdp->reply_budget, &worker->loop);
	if (!enlist(rpcdp, worker)) {
		error_set(error, -EINVAL, "a context has at most %d workers", WORKERS_MAX);
		worker_destroy(worker);
		return NULL;
	}
	return worker;
}

void worker_destroy(struct rpcdp_worker *worker)
{
	for (struct rpcdp_task *task = LIST_FIRST(&worker->tasks), *next; task != NULL;
	     task = next) {
		next = LIST_NEXT(task, in_worker);
		free(task);
	}
	for (unsigned int i = 0; i < WORKERS_MAX; i++)
		pipe_destroy(worker->pipes[i]);
	pool_fini(&worker->pool);
	loop_fini(&worker->loop);
	free(worker);
}

struct rpcdp_worker *worker_least_loaded(struct rpcdp *rpcdp)
{
	struct rpcdp_worker *best = NULL;

	for (unsigned int i = 0; i < rpcdp->worker_count; i++) {
		struct rpcdp_worker *worker = rpcdp->workers[i];

		if (worker->role == RPCDP_WORKER_IO &&
		    (best == NULL || worker->conn_count < best->conn_count))
			best = worker;
	}
	return best;
}

struct rpcdp_worker *worker_next(struct rpcdp *rpcdp, enum rpcdp_worker_role role,
				 unsigned int index)
{
	unsigned int count = rpcdp->worker_count;

	for (unsigned int step = 1; step <= count; step++)
		if (rpcdp->workers[(index + step) % count]->role == role)
			return rpcdp->workers[(index + step) % count];
	return NULL;
}

void rpcdp_worker_disown(struct rpcdp_worker *worker)
{
	loop_disown(&worker->loop);
}

unsigned int rpcdp_worker_poll(struct rpcdp_worker *worker)
{
	return loop_poll(&worker->loop);
}

unsigned int rpcdp_worker_wait(struct rpcdp_worker *worker, uint64_t timeout_ns)
{
	return loop_wait(&worker->loop, timeout_ns);
}

void rpcdp_worker_run(struct rpcdp_worker *worker)
{
	loop_run(&worker->loop);
}

void rpcdp_worker_stop(struct rpcdp_worker *worker)
{
	loop_stop(&worker->loop);
}

int rpcdp_worker_fd(const struct rpcdp_worker *worker)
{
	return worker->loop.epoll_fd;
}

bool rpcdp_worker_arm(struct rpcdp_worker *worker)
{
	return loop_arm(&worker->loop);
}

uint64_t rpcdp_worker_now(const struct rpcdp_worker *worker)
{
	return worker->loop.now;
}

static void run_posted(struct mail *mail)
{
	struct posted_function *posted = OWNER_OF(mail, struct posted_function, mail);

	posted->function(posted->context);
	free(posted);
}

int rpcdp_worker_post(struct rpcdp_worker *worker, rpcdp_task_fn *function, void *context)
{
	struct posted_function *posted = malloc(sizeof(*posted));

	if (posted == NULL)
		return -ENOMEM;
	*posted = (struct posted_function){{.deliver = run_posted}, function, context};
	loop_post(&worker->loop, &posted->mail);
	return 0;
}

static void run_task(struct timer *timer)
{
	struct rpcdp_task *task = OWNER_OF(timer, struct rpcdp_task, timer);

	task->last_run = task->worker->loop.now;
	task->function(task->context);
}

struct rpcdp_task *rpcdp_task_create(struct rpcdp_worker *worker, rpcdp_task_fn *function,
				     void *context)
{
	struct rpcdp_task *task = malloc(sizeof(*task));

	if (task == NULL)
		return NULL;
	*task = (struct rpcdp_task){
		.timer.fire = run_task, .worker = worker, .function = function, .context = context};
	LIST_INSERT_HEAD(&worker->tasks, task, in_worker);
	return task;
}

void rpcdp_task_schedule(struct rpcdp_task *task, uint64_t time)
{
	struct timer_heap *timers = &task->worker->loop.timers;

	/* Once in a turn is enough, or a task that always schedules itself would never let go. */
	if (time == RPCDP_FOREVER)
		timer_stop(timers, &task->timer);
	else
		timer_start(timers, &task->timer, RTE_MAX(time, task->last_run + 1));
}

void rpcdp_task_destroy(struct rpcdp_task *task)
{
	if (task == NULL)
		return;
	timer_stop(&task->worker->loop.timers, &task->timer);
	LIST_REMOVE(task, in_worker);
	free(task);
}
