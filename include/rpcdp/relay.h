/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_RELAY_H
#define RPCDP_RPCDP_RELAY_H

/** @file A relay joins each connection to one stream address with a new one to another. */

#include <rpcdp/smc.h>

struct rpcdp_relay {
	/** As the address that it listens at: "tcp://HOST:PORT", or any of <rpcdp/smc.h>. */
	const char *backend;
	/** The networks whose clients may connect, ending with NULL. Only loopback needs none. */
	const char *const *allow;
};

/** Checks what it can without touching the network. Any thread; -EINVAL. */
RPCDP_API int rpcdp_relay_check(const char *url, const struct rpcdp_relay *relay,
				struct rpcdp_error *error);

/** Returns its listener, which rpcdp_smc_close() ends, or NULL. The backend is looked up once, now.
 */
RPCDP_API struct rpcdp_smc *rpcdp_relay_listen(struct rpcdp_worker *worker, const char *url,
					       const struct rpcdp_relay *relay,
					       struct rpcdp_error *error);

#endif
