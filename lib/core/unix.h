/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_UNIX_H
#define RPCDP_CORE_UNIX_H

/* Packets on a Unix socket, each with at most one descriptor attached. Nothing here blocks. */

#include <sys/socket.h>

#include "core/util.h"

/* @attached is -1 for none. False with errno set. */
bool unix_send(int fd, const void *bytes, size_t length, int attached);
ssize_t unix_receive(int fd, void *bytes, size_t size, int *attached);

#endif
