/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_HOME_H
#define RPCDP_SMC_HOME_H

/* What one worker has of SMC. It lasts from the first socket to the end of the context. */

#include "core/context.h"
#include "transport/smc/reasons.h"

struct smc_home {
	struct resident resident;
	struct rpcdp_worker *worker;
	/* A link group belongs to one worker, so to its peers each worker is a system of its own.
	 */
	uint8_t peer_id[8];
	bool draining;
	TAILQ_HEAD(, rpcdp_smc) sockets;
	LIST_HEAD(, smc_group) groups;
	/* The RDMA ports that it has looked up. */
	SLIST_HEAD(, known_port) ports;
	uint64_t fallbacks[REASON_COUNT];
	struct timer end;
};

/* Finds or makes it; NULL without memory. */
struct smc_home *home_get(struct rpcdp_worker *worker);
/* NULL if the worker has none. */
struct smc_home *home_find(struct rpcdp_worker *worker);

#endif
