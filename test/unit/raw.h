/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_RAW_H
#define RPCDP_UNIT_RAW_H

/* A bare queue pair in a rig, which a test drives by hand: one end of a link, on any driver. */

#include "core/endpoint.h"
#include "msg/rpcrdma.h"
#include "unit/rig.h"

#define RAW_MESSAGES_MAX 8192

struct raw_message {
	uint8_t *data;
	uint32_t length, invalidated;
};

struct raw {
	struct rig *rig;
	struct endpoint endpoint;
	struct qp_setup setup;
	bool listens;
	/* The test polls the queue pair itself. */
	bool left_alone;
	/* NULL until it has connected. */
	struct qp *qp;
	struct shared_heap heap;
	struct poller poller;
	struct watch watch;
	/* Why the dial failed or the link ended. */
	struct rpcdp_error error;

	struct raw_message messages[RAW_MESSAGES_MAX];
	unsigned int received, taken, completions;
};

/* With its `setup` ready for the driver. */
struct raw *raw_create(struct rig *rig, const char *options);
/* Either sends RFC 8797's private data, unless `setup` is changed before the next turn. */
struct raw *raw_listen(struct rig *rig, const char *options);
struct raw *raw_dial(struct rig *rig, const char *options);
void raw_await_link(struct raw *raw);
/* A listener goes on listening. */
void raw_break_link(struct raw *raw);
void raw_close(struct raw *raw);

/* Whether a sender that outruns the receiver waits, and does not break the link. */
static inline bool raw_can_push_back(const struct raw *raw)
{
	return raw->qp->capabilities & (QP_PUSHES_BACK | QP_RETRIES_SENDS);
}

/* By the lane if it has room. */
void raw_send(struct raw *raw, const void *bytes, uint32_t length);
/* Posts a copy of @work. */
void raw_post(struct raw *raw, struct qp_work work);
/* Posts it signalled, and waits for the completion. */
void raw_do(struct raw *raw, struct qp_work work);
/* These two return when the change has taken effect. */
void raw_revoke(struct raw *raw, struct qp_key key);
struct qp_key raw_expose(struct raw *raw, void *start, uint32_t length, unsigned int access);
struct raw_message raw_next(struct raw *raw);

/* For a raw end that speaks RPC-over-RDMA. */

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, RTE_DIM(((const uint32_t[]){__VA_ARGS__}))
#define PLAIN_HEADER(xid, credits) xid, 1, credits, RDMA_MSG, 0, 0, 0
#define CALL_HEADER(xid, procedure)                                                                \
	xid, 0, 2, RPCDP_TEST_PROGRAM, RPCDP_TEST_VERSION, procedure, 0, 0, 0, 0
#define SUCCESS_HEADER(xid) xid, 1, 0, 0, 0, 0
#define SEGMENT(key, length)                                                                       \
	(key).handle, length, (uint32_t)((key).offset >> 32), (uint32_t)(key).offset

/* In an expected message, a word that may be anything. */
#define ANY UINT32_C(0xa11a11a1)

void raw_send_words(struct raw *raw, const uint32_t *words, size_t count);
/* The next message must be exactly these. */
void raw_expect_words(struct raw *raw, const uint32_t *words, size_t count);
/* Parses the next message, and leaves @rest at its RPC message. */
struct rpcrdma_header raw_next_header(struct raw *raw, struct rpcdp_xdr *rest);

#endif
