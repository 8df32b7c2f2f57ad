/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_KEYS_H
#define RPCDP_VERBS_KEYS_H

/*
 * The memory that one peer may reach. With windows, a key is a type 2 window, which only this queue
 * pair can use. Without, it is a registration of its own in this queue pair's own domain.
 */

#include "core/qp.h"
#include "verbs/memlock.h"

#define KEY_BUCKETS 256

struct card_qp;

enum key_state {
	/* In `changes`, until the send queue has room. */
	KEY_TO_BIND,
	KEY_VALID,
	/* In `changes` too. */
	KEY_TO_INVALIDATE,
	KEY_INVALIDATING,
	KEY_WITHDRAWN,
};

struct key {
	/* The window's own `rkey` stays the earlier one until the bind is posted. */
	uint32_t handle;
	/* The number of the request that binds it. */
	uint32_t bind_number;
	enum key_state state;
	unsigned int access;
	struct ibv_mw *window;
	struct ibv_mr *mr;
	/* LOCK_CACHED if `mr` is not this key's own. */
	enum lock_use use;
	/* What the peer reaches. If that is a stand-in, @original could not be registered. */
	uint8_t *start, *original;
	uint32_t length;
	/* The address that the peer and the device know its first byte by. */
	uint64_t offset;
	struct qp_work *revocation;
	LIST_ENTRY(key) in_bucket;
	TAILQ_ENTRY(key) in_queue;
};

struct keys {
	/* Spare windows are used oldest first, so that a handle is slow to come round again. */
	TAILQ_HEAD(, key) changes, spare;
	LIST_HEAD(, key) buckets[KEY_BUCKETS];
	/* What the keys of the latest message have registered for themselves. */
	uint64_t message_bytes;
	bool shortage_logged;
};

void keys_init(struct keys *keys);
/* Frees the spare windows. */
void keys_trim(struct keys *keys);
/* Once the device has stopped. */
void keys_fini(struct card_qp *card);

/* These three serve as they are in `struct qp_ops`. */
int keys_expose(struct qp *qp, void *start, uint32_t length, unsigned int access,
		struct qp_key *made);
bool keys_revoke(struct qp *qp, struct qp_work *work);
void keys_release(struct qp *qp, uint32_t handle);

/* The device has invalidated a window, at the peer's request or at ours. */
void keys_invalidated_by_peer(struct keys *keys, uint32_t handle);
void key_withdrawn(struct key *key);

#endif
