/* SPDX-License-Identifier: BSD-3-Clause */

/* Every request is answered by one of eight threads, from the disk's own memory. */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "block.h"

#define THREADS 8
#define QUEUE_SIZE 4096

struct job {
	struct rpcdp_request *request;
	struct rpcdp_xdr args;
};

static uint8_t disk[BLOCK_COUNT][BLOCK_SIZE];
static struct job queue[QUEUE_SIZE];
static unsigned int pushed, popped;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static _Atomic(struct rpcdp_request *) held;
static atomic_uint passed;

static void push(struct job job)
{
	pthread_mutex_lock(&lock);
	queue[pushed++ % QUEUE_SIZE] = job;
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&filled);
}

static struct job pop(void)
{
	struct job job;

	pthread_mutex_lock(&lock);
	while (popped == pushed)
		pthread_cond_wait(&filled, &lock);
	job = queue[popped++ % QUEUE_SIZE];
	pthread_mutex_unlock(&lock);
	return job;
}

static void transfer(struct job job)
{
	uint32_t first = rpcdp_xdr_get_u32(&job.args), length;
	const void *data = NULL;

	if (rpcdp_request_procedure(job.request) == BLOCK_WRITE)
		data = rpcdp_xdr_get_opaque(&job.args, &length);
	else
		length = rpcdp_xdr_get_u32(&job.args) % BLOCK_COUNT * BLOCK_SIZE;
	passed++;
	if (job.args.failed || first >= BLOCK_COUNT ||
	    length > (BLOCK_COUNT - first) * BLOCK_SIZE) {
		rpcdp_reject(job.request, RPCDP_GARBAGE_ARGS);
	} else if (data != NULL) {
		memcpy((uint8_t *)disk + first * BLOCK_SIZE, data, length);
		rpcdp_reply(job.request, NULL, 0);
	} else {
		rpcdp_reply_lent(job.request,
				 &(struct rpcdp_part){disk[first], length, RPCDP_PART_DIRECT}, 1,
				 NULL, NULL);
	}
}

static void *serve(void *unused)
{
	for (struct job job = pop(); job.request != NULL; job = pop()) {
		if (rpcdp_request_procedure(job.request) == BLOCK_RELEASE) {
			uint32_t count = rpcdp_xdr_word(passed);

			rpcdp_reply(held, &(struct rpcdp_part){&count, 4, RPCDP_PART_ENCODED}, 1);
			rpcdp_reply(job.request, NULL, 0);
		} else {
			transfer(job);
		}
	}
	return unused;
}

static void defer(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	(void)context;
	if (rpcdp_request_defer(request, args) < 0)
		return;
	if (rpcdp_request_procedure(request) == BLOCK_HOLD) {
		passed = 0;
		held = request;
	} else {
		push((struct job){request, *args});
	}
}

static bool is_write_data(struct rpcdp_xdr args, size_t offset)
{
	(void)args;
	return offset == 8;
}

/* The worker runs in the program's own epoll loop, until a signal comes. */
static void run(struct rpcdp_worker *worker, int signals)
{
	struct epoll_event event = {EPOLLIN, {.fd = signals}};
	int epoll = epoll_create1(0);

	epoll_ctl(epoll, EPOLL_CTL_ADD, signals, &event);
	event.data.fd = rpcdp_worker_fd(worker);
	epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event);
	while (event.data.fd != signals)
		if (rpcdp_worker_poll(worker) == 0 && rpcdp_worker_arm(worker))
			epoll_wait(epoll, &event, 1, -1);
}

int main(int argc, char **argv)
{
	static const struct rpcdp_procedure procedures[] = {
		{0}, {defer, NULL}, {defer, is_write_data}, {defer, NULL}, {defer, NULL}};
	static const struct rpcdp_program program = {BLOCK_PROGRAM, 1, procedures, 5, false};
	const struct rpcdp_service service = {.programs = &program, .program_count = 1};
	struct rpcdp *rpcdp = rpcdp_create(NULL, NULL);
	struct rpcdp_worker *worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, NULL);
	struct rpcdp_listener *listener = rpcdp_listen(rpcdp, argv[argc - 1], &service, NULL);
	pthread_t threads[THREADS];
	sigset_t stop;

	if (listener == NULL || rpcdp_memory_register(rpcdp, disk, sizeof(disk)) < 0)
		return EXIT_FAILURE;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	for (unsigned int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, serve, NULL) != 0)
			return EXIT_FAILURE;
	printf("ready %s\n", rpcdp_listener_url(listener));
	fflush(stdout);
	run(worker, signalfd(-1, &stop, 0));
	for (unsigned int i = 0; i < THREADS; i++)
		push((struct job){0});
	for (unsigned int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	rpcdp_destroy(rpcdp);
	return EXIT_SUCCESS;
}
