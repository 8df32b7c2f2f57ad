/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/soft_keys.h"

#define CAPACITY_MIN 16
#define CAPACITY_MAX (UINT32_C(1) << 30)
#define RANDOM_BATCH 512
/* Spreads offsets over 48 bits, so that adding a length never wraps. */
#define OFFSET_SHIFT 16

static uint32_t random_word(void)
{
	static _Thread_local struct {
		uint32_t words[RANDOM_BATCH];
		unsigned int left;
	} batch;

	if (unlikely(batch.left == 0)) {
		arc4random_buf(batch.words, sizeof(batch.words));
		batch.left = RANDOM_BATCH;
	}
	return batch.words[--batch.left];
}

uint32_t soft_keys_random_handle(void)
{
	uint32_t handle;

	do
		handle = random_word();
	while (handle == 0);
	return handle;
}

/* The slot that holds @handle, or else the free one where it would go. */
static struct soft_key *probe(const struct soft_keys *keys, uint32_t handle)
{
	uint32_t mask = keys->capacity - 1, index = handle & mask;

	while (keys->slots[index].handle != 0 && keys->slots[index].handle != handle)
		index = (index + 1) & mask;
	return &keys->slots[index];
}

static bool resize(struct soft_keys *keys, uint32_t capacity)
{
	struct soft_keys resized = {calloc(capacity, sizeof(struct soft_key)), capacity,
				    keys->count};

	if (resized.slots == NULL)
		return false;
	for (uint32_t i = 0; i < keys->capacity; i++)
		if (keys->slots[i].handle != 0)
			*probe(&resized, keys->slots[i].handle) = keys->slots[i];
	free(keys->slots);
	*keys = resized;
	return true;
}

struct soft_key *soft_keys_add(struct soft_keys *keys, void *start, uint32_t length,
			       unsigned int access)
{
	struct soft_key *key;
	uint32_t handle;

	if (keys->count >= keys->capacity / 2 &&
	    (keys->capacity == CAPACITY_MAX ||
	     !resize(keys, keys->capacity == 0 ? CAPACITY_MIN : keys->capacity * 2)))
		return NULL;
	do {
		handle = soft_keys_random_handle();
		key = probe(keys, handle);
	} while (key->handle != 0);
	*key = (struct soft_key){
		.handle = handle,
		.length = length,
		.offset = (access & QP_SMALL_OFFSET) ? 0 : (uint64_t)random_word() << OFFSET_SHIFT,
		.start = start,
		.access = (uint8_t)access,
	};
	keys->count++;
	return key;
}

struct soft_key *soft_keys_find(const struct soft_keys *keys, uint32_t handle)
{
	struct soft_key *key;

	if (keys->count == 0)
		return NULL;
	key = probe(keys, handle);
	return key->handle != 0 ? key : NULL;
}

void soft_keys_remove(struct soft_keys *keys, struct soft_key *key)
{
	uint32_t mask = keys->capacity - 1, hole = (uint32_t)(key - keys->slots);

	/* Pull back each later key whose probe would otherwise stop at the hole. */
	for (uint32_t i = (hole + 1) & mask; keys->slots[i].handle != 0; i = (i + 1) & mask) {
		if (((i - keys->slots[i].handle) & mask) >= ((i - hole) & mask)) {
			keys->slots[hole] = keys->slots[i];
			hole = i;
		}
	}
	keys->slots[hole].handle = 0;
	keys->count--;
}

void soft_keys_trim(struct soft_keys *keys)
{
	uint32_t capacity = CAPACITY_MIN;

	if (keys->count == 0) {
		soft_keys_fini(keys);
		return;
	}
	while (capacity / 2 < keys->count)
		capacity *= 2;
	if (capacity < keys->capacity)
		resize(keys, capacity);
}

void soft_keys_fini(struct soft_keys *keys)
{
	free(keys->slots);
	*keys = (struct soft_keys){0};
}

enum soft_fault soft_key_locate(const struct soft_key *key, uint64_t offset, uint32_t length,
				enum qp_access access, uint8_t **memory)
{
	uint64_t skipped = offset - key->offset;

	if (!(key->access & access))
		return SOFT_NO_ACCESS;
	if (skipped > key->length || length > key->length - skipped)
		return SOFT_OUT_OF_BOUNDS;
	*memory = key->start + skipped;
	return SOFT_OK;
}
