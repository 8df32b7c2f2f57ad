/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_RIG_H
#define RPCDP_UNIT_RIG_H

/* A context whose every loop runs on the test's own thread, so that tests are deterministic. */

#include <rpcdp/rpcdp.h>

#include "core/context.h"
#include "unit/test.h"

#define RIG_PATIENCE_NS (20 * RPCDP_NS_PER_S)

struct rig {
	struct rpcdp *rpcdp;
	struct rpcdp_worker *worker;
	/* Where to listen; once something listens, where to dial. */
	char url[ADDRESS_TEXT_MAX];
};

/* @settings is NULL, or keys and values in turn that end with NULL. */
struct rig *rig_create(const char *driver, const char *const *settings);
/* Checks that all bulk memory has come back. */
void rig_destroy(struct rig *rig);

/* Returns the work done. */
unsigned int rig_turn(struct rig *rig);
void rig_run_for(struct rig *rig, uint64_t ms);

#define RIG_RUN_UNTIL(rig, condition)                                                              \
	for (uint64_t deadline_ = clock_now() + RIG_PATIENCE_NS; !(condition); rig_turn(rig))      \
	CHECK(clock_now() < deadline_ && #condition[0])

#define RIG_COUNTER(rig, name) gauge_get(&(rig)->worker->counters.name)

/* @options is "" or a query, such as "?credits=4". */
struct rpcdp_listener *rig_listen(struct rig *rig, const char *options,
				  const struct rpcdp_service *service);
/* Returns once the link is up. */
rpcdp_conn_t rig_connect(struct rig *rig, const char *options, const struct rpcdp_service *service);

/* How a call ended. It is the call's context. */
struct outcome {
	unsigned int ends;
	struct rpcdp_result result;
	uint8_t bytes[256];
};

/* Starts @call, whose `done` and `context` it sets. The first of its results are kept. */
struct outcome *rig_start(rpcdp_conn_t conn, struct rpcdp_call call);
enum rpcdp_status rig_finish(struct rig *rig, const struct outcome *outcome);

static inline struct rpcdp_call test_call(uint32_t procedure, const struct rpcdp_part *args,
					  unsigned int count)
{
	return (struct rpcdp_call){.program = RPCDP_TEST_PROGRAM,
				   .version = RPCDP_TEST_VERSION,
				   .procedure = procedure,
				   .args = args,
				   .arg_count = count};
}

#endif
