/* SPDX-License-Identifier: BSD-3-Clause */

/* Into the ring: the lane is a frame in the making, and posted work joins it as records. */

#include "shm/shm_qp.h"

/* Data from outside the heap is staged in pieces that the peer copies out while we copy in. */
#define STAGED_MAX (32 * KIB)
#define STAGED_PER_FLUSH (128 * KIB)
/* Small calls wait behind at most this many references. */
#define REFERENCES_MAX 8
#define REFERENCE_MIN (2 * KIB)

/*
 * Small messages gather in a private draft, and cross to the ring in whole lines. Marshalled in the
 * ring, their many small stores would wait for one line after another to be fetched.
 */
#define DRAFT_SIZE (2 * KIB)

static inline void open_lane(struct shm_qp *shm, uint8_t *frame, size_t size)
{
	struct qp *qp = &shm->soft.qp;

	shm->frame = frame;
	qp->lane = frame + FRAME_HEAD;
	qp->lane_end = frame + RTE_MAX(RTE_MIN(size, (size_t)shm->writer.room), FRAME_HEAD);
}

/* The first line goes last, since the reader keeps fetching it back. */
static inline void copy_first_line(uint8_t *frame, const uint8_t *draft)
{
	memcpy(frame + FRAME_HEAD, draft + FRAME_HEAD, RING_LINE - FRAME_HEAD);
}

static void drop_large_draft(struct shm_qp *shm)
{
	if (shm->large_draft_size != 0)
		pool_free(shm->soft.qp.home.pool, shm->frame, shm->large_draft_size);
	shm->large_draft_size = 0;
	shm->frame = shm->soft.qp.lane = shm->soft.qp.lane_end = NULL;
}

static __rte_noinline void publish_large(struct shm_qp *shm, uint32_t length)
{
	uint8_t *frame = ring_open_frame(&shm->writer);
	size_t span = RTE_ALIGN_CEIL(length, RING_LINE);

	if (shm->large_draft_size != 0) {
		memset(shm->frame + length, 0, span - length);
		crossing_copy(&shm->crossing, frame + RING_LINE, shm->frame + RING_LINE,
			      span - RING_LINE);
		copy_first_line(frame, shm->frame);
	}
	ring_publish(&shm->writer, length);
	drop_large_draft(shm);
}

static inline void publish(struct shm_qp *shm)
{
	struct qp *qp = &shm->soft.qp;
	uint32_t length = (uint32_t)(qp->lane - shm->frame);
	uint8_t *frame = ring_open_frame(&shm->writer);

	if (length <= FRAME_HEAD)
		return;
	if (likely(shm->frame == shm->draft)) {
		size_t rest = RTE_ALIGN_CEIL(length, RING_LINE) - RING_LINE;

		if (length > DRAFT_SIZE / 2 && crossing_wants_draft(&shm->burst_crossing))
			crossing_copy(&shm->burst_crossing, frame + RING_LINE,
				      shm->draft + RING_LINE, rest);
		else if (rest > 0)
			copy_long(frame + RING_LINE, shm->draft + RING_LINE, rest);
		copy_first_line(frame, shm->draft);
		ring_publish(&shm->writer, length);
		open_lane(shm, shm->draft, DRAFT_SIZE);
	} else {
		publish_large(shm, length);
	}
	qp->progress += length;
	shm_wake_for(shm, WANTS_DATA);
}

void shm_close_lane(struct shm_qp *shm)
{
	drop_large_draft(shm);
	if (shm->draft != NULL)
		pool_free(shm->soft.qp.home.pool, shm->draft, DRAFT_SIZE);
	shm->draft = NULL;
}

static bool has_draft(struct shm_qp *shm)
{
	if (shm->draft != NULL)
		return true;
	shm->draft = pool_alloc(shm->soft.qp.home.pool, DRAFT_SIZE);
	/* Whole lines cross, so what another user of the block left in it would too. */
	return shm->draft != NULL && memset(shm->draft, 0, DRAFT_SIZE) != NULL;
}

/* A large message is a frame of its own, so the peer starts on it while we write the next. */
static void open_large_lane(struct shm_qp *shm, size_t size)
{
	uint8_t *draft = NULL;

	if (size > DRAFT_SIZE && crossing_wants_draft(&shm->crossing))
		draft = pool_alloc(shm->soft.qp.home.pool, RTE_ALIGN_CEIL(size, RING_LINE));
	if (draft != NULL)
		shm->large_draft_size = (uint32_t)RTE_ALIGN_CEIL(size, RING_LINE);
	open_lane(shm, draft != NULL ? draft : ring_open_frame(&shm->writer), size);
}

static bool extend_lane(struct shm_qp *shm, uint32_t length)
{
	size_t size = FRAME_HEAD + qp_lane_span(&shm->soft.qp, length);
	enum ring_status status = RING_READY;

	publish(shm);
	if (size > shm->writer.room)
		status = ring_make_room(&shm->writer, size);
	if (status != RING_READY)
		return status == RING_CORRUPT && shm_refuse(shm, "an impossible ring position");
	if (size <= DRAFT_SIZE / 2 && has_draft(shm))
		open_lane(shm, shm->draft, DRAFT_SIZE);
	else
		open_large_lane(shm, size);
	return true;
}

