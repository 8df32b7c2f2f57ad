/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_RESOLVER_H
#define RPCDP_CORE_RESOLVER_H

/* Turns the host of a dial into addresses, without blocking the control loop. */

#include "core/driver.h"
#include "core/tcp_lookup.h"

/* Zeroed, it is idle. */
struct resolver {
	/* Runs once, in a later turn. @error is NULL if `found` has the addresses. */
	void (*ended)(struct resolver *resolver, const struct rpcdp_error *error);
	struct addrinfo *found;

	const struct qp_setup *setup;
	struct tcp_lookup *lookup;
	struct watch watch;
	struct timer timer;
};

/* Set `ended` first. Call resolver_fini() whatever the result. */
int resolver_start(struct resolver *resolver, const struct qp_setup *setup,
		   struct rpcdp_error *error);
/* At any stage. */
void resolver_fini(struct resolver *resolver);

#endif
