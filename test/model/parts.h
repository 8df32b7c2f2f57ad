/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MODEL_PARTS_H
#define RPCDP_MODEL_PARTS_H

/* The model's objects. Each starts with the library's own, so that a cast converts them. */

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>

#include "model.h"

#define UNUSED __attribute__((unused))

#define BLOCK 64U
/* The unit of an entry's size. */
#define SEGMENT 16U
#define INLINE_HEADER 4U
#define ENTRY_MAX 512U
#define REGISTER_HALF 256U
/* Fills registers between doorbells. No doorbell starts with it. */
#define UNWRITTEN 0xff

#define QPS_MAX 4096U
#define KEYS_MAX 65536U
#define QUEUE_MAX 32768U
#define COMPLETIONS_MAX ((1 << 22) - 1)
#define READS_MAX 16

/* Besides the syndromes of error completions, which are positive. */
enum { DONE = 0, UNFINISHED = -1 };

enum kind {
	KIND_ID,
	KIND_QP,
	KIND_MW,
	KIND_MR,
	KIND_SRQ,
	KIND_CQ,
	KIND_CHANNEL,
	KIND_TD,
	KIND_PD,
	KIND_CONTEXT,
	KINDS
};

struct event {
	STAILQ_ENTRY(event) in_queue;
	void *subject;
	int type;
};

/* `fd` is readable exactly while there are events. */
struct event_queue {
	int fd;
	STAILQ_HEAD(, event) events;
};

struct send_register {
	_Alignas(BLOCK) uint8_t halves[2][REGISTER_HALF];
	/* A thread domain's, which no other thread writes. */
	bool dedicated;
	/* The half whose turn it is, or -1 if that cannot be told. */
	int next_half;
	LIST_HEAD(, queue_pair) qps;
	LIST_ENTRY(send_register) in_model;
};

struct context {
	struct verbs_context verbs;
	struct event_queue async;
	struct send_register shared_register;
	_Alignas(8) uint8_t arm_page[MLX5_CQ_DOORBELL + 8];
	LIST_HEAD(, completion_queue) cqs;
	LIST_ENTRY(context) in_model;
};

struct domain {
	struct ibv_pd pd;
	/* Itself, unless it is a parent domain. */
	const struct domain *protection;
	struct send_register *send_register;
};

struct completion_queue {
	struct ibv_cq cq;
	uint8_t *ring;
	uint32_t count, stride, number, produced;
	/* The consumer's index, and the request for an event. */
	__be32 records[2];
	bool armed;
	uint32_t events_raised, events_taken, events_acknowledged;
	LIST_ENTRY(completion_queue) in_context;
};

struct completion {
	uint8_t opcode, request_opcode, syndrome;
	uint16_t index;
	uint32_t length, invalidated;
};

/* A queue pair's own receives, which go round a ring; or shared ones, which follow a list. */
struct receives {
	const struct domain *domain;
	bool linked;
	/* `posted` has each entry as it was when the record first covered it. */
	uint8_t *ring, *posted;
	bool *owned;
	/* The indices of the entries that the card owns, oldest at `consumed`. */
	uint16_t *order;
	const __be32 *record;
	uint32_t count, stride, next_index;
	uint16_t seen, consumed;
};

struct shared_queue {
	struct ibv_srq srq;
	struct receives receives;
	__be32 record;
	uint32_t tail;
};

struct queue_pair {
	struct ibv_qp qp;
	const struct domain *domain;
	__be32 records[2];
	struct receives own_receives, *receives;

	struct send_register *send_register;
	/* `posted` has each block as it was when the record first covered it. */
	uint8_t *ring, *posted;
	uint32_t block_count, max_inline;
	/*
	 * Positions in blocks, in rising order: up to where a completion has been written, entries
	 * have been executed, doorbells have been checked, and the record has been read.
	 */
	uint16_t reported, executed, rung, seen;
	/* Of the entry at `executed`. */
	uint32_t moved, not_ready_tries;
	uint64_t unanswered_since;
	bool follows_umr;

	/* As ibv_modify_qp() has set them. */
	struct ibv_qp_attr attributes;
	unsigned int unacknowledged;
	LIST_ENTRY(queue_pair) in_register;
};

/* A send queue entry, in one piece. */
struct request {
	uint8_t bytes[ENTRY_MAX];
	uint8_t opcode;
	bool signalled;
	uint32_t size, blocks;
	/* To invalidate at the peer, or of the window that a UMR entry changes. */
	uint32_t key;
	uint32_t length, lkey, rkey;
	uint64_t local, remote;
	const uint8_t *inline_data;
};

