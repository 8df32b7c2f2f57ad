/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_PLACE_H
#define RPCDP_SMC_PLACE_H

/* An SMC address, looked up, with its options: what a listener's sockets or a relay's dials share.
 */

#include <netdb.h>

#include "core/endpoint.h"
#include "msg/clc.h"

#define LINKS_MAX 2

struct smc_place {
	struct endpoint endpoint;
	struct addrinfo *found;
	/* Padded with spaces. With one, it speaks version 2, and else version 1. */
	char eid[CLC_EID_SIZE];
	uint8_t version;
	/* The addresses for its links, if the option `local` names any. */
	struct in6_addr link_addresses[LINKS_MAX];
	unsigned int link_address_count;
};

/* An IP address and port, with IPv4 mapped into IPv6. */
struct smc_name {
	struct in6_addr address;
	uint16_t port;
};

extern const struct transport smc_transport;

/* Into a zeroed @place that has its settings, with no look-up. */
int place_parse(struct smc_place *place, const char *url, struct rpcdp_error *error);
/* May block on a host name. One holder, who drops its endpoint; NULL on failure. */
struct smc_place *place_create(struct rpcdp *rpcdp, const char *url, struct rpcdp_error *error);

/* Whether it tries nothing but TCP; and whether it tries RDMA. */
bool place_is_plain(const struct smc_place *place);
static inline bool place_uses_rdma(const struct smc_place *place)
{
	return place->endpoint.driver->prepare != NULL;
}

/* The size of a receive buffer of at least @bytes, or the driver's own for 0, as a power of two. */
uint8_t place_buffer_shift(const struct smc_place *place, uint64_t bytes);

struct smc_name name_of(const struct sockaddr *address);
void name_format(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);

#endif
