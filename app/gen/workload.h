/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_WORKLOAD_H
#define RPCDP_GEN_WORKLOAD_H

/* What rpcdp-gen was asked to do. */

#include <rpcdp/rpcdp.h>

#include "common/cli.h"

#define NO_LIMIT UINT64_MAX

extern const struct cli_command gen_command;
/* By procedure number. */
extern const char *const op_names[];

struct workload {
	const char *url;
	enum rpcdp_test_procedure op;
	uint32_t program, version;
	/* Each operation takes the next size in this range. */
	uint32_t size_min, size_max;
	uint32_t window, connections, idle_connections;
	uint64_t duration, warmup, linger, count, rate, timeout;
	bool verify, json, from_thread, reconnect;
	/* NULL for AUTH_NONE. */
	const struct rpcdp_credential *credential;
};

/* Exits on a mistake. */
struct workload workload_from(const struct cli *cli);

#endif
