/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_HANDSHAKE_H
#define RPCDP_CORE_HANDSHAKE_H

/*
 * Listening, dialling and the first exchange on a stream socket, for the drivers that start with
 * one. Limits, time-outs, counting and logging are here; a driver supplies only the exchange.
 */

#include <sys/socket.h>

#include "core/driver.h"

/* A driver's own state follows this in memory, zeroed: embed it first. */
struct handshake {
	struct qp_setup *setup;
	/* Connected and non-blocking. */
	int fd;
	bool dialled;
	/* For TCP, the peer's address and port. A driver may write a better name. */
	char peer_name[QP_PEER_NAME_MAX];
};

struct handshake_ops {
	size_t size;
	/*
	 * Runs once at the start, and then whenever the socket becomes readable (edge-triggered).
	 * Returns 0 with a queue pair that now owns the socket, -EINPROGRESS to wait, or another
	 * negative errno with @error filled.
	 */
	int (*step)(struct handshake *handshake, struct qp **qp, struct rpcdp_error *error);
	/* Frees what an unfinished exchange holds, apart from the socket. May be NULL. */
	void (*abandon)(struct handshake *handshake);
};

/* Accepts on @fd, which is listening and non-blocking, and which this owns even on failure. */
int handshake_listen(struct qp_setup *setup, int fd, const struct handshake_ops *ops,
		     struct rpcdp_error *error);

/* Dials a Unix packet socket, and keeps trying while its backlog is full. */
int handshake_dial_unix(struct qp_setup *setup, const struct sockaddr *address, socklen_t length,
			const struct handshake_ops *ops, struct rpcdp_error *error);

/* The same pair for the TCP address of @setup. Dialling resolves names without blocking. */
int handshake_listen_tcp(struct qp_setup *setup, const struct handshake_ops *ops,
			 struct rpcdp_error *error);
int handshake_dial_tcp(struct qp_setup *setup, const struct handshake_ops *ops,
		       struct rpcdp_error *error);

#endif
