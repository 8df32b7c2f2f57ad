/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_CLOCK_H
#define RPCDP_CORE_CLOCK_H

#include <rte_cycles.h>

#include "core/util.h"

/* Nanoseconds for each cycle, times 2^32. */
extern uint64_t clock_scale;

/* Measures the cycle counter, the first time only. EAL would, but there may be no EAL. */
void clock_init(void);

static inline uint64_t clock_now(void)
{
	return (uint64_t)(__extension__((unsigned __int128)rte_rdtsc() * clock_scale) >> 32);
}

#endif
