/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket beside the rings. */

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm/shm_qp.h"

/* A peer that floods the socket gets no more of a poll than this. */
#define MESSAGES_PER_POLL 16

union one_descriptor {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

bool shm_socket_send(int fd, const void *bytes, size_t length, int attached)
{
	struct iovec piece = {(void *)bytes, length};
	struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
	union one_descriptor control = {0};

	if (attached >= 0) {
		control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)),
						  .cmsg_level = SOL_SOCKET,
						  .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(&control.header), &attached, sizeof(attached));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t shm_socket_receive(int fd, void *bytes, size_t size, int *attached)
{
	struct iovec piece = {bytes, size};
	union one_descriptor control;
	/* With room for exactly one descriptor, the kernel closes any more. */
	struct msghdr message = {.msg_iov = &piece,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_LEN(sizeof(int))};
	ssize_t got = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	*attached = -1;
	if (got >= 0 && message.msg_controllen >= CMSG_LEN(sizeof(int)) &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(attached, CMSG_DATA(&control.header), sizeof(*attached));
	return got;
}

void shm_ring_doorbell(struct shm_qp *shm)
{
	/* If the socket is full, the peer has wake-ups enough. */
	if (atomic_exchange(&shm->peer->wishes, 0) != 0)
		shm_socket_send(shm->soft.qp.fd, "", 1, -1);
}

void shm_read_socket(struct shm_qp *shm)
{
	struct qp *qp = &shm->soft.qp;

	for (unsigned int i = 0; i < MESSAGES_PER_POLL; i++) {
		char byte;
		int attached;
		ssize_t got = shm_socket_receive(qp->fd, &byte, sizeof(byte), &attached);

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
