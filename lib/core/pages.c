/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/pages.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

static const struct page_provider *current_provider;

void pages_set_provider(const struct page_provider *provider)
{
	current_provider = provider;
}

void *pages_get(size_t size)
{
	void *memory = current_provider != NULL ? current_provider->get(size) : NULL;

	if (memory != NULL)
		return memory;
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return NULL;
	/* A buffer this large is about to be filled, so one fault may as well bring 2 MiB. */
	if (size >= HUGE_PAGE)
		madvise(memory, size, MADV_HUGEPAGE);
	return memory;
}

void pages_put(void *memory, size_t size)
{
	if (current_provider == NULL || !current_provider->put(memory))
		munmap(memory, size);
}
