/* SPDX-License-Identifier: BSD-3-Clause */
#include "tirpc/mapping.h"

#include <sys/mman.h>

/* An RPC header with the longest credential and verifier, which "max_message" does not count. */
#define HEADER_ROOM KIB
/* Messages of up to 1 MiB are common, and should not pay for page faults each time. */
#define BYTES_KEPT (MIB + 64 * KIB)

int mapping_open(struct mapping *mapping, const struct settings *settings)
{
	size_t size = settings->max_message + HEADER_ROOM;
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (bytes == MAP_FAILED)
		return -ENOMEM;
	/* Or the first small message would bring in 2 MiB. */
	madvise(bytes, size, MADV_NOHUGEPAGE);
	*mapping = (struct mapping){bytes, (uint32_t)size};
	return 0;
}

void mapping_close(struct mapping *mapping)
{
	if (mapping->bytes != NULL)
		munmap(mapping->bytes, mapping->size);
}

void mapping_release(const struct mapping *mapping, size_t length, struct rpcdp_worker *worker)
{
	if (likely(length <= BYTES_KEPT) || mapping->size <= BYTES_KEPT)
		return;
	regions_discard_pages(&worker->rpcdp->regions, mapping->bytes + BYTES_KEPT,
			      mapping->size - BYTES_KEPT);
	/* The timer that would do this does not run while the program is elsewhere. */
	pool_trim(&worker->pool);
}
