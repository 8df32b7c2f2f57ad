/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_BLOCK_BLOCK_H
#define RPCDP_BLOCK_BLOCK_H

/* A block service, built against the installed library as a user's program would be. */

#include <rpcdp/rpcdp.h>

#define BLOCK_PROGRAM 0x20000b10
#define BLOCK_SIZE 4096
#define BLOCK_COUNT 4096

enum {
	/* `unsigned first; unsigned count` gives `opaque data<>`, which is eligible. */
	BLOCK_READ = 1,
	/* `unsigned first; opaque data<>`, which is eligible. */
	BLOCK_WRITE,
	/* Answered, with the number of requests that passed meanwhile, when RELEASE comes. */
	BLOCK_HOLD,
	BLOCK_RELEASE,
};

#endif
