/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_QP_H
#define RPCDP_CORE_QP_H

/*
 * The data path of the driver interface: a reliable queue pair, used by one worker, in bursts.
 *
 * There are two ways to send. The *lane* is memory that the driver lends, where a transport
 * marshals small messages in place with no work request and no completion. *Posted work* carries
 * everything else from the transport's own memory, and completes.
 *
 * Order: lane messages keep theirs, posted work keeps its own, and no Send overtakes a lane message
 * committed before it was posted. Lane messages and QP_UNORDERED Sends may overtake posted work,
 * which is what keeps small calls moving beside bulk transfers.
 */

#include <string.h>

#include "core/budget.h"
#include "core/pool.h"
#include "core/shared_heap.h"

#define QP_BURST_MAX 64
#define QP_PRIVATE_DATA_MAX 512
#define QP_PEER_NAME_MAX 64

enum qp_capability {
	/* Read, Write and keys. Without it a queue pair only carries Sends, of any size. */
	QP_CAN_RDMA = 1 << 0,
	QP_CAN_INVALIDATE = 1 << 1,
	/* Work whose source is in the connection's shared heap is not copied on this side. */
	QP_SHARES_HEAP = 1 << 2,
	/* A Send never finds the receiver unready, because the wire itself pushes back. */
	QP_PUSHES_BACK = 1 << 3,
	/* An empty poll costs a system call. */
	QP_COSTLY_POLL = 1 << 4,
	/* revoke() may complete later. */
	QP_REVOKES_LATER = 1 << 5,
	/* A Send that finds no receive is tried again, `not_ready_retries` times. */
	QP_RETRIES_SENDS = 1 << 6,
};

enum qp_access {
	QP_REMOTE_READ = 1 << 0,
	QP_REMOTE_WRITE = 1 << 1,
	/* The key outlives any one transfer, so nothing may wait for its end. */
	QP_LASTING = 1 << 2,
	/* It is for the same message as the key before it, whose end it therefore cannot wait for.
	 */
	QP_SAME_MESSAGE = 1 << 3,
	/* With QP_LASTING: the key's `offset` is less than a page. */
	QP_SMALL_OFFSET = 1 << 4,
};

/* What the peer needs to reach exposed memory: its first byte is at `offset` under `handle`. */
struct qp_key {
	uint32_t handle;
	uint64_t offset;
};

enum qp_opcode { QP_SEND, QP_WRITE, QP_READ, QP_REVOKE };

enum qp_work_flag {
	/* Report the completion. It also stands for all ordered work posted before. */
	QP_SIGNALLED = 1 << 0,
	/* A Send that invalidates `remote.handle`. */
	QP_INVALIDATE = 1 << 1,
	/* Start only when all earlier Reads have completed. */
	QP_FENCED = 1 << 2,
	/* A signalled Send that need not wait for earlier work, and stands only for itself. */
	QP_UNORDERED = 1 << 3,
};

/* It and its memory are the driver's from post() until it completes or close() returns. */
struct qp_work {
	uint8_t opcode, flags;
	uint32_t length;
	void *local;
	struct qp_key remote;
	/* The poster's; drivers only hand the work back. */
	void (*completed)(struct qp_work *work);

	/* The driver's. */
	STAILQ_ENTRY(qp_work) in_queue;
	uint32_t moved;
	uint32_t tag;
	uint64_t mark;
};

/* A received Send or, if `data` is NULL, a completion. */
struct qp_event {
	/* Lent until the next poll(), arm(), trim() or close(). The peer may still change it. */
	const uint8_t *data;
	union {
		struct {
			uint32_t length;
			/* The handle that this Send invalidated; 0, which is never a handle, if
			 * none. */
			uint32_t invalidated;
		};
		struct qp_work *work;
	};
};

/* What a queue pair may use of its worker and connection. All of it outlasts the queue pair. */
struct qp_home {
	struct loop *loop;
	/* Heat this when work turns up by any way but `fd`. */
	struct poller *poller;
	struct pool *pool;
	struct budget_queue *budget;
	const struct shared_heap *heap;
};

struct qp;

