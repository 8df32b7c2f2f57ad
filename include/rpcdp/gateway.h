/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_GATEWAY_H
#define RPCDP_RPCDP_GATEWAY_H

/** @file The NFS/RDMA gateway that `rpcdp-app --service gateway` runs. */

#include <rpcdp/conn.h>

struct rpcdp_gateway {
	/** The NFS server, such as "rpc+tcp://192.0.2.1?reserved_port=on". */
	const char *backend;
	/**
	 * The clients' networks, such as "192.0.2.0/24", ending with NULL. The server sees only the
	 * gateway's address, so a listener on a network must have at least one.
	 */
	const char *const *allow;
};

/** Checks both addresses and the networks, without touching the network. Any thread; -EINVAL. */
RPCDP_API int rpcdp_gateway_check(const char *url, const struct rpcdp_gateway *gateway,
				  struct rpcdp_error *error);

/**
 * As rpcdp_listen(). Each client gets a connection of its own to the back end, and when either
 * ends, so does the other. The workers that serve them stop spinning, unless "poll" is "always".
 */
RPCDP_API struct rpcdp_listener *rpcdp_gateway_listen(struct rpcdp *rpcdp, const char *url,
						      const struct rpcdp_gateway *gateway,
						      struct rpcdp_error *error);

#endif
