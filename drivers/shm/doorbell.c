/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket beside the rings. */

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm/shm_qp.h"

/* A peer that floods the socket gets no more of a poll than this. */
#define MESSAGES_PER_POLL 16

void shm_ring_doorbell(struct shm_qp *shm)
{
	/* If the socket is full, the peer has wake-ups enough. */
	if (atomic_exchange(&shm->peer->wishes, 0) != 0)
		unix_send(shm->soft.qp.fd, "", 1, -1);
}

void shm_read_socket(struct shm_qp *shm)
{
	struct qp *qp = &shm->soft.qp;

	for (unsigned int i = 0; i < MESSAGES_PER_POLL; i++) {
		char byte;
		int attached;
		ssize_t got = unix_receive(qp->fd, &byte, sizeof(byte), &attached);

		if (attached >= 0) {
			if (shm->peer_heap == NULL)
				shm->peer_heap =
					sealed_memfd_map(attached, SHARED_HEAP_SIZE, PROT_READ);
			close(attached);
		}
		if (got <= 0) {
			shm->peer_gone |= got == 0 || errno != EAGAIN;
			qp->fd_events = 0;
			return;
		}
	}
	qp->fd_events |= EPOLLIN;
}
