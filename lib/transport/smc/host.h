/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_HOST_H
#define RPCDP_SMC_HOST_H

/* What this host's network configuration says about a connection. */

#include "transport/smc/place.h"

/* The subnet of the interface that has @address. False if none has it. */
bool host_subnet(const struct in6_addr *address, struct clc_prefix *prefix);
/* Whether @peer is in that subnet, and so is reached without a router. */
bool host_is_neighbour(const struct in6_addr *own, const uint8_t peer[16]);

/* Only a process with CAP_NET_ADMIN may read the policies; to any other there seem to be none. */
bool host_has_ipsec_policy(struct smc_name local, struct smc_name remote);

#endif
