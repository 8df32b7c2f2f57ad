/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TIRPC_MAPPING_H
#define RPCDP_TIRPC_MAPPING_H

/* Room for the largest message, which costs only the pages that messages have touched. */

#include "core/context.h"

struct mapping {
	char *bytes;
	uint32_t size;
};

int mapping_open(struct mapping *mapping, const struct settings *settings);
/* A zeroed one too. */
void mapping_close(struct mapping *mapping);

/* The message of @length bytes is done with. After a large one, memory goes back to the system. */
void mapping_release(const struct mapping *mapping, size_t length, struct rpcdp_worker *worker);

#endif
