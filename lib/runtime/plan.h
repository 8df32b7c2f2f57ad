/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_PLAN_H
#define RPCDP_RUNTIME_PLAN_H

#include <rpcdp/runtime.h>

#include "runtime/cpus.h"

struct plan_listeners {
	struct rpcdp_plan_listener *items;
	unsigned int count;
};

struct rpcdp_plan {
	struct rpcdp_config config;
	/* An empty list leaves the thread unpinned or, for services, out. */
	struct cpu_list cpus, service_cpus, control_cpu;
	char telemetry[RPCDP_SOCKET_PATH_MAX];
	char **eal_arguments;
	int eal_count;
	struct plan_listeners listeners;
};

#define PLAN_OWN_KEYS 4
#define PLAN_KEYS_MAX (SETTINGS_COUNT + PLAN_OWN_KEYS)

void plan_init(struct rpcdp_plan *plan);
/* The keys of rpcdp_plan_set(), ending with NULL. Returns their number. */
unsigned int plan_keys(const char *keys[PLAN_KEYS_MAX + 1]);
void plan_listeners_free(struct plan_listeners *listeners);

/* plan_file.c: rpcdp_plan_load() for a file's content. Messages do not name the file. */
int plan_apply_json(struct rpcdp_plan *plan, const char *text, size_t length,
		    const char *const *services, struct rpcdp_error *error);

#endif
