/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_TELEMETRY_ASK_H
#define RPCDP_RUNTIME_TELEMETRY_ASK_H

/*
 * Queues change too often to be published, so for these reports each worker is asked to describe
 * its own. One that does not answer in a moment is named, and not waited for.
 */

#include <jansson.h>

#include "core/context.h"

/* Runs on @worker, and appends to the array. */
typedef void telemetry_describe_fn(struct rpcdp_worker *worker, json_t *items);

/* An object with all the items under @key, and "silent_workers". */
json_t *telemetry_ask_workers(struct rpcdp *rpcdp, const char *key,
			      telemetry_describe_fn *describe);

json_t *telemetry_rds(struct rpcdp *rpcdp);
json_t *telemetry_smc(struct rpcdp *rpcdp);

#endif
