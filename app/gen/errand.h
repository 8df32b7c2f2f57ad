/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_ERRAND_H
#define RPCDP_GEN_ERRAND_H

/*
 * A connection for a few calls, one at a time, before or after the load. It has a context of its
 * own, because the runtime's takes no calls once it has been stopped.
 */

#include "gen/workload.h"

struct errand {
	const struct workload *work;
	struct rpcdp *rpcdp;
	rpcdp_conn_t conn;
	/* Of the last call, until the next. */
	struct rpcdp_result result;
};

/* After a failure there is nothing to close. */
int errand_open(struct errand *errand, const struct workload *work, const char *url,
		struct rpcdp_error *error);
/* Gives @call its timeout, and waits for its end. */
enum rpcdp_status errand_call(struct errand *errand, struct rpcdp_call call);
void errand_close(struct errand *errand);

#endif
