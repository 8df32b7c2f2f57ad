/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/regions.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct region {
	uintptr_t start, end;
};

/* Regions that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct region *one = left, *other = right;

	return (one->start >= other->end) - (one->end <= other->start);
}

void regions_init(struct regions *regions)
{
	*regions = (struct regions){0};
	pthread_mutex_init(&regions->lock, NULL);
}

void regions_fini(struct regions *regions)
{
	tdestroy(regions->tree, free);
	pthread_mutex_destroy(&regions->lock);
}

static void fault_in(const struct region *region)
{
	uintptr_t first_page = RTE_ALIGN_FLOOR(region->start, (uintptr_t)getpagesize());

	/* Read-only memory refuses the first, and is still good to send from. */
	if (madvise((void *)first_page, region->end - first_page, MADV_POPULATE_WRITE) < 0)
		madvise((void *)first_page, region->end - first_page, MADV_POPULATE_READ);
}

int regions_add(struct regions *regions, void *start, size_t length)
{
	struct region wanted = {(uintptr_t)start, (uintptr_t)start + length}, *region, **node;
	int result;

	if (start == NULL || wanted.end <= wanted.start)
		return -EINVAL;
	region = malloc(sizeof(*region));
	if (region == NULL)
		return -ENOMEM;
	*region = wanted;
	pthread_mutex_lock(&regions->lock);
	node = tsearch(region, &regions->tree, compare);
	result = node == NULL ? -ENOMEM : (*node == region ? 0 : -EEXIST);
	if (result == 0)
		gauge_add(&regions->bytes, length);
	else
		free(region);
	pthread_mutex_unlock(&regions->lock);
	if (result == 0) /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
		fault_in(&wanted);
	return result;
}

int regions_remove(struct regions *regions, void *start)
{
	struct region first_byte = {(uintptr_t)start, (uintptr_t)start + 1}, **node;
	int result = -ENOENT;

	pthread_mutex_lock(&regions->lock);
	node = tfind(&first_byte, &regions->tree, compare);
	if (node != NULL && (*node)->start == first_byte.start) {
		struct region *region = *node;

		tdelete(region, &regions->tree, compare);
		gauge_add(&regions->bytes, region->start - region->end);
		free(region);
		result = 0;
	}
	pthread_mutex_unlock(&regions->lock);
	return result;
}
