/* SPDX-License-Identifier: BSD-3-Clause */

/* Copying from the peer's heap, whose pages count as ours for as long as they are mapped. */

#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "shm/shm_qp.h"

#define TOUCHED_TOTAL_MAX (64 * MIB)

/* Over all queue pairs. */
static atomic_size_t touched_total;

void shm_forget_peer_pages(struct shm_qp *shm)
{
	size_t size = shm->touched_end - shm->touched_start;

	if (size == 0)
		return;
	madvise((void *)(shm->peer_heap + shm->touched_start), size, MADV_DONTNEED);
	atomic_fetch_sub(&touched_total, size);
	shm->touched_start = shm->touched_end = 0;
}

static void note_touched(struct shm_qp *shm, uint64_t start, uint64_t end)
{
	size_t before = shm->touched_end - shm->touched_start, growth;

	if (start >= shm->touched_start && end <= shm->touched_end)
		return;
	start = RTE_ALIGN_FLOOR(start, (uint64_t)getpagesize());
	end = RTE_ALIGN_CEIL(end, (uint64_t)getpagesize());
	shm->touched_start = before > 0 ? RTE_MIN(start, shm->touched_start) : start;
	shm->touched_end = RTE_MAX(end, shm->touched_end);
	growth = shm->touched_end - shm->touched_start - before;
	if (atomic_fetch_add(&touched_total, growth) + growth > TOUCHED_TOTAL_MAX)
		shm_forget_peer_pages(shm);
}

/* With @to NULL the bytes are only acknowledged. */
bool shm_copy_from_peer(struct shm_qp *shm, uint8_t *to, uint64_t source, uint32_t length)
{
	/* The descriptor was sent before the reference, but the socket is read less often. */
	if (shm->peer_heap == NULL)
		shm_read_socket(shm);
	if (shm->peer_heap == NULL) {
		error_set(&shm->soft.qp.error, -EPROTO,
			  "cannot map the peer's memory; if descriptors ran out, raise ulimit -n");
		return false;
	}
	if (source > SHARED_HEAP_SIZE - length)
		return shm_refuse(shm, "a reference outside its memory");
	if (to != NULL) {
		copy_bytes(to, shm->peer_heap + source, length);
		note_touched(shm, source, source + length);
	}
	/* A peer that has closed has taken its memory back, and the copy may be of anything. */
	atomic_thread_fence(memory_order_acquire);
	if (atomic_load_explicit(&shm->peer->state, memory_order_relaxed) == SHM_CLOSED) {
		error_set(&shm->soft.qp.error, -ECONNRESET,
			  "the peer closed the connection in mid-transfer");
		return false;
	}
	/* Pairs with the acquire in shm_settle(). */
	atomic_store_explicit(&shm->own->references_done, ++shm->references_done,
			      memory_order_release);
	shm_wake_for(shm, WANTS_ROOM);
	return true;
}
