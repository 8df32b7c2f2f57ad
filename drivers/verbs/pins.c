/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/pins.h"

#include "verbs/memlock.h"

/* The part of the limit on locked memory that pins may take. */
#define CACHE_SHARE 4

struct pin {
	struct region_pin in_region;
	/* NULL if the device refused the region, as it does read-only memory. */
	struct ibv_mr *mr;
};

static void release(struct region_pin *in_region)
{
	struct pin *pin = OWNER_OF(in_region, struct pin, in_region);

	if (pin->mr != NULL)
		memlock_deregister(pin->mr, LOCK_CACHED);
	free(pin);
}

static struct region_pin *make(void *owner, void *start, size_t length)
{
	const struct device *device = owner;
	struct pin *pin;

	if (memlock_used(LOCK_CACHED) + length > memlock_limit() / CACHE_SHARE)
		return NULL;
	pin = malloc(sizeof(*pin));
	if (pin == NULL)
		return NULL;
	pin->in_region.release = release;
	pin->mr = memlock_register(device->shared_pd, start, length,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, LOCK_CACHED);
	if (pin->mr == NULL && errno == ENOMEM) {
		free(pin);
		return NULL;
	}
	return &pin->in_region;
}

struct ibv_mr *pins_find(struct pin_memory *memory, struct device *device, const void *start,
			 size_t length)
{
	struct regions *regions = device->cards->control->regions;
	uint64_t generation = gauge_get(&regions->generation);
	uintptr_t first = (uintptr_t)start;
	struct region_pin *found;
	struct ibv_mr *mr;

	if (device->shared_pd == NULL)
		return NULL;
	/* A region that was at these addresses went before the caller's memory came to be. */
	if (unlikely(generation != memory->generation))
		*memory = (struct pin_memory){.generation = generation};
	for (unsigned int i = 0; i < PINS_REMEMBERED; i++)
		if (memory->pins[i].start <= first && first + length <= memory->pins[i].end)
			return memory->pins[i].mr;

	found = regions_pin(regions, start, length, device, make);
	mr = found != NULL ? OWNER_OF(found, struct pin, in_region)->mr : NULL;
	if (mr != NULL)
		memory->pins[memory->next++ % PINS_REMEMBERED] = (struct remembered_pin){
			(uintptr_t)mr->addr, (uintptr_t)mr->addr + mr->length, mr};
	return mr;
}
