/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_ALLOW_H
#define RPCDP_CORE_ALLOW_H

/* The networks that a listener admits. */

#include <netinet/in.h>

#include "core/util.h"

/* An IPv4 one is held as its mapping into IPv6. */
struct network {
	struct in6_addr start;
	unsigned int prefix_length;
};

/* Zeroed, it admits all. */
struct allow_list {
	struct network *networks;
	unsigned int count;
};

/* Returns the bits that the address has as written, or 0. */
unsigned int ip_address_parse(const char *start, size_t length, struct in6_addr *address);
struct in6_addr ip_address_masked(struct in6_addr address, unsigned int prefix_length);
bool network_holds(const struct network *network, struct in6_addr address);
/* "192.0.2.0/24", "2001:db8::/32", or one address. -EINVAL. */
int network_parse(const char *text, struct network *network, struct rpcdp_error *error);

/* @texts is NULL, or ends with NULL. Free `networks` whatever the result. */
int allow_list_parse(struct allow_list *list, const char *const *texts, struct rpcdp_error *error);

/* For both, @peer is as tcp_name_socket() writes it. */
bool peer_name_parse(const char *peer, struct in6_addr *address);
bool allow_list_admits(const struct allow_list *list, const char *peer);

#endif
