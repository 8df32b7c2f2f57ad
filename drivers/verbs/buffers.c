/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/buffers.h"

#include <stdlib.h>

#include "core/pages.h"
#include "verbs/memlock.h"

/* A registration is slow, and each takes a place in the device's cache. */
#define SLAB_BUFFERS_MIN 16U

struct slab {
	struct slab *next;
	uint8_t *memory;
	size_t size;
	struct ibv_mr *mr;
	struct message_buffer buffers[];
};

void buffers_init(struct buffers *buffers, struct ibv_pd *pd, uint32_t message_size)
{
	/* The extra line also keeps the buffers' starts out of each other's cache sets. */
	*buffers = (struct buffers){.pd = pd,
				    .size = RTE_ALIGN_CEIL(message_size + 1, RTE_CACHE_LINE_SIZE)};
}

static void slab_free(struct slab *slab)
{
	if (slab->mr != NULL)
		memlock_deregister(slab->mr, LOCK_MESSAGES);
	if (slab->memory != NULL)
		pages_put(slab->memory, slab->size);
	free(slab);
}

void buffers_fini(struct buffers *buffers)
{
	for (struct slab *slab = buffers->slabs, *next; slab != NULL; slab = next) {
		next = slab->next;
		slab_free(slab);
	}
}

int buffers_stock(struct buffers *buffers, uint32_t count)
{
	struct slab *slab;

	if (count <= buffers->free_count)
		return 0;
	count = RTE_MAX(count - buffers->free_count, SLAB_BUFFERS_MIN);
	slab = calloc(1, sizeof(*slab) + count * sizeof(*slab->buffers));
	if (slab == NULL)
		return -ENOMEM;
	slab->size = (size_t)count * buffers->size;
	slab->memory = pages_get(slab->size);
	if (slab->memory != NULL)
		slab->mr = memlock_register(buffers->pd, slab->memory, slab->size,
					    IBV_ACCESS_LOCAL_WRITE, LOCK_MESSAGES);
	if (slab->mr == NULL) {
		int code = errno != 0 ? -errno : -ENOMEM;

		slab_free(slab);
		return code;
	}
	for (uint32_t i = 0; i < count; i++) {
		slab->buffers[i].data = slab->memory + (size_t)i * buffers->size;
		slab->buffers[i].lkey = slab->mr->lkey;
		buffers_put(buffers, &slab->buffers[i]);
	}
	slab->next = buffers->slabs;
	buffers->slabs = slab;
	return 0;
}