struct model {
	bool removed, has_fault;
	char fault[256];
	unsigned int alive[KINDS];
	/* Sources of numbers that need only differ. */
	uint32_t serial;
	uint8_t key_byte;
	LIST_HEAD(, context) contexts;
	LIST_HEAD(, send_register) registers;
	LIST_HEAD(, connection) ids;
	struct queue_pair *qps[QPS_MAX];
	struct memory_key *keys[KEYS_MAX];
};

extern struct model model_state;
extern struct ibv_device model_device;

static inline uint64_t load(const void *bytes, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value = value << 8 | ((const uint8_t *)bytes)[i];
	return value;
}

static inline void store(void *bytes, unsigned int size, uint64_t value)
{
	for (; size > 0; value >>= 8)
		((uint8_t *)bytes)[--size] = (uint8_t)value;
}

static inline bool is_all(const uint8_t *bytes, size_t size, uint8_t value)
{
	return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static inline uint32_t power_of_two_from(uint32_t least)
{
	return least > 1 ? 1U << (32 - __builtin_clz(least - 1)) : 1;
}

static inline void *refuse(int code)
{
	errno = code;
	return NULL;
}

static inline int fail(int code)
{
	errno = code;
	return -1;
}

static inline struct context *context_of(struct ibv_context *context)
{
	return (struct context *)((char *)context - offsetof(struct context, verbs.context));
}

/* objects.c */
void model_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed and aligned to a block. Aborts if there is no memory. */
void *model_alloc(size_t size);
/* NULL with errno set once the device has been removed. */
void *model_create(enum kind kind, size_t size);
/* Until @object is destroyed, @used must not be. @used may be NULL. */
void model_use(void *object, void *used);
/* If so, that is a fault. */
bool model_is_in_use(void *object);
/* Returns 0, or EBUSY. */
int model_destroy(void *object);

/* events.c. Events come from model_alloc(), and whoever takes one frees it. */
int model_events_open(struct event_queue *queue);
void model_events_close(struct event_queue *queue);
void model_events_add(struct event_queue *queue, struct event *event, void *subject, int type);
void model_events_raise(struct event_queue *queue, void *subject, int type);
/* The oldest about @subject or, if that is NULL, of all. */
struct event *model_events_take(struct event_queue *queue, const void *subject);
void model_events_drop(struct event_queue *queue, const void *subject);

/* device.c */
/* Its place in the port's table as RoCE v2, or -1. */
int model_find_gid(const union ibv_gid *gid);
union ibv_gid model_gid_of(struct in_addr address);

/* keys.c. Memory is NULL if the key does not give that access to all of it. */
struct ibv_mw *model_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int model_dealloc_mw(struct ibv_mw *mw);
uint8_t *model_local_memory(const struct domain *domain, uint32_t lkey, uint64_t address,
			    uint64_t length, unsigned int access);
uint8_t *model_remote_memory(const struct queue_pair *qp, uint32_t rkey, uint64_t address,
			     uint64_t length, unsigned int access);
int model_change_window(const struct queue_pair *qp, const struct request *request);
bool model_invalidate_for_peer(const struct queue_pair *qp, uint32_t rkey);
bool model_has_windows(const struct queue_pair *qp);

/* completions.c */
void model_complete(struct ibv_cq *cq, const struct queue_pair *qp, struct completion completion);
void model_take_arming(struct context *context);

/* receives.c */
void model_receives_init(struct receives *receives, const struct domain *domain, uint32_t count,
			 bool linked, const __be32 *record);
void model_receives_fini(struct receives *receives);
bool model_has_receive(struct receives *receives);
/* Into the next receive, which must exist. Returns DONE, or the sender's syndrome. */
int model_deliver(struct queue_pair *qp, const struct request *request, const uint8_t *data);
unsigned int model_flush_receives(struct queue_pair *qp);

/* doorbells.c */
void model_register_init(struct send_register *send_register, bool dedicated);
void model_take_doorbells(struct send_register *send_register);

/* entries.c */
const uint8_t *model_posted_block(const struct queue_pair *qp, uint16_t position);
uint32_t model_blocks_at(const struct queue_pair *qp, uint16_t position);
/* Reads the entry at `executed`. False, after a fault, if it is malformed. */
bool model_decode(const struct queue_pair *qp, struct request *request);

/* queue_pairs.c */
struct queue_pair *model_find_qp(uint32_t number);
void model_raise(struct queue_pair *qp, enum ibv_event_type type);
void model_stop(struct queue_pair *qp);

/* connections.c */
void model_tell_ids_of_removal(void);

#endif
