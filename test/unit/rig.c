/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/rig.h"

#include <stdio.h>
#include <unistd.h>

#include "core/copy.h"
#include "unit/card.h"

#define URL_MAX (ADDRESS_TEXT_MAX + 128)

static void log_to_stderr(enum rpcdp_log_level level __rte_unused, const char *line,
			  void *context __rte_unused)
{
	fprintf(stderr, "log: %s\n", line);
}

struct rig *rig_create(const char *driver, const char *const *settings)
{
	static unsigned int made;
	struct rig *rig = test_alloc(sizeof(*rig));
	struct rpcdp_config *config = rpcdp_config_create();

	rpcdp_config_set_log(config, RPCDP_LOG_WARNING, log_to_stderr, NULL);
	for (; settings != NULL && *settings != NULL; settings += 2)
		CHECK_EQUAL(rpcdp_config_set(config, settings[0], settings[1], NULL), 0);
	rig->rpcdp = context_create(config, NULL);
	rpcdp_config_destroy(config);
	CHECK(rig->rpcdp != NULL);
	rig->worker = rpcdp_worker_create(rig->rpcdp, RPCDP_WORKER_IO, NULL);
	if (test_card_url() != NULL)
		snprintf(rig->url, sizeof(rig->url), "%s:0", test_card_url());
	else if (strcmp(driver, "shm") == 0)
		snprintf(rig->url, sizeof(rig->url), "rpc+shm://unit-%d-%u", getpid(), made++);
	else
		snprintf(rig->url, sizeof(rig->url), "rpc+%s://127.0.0.1:0", driver);
	return rig;
}

void rig_destroy(struct rig *rig)
{
	struct rpcdp *rpcdp = rig->rpcdp;

	rpcdp_drain(rpcdp);
	RIG_RUN_UNTIL(rig, rpcdp_conn_count(rpcdp) == 0 && rig_turn(rig) == 0);
	CHECK_EQUAL(context_bulk_memory_used(rpcdp), 0);
	for (unsigned int i = 0; i < POOL_CLASSES; i++)
		CHECK_EQUAL(rig->worker->pool.classes[i].in_use, 0);
	rpcdp_destroy(rpcdp);
	test_card_audit();
}

unsigned int rig_turn(struct rig *rig)
{
	unsigned int work = test_card_turn() + loop_poll(&rig->rpcdp->control.loop);

	for (unsigned int i = 0; i < rig->rpcdp->worker_count; i++)
		work += rpcdp_worker_poll(rig->rpcdp->workers[i]);
	return work;
}

void rig_run_for(struct rig *rig, uint64_t ms)
{
	for (uint64_t end = clock_now() + ms * RPCDP_NS_PER_MS; clock_now() < end;)
		rig_turn(rig);
}

struct rpcdp_listener *rig_listen(struct rig *rig, const char *options,
				  const struct rpcdp_service *service)
{
	struct rpcdp_listener *listener;
	char url[URL_MAX];

	snprintf(url, sizeof(url), "%s%s", rig->url, options);
	listener = rpcdp_listen(rig->rpcdp, url, service, NULL);
	CHECK(listener != NULL);
	snprintf(rig->url, sizeof(rig->url), "%s", rpcdp_listener_url(listener));
	return listener;
}

rpcdp_conn_t rig_connect(struct rig *rig, const char *options, const struct rpcdp_service *service)
{
	struct rpcdp_conn_info info;
	char url[URL_MAX];
	rpcdp_conn_t conn;

	snprintf(url, sizeof(url), "%s%s", rig->url, options);
	CHECK_EQUAL(rpcdp_connect(rig->worker, url, service,
				  service != NULL ? service->context : NULL, &conn, NULL),
		    0);
	RIG_RUN_UNTIL(rig, rpcdp_conn_info(conn, &info) == 0);
	return conn;
}

static void keep_outcome(struct rpcdp_result *result, void *context)
{
	struct outcome *outcome = context;
	size_t kept = RTE_MIN(result->xdr.left, sizeof(outcome->bytes));

	CHECK_EQUAL(outcome->ends++, 0);
	outcome->result = *result;
	copy_bytes(outcome->bytes, result->xdr.next, kept);
	outcome->result.xdr = rpcdp_xdr_reader(outcome->bytes, kept);
}

struct outcome *rig_start(rpcdp_conn_t conn, struct rpcdp_call call)
{
	struct outcome *outcome = test_alloc(sizeof(*outcome));

	call.done = keep_outcome;
	call.context = outcome;
	CHECK_EQUAL(rpcdp_call(conn, &call), 0);
	return outcome;
}

enum rpcdp_status rig_finish(struct rig *rig, const struct outcome *outcome)
{
	RIG_RUN_UNTIL(rig, outcome->ends > 0);
	return outcome->result.status;
}
