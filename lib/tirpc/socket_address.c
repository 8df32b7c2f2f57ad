/* SPDX-License-Identifier: BSD-3-Clause */
#include "tirpc/socket_address.h"

#include <stdio.h>

#include "core/record_qp.h"
#include "core/tcp.h"

static const struct socket_address unnamed = {{.sin6_family = AF_LOCAL}, sizeof(sa_family_t)};

static struct socket_address resolve(const struct address *address, int flags)
{
	struct socket_address resolved = {0};
	struct addrinfo *found;

	if (tcp_resolve(address, flags, &found, NULL) < 0)
		return unnamed;
	resolved.length = RTE_MIN(found->ai_addrlen, (socklen_t)sizeof(resolved.storage));
	memcpy(&resolved.storage, found->ai_addr, resolved.length);
	freeaddrinfo(found);
	return resolved;
}

struct socket_address socket_address_of_peer(const struct conn *conn)
{
	char url[ADDRESS_TEXT_MAX];
	struct address address;

	snprintf(url, sizeof(url), "rpc://%s", conn->qp->peer_name);
	if (!conn->endpoint->driver->uses_ports || address_parse(url, &address, NULL) < 0)
		return unnamed;
	return resolve(&address, AI_NUMERICHOST);
}

struct socket_address socket_address_of_listener(const struct endpoint *endpoint)
{
	return endpoint->driver->uses_ports ? resolve(&endpoint->address, 0) : unnamed;
}

const char *socket_address_netid(const struct socket_address *address,
				 const struct endpoint *endpoint)
{
	bool is_ipv6 = address->storage.sin6_family == AF_INET6;

	if (!endpoint->driver->uses_ports)
		return "local";
	if (endpoint->driver == &record_driver)
		return is_ipv6 ? "tcp6" : "tcp";
	return is_ipv6 ? "rdma6" : "rdma";
}
