/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/unix.h"

#include <string.h>

union one_descriptor {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

bool unix_send(int fd, const void *bytes, size_t length, int attached)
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

ssize_t unix_receive(int fd, void *bytes, size_t size, int *attached)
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
