/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_PINS_H
#define RPCDP_VERBS_PINS_H

/* Registrations of whole regions, made when a transfer first needs one and kept for the next. */

#include "verbs/device.h"

#define PINS_REMEMBERED 8

/* The latest answers, which spare a worker the regions' lock. Zeroed, it is empty. */
struct pin_memory {
	uint64_t generation;
	unsigned int next;
	struct remembered_pin {
		uintptr_t start, end;
		struct ibv_mr *mr;
	} pins[PINS_REMEMBERED];
};

/*
 * A registration around the range in the device's shared domain, which allows local writes and
 * windows but no remote access. NULL if the range must be registered by itself.
 */
struct ibv_mr *pins_find(struct pin_memory *memory, struct device *device, const void *start,
			 size_t length);

#endif
