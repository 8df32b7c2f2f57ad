/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_EAL_H
#define RPCDP_RUNTIME_EAL_H

/* Starting DPDK's EAL for a plan, with defaults that need no root and no hugepages. */

#include "runtime/plan.h"

/* Whether the plan's EAL arguments say which lcores there are. */
bool eal_names_lcores(const struct rpcdp_plan *plan);
/* EAL panics if it cannot pin an lcore, so the CPUs that those arguments name are tried first. */
int eal_check_lcores(const struct rpcdp_plan *plan, struct rpcdp_error *error);

/* Unless the arguments name lcores, lcore 0 is control; then come `cpus` and `service_cpus`. */
int eal_start(const struct rpcdp_plan *plan, struct rpcdp_error *error);
void eal_stop(void);

#endif
