/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/pool.h"

#include <unistd.h>

#include "core/pages.h"

#define ARENA_SIZE (512 * KIB)
#define CARVED_AT_ONCE (4 * KIB)
/* Room for a `struct buffer` before the data of a block. */
#define HEADER_SIZE RTE_CACHE_LINE_SIZE
/* Grown sizes step by an eighth, so that similar messages find each other's buffers. */
#define SIZE_STEPS 8

_Static_assert(sizeof(struct buffer) <= HEADER_SIZE, "the header fits");

struct pool_arena {
	struct pool_arena *next;
	uint8_t *memory;
	size_t carved;
};

static size_t block_size(unsigned int class_index)
{
	return (size_t)1 << (class_index + POOL_BLOCK_MIN_SHIFT);
}

void pool_init(struct pool *pool, size_t cache_limit, struct counters *counters,
	       struct regions *regions)
{
	*pool = (struct pool){.cache_limit = cache_limit, .counters = counters, .regions = regions};
	TAILQ_INIT(&pool->cache);
}

static void *map(struct pool *pool, size_t size)
{
	void *memory = pages_get(size);

	if (memory != NULL)
		regions_note(pool->regions, memory, size);
	return memory;
}

static void unmap(struct pool *pool, void *memory, size_t size)
{
	regions_forget(pool->regions, memory, size);
	pages_put(memory, size);
}

static struct pool_arena *arena_with_room(struct pool *pool, struct pool_class *sized)
{
	struct pool_arena *arena = sized->arenas;

	if (arena != NULL && arena->carved < ARENA_SIZE)
		return arena;
	arena = malloc(sizeof(*arena));
	if (arena == NULL)
		return NULL;
	*arena = (struct pool_arena){.next = sized->arenas, .memory = map(pool, ARENA_SIZE)};
	if (arena->memory == NULL) {
		free(arena);
		return NULL;
	}
	sized->arenas = arena;
	return arena;
}

void *pool_alloc_slow(struct pool *pool, unsigned int class_index)
{
	struct pool_class *sized = &pool->classes[class_index];
	struct pool_arena *arena = arena_with_room(pool, sized);
	size_t size = block_size(class_index), batch = RTE_MAX(size, CARVED_AT_ONCE);
	uint8_t *first;

	if (arena == NULL)
		return NULL;
	first = arena->memory + arena->carved;
	arena->carved += batch;
	for (size_t offset = batch - size; offset > 0; offset -= size) {
		struct pool_block *block = (void *)(first + offset);

		block->next = sized->free;
		sized->free = block;
	}
	sized->in_use++;
	return first;
}

static void free_arenas(struct pool *pool, struct pool_class *sized)
{
	for (struct pool_arena *arena = sized->arenas, *next; arena != NULL; arena = next) {
		next = arena->next;
		unmap(pool, arena->memory, ARENA_SIZE);
		free(arena);
	}
	*sized = (struct pool_class){0};
}

static void shrink_cache(struct pool *pool, size_t limit)
{
	for (struct buffer *oldest = TAILQ_LAST(&pool->cache, buffer_cache), *newer;
	     pool->cached_bytes > limit; oldest = newer) {
		newer = TAILQ_PREV(oldest, buffer_cache, in_cache);
		TAILQ_REMOVE(&pool->cache, oldest, in_cache);
		pool->cached_bytes -= oldest->size;
		unmap(pool, oldest->data, oldest->size);
		free(oldest);
	}
}

void pool_trim(struct pool *pool)
{
	size_t page = (size_t)getpagesize();

	shrink_cache(pool, 0);
	for (unsigned int i = 0; i < POOL_CLASSES; i++) {
		struct pool_class *sized = &pool->classes[i];

		if (sized->in_use == 0)
			free_arenas(pool, sized);
		if (block_size(i) <= page)
			continue;
		/* The first page keeps the link. */
		for (struct pool_block *block = sized->free; block != NULL; block = block->next)
			regions_discard_pages(pool->regions, (uint8_t *)block + page,
					      block_size(i) - page);
	}
}

void pool_fini(struct pool *pool)
{
	shrink_cache(pool, 0);
	for (unsigned int i = 0; i < POOL_CLASSES; i++)
		free_arenas(pool, &pool->classes[i]);
}

size_t buffer_cost(size_t size)
{
	if (size <= POOL_BLOCK_MAX - HEADER_SIZE)
		return 0;
	return RTE_ALIGN_CEIL(size, rte_align64prevpow2(size) / SIZE_STEPS);
}

static struct buffer *grow(struct pool *pool, size_t size)
{
	struct buffer *buffer;

	TAILQ_FOREACH(buffer, &pool->cache, in_cache) {
		if (buffer->size == size) {
			TAILQ_REMOVE(&pool->cache, buffer, in_cache);
			pool->cached_bytes -= size;
			return buffer;
		}
	}
	buffer = malloc(sizeof(*buffer));
	if (buffer != NULL)
		*buffer = (struct buffer){
			.data = map(pool, size), .size = size, .origin = BUFFER_GROWN};
	if (buffer == NULL || buffer->data == NULL) {
		gauge_add(&pool->counters->buffer_growth_failures, 1);
		free(buffer);
		return NULL;
	}
	gauge_add(&pool->counters->buffer_growths, 1);
	gauge_add(&pool->counters->buffer_growth_bytes, size);
	return buffer;
}

struct buffer *buffer_get(struct pool *pool, size_t size)
{
	struct buffer *buffer;

	if (pool != NULL && buffer_cost(size) > 0)
		return grow(pool, buffer_cost(size));
	/* malloc() has a per-thread cache, which aligned_alloc() lacks. */
	buffer = pool != NULL ? pool_alloc(pool, HEADER_SIZE + size) : malloc(HEADER_SIZE + size);
	if (buffer == NULL)
		return NULL;
	buffer->data = (uint8_t *)buffer + HEADER_SIZE;
	buffer->size = size;
	buffer->origin = pool != NULL ? BUFFER_BLOCK : BUFFER_HEAP;
	return buffer;
}

void buffer_put(struct pool *pool, struct buffer *buffer)
{
	if (buffer == NULL)
		return;
	if (buffer->origin == BUFFER_BLOCK) {
		pool_free(pool, buffer, HEADER_SIZE + buffer->size);
	} else if (buffer->origin == BUFFER_HEAP) {
		free(buffer);
	} else {
		TAILQ_INSERT_HEAD(&pool->cache, buffer, in_cache);
		pool->cached_bytes += buffer->size;
		shrink_cache(pool, pool->cache_limit);
	}
}
