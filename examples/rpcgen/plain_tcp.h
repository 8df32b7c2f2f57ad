/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef PLAIN_TCP_H
#define PLAIN_TCP_H

/* libtirpc's own transport without rpcbind, for comparison. Addresses are tcp://IPV4:PORT. */

#include <rpcdp/tirpc.h>

bool is_plain_tcp(const char *url);

/* Both fail as their namesakes in <rpcdp/tirpc.h> do, but need @error. */
CLIENT *plain_tcp_clnt_create(const char *url, rpcprog_t program, rpcvers_t version,
			      struct rpcdp_error *error);
SVCXPRT *plain_tcp_svc_create(const char *url, struct rpcdp_error *error);

/* Prints "ready" and the address of a server of either kind. */
void announce(const char *url, const SVCXPRT *transport);

#endif
