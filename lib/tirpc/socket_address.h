/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TIRPC_SOCKET_ADDRESS_H
#define RPCDP_TIRPC_SOCKET_ADDRESS_H

/* The ends of a link, in the forms that libtirpc has for them. */

#include <netinet/in.h>

#include "core/conn.h"

/* What has no IP address is AF_LOCAL, with no name. */
struct socket_address {
	/* Or the shorter structure of its family. */
	struct sockaddr_in6 storage;
	socklen_t length;
};

struct socket_address socket_address_of_peer(const struct conn *conn);
struct socket_address socket_address_of_listener(const struct endpoint *endpoint);

/* RFC 5665's name for the transport. */
const char *socket_address_netid(const struct socket_address *address,
				 const struct endpoint *endpoint);

#endif
