/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_HANDSHAKE_EXCHANGE_H
#define RPCDP_CORE_HANDSHAKE_EXCHANGE_H

/* One socket, from connect() or accept() to a queue pair. Listeners and dials both run these. */

#include "core/handshake.h"

struct exchange {
	/* Runs once, and frees the exchange with exchange_free(). Either @qp or @error is NULL. */
	void (*ended)(struct exchange *exchange, struct qp *qp, const struct rpcdp_error *error);
	void *owner;
	LIST_ENTRY(exchange) in_owner;

	const struct handshake_ops *ops;
	struct watch watch;
	struct timer timer;
	/* False until the driver's first step. */
	bool connected;
	/* Replaces the deadline then. */
	uint64_t connected_deadline;
	/* Of `ops->size` bytes. */
	struct handshake *handshake;
};

/*
 * Takes @fd, even on failure; it may still be connecting to @peer. The caller sets `ended` and
 * `owner`, which are first used in a later turn. NULL with errno set on failure.
 */
struct exchange *exchange_start(struct qp_setup *setup, const struct handshake_ops *ops, int fd,
				const struct sockaddr *peer, socklen_t peer_length,
				uint64_t deadline);

/* Ends it at any stage, and closes the socket unless a queue pair has taken it. */
void exchange_free(struct exchange *exchange);

#endif
