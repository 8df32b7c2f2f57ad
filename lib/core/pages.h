/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_PAGES_H
#define RPCDP_CORE_PAGES_H

/* Where pools get their memory: lazily touched mappings, or a provider such as DPDK's heap. */

#include "core/util.h"

struct page_provider {
	/* Page-aligned memory, or NULL to leave this request to a mapping. */
	void *(*get)(size_t size);
	/* False if @memory is not the provider's. */
	bool (*put)(void *memory);
};

/* For the whole process; set it before any context exists, and to NULL after the last. */
void pages_set_provider(const struct page_provider *provider);

/* Any thread. The content is undefined. */
void *pages_get(size_t size);
void pages_put(void *memory, size_t size);

#endif
