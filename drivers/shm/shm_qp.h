/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SHM_SHM_QP_H
#define RPCDP_SHM_SHM_QP_H

#include "core/crossing.h"
#include "core/soft_qp.h"
#include "core/unix.h"
#include "shm/ring.h"

/* The shared memory: a control area, then the client's ring, then the server's. */
#define SHM_CONTROL_SIZE (64 * KIB)
#define SHM_SIZE (SHM_CONTROL_SIZE + 2 * RING_SIZE)
#define SHM_READS_IN_MAX 128

enum shm_wish { WANTS_DATA = 1 << 0, WANTS_ROOM = 1 << 1 };

/* What one end tells the other, outside its ring. The halves are apart since the first is busy. */
struct shm_end {
	_Alignas(128) _Atomic uint64_t consumed;
	/* How many records that refer to the other's heap it has copied. */
	_Atomic uint64_t references_done;
	/* What it is asleep for. Whoever clears this sends a byte on the socket. */
	_Alignas(128) atomic_uint wishes;
	atomic_uint state;
};

enum shm_state { SHM_OPEN, SHM_SHUT_DOWN, SHM_CLOSED };

/* A frame holds records, each a word, type << 24 | length, and then that many bytes, padded. */
#define RECORD_TYPE_SHIFT 24
#define RECORD_LENGTH_MASK ((UINT32_C(1) << RECORD_TYPE_SHIFT) - 1)

/* All but the first start with a descriptor. */
enum shm_record {
	RECORD_SEND,
	RECORD_SEND_INVALIDATE,
	RECORD_WRITE,
	RECORD_READ_REQUEST,
	RECORD_READ_RESPONSE,
	RECORD_KIND_MASK = 0x0f,
	/* The last piece of a response. */
	RECORD_LAST = 0x10,
	/* The data is not in the record, but in the sender's heap. */
	RECORD_REFERENCE = 0x20,
};

struct shm_descriptor {
	uint32_t handle, length;
	uint64_t offset;
	/* Where in the heap a reference starts; or the handle for a Read's response. */
	uint64_t source;
};

#define REFERENCE_MAX (256 * KIB)

struct shm_qp {
	struct soft_qp soft;
	struct ring_writer writer;
	/* What the lane is in: the ring's open frame, `draft`, or a large draft. NULL with no lane.
	 */
	uint8_t *frame, *draft;
	uint32_t large_draft_size;
	struct crossing crossing, burst_crossing;
	struct ring_reader reader;
	struct shm_end *own, *peer;
	uint32_t receive_size;
	/* The reader's position that `own` shows. */
	uint64_t published;
	/* What we have given the peer since the last fence, as the wishes that it would meet. */
	unsigned int unfenced;
	bool dozing, was_waiting, peer_gone;

	uint64_t references_sent, references_done;
	bool heap_passed;
	const uint8_t *peer_heap;
	/* The part of the peer's heap that may be resident here. */
	uint64_t touched_start, touched_end;
	uint8_t *memory;
};

static inline struct shm_qp *shm_of(struct qp *qp)
{
	return OWNER_OF(qp, struct shm_qp, soft.qp);
}

/* doorbell.c: the socket, which carries wake-ups, the heap's descriptor, and the peer's death. */
void shm_ring_doorbell(struct shm_qp *shm);
void shm_read_socket(struct shm_qp *shm);

/*
 * We have given the peer what @wish stands for. A fence here would cost a cache miss for each
 * message, so this look can be too early: the next poll that finds no work fences and looks again.
 */
static inline void shm_wake_for(struct shm_qp *shm, enum shm_wish wish)
{
	shm->unfenced |= wish;
	if (unlikely(atomic_load_explicit(&shm->peer->wishes, memory_order_relaxed) & wish))
		shm_ring_doorbell(shm);
}

/* shm_qp.c. It takes @memory, of SHM_SIZE bytes, and @fd, unless it fails for want of memory. */
struct shm_qp *shm_qp_create(uint8_t *memory, int fd, bool is_client, uint32_t receive_size);
/* Always false. */
bool shm_refuse(struct shm_qp *shm, const char *what);

/* transmit.c */
bool shm_extend_lane(struct qp *qp, uint32_t length);
void shm_flush(struct qp *qp);
/* Until the next message. The lane must be empty. */
void shm_close_lane(struct shm_qp *shm);
/* Completes the work whose memory the peer has copied. */
void shm_settle(struct shm_qp *shm);

/* receive.c */
unsigned int shm_receive(struct shm_qp *shm, struct qp_event *events, unsigned int room);

/* peer_heap.c */
bool shm_copy_from_peer(struct shm_qp *shm, uint8_t *to, uint64_t source, uint32_t length);
void shm_forget_peer_pages(struct shm_qp *shm);

#endif
