/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_MOUNT_H
#define RPCDP_GEN_MOUNT_H

/* Getting an export's file handle from the MOUNT service, over TCP. */

#include "gen/nfs3.h"
#include "gen/workload.h"

struct mount {
	const struct workload *work;
	/* As in an address: an IPv6 one has its brackets. */
	char host[260];
	/* Those of --mount, without the question mark. */
	const char *options;
	uint16_t port;
	bool mounted;
	struct nfs3_handle root;
};

/* On failure it says why. */
bool mount_export(struct mount *mount, const struct workload *work);
/* Takes this client off the server's list of mounts, if it was put there. */
void mount_release(struct mount *mount);

#endif