bool shm_extend_lane(struct qp *qp, uint32_t length)
{
	if (length > DRAFT_SIZE / 2)
		ring_ask_for_long_lap(&shm_of(qp)->writer);
	return extend_lane(shm_of(qp), length);
}

/* False if the ring has no room. @descriptor may be NULL. */
static bool put_record(struct shm_qp *shm, unsigned int type,
		       const struct shm_descriptor *descriptor, const void *data, uint32_t length)
{
	struct qp *qp = &shm->soft.qp;
	uint32_t total = length + (descriptor != NULL ? (uint32_t)sizeof(*descriptor) : 0);
	uint32_t word = type << RECORD_TYPE_SHIFT | total;
	uint8_t *to;

	if (!qp_lane_fits(qp, total) && !extend_lane(shm, total))
		return false;
	to = qp_lane_take(qp, total);
	memcpy(to - sizeof(word), &word, sizeof(word));
	/* A large draft is a recycled block. */
	if (total % 4 != 0)
		memset(to + RTE_ALIGN_FLOOR(total, 4), 0, 4);
	if (descriptor != NULL)
		to = mempcpy(to, descriptor, sizeof(*descriptor));
	if (length > 0)
		copy_bytes(to, data, length);
	return true;
}

static bool may_refer_to(struct shm_qp *shm, const uint8_t *data, uint32_t length)
{
	const struct shared_heap *heap = shm->soft.qp.home.heap;

	if (length < REFERENCE_MIN || !shared_heap_holds(heap, data, length))
		return false;
	if (!shm->heap_passed)
		shm->heap_passed = unix_send(shm->soft.qp.fd, "", 1, heap->fd);
	return shm->heap_passed;
}

/* One piece of a Write or of a response. Like the next, it sets @moved, and fails without room. */
static bool put_data(struct shm_qp *shm, const struct qp_work *work, uint32_t *moved)
{
	const uint8_t *data = RTE_PTR_ADD(work->local, work->moved);
	uint32_t left = work->length - work->moved;
	bool refers = may_refer_to(shm, data, left);
	unsigned int type = work->opcode == QP_WRITE ? RECORD_WRITE : RECORD_READ_RESPONSE;
	struct shm_descriptor descriptor = {
		.handle = work->remote.handle,
		.length = (uint32_t)RTE_MIN((uint64_t)left, refers ? REFERENCE_MAX : STAGED_MAX),
		.offset = work->remote.offset + work->moved,
	};

	*moved = descriptor.length;
	if (descriptor.length == left)
		type |= RECORD_LAST;
	if (!refers)
		return put_record(shm, type, &descriptor, data, descriptor.length);
	descriptor.source = (uint64_t)(data - shm->soft.qp.home.heap->base);
	if (shm->references_sent - shm->soft.settled >= REFERENCES_MAX ||
	    !put_record(shm, type | RECORD_REFERENCE, &descriptor, NULL, 0))
		return false;
	shm->references_sent++;
	return true;
}

static bool put_work(struct shm_qp *shm, const struct qp_work *work, uint32_t *moved)
{
	const struct shm_descriptor descriptor = {work->remote.handle, work->length,
						  work->remote.offset, work->tag};

	*moved = work->opcode == QP_SEND ? work->length : 0;
	if (work->opcode == QP_READ)
		return put_record(shm, RECORD_READ_REQUEST, &descriptor, NULL, 0);
	if (work->opcode != QP_SEND)
		return put_data(shm, work, moved);
	if (work->flags & QP_INVALIDATE)
		return put_record(shm, RECORD_SEND_INVALIDATE, &descriptor, work->local,
				  work->length);
	return put_record(shm, RECORD_SEND, NULL, work->local, work->length);
}

void shm_settle(struct shm_qp *shm)
{
	uint64_t done = shm->soft.settled;

	if (done != shm->references_sent) {
		/* Pairs with the release in shm_copy_from_peer(). */
		done = atomic_load_explicit(&shm->peer->references_done, memory_order_acquire);
		if (done < shm->soft.settled || done > shm->references_sent) {
			shm_refuse(shm, "an impossible count of references");
			return;
		}
		shm->soft.qp.progress += done - shm->soft.settled;
	}
	soft_qp_settle(&shm->soft, done);
}

static __rte_noinline void put_posted(struct shm_qp *shm)
{
	uint64_t enough = shm->writer.position + STAGED_PER_FLUSH;
	struct qp_work *work;
	uint32_t moved;

	shm_settle(shm);
	while (shm->writer.position < enough && (work = soft_qp_next(&shm->soft)) != NULL &&
	       put_work(shm, work, &moved))
		soft_qp_advance(&shm->soft, work, moved, shm->references_sent);
	soft_qp_settle(&shm->soft, shm->soft.settled);
}

void shm_flush(struct qp *qp)
{
	struct shm_qp *shm = shm_of(qp);

	if (unlikely(shm->soft.waiting > 0 || shm->soft.settled != shm->references_sent))
		put_posted(shm);
	publish(shm);
}
