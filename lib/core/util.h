/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_UTIL_H
#define RPCDP_CORE_UTIL_H

#include <errno.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <rpcdp/base.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* The structure of type @type whose @member is at @pointer. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Never wraps, so a @delay of RPCDP_FOREVER gives that. */
static inline uint64_t time_after(uint64_t now, uint64_t delay)
{
	return delay > RPCDP_FOREVER - now ? RPCDP_FOREVER : now + delay;
}

/* A number that one thread writes and any thread reads, at the cost of a plain variable. */
typedef _Atomic uint64_t gauge_t;

static inline uint64_t gauge_get(const gauge_t *gauge)
{
	return atomic_load_explicit(gauge, memory_order_relaxed);
}

static inline void gauge_set(gauge_t *gauge, uint64_t value)
{
	atomic_store_explicit(gauge, value, memory_order_relaxed);
}

static inline void gauge_add(gauge_t *gauge, uint64_t amount)
{
	gauge_set(gauge, gauge_get(gauge) + amount);
}

#endif
