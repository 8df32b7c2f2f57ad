/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/shared_heap.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* An allocation. The list is in order of offset. */
struct shared_extent {
	struct shared_extent *next;
	size_t offset, size;
};

int sealed_memfd_create(const char *name, size_t size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), code;

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, SEALS) == 0)
		return fd;
	code = -errno;
	close(fd);
	return code;
}

void *sealed_memfd_map(int fd, size_t size, int protection)
{
	struct statfs filesystem;
	struct stat file;
	void *memory;

	/* A memfd of huge pages can be sealed too, and raises SIGBUS when they run out. */
	if (fcntl(fd, F_GET_SEALS) != SEALS || fstat(fd, &file) < 0 ||
	    (size_t)file.st_size != size || fstatfs(fd, &filesystem) < 0 ||
	    filesystem.f_type != TMPFS_MAGIC) {
		errno = EPROTO;
		return NULL;
	}
	memory = mmap(NULL, size, protection, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	/* A core dump would fault in every hole. */
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}

static bool create(struct shared_heap *heap)
{
	heap->fd = sealed_memfd_create("rpcdp-heap", SHARED_HEAP_SIZE);
	if (heap->fd < 0)
		return false;
	heap->base = sealed_memfd_map(heap->fd, SHARED_HEAP_SIZE, PROT_READ | PROT_WRITE);
	if (heap->base == NULL)
		close(heap->fd);
	return heap->base != NULL;
}

void *shared_heap_alloc(struct shared_heap *heap, size_t size)
{
	struct shared_extent **link = &heap->extents, *extent;
	size_t offset = 0;

	if (size == 0 || size > SHARED_HEAP_SIZE || (heap->base == NULL && !create(heap)))
		return NULL;
	size = RTE_ALIGN_CEIL(size, (size_t)getpagesize());
	for (; *link != NULL && (*link)->offset - offset < size; link = &(*link)->next)
		offset = (*link)->offset + (*link)->size;
	if (size > SHARED_HEAP_SIZE - offset)
		return NULL;
	extent = malloc(sizeof(*extent));
	if (extent == NULL)
		return NULL;
	*extent = (struct shared_extent){*link, offset, size};
	*link = extent;
	heap->used += size;
	return heap->base + offset;
}

void shared_heap_free(struct shared_heap *heap, void *memory)
{
	struct shared_extent **link = &heap->extents, *extent;

	while (*link != NULL && heap->base + (*link)->offset != memory)
		link = &(*link)->next;
	extent = *link;
	if (extent == NULL)
		return;
	madvise(memory, extent->size, MADV_REMOVE);
	heap->used -= extent->size;
	*link = extent->next;
	free(extent);
}

void shared_heap_fini(struct shared_heap *heap)
{
	if (heap->base == NULL)
		return;
	/* Page by page, since the peer's mapping could keep the file alive. */
	while (heap->extents != NULL)
		shared_heap_free(heap, heap->base + heap->extents->offset);
	munmap(heap->base, SHARED_HEAP_SIZE);
	close(heap->fd);
	*heap = (struct shared_heap){0};
}
