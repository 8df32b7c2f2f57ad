/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "verbs/card_qp.h"

/* The low byte of a handle changes with each use, and the rest is an index. */
#define HANDLE_INDEX_SHIFT 8

void keys_init(struct keys *keys)
{
	TAILQ_INIT(&keys->changes);
	TAILQ_INIT(&keys->spare);
}

static unsigned int bucket_of(uint32_t handle)
{
	return (handle >> HANDLE_INDEX_SHIFT) % KEY_BUCKETS;
}

static struct key *find(const struct keys *keys, uint32_t handle)
{
	struct key *key;

	LIST_FOREACH(key, &keys->buckets[bucket_of(handle)], in_bucket)
		if (key->handle == handle)
			break;
	return key;
}

static void free_key(struct key *key)
{
	if (key->window != NULL)
		ibv_dealloc_mw(key->window);
	free(key);
}

void keys_trim(struct keys *keys)
{
	for (struct key *key = TAILQ_FIRST(&keys->spare), *next; key != NULL; key = next) {
		next = TAILQ_NEXT(key, in_queue);
		free_key(key);
	}
	TAILQ_INIT(&keys->spare);
}

void key_withdrawn(struct key *key)
{
	key->state = KEY_WITHDRAWN;
	if (key->mr != NULL && key->use != LOCK_CACHED)
		memlock_deregister(key->mr, key->use);
	key->mr = NULL;
	if (key->original == NULL)
		return;
	if (key->access & IBV_ACCESS_REMOTE_WRITE)
		memcpy(key->original, key->start, key->length);
	free(key->start);
	key->original = NULL;
}

static bool awaits_bind(const struct card_qp *card, const struct key *key)
{
	return key->window != NULL && key->state != KEY_TO_BIND && key->state != KEY_WITHDRAWN &&
	       key->bind_number - card->completed < card->posted - card->completed;
}

/*
 * A window that may be bound is destroyed. An invalidation would race with the peer's, and a second
 * one is an error on a card, and crashes Linux's Soft-RoCE.
 */
static void withdraw_at_once(struct card_qp *card, struct key *key)
{
	struct keys *keys = &card->keys;

	if (awaits_bind(card, key))
		hub_catch_up(card->hub);
	/* Were it left in the queue, the bind could take the next window to get this index. */
	if (awaits_bind(card, key))
		card_qp_stop(card, -ECONNRESET,
			     "memory was withdrawn while the device was still offering it");
	if (key->state == KEY_TO_BIND || key->state == KEY_TO_INVALIDATE)
		TAILQ_REMOVE(&keys->changes, key, in_queue);
	if (key->state != KEY_TO_BIND && key->state != KEY_WITHDRAWN && key->window != NULL) {
		ibv_dealloc_mw(key->window);
		key->window = NULL;
	}
	key_withdrawn(key);
}

static void retire(struct keys *keys, struct key *key)
{
	if (key->window != NULL)
		TAILQ_INSERT_TAIL(&keys->spare, key, in_queue);
	else
		free(key);
}

static void release(struct card_qp *card, struct key *key)
{
	withdraw_at_once(card, key);
	LIST_REMOVE(key, in_bucket);
	retire(&card->keys, key);
}

void keys_fini(struct card_qp *card)
{
	struct keys *keys = &card->keys;
	for (unsigned int i = 0; i < KEY_BUCKETS; i++) {
		for (struct key *key = LIST_FIRST(&keys->buckets[i]), *next; key != NULL;
		     key = next) {
			next = LIST_NEXT(key, in_bucket);
			release(card, key);
		}
	}
	keys_trim(keys);
}

/* NULL with errno set on failure. */
static struct key *take_key(struct card_qp *card)
{
	struct key *key = TAILQ_FIRST(&card->keys.spare);

	if (key != NULL) {
		TAILQ_REMOVE(&card->keys.spare, key, in_queue);
		return key;
	}
	key = calloc(1, sizeof(*key));
	if (key != NULL && card->device->has_windows &&
	    (key->window = ibv_alloc_mw(card->pd, IBV_MW_TYPE_2)) == NULL) {
		free(key);
		return NULL;
	}
	return key;
}

static int register_memory(struct card_qp *card, struct key *key)
{
	unsigned int access = key->window != NULL ? IBV_ACCESS_MW_BIND : key->access;

	/* Soft-RoCE holds an access to the bounds of the registration, and not of the window. */
	if (key->use == LOCK_BRIEF && !card->device->is_soft_roce &&
	    (key->mr = pins_find(&card->hub->pins, card->device, key->start, key->length)) !=
		    NULL) {
		key->use = LOCK_CACHED;
		return 0;
	}
	if (key->access & IBV_ACCESS_REMOTE_WRITE)
		access |= IBV_ACCESS_LOCAL_WRITE;
	key->mr = key->use == LOCK_BRIEF
			  ? memlock_register_briefly(card->pd, key->start, key->length, access,
						     card->keys.message_bytes)
			  : memlock_register_at(card->pd, key->start, key->length, key->offset,
						access, key->use);
	return key->mr != NULL ? 0 : -errno;
}

