/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_REGIONS_H
#define RPCDP_CORE_REGIONS_H

/*
 * Memory that stays mapped until we are told otherwise, so that a device may keep it registered:
 * what the program has declared, and the library's own. Safe on any thread.
 */

#include <pthread.h>

#include "core/util.h"

/* A driver's registration of one whole region. It is released when the region goes. */
struct region_pin {
	const void *device;
	void (*release)(struct region_pin *pin);
	struct region_pin *next;
};

struct regions {
	pthread_mutex_t lock;
	void *declared, *own;
	/* Of the declared ones. */
	gauge_t bytes;
	/* Changes when a pin is released: until then, a driver may remember what it looked up. */
	gauge_t generation;
};

void regions_init(struct regions *regions);
void regions_fini(struct regions *regions);

/* These behave as rpcdp_memory_register() and rpcdp_memory_unregister(). */
int regions_declare(struct regions *regions, void *start, size_t length);
int regions_undeclare(struct regions *regions, void *start);

/* The library's own. Without memory nothing is noted, which costs only time. */
void regions_note(struct regions *regions, void *start, size_t length);
/* Forgets all that overlap the range. Call it before the addresses can be used again. */
void regions_forget(struct regions *regions, void *start, size_t length);
/* Gives pages of a noted region back to the system, unless a device has them. */
void regions_discard_pages(struct regions *regions, void *start, size_t length);

typedef struct region_pin *region_pin_fn(void *device, void *start, size_t length);

/* The pin of @device on the region around a range; @make is asked for a missing one. Or NULL. */
struct region_pin *regions_pin(struct regions *regions, const void *start, size_t length,
			       void *device, region_pin_fn *make);
/* Releases every pin of @device. */
void regions_unpin(struct regions *regions, const void *device);

#endif
