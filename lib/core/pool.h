/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_POOL_H
#define RPCDP_CORE_POOL_H

/*
 * One worker's memory, with no lock and, once warm, no system call. Blocks of up to 64 KiB come in
 * power-of-two classes. Buffers are blocks too, or else grow to a mapping of their own, which goes
 * back to a bounded cache. Nothing is zeroed.
 */

#include <stdlib.h>

#include "core/counters.h"
#include "core/regions.h"

/* Recycling would hide overruns and stale pointers from the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define POOL_USES_HEAP
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOL_USES_HEAP
#endif
#endif

#define POOL_BLOCK_MIN_SHIFT 6
#define POOL_CLASSES 11
#define POOL_BLOCK_MAX (64 * KIB)

struct pool_block {
	struct pool_block *next;
};

struct pool_class {
	struct pool_block *free;
	size_t in_use;
	struct pool_arena *arenas;
};

/* Memory to send from or receive into, apart from the operation that uses it. */
struct buffer {
	/* From a pool, it is aligned to a cache line. */
	uint8_t *data;
	/* At least what was asked for. */
	size_t size;
	/* The operation that holds it, for the holder to set. */
	void *owner;
	enum { BUFFER_BLOCK, BUFFER_GROWN, BUFFER_HEAP } origin;
	TAILQ_ENTRY(buffer) in_cache;
};

struct pool {
	struct pool_class classes[POOL_CLASSES];
	TAILQ_HEAD(buffer_cache, buffer) cache;
	size_t cached_bytes, cache_limit;
	struct counters *counters;
	/* Is told of every arena and grown buffer. */
	struct regions *regions;
};

void pool_init(struct pool *pool, size_t cache_limit, struct counters *counters,
	       struct regions *regions);
void pool_fini(struct pool *pool);

/* Gives the cache, and the pages of unused blocks, back to the system. */
void pool_trim(struct pool *pool);

void *pool_alloc_slow(struct pool *pool, unsigned int class_index);

static inline unsigned int pool_class_of(size_t size)
{
	size_t highest = (size - 1) | ((1U << POOL_BLOCK_MIN_SHIFT) - 1);

	return 64 - (unsigned int)__builtin_clzll(highest) - POOL_BLOCK_MIN_SHIFT;
}

/* @size is from 1 to POOL_BLOCK_MAX. NULL without memory. */
static inline void *pool_alloc(struct pool *pool, size_t size)
{
#ifdef POOL_USES_HEAP
	(void)pool;
	return aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_ALIGN_CEIL(size, RTE_CACHE_LINE_SIZE));
#else
	struct pool_class *sized = &pool->classes[pool_class_of(size)];
	struct pool_block *block = sized->free;

	if (unlikely(block == NULL))
		return pool_alloc_slow(pool, pool_class_of(size));
	sized->free = block->next;
	sized->in_use++;
	return block;
#endif
}

/* @size is as given to pool_alloc(). */
static inline void pool_free(struct pool *pool, void *memory, size_t size)
{
#ifdef POOL_USES_HEAP
	(void)pool;
	(void)size;
	free(memory);
#else
	struct pool_class *sized = &pool->classes[pool_class_of(size)];
	struct pool_block *block = memory;

	block->next = sized->free;
	sized->free = block;
	sized->in_use--;
#endif
}

/* Threads that own no pool pass NULL, and get heap memory. NULL without memory. */
struct buffer *buffer_get(struct pool *pool, size_t size);

/* @buffer, which may be NULL, is from this @pool or from the heap. */
void buffer_put(struct pool *pool, struct buffer *buffer);

/* What a buffer of @size takes from the bulk budget: its real size if grown, and else nothing. */
size_t buffer_cost(size_t size);

#endif
