/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_PIPE_H
#define RPCDP_CORE_PIPE_H

/*
 * Mail from one worker to another through a single-producer ring, in bursts: no atomic
 * read-modify-write for each message, and the receiver sleeps when the ring stays empty.
 */

#include "core/context.h"

/* Owner of @from only. False if the ring is full: the mail then waits its turn, and still goes. */
bool pipe_send(struct rpcdp_worker *from, struct rpcdp_worker *to, struct mail *mail);

/* Once nothing runs any more. @pipe may be NULL. */
void pipe_destroy(struct pipe *pipe);

#endif
