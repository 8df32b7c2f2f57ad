/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_SOFT_QP_H
#define RPCDP_CORE_SOFT_QP_H

/*
 * What every queue pair made of software shares: keys, the queues of posted work, the peer's Read
 * requests, and completions. A driver adds only its wire: it takes pieces from soft_qp_next() to
 * transmit, and asks here where arriving bytes belong.
 */

#include "core/soft_keys.h"

/* The answer to a peer's Read: a Write to `remote`, which only soft_qp_next() yields. */
#define SOFT_READ_RESPONSE (QP_REVOKE + 1)

STAILQ_HEAD(work_queue, qp_work);

struct soft_qp {
	struct qp qp;
	/* Not yet wholly on the wire. They take turns, piece by piece. */
	struct work_queue ordered, unordered, responses;
	unsigned int waiting, turn;
	/* On the wire, in order, until the driver's marks pass them. */
	struct work_queue sent;
	/* Ordered work that waits for its own Read, or for an earlier one, to be answered. */
	struct work_queue reading;
	struct work_queue completed;
	unsigned int reads_out, reads_in, reads_in_max;

	struct soft_keys keys;
	uint64_t settled;
	/*
	 * A driver sets this if memory counts as being read until its mark is settled, and not only
	 * until the response is on the wire. It must then settle before it revokes or invalidates.
	 */
	bool reads_until_settled;
};

/* @reads_in_max bounds the peer's Reads; `qp.read_depth` bounds ours. */
void soft_qp_init(struct soft_qp *soft, unsigned int reads_in_max);
void soft_qp_fini(struct soft_qp *soft);
/* Frees what an idle queue pair can do without. */
void soft_qp_trim(struct soft_qp *soft);

/* These four serve as they are in `struct qp_ops`. */
void soft_qp_post(struct qp *qp, struct qp_work *work);
int soft_qp_expose(struct qp *qp, void *start, uint32_t length, unsigned int access,
		   struct qp_key *key);
/* Always done at once. If the key's memory is being read, it sets `qp.error`: send no more. */
bool soft_qp_revoke(struct qp *qp, struct qp_work *work);
void soft_qp_release(struct qp *qp, uint32_t handle);

/*
 * The work to transmit a piece of, from `moved` on, or NULL if none may go yet. It stays the answer
 * until soft_qp_advance(). A Send, once begun, is not interleaved with another Send. For a Read,
 * transmit the request: `tag` is the handle that its response must name, with offsets from 0.
 */
struct qp_work *soft_qp_next(struct soft_qp *soft);

/*
 * @length more bytes of @work are on the wire; for a Read, the request is and @length is ignored.
 * The source memory is in use until soft_qp_settle() is given @mark or more. Marks never decrease.
 */
void soft_qp_advance(struct soft_qp *soft, struct qp_work *work, uint32_t length, uint64_t mark);
void soft_qp_settle(struct soft_qp *soft, uint64_t mark);

/* The Read that the peer must answer next, or NULL. */
struct qp_work *soft_qp_oldest_read(const struct soft_qp *soft);

/* Moves at most @room completions to @events, and returns how many. */
unsigned int soft_qp_reap(struct soft_qp *soft, struct qp_event *events, unsigned int room);

/* Where a peer's Write belongs. NULL with SOFT_OK means discard it: the key was revoked. */
enum soft_fault soft_qp_write_target(struct soft_qp *soft, struct qp_key target, uint32_t length,
				     uint8_t **memory);

/*
 * Where the next bytes for our oldest Read belong; then say how many have been placed. A response
 * that ends short sets `qp.error`.
 */
enum soft_fault soft_qp_response_target(struct soft_qp *soft, struct qp_key target, uint32_t length,
					uint8_t **memory);
void soft_qp_response_placed(struct soft_qp *soft, uint32_t length, bool last);

/* Queues the response to a peer's Read of @source into its @sink. An empty one needs no key. */
enum soft_fault soft_qp_accept_read(struct soft_qp *soft, struct qp_key source, uint32_t length,
				    struct qp_key sink);

/* The peer's Send with Invalidate. */
enum soft_fault soft_qp_invalidate(struct soft_qp *soft, uint32_t handle);

/* For messages, such as "an unknown key". */
const char *soft_fault_text(enum soft_fault fault);

#endif
