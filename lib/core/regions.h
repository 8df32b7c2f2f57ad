/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_REGIONS_H
#define RPCDP_CORE_REGIONS_H

/* The memory that the program has registered. Safe on any thread. */

#include <pthread.h>

#include "core/util.h"

struct regions {
	pthread_mutex_t lock;
	void *tree;
	gauge_t bytes;
};

void regions_init(struct regions *regions);
void regions_fini(struct regions *regions);

/* These behave as rpcdp_memory_register() and rpcdp_memory_unregister(). */
int regions_add(struct regions *regions, void *start, size_t length);
int regions_remove(struct regions *regions, void *start);

#endif