struct qp_ops {
	/* Makes room for qp_lane_span(length) in the lane, or fails. Lent receives stay valid. */
	bool (*extend_lane)(struct qp *qp, uint32_t length);
	/* Never fails: what the device cannot take yet waits in the driver. */
	void (*post)(struct qp *qp, struct qp_work *work);
	/* Rings the doorbell for the lane and for posted work. A failure shows in poll(). */
	void (*flush)(struct qp *qp);
	/*
	 * Moves a bounded amount of data both ways, and reports at most `burst` events. What
	 * arrived before the link broke is reported first; then it returns `error.code`.
	 */
	int (*poll)(struct qp *qp, struct qp_event *events);
	/* Gives up the pool's buffer that holds a lent message, if it has one of its own. May be
	 * NULL. */
	struct buffer *(*detach)(struct qp *qp, const uint8_t *message);
	/* False if poll() has something to do. After true, new work wakes the worker. */
	bool (*arm)(struct qp *qp);
	/*
	 * Keeps receives posted for @count Sends from now on, if it can. Only then may the peer be
	 * allowed that many. NULL with QP_PUSHES_BACK.
	 */
	bool (*expect)(struct qp *qp, uint32_t count);

	/*
	 * Offers at least one byte to the peer alone, under a key that the next Send may carry.
	 * -EAGAIN: try again when other transfers have ended.
	 */
	int (*expose)(struct qp *qp, void *start, uint32_t length, unsigned int access,
		      struct qp_key *key);
	/*
	 * Withdraws the memory under `work->remote.handle`, if the peer has not invalidated it.
	 * Returns true if that is done already. With QP_REVOKES_LATER, QP_SIGNALLED work may
	 * complete after the next flush instead: that is faster, but only for a key that the peer
	 * is done with. A later Read breaks the link; a later Write does too, or is discarded. If a
	 * transfer under way cannot be stopped, `error` becomes -ECONNABORTED and the memory is in
	 * use until close().
	 */
	bool (*revoke)(struct qp *qp, struct qp_work *work);
	/* Frees a key with no revocation under way. Any use of it then breaks the link. */
	void (*release)(struct qp *qp, uint32_t handle);

	/* The link is idle: give pages back. */
	void (*trim)(struct qp *qp);
	/* Delivers what was flushed, then tells the peer that no more is coming. Keep polling. */
	void (*shutdown)(struct qp *qp);
	/*
	 * Frees the queue pair, on its worker, or on any thread if it never had a home. Afterwards
	 * no work completes, no key is valid and no memory is touched.
	 */
	void (*close)(struct qp *qp);
};

struct qp {
	/*
	 * The free part of the lane. A committed message lies there as `lane_head` bytes that begin
	 * with its length in host order, the message padded to a word, and `lane_tail` bytes. The
	 * driver may frame it there when it flushes.
	 */
	uint8_t *lane, *lane_end;
	uint32_t lane_head, lane_tail;

	const struct qp_ops *ops;
	/* Grows whenever bytes move, so that bulk transfers show as work. */
	uint64_t progress;
	/* Grows only with the transfers that this end waits for, so that stalls show. */
	uint64_t transferred;
	/* A message holds budget while it arrives; and posted work may not be sent yet. */
	bool receiving_bulk, must_stay_silent;
	unsigned int burst;
	/* While the transport sets this, poll() and arm() ignore what the peer has sent. */
	bool receive_paused;

	/* Unless -1, watched edge-triggered for `fd_interest`. Events gather in `fd_events`. */
	int fd;
	uint32_t fd_interest, fd_events;

	unsigned int capabilities;
	/* Reads that may be outstanding towards the peer. More wait; with 0, none may be posted. */
	unsigned int read_depth;
	/* Set before the first operation on the worker. */
	struct qp_home home;

	/* Why the link ended. -ESHUTDOWN is an orderly close by the peer. */
	struct rpcdp_error error;
	char peer_name[QP_PEER_NAME_MAX];
	uint16_t private_length;
	uint8_t private_data[QP_PRIVATE_DATA_MAX];
};

static inline size_t qp_lane_span(const struct qp *qp, uint32_t length)
{
	return qp->lane_head + RTE_ALIGN_CEIL((size_t)length, 4) + qp->lane_tail;
}

static inline bool qp_lane_fits(const struct qp *qp, uint32_t length)
{
	return qp_lane_span(qp, length) <= (size_t)(qp->lane_end - qp->lane);
}

/* Whether a Send of @length bytes can go in the lane; if not, post it. */
static inline bool qp_lane_make_room(struct qp *qp, uint32_t length)
{
	return likely(qp_lane_fits(qp, length)) || qp->ops->extend_lane(qp, length);
}

/* Commits a Send that fits. Fill the word-aligned result before the next operation on @qp. */
static inline uint8_t *qp_lane_take(struct qp *qp, uint32_t length)
{
	uint8_t *record = qp->lane, *message = record + qp->lane_head;

	qp->lane = record + qp_lane_span(qp, length);
	memcpy(record, &length, sizeof(length));
	return message;
}

#endif
