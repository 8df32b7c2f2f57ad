/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_TCP_LOOKUP_H
#define RPCDP_CORE_TCP_LOOKUP_H

/*
 * Resolves a host name on a thread of its own. That thread touches nothing but the look-up, which
 * it shares with the asker, so the asker and its whole context may go away first.
 */

#include "core/tcp.h"

struct tcp_lookup;

/* NULL with errno set on failure. */
struct tcp_lookup *tcp_lookup_start(const struct address *address);

/* Becomes readable when the answer is in. */
int tcp_lookup_fd(const struct tcp_lookup *lookup);

/* Once that is so: as tcp_resolve(). The caller frees @found. */
int tcp_lookup_take(struct tcp_lookup *lookup, struct addrinfo **found, struct rpcdp_error *error);

/* Gives up @lookup, answered or not. */
void tcp_lookup_drop(struct tcp_lookup *lookup);

#endif
