/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_SHARED_HEAP_H
#define RPCDP_CORE_SHARED_HEAP_H

/*
 * The memory behind rpcdp_conn_alloc(): one sparse memfd for one connection, sealed against
 * resizing so that a driver can hand it to the peer. The bookkeeping is kept outside it.
 */

#include "core/util.h"

#define SHARED_HEAP_SIZE GIB

/* Zeroed, it is an empty heap; the first allocation makes the memfd. */
struct shared_heap {
	uint8_t *base;
	int fd;
	/* Bytes allocated, in whole pages. */
	size_t used;
	struct shared_extent *extents;
};

/* Zeroed and page-aligned; NULL if @size is 0 or there is no room. */
void *shared_heap_alloc(struct shared_heap *heap, size_t size);
/* The pages go back to the system. Ignores what is not an allocation of this heap. */
void shared_heap_free(struct shared_heap *heap, void *memory);
void shared_heap_fini(struct shared_heap *heap);

static inline bool shared_heap_holds(const struct shared_heap *heap, const void *start,
				     size_t length)
{
	uintptr_t offset = (uintptr_t)start - (uintptr_t)heap->base;

	return heap->base != NULL && offset < SHARED_HEAP_SIZE &&
	       length <= SHARED_HEAP_SIZE - offset;
}

/* A memfd of @size that can never be resized, or a negative errno. */
int sealed_memfd_create(const char *name, size_t size);

/* Maps a peer's memfd, if it is sealed so and has exactly @size: then no access can fault. */
void *sealed_memfd_map(int fd, size_t size, int protection);

#endif
