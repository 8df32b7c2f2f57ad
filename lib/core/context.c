/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/context.h"

#include "core/conn.h"
#include "core/error.h"
#include "core/thread.h"
#include "core/waiter.h"

struct control_call {
	struct mail mail;
	void (*function)(void *argument);
	void *argument;
	struct waiter waiter;
};

const char *rpcdp_version(void)
{
	return RPCDP_VERSION;
}

static void run_control_call(struct mail *mail)
{
	struct control_call *call = OWNER_OF(mail, struct control_call, mail);

	call->function(call->argument);
	waiter_wake(&call->waiter);
}

void context_call_control(struct rpcdp *rpcdp, void (*function)(void *argument), void *argument)
{
	struct control_call call = {
		.mail.deliver = run_control_call, .function = function, .argument = argument};
	struct loop *loop = &rpcdp->control.loop;

	if (loop_is_mine(loop)) {
		function(argument);
		return;
	}
	waiter_init(&call.waiter, loop);
	loop_post(loop, &call.mail);
	waiter_wait(&call.waiter);
}

/* Listeners go first, so that no connection is accepted behind the workers' backs. */
static void begin_drain(struct mail *mail)
{
	struct rpcdp *rpcdp = OWNER_OF(mail, struct rpcdp, drain_mail);

	listeners_stop(rpcdp);
	for (unsigned int i = 0; i < rpcdp->worker_count; i++)
		loop_post(&rpcdp->workers[i]->loop, &rpcdp->workers[i]->drain_mail);
}

void rpcdp_drain(struct rpcdp *rpcdp)
{
	if (!atomic_exchange(&rpcdp->draining, true))
		loop_post(&rpcdp->control.loop, &rpcdp->drain_mail);
}

struct rpcdp *context_create(const struct rpcdp_config *config, struct rpcdp_error *error)
{
	struct rpcdp *rpcdp = aligned_alloc(_Alignof(struct rpcdp), sizeof(*rpcdp));
	struct rpcdp_config defaults = {0};

	if (rpcdp == NULL) {
		error_set_system(error, -ENOMEM, "cannot make a context");
		return NULL;
	}
	if (config == NULL) {
		settings_init(&defaults.settings);
		config = &defaults;
	}
	*rpcdp = (struct rpcdp){.settings = config->settings,
				.limits_handshakes = config->settings.limit_handshakes,
				.drain_mail.deliver = begin_drain};
	if (loop_init(&rpcdp->control.loop, error) < 0) {
		free(rpcdp);
		return NULL;
	}
	rpcdp->started = clock_now();
	rpcdp->control.log = &rpcdp->log;
	rpcdp->control.regions = &rpcdp->regions;
	log_init(&rpcdp->log, config);
	budget_init(&rpcdp->receive_budget, config->settings.bulk_memory / 2);
	budget_init(&rpcdp->send_budget, config->settings.bulk_memory / 4);
	budget_init(&rpcdp->reply_budget, config->settings.bulk_memory / 8);
	budget_init(&rpcdp->conn_budget, config->settings.bulk_memory / 8);
	regions_init(&rpcdp->regions);
	pthread_mutex_init(&rpcdp->lock, NULL);
	return rpcdp;
}

static void *run_control(void *loop)
{
	loop_run(loop);
	return NULL;
}

struct rpcdp *rpcdp_create(const struct rpcdp_config *config, struct rpcdp_error *error)
{
	struct rpcdp *rpcdp = context_create(config, error);
	int result;

	if (rpcdp == NULL)
		return NULL;
	loop_disown(&rpcdp->control.loop);
	result = thread_start(&rpcdp->control_thread, "rpcdp-control", run_control,
			      &rpcdp->control.loop);
	if (result < 0) {
		error_set_system(error, result, "cannot start the control thread");
		rpcdp_destroy(rpcdp);
		return NULL;
	}
	rpcdp->has_control_thread = true;
	return rpcdp;
}

unsigned int rpcdp_conn_count(const struct rpcdp *rpcdp)
{
	return atomic_load(&rpcdp->conn_count);
}

/* One turn of every loop on this thread. False once nothing is open and nothing is in the mail. */
static bool wind_down(struct rpcdp *rpcdp)
{
	bool busy = false;

	loop_poll(&rpcdp->control.loop);
	for (unsigned int i = 0; i < rpcdp->worker_count; i++) {
		struct resident *resident;

		loop_poll(&rpcdp->workers[i]->loop);
		conns_abort(rpcdp->workers[i]);
		LIST_FOREACH(resident, &rpcdp->workers[i]->residents, in_worker) {
			resident->end(resident);
			busy = true;
		}
	}
	for (unsigned int i = 0; i < rpcdp->worker_count; i++)
		busy |= !loop_arm(&rpcdp->workers[i]->loop);
	return busy || !loop_arm(&rpcdp->control.loop) || rpcdp_conn_count(rpcdp) > 0;
}

void rpcdp_destroy(struct rpcdp *rpcdp)
{
	if (rpcdp == NULL)
		return;
	if (rpcdp->has_control_thread) {
		loop_stop(&rpcdp->control.loop);
		pthread_join(rpcdp->control_thread, NULL);
	}
	rpcdp_drain(rpcdp);
	loop_poll(&rpcdp->control.loop);
	if (rpcdp->on_destroy != NULL)
		rpcdp->on_destroy->run(rpcdp->on_destroy);
	while (wind_down(rpcdp))
		continue;

	listeners_free(rpcdp);
	conn_slots_free(rpcdp);
	for (unsigned int i = 0; i < rpcdp->worker_count; i++)
		worker_destroy(rpcdp->workers[i]);
	loop_fini(&rpcdp->control.loop);
	regions_fini(&rpcdp->regions);
	budget_fini(&rpcdp->receive_budget);
	budget_fini(&rpcdp->send_budget);
	budget_fini(&rpcdp->reply_budget);
	budget_fini(&rpcdp->conn_budget);
	pthread_mutex_destroy(&rpcdp->lock);
	free(rpcdp);
}

int rpcdp_memory_register(struct rpcdp *rpcdp, void *start, size_t length)
{
	return regions_declare(&rpcdp->regions, start, length);
}

int rpcdp_memory_unregister(struct rpcdp *rpcdp, void *start)
{
	return regions_undeclare(&rpcdp->regions, start);
}
