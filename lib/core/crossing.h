/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_CROSSING_H
#define RPCDP_CORE_CROSSING_H

/*
 * How large frames cross to a peer on this host. Between cores that share a cache, ordinary stores
 * are the faster; between far ones, stores that go past the caches. Threads move, so both are timed
 * now and then, on the two halves of a frame.
 */

#include "core/util.h"

/* Zeroed, it favours ordinary stores. */
struct crossing {
	/* Above 0 while going past the caches has been the faster. */
	int8_t score;
	uint8_t frames;
};

#define CROSSING_TRIAL_EVERY 64

static inline bool crossing_is_trial(const struct crossing *crossing)
{
	return crossing->frames % CROSSING_TRIAL_EVERY == 0;
}

/* For each large frame: whether to draft it for crossing_copy(), or to write it in place. */
static inline bool crossing_wants_draft(struct crossing *crossing)
{
	crossing->frames++;
	return crossing->score > 0 || crossing_is_trial(crossing);
}

/* Into whole, aligned lines. */
void crossing_copy(struct crossing *crossing, uint8_t *to, const uint8_t *from, size_t length);

#define CROSSING_WRITE_MIN (4 * KIB)

/* Both of those, for bytes that are ready, and at any alignment. */
void crossing_write(struct crossing *crossing, uint8_t *to, const uint8_t *from, size_t length);

#endif