/* Linux pins no file's pages for writing, and takes a window to mean that: such memory is copied.
 */
static int register_stand_in(struct card_qp *card, struct key *key)
{
	uint8_t *copy = malloc(key->length);

	if (copy == NULL)
		return -ENOMEM;
	key->original = key->start;
	key->start = memcpy(copy, key->original, key->length);
	key->offset = (uintptr_t)copy;
	return register_memory(card, key);
}

/*
 * A device gives a destroyed key's index out again, while a call that timed out still holds the
 * handle. Its peer's late Write must not find another call's memory under it.
 */
static int choose_handle(struct card_qp *card, struct key *key)
{
	key->handle = key->window != NULL ? ibv_inc_rkey(key->window->rkey) : key->mr->rkey;
	for (unsigned int tries = 0; find(&card->keys, key->handle) != NULL; tries++) {
		struct ibv_mr *taken = key->mr;
		int result;

		if (tries > UINT8_MAX)
			return -ENOSPC;
		if (key->window != NULL) {
			key->handle = ibv_inc_rkey(key->handle);
			continue;
		}
		result = register_memory(card, key);
		memlock_deregister(taken, key->use);
		if (result < 0)
			return result;
		key->handle = key->mr->rkey;
	}
	return 0;
}

static int refuse(struct card_qp *card, int code, uint32_t length)
{
	struct rpcdp_error error;
	char what[64];

	if (code == -EAGAIN)
		return code;
	snprintf(what, sizeof(what), "cannot offer the peer %" PRIu64 " bytes",
		 card->keys.message_bytes + length);
	memlock_explain(&error, code, what);
	if (!card->keys.shortage_logged)
		log_line(card->device->cards->control->log, RPCDP_LOG_ERROR, "%s", error.message);
	card->keys.shortage_logged = true;
	return code;
}

int keys_expose(struct qp *qp, void *start, uint32_t length, unsigned int access,
		struct qp_key *made)
{
	struct card_qp *card = card_of(qp);
	struct key *key;
	int result;

	/* Linux's siw knows memory only by its own address, whatever offset is registered. */
	if ((access & QP_SMALL_OFFSET) && card->device->is_soft_iwarp)
		return -EOPNOTSUPP;
	key = take_key(card);
	if (!(access & QP_SAME_MESSAGE))
		card->keys.message_bytes = 0;
	if (key == NULL)
		return refuse(card, -errno, length);
	key->start = start;
	key->length = length;
	key->offset = (access & QP_SMALL_OFFSET) ? (uintptr_t)start % (size_t)getpagesize()
						 : (uintptr_t)start;
	key->use = (access & QP_LASTING) ? LOCK_LASTING : LOCK_BRIEF;
	key->access = ((access & QP_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
		      ((access & QP_REMOTE_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0);
	result = register_memory(card, key);
	if (result == -EFAULT && key->use == LOCK_BRIEF)
		result = register_stand_in(card, key);
	if (result == 0)
		result = choose_handle(card, key);
	if (result < 0) {
		key_withdrawn(key);
		retire(&card->keys, key);
		return refuse(card, result, length);
	}
	card->keys.message_bytes += key->use == LOCK_BRIEF ? length : 0;
	key->state = key->window != NULL ? KEY_TO_BIND : KEY_VALID;
	if (key->window != NULL)
		TAILQ_INSERT_TAIL(&card->keys.changes, key, in_queue);
	LIST_INSERT_HEAD(&card->keys.buckets[bucket_of(key->handle)], key, in_bucket);
	*made = (struct qp_key){key->handle, key->offset};
	return 0;
}

bool keys_revoke(struct qp *qp, struct qp_work *work)
{
	struct keys *keys = &card_of(qp)->keys;
	struct key *key = find(keys, work->remote.handle);

	if (key == NULL)
		return true;
	if (key->state != KEY_VALID || key->window == NULL || !(work->flags & QP_SIGNALLED) ||
	    qp->error.code != 0) {
		withdraw_at_once(card_of(qp), key);
		return true;
	}
	key->state = KEY_TO_INVALIDATE;
	key->revocation = work;
	TAILQ_INSERT_TAIL(&keys->changes, key, in_queue);
	return false;
}

void keys_release(struct qp *qp, uint32_t handle)
{
	struct key *key = find(&card_of(qp)->keys, handle);

	if (key != NULL)
		release(card_of(qp), key);
}

void keys_invalidated_by_peer(struct keys *keys, uint32_t handle)
{
	struct key *key = find(keys, handle);

	if (key != NULL && key->state == KEY_VALID)
		key_withdrawn(key);
}
