/* SPDX-License-Identifier: BSD-3-Clause */
#include "runtime/telemetry_ask.h"

#include <semaphore.h>
#include <time.h>

#define PATIENCE_NS (500 * RPCDP_NS_PER_MS)

struct question {
	struct mail mail;
	struct rpcdp_worker *worker;
	telemetry_describe_fn *describe;
	/* The asker and the worker. */
	atomic_uint holders;
	sem_t answered;
	json_t *items;
};

static void drop(struct question *question)
{
	if (atomic_fetch_sub(&question->holders, 1) > 1)
		return;
	json_decref(question->items);
	sem_destroy(&question->answered);
	free(question);
}

static void answer(struct question *question)
{
	question->describe(question->worker, question->items);
	sem_post(&question->answered);
}

static void answer_mail(struct mail *mail)
{
	struct question *question = OWNER_OF(mail, struct question, mail);

	answer(question);
	drop(question);
}

/* NULL without memory. */
static struct question *ask(struct rpcdp_worker *worker, telemetry_describe_fn *describe)
{
	struct question *question = malloc(sizeof(*question));

	if (question == NULL)
		return NULL;
	*question = (struct question){
		{.deliver = answer_mail}, worker, describe, .holders = 1, .items = json_array()};
	sem_init(&question->answered, 0, 0);
	if (loop_is_mine(&worker->loop)) {
		answer(question);
	} else {
		question->holders++;
		loop_post(&worker->loop, &question->mail);
	}
	return question;
}

json_t *telemetry_ask_workers(struct rpcdp *rpcdp, const char *key, telemetry_describe_fn *describe)
{
	json_t *items = json_array(), *silent = json_array();
	unsigned int count = rpcdp->worker_count;
	struct question *questions[WORKERS_MAX];
	struct timespec deadline;

	for (unsigned int i = 0; i < count; i++)
		questions[i] = ask(rpcdp->workers[i], describe);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_nsec += PATIENCE_NS;
	deadline.tv_sec += deadline.tv_nsec / (long)RPCDP_NS_PER_S;
	deadline.tv_nsec %= (long)RPCDP_NS_PER_S;
	for (unsigned int i = 0; i < count; i++) {
		if (questions[i] != NULL &&
		    sem_clockwait(&questions[i]->answered, CLOCK_MONOTONIC, &deadline) == 0)
			json_array_extend(items, questions[i]->items);
		else
			json_array_append_new(silent, json_integer(i));
		if (questions[i] != NULL)
			drop(questions[i]);
	}
	return json_pack("{so so}", key, items, "silent_workers", silent);
}
