/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue pair's operations: polling, sleeping and ending. */

#include "shm/shm_qp.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/error.h"
#include "shm/shm.h"

/* Short enough that both ends work at once on a window of 64. */
#define BURST 16

bool shm_refuse(struct shm_qp *shm, const char *what)
{
	if (shm->soft.qp.error.code == 0)
		error_set(&shm->soft.qp.error, -EPROTO, "the peer sent %s", what);
	return false;
}

/* What was lent by the last poll is over. */
static void publish_consumed(struct shm_qp *shm)
{
	if (shm->published == shm->reader.position)
		return;
	shm->published = shm->reader.position;
	/* Pairs with the acquire in ring_make_room(). */
	atomic_store_explicit(&shm->own->consumed, shm->published, memory_order_release);
	shm_wake_for(shm, WANTS_ROOM);
}

static void fence_and_wake(struct shm_qp *shm)
{
	atomic_thread_fence(memory_order_seq_cst); /* twin in the peer's arm() */
	if (atomic_load_explicit(&shm->peer->wishes, memory_order_relaxed) & shm->unfenced)
		shm_ring_doorbell(shm);
	shm->unfenced = 0;
}

static bool has_unread(const struct shm_qp *shm)
{
	return !shm->soft.qp.receive_paused &&
	       (shm->reader.next != shm->reader.end || ring_peek(&shm->reader) != 0);
}

static bool awaits_peer(const struct shm_qp *shm)
{
	return shm->soft.waiting > 0 || shm->soft.settled != shm->references_sent;
}

static __rte_noinline void attend(struct shm_qp *shm)
{
	if (shm->dozing) {
		shm->dozing = false;
		atomic_store_explicit(&shm->own->wishes, 0, memory_order_relaxed);
	}
	if (shm->soft.qp.fd_events != 0)
		shm_read_socket(shm);
	if (awaits_peer(shm))
		shm_flush(&shm->soft.qp);
}

static int check_end(struct shm_qp *shm)
{
	struct rpcdp_error *error = &shm->soft.qp.error;

	if (error->code != 0 || has_unread(shm))
		return error->code;
	if (atomic_load(&shm->peer->state) == SHM_OPEN)
		return error_set(error, -ECONNRESET, "the peer's process has gone");
	return error_set(error, -ESHUTDOWN, "the peer closed the connection");
}

static int poll_qp(struct qp *qp, struct qp_event *events)
{
	struct shm_qp *shm = shm_of(qp);
	unsigned int count = 0;

	publish_consumed(shm);
	if (unlikely(shm->dozing || qp->fd_events != 0 || awaits_peer(shm)))
		attend(shm);
	if (unlikely(!STAILQ_EMPTY(&shm->soft.completed)))
		count = soft_qp_reap(&shm->soft, events, BURST / 2);
	if (has_unread(shm)) {
		count += shm_receive(shm, events + count, BURST - count);
		if (unlikely(!STAILQ_EMPTY(&shm->soft.completed)))
			count += soft_qp_reap(&shm->soft, events + count, BURST - count);
	}
	shm->was_waiting = count == 0;
	if (count > 0)
		return (int)count;
	if (shm->unfenced != 0)
		fence_and_wake(shm);
	return unlikely(shm->peer_gone) ? check_end(shm) : qp->error.code;
}

static bool arm(struct qp *qp)
{
	struct shm_qp *shm = shm_of(qp);
	uint64_t progress = qp->progress;

	publish_consumed(shm);
	shm->dozing = true;
	atomic_store(&shm->own->wishes,
		     (qp->receive_paused ? 0 : WANTS_DATA) | (awaits_peer(shm) ? WANTS_ROOM : 0));
	fence_and_wake(shm);
	if (awaits_peer(shm))
		shm_flush(qp);
	return qp->progress == progress && !has_unread(shm) && STAILQ_EMPTY(&shm->soft.completed) &&
	       qp->fd_events == 0 && qp->error.code == 0 && !shm->peer_gone;
}

static bool revoke_key(struct qp *qp, struct qp_work *work)
{
	shm_settle(shm_of(qp));
	return soft_qp_revoke(qp, work);
}

static void trim(struct qp *qp)
{
	struct shm_qp *shm = shm_of(qp);

	shm_flush(qp);
	publish_consumed(shm);
	shm_close_lane(shm);
	ring_trim(&shm->writer);
	shm_forget_peer_pages(shm);
	soft_qp_trim(&shm->soft);
}

static void shut_down(struct qp *qp)
{
	atomic_store(&shm_of(qp)->own->state, SHM_SHUT_DOWN);
	shutdown(qp->fd, SHUT_WR);
}

static void close_qp(struct qp *qp)
{
	struct shm_qp *shm = shm_of(qp);

	/* Before the heap can change: see shm_copy_from_peer(). */
	atomic_store(&shm->own->state, SHM_CLOSED);
	shm_close_lane(shm);
	shm_forget_peer_pages(shm);
	if (shm->peer_heap != NULL)
		munmap((void *)shm->peer_heap, SHARED_HEAP_SIZE);
	ring_reset_lap(&shm->writer);
	munmap(shm->memory, SHM_SIZE);
	close(qp->fd);
	soft_qp_fini(&shm->soft);
	free(shm);
}

static const struct qp_ops shm_ops = {
	.extend_lane = shm_extend_lane,
	.post = soft_qp_post,
	.flush = shm_flush,
	.poll = poll_qp,
	.arm = arm,
	.expose = soft_qp_expose,
	.revoke = revoke_key,
	.release = soft_qp_release,
	.trim = trim,
	.shutdown = shut_down,
	.close = close_qp,
};

struct shm_qp *shm_qp_create(uint8_t *memory, int fd, bool is_client, uint32_t receive_size)
{
	struct shm_qp *shm = calloc(1, sizeof(*shm));
	struct shm_end *ends = (struct shm_end *)(void *)memory;
	uint8_t *rings = memory + SHM_CONTROL_SIZE;
	struct qp *qp;

	if (shm == NULL)
		return NULL;
	shm->memory = memory;
	shm->own = &ends[!is_client];
	shm->peer = &ends[is_client];
	shm->receive_size = receive_size;
	ring_writer_init(&shm->writer, rings + (is_client ? 0 : RING_SIZE), &shm->peer->consumed);
	shm->reader.base = rings + (is_client ? RING_SIZE : 0);
	soft_qp_init(&shm->soft, SHM_READS_IN_MAX);
	shm->soft.reads_until_settled = true;

	qp = &shm->soft.qp;
	qp->ops = &shm_ops;

	qp->lane_head = sizeof(uint32_t);
	qp->burst = BURST;
	qp->fd = fd;
	qp->fd_interest = EPOLLIN | EPOLLRDHUP;
	qp->capabilities = shm_driver.capabilities;
	return shm;
}
