/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_SOFT_KEYS_H
#define RPCDP_CORE_SOFT_KEYS_H

/* The memory that one software queue pair has offered to its peer, by handle. */

#include "core/qp.h"

/* Why the peer may not do what it asked. */
enum soft_fault {
	SOFT_OK,
	SOFT_BAD_KEY,
	SOFT_OUT_OF_BOUNDS,
	SOFT_NO_ACCESS,
	SOFT_TOO_MANY_READS,
	SOFT_NO_MEMORY,
};

enum soft_key_state { SOFT_KEY_VALID, SOFT_KEY_REVOKED, SOFT_KEY_INVALIDATED };

struct soft_key {
	/* 0 in a free slot. */
	uint32_t handle;
	uint32_t length;
	uint64_t offset;
	uint8_t *start;
	/* Responses not yet on the wire, and the mark of the last one that is. */
	uint64_t read_mark;
	uint32_t readers;
	uint8_t access, state;
};

/* Open addressing; handles are random, so they are their own hash. Zeroed, it is empty. */
struct soft_keys {
	struct soft_key *slots;
	uint32_t capacity, count;
};

/* Unpredictable, and never 0. */
uint32_t soft_keys_random_handle(void);

/* NULL without memory. A pointer to a key lasts until the next add, remove or trim. */
struct soft_key *soft_keys_add(struct soft_keys *keys, void *start, uint32_t length,
			       unsigned int access);
struct soft_key *soft_keys_find(const struct soft_keys *keys, uint32_t handle);
void soft_keys_remove(struct soft_keys *keys, struct soft_key *key);

/* Shrinks the table to fit. */
void soft_keys_trim(struct soft_keys *keys);
void soft_keys_fini(struct soft_keys *keys);

/* Checks access and bounds, though not the state, and finds the byte at @offset. */
enum soft_fault soft_key_locate(const struct soft_key *key, uint64_t offset, uint32_t length,
				enum qp_access access, uint8_t **memory);

#endif
