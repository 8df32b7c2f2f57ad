/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/regions.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct region {
	uintptr_t start, end;
	struct region_pin *pins;
};

/* Regions that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct region *one = left, *other = right;

	return (one->start >= other->end) - (one->end <= other->start);
}

static struct region range_of(const void *start, size_t length)
{
	return (struct region){.start = (uintptr_t)start, .end = (uintptr_t)start + length};
}

void regions_init(struct regions *regions)
{
	*regions = (struct regions){0};
	pthread_mutex_init(&regions->lock, NULL);
}

void regions_fini(struct regions *regions)
{
	tdestroy(regions->declared, free);
	tdestroy(regions->own, free);
	pthread_mutex_destroy(&regions->lock);
}

/* From here to the public functions, the lock is held. */

static struct region *find(void *const *tree, struct region range)
{
	struct region **node = tfind(&range, tree, compare);

	return node != NULL ? *node : NULL;
}

static int insert(void **tree, struct region range)
{
	struct region *region = malloc(sizeof(*region)), **node;

	if (region == NULL)
		return -ENOMEM;
	*region = range;
	node = tsearch(region, tree, compare);
	if (node != NULL && *node == region)
		return 0; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
	free(region);
	return node == NULL ? -ENOMEM : -EEXIST;
}

/* Those of @device or, if that is NULL, all. */
static void release_pins(struct region *region, const void *device)
{
	for (struct region_pin **link = &region->pins, *pin; (pin = *link) != NULL;) {
		if (device == NULL || pin->device == device) {
			*link = pin->next;
			pin->release(pin);
		} else {
			link = &pin->next;
		}
	}
}

static void erase(struct regions *regions, void **tree, struct region *region)
{
	gauge_add(&regions->generation, region->pins != NULL);
	release_pins(region, NULL);
	tdelete(region, tree, compare);
	free(region);
}

static struct region_pin *pin_of(struct region *region, void *device, region_pin_fn *make)
{
	struct region_pin *pin = region->pins;

	while (pin != NULL && pin->device != device)
		pin = pin->next;
	if (pin == NULL &&
	    (pin = make(device, (void *)region->start, region->end - region->start)) != NULL) {
		pin->device = device;
		pin->next = region->pins;
		region->pins = pin;
	}
	return pin;
}

static void unpin_node(const void *node, VISIT visit, void *device)
{
	if (visit == postorder || visit == leaf)
		release_pins(*(struct region *const *)node, device);
}

static void fault_in(struct region range)
{
	uintptr_t first_page = RTE_ALIGN_FLOOR(range.start, (uintptr_t)getpagesize());

	/* Read-only memory refuses the first, and is still good to send from. */
	if (madvise((void *)first_page, range.end - first_page, MADV_POPULATE_WRITE) < 0)
		madvise((void *)first_page, range.end - first_page, MADV_POPULATE_READ);
}

int regions_declare(struct regions *regions, void *start, size_t length)
{
	struct region range = range_of(start, length);
	int result;

	if (start == NULL || range.end <= range.start)
		return -EINVAL;
	pthread_mutex_lock(&regions->lock);
	result = insert(&regions->declared, range);
	gauge_add(&regions->bytes, result == 0 ? length : 0);
	pthread_mutex_unlock(&regions->lock);
	if (result == 0)
		fault_in(range);
	return result;
}

int regions_undeclare(struct regions *regions, void *start)
{
	struct region *region;
	int result = -ENOENT;

	pthread_mutex_lock(&regions->lock);
	region = find(&regions->declared, range_of(start, 1));
	if (region != NULL && region->start == (uintptr_t)start) {
		gauge_add(&regions->bytes, region->start - region->end);
		erase(regions, &regions->declared, region);
		result = 0;
	}
	pthread_mutex_unlock(&regions->lock);
	return result;
}

void regions_note(struct regions *regions, void *start, size_t length)
{
	pthread_mutex_lock(&regions->lock);
	insert(&regions->own, range_of(start, length));
	pthread_mutex_unlock(&regions->lock);
}

void regions_forget(struct regions *regions, void *start, size_t length)
{
	struct region *region;

	pthread_mutex_lock(&regions->lock);
	while ((region = find(&regions->own, range_of(start, length))) != NULL)
		erase(regions, &regions->own, region);
	pthread_mutex_unlock(&regions->lock);
}

void regions_discard_pages(struct regions *regions, void *start, size_t length)
{
	const struct region *region;

	pthread_mutex_lock(&regions->lock);
	region = find(&regions->own, range_of(start, length));
	/* A device would go on using the old pages. */
	if (region == NULL || region->pins == NULL)
		madvise(start, length, MADV_DONTNEED);
	pthread_mutex_unlock(&regions->lock);
}

struct region_pin *regions_pin(struct regions *regions, const void *start, size_t length,
			       void *device, region_pin_fn *make)
{
	struct region range = range_of(start, length), *region;
	struct region_pin *pin = NULL;

	pthread_mutex_lock(&regions->lock);
	region = find(&regions->own, range);
	if (region == NULL)
		region = find(&regions->declared, range);
	if (region != NULL && region->start <= range.start && range.end <= region->end)
		pin = pin_of(region, device, make);
	pthread_mutex_unlock(&regions->lock);
	return pin;
}

void regions_unpin(struct regions *regions, const void *device)
{
	pthread_mutex_lock(&regions->lock);
	gauge_add(&regions->generation, 1);
	twalk_r(regions->declared, unpin_node, (void *)device);
	twalk_r(regions->own, unpin_node, (void *)device);
	pthread_mutex_unlock(&regions->lock);
}
