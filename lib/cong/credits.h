/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONG_CREDITS_H
#define RPCDP_CONG_CREDITS_H

/* Credits as RFC 8166 section 3.3.1 has them: each side of the count. */

#include "core/util.h"

#define CREDIT_GRANT_FIRST 16

/* The requester's: how many calls may be outstanding. */
struct credit_window {
	uint32_t size, limit;
};

/* One call goes alone, until a reply says how many may. */
static inline void credit_window_reset(struct credit_window *window, uint32_t limit)
{
	*window = (struct credit_window){1, limit};
}

/* A grant of 0 would stop the connection for good, so it counts as 1. */
static inline void credit_window_update(struct credit_window *window, uint32_t granted)
{
	window->size = granted == 0 ? 1 : RTE_MIN(granted, window->limit);
}

/* The responder's: what it offers. It starts small and grows with use, from 1 to its limit. */
struct credit_grant {
	uint32_t value, limit, used;
};

static inline void credit_grant_reset(struct credit_grant *grant, uint32_t limit)
{
	*grant = (struct credit_grant){RTE_MIN(limit, (uint32_t)CREDIT_GRANT_FIRST), limit, 0};
}

/* Counts a call. Each time that the grant has all been used, returns what it should become. */
static inline uint32_t credit_grant_use(struct credit_grant *grant)
{
	if (likely(grant->value == grant->limit) || ++grant->used < grant->value)
		return 0;
	grant->used = 0;
	return RTE_MIN(2 * grant->value, grant->limit);
}

static inline void credit_grant_hold_back(struct credit_grant *grant)
{
	*grant = (struct credit_grant){(grant->value + 1) / 2, grant->limit, 0};
}

#endif
