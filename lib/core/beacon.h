/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_BEACON_H
#define RPCDP_CORE_BEACON_H

/* A descriptor that a program can sleep on, and that is readable while we say so. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "core/util.h"

/* Zeroed, it has no descriptor yet. */
struct beacon {
	bool is_open, is_lit;
	int fd;
};

/* Returns the descriptor, or a negative errno. */
static inline int beacon_open(struct beacon *beacon)
{
	if (!beacon->is_open)
		beacon->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	beacon->is_open = beacon->fd >= 0;
	return beacon->is_open ? beacon->fd : -errno;
}

static inline void beacon_set(struct beacon *beacon, bool lit)
{
	eventfd_t count;

	if (!beacon->is_open || lit == beacon->is_lit)
		return;
	beacon->is_lit = lit;
	if (lit)
		eventfd_write(beacon->fd, 1);
	else
		eventfd_read(beacon->fd, &count);
}

static inline void beacon_close(struct beacon *beacon)
{
	if (beacon->is_open)
		close(beacon->fd);
	beacon->is_open = false;
}

#endif
