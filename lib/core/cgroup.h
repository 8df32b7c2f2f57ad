/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_CGROUP_H
#define RPCDP_CORE_CGROUP_H

#include "core/util.h"

/* The least memory limit of this process's cgroup and its ancestors; UINT64_MAX if none. */
uint64_t cgroup_memory_limit(void);
/* The directory of this process's cgroup of version 2, or a negative errno. */
int cgroup_open_own(void);

#endif
