/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_MEMLOCK_H
#define RPCDP_VERBS_MEMLOCK_H

/*
 * Registering memory within the process's limit on locked memory. What can wait or be done without
 * gets only a share of it, so that transfers always find room. Safe on any thread.
 */

#include <infiniband/verbs.h>

#include "core/util.h"

/* Below this not even one connection's queues and buffers fit. */
#define MEMLOCK_LEAST MIB

enum lock_use {
	/* Message buffers. */
	LOCK_MESSAGES,
	/* A whole region, kept for later transfers. */
	LOCK_CACHED,
	/* For one transfer. */
	LOCK_BRIEF,
	LOCK_LASTING,
	LOCK_USES,
};

/* UINT64_MAX if there is none, or if this process is exempt. */
uint64_t memlock_limit(void);

/* The device will know @start as @offset, which is as far into a page. NULL with errno set. */
struct ibv_mr *memlock_register_at(struct ibv_pd *pd, const void *start, size_t length,
				   uint64_t offset, unsigned int access, enum lock_use use);

static inline struct ibv_mr *memlock_register(struct ibv_pd *pd, const void *start, size_t length,
					      unsigned int access, enum lock_use use)
{
	return memlock_register_at(pd, start, length, (uintptr_t)start, access, use);
}

void memlock_deregister(struct ibv_mr *mr, enum lock_use use);

uint64_t memlock_used(enum lock_use use);

/*
 * memlock_register() for LOCK_BRIEF. Its errno is EAGAIN if the range may fit once other transfers
 * have ended. The caller has @held bytes of such registrations that cannot end before this one.
 */
struct ibv_mr *memlock_register_briefly(struct ibv_pd *pd, const void *start, size_t length,
					unsigned int access, uint64_t held);

/* As error_set_system(), but names the limit and its remedy where that may be the cause. */
int memlock_explain(struct rpcdp_error *error, int code, const char *what);

#endif
