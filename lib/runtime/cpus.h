/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_CPUS_H
#define RPCDP_RUNTIME_CPUS_H

/* Lists of CPUs, and whether this process may run on them. */

#include <sched.h>

#include "core/context.h"

/* One lcore is the control loop's. */
#define CPU_LIST_MAX (WORKERS_MAX - 1)

struct cpu_list {
	unsigned int count;
	uint16_t cpus[CPU_LIST_MAX];
};

/* "2,4-6"; a CPU may repeat. */
int cpu_list_parse(const char *text, struct cpu_list *list, struct rpcdp_error *error);

/* Tries each by pinning to it, since an isolated CPU is in no affinity mask and yet is valid. */
int cpu_list_check(const struct cpu_list *list, struct rpcdp_error *error);

#endif
