/* SPDX-License-Identifier: BSD-3-Clause */

/* Between addresses as people write them, nodes as the wire names them, and the carrier's own. */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include <isa-l/crc64.h>

#include "core/error.h"
#include "core/record_qp.h"
#include "core/tcp.h"
#include "transport/rds/link.h"
#include "transport/rds/socket.h"

/* IANA's ports for RDS. Linux has the older one only for RDMA over IPv4. */
#define CARRIER_PORT 16385
#define OLD_CARRIER_PORT 18634

#define IPV4_START 12
/* A longer name is known by its start and a hash. */
#define NAME_KEPT 6
#define NAME_HASH_MASK ((UINT64_C(1) << 36) - 1)

bool naming_is_loopback(const struct rds_node_id *id)
{
	return rds_node_is_ipv4(id) && id->bytes[IPV4_START] == IN_LOOPBACKNET;
}

/* What keeps the IP address @id from being a node, or NULL. */
static const char *ip_problem(const struct rds_node_id *id)
{
	struct in6_addr v6;
	uint32_t v4 = get_be32(id->bytes + IPV4_START);

	memcpy(&v6, id, sizeof(v6));
	if (rds_node_is_ipv4(id) ? v4 == INADDR_ANY || v4 == INADDR_BROADCAST || IN_MULTICAST(v4)
				 : IN6_IS_ADDR_UNSPECIFIED(&v6) || IN6_IS_ADDR_MULTICAST(&v6))
		return "an RDS node is one address of one host: name the address itself";
	return IN6_IS_ADDR_LINKLOCAL(&v6) ? "an RDS node's address must not be link-local" : NULL;
}

static void id_from_socket(const struct sockaddr *address, struct rds_node_id *id)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;

	*id = (struct rds_node_id){{[10] = 0xff, [11] = 0xff}};
	if (address->sa_family == AF_INET)
		memcpy(id->bytes + IPV4_START, &v4->sin_addr, sizeof(v4->sin_addr));
	else
		memcpy(id->bytes, &v6->sin6_addr, sizeof(v6->sin6_addr));
}

void naming_socket_address(const struct rds_node_id *id, struct sockaddr_in6 *address)
{
	struct sockaddr_in v4 = {.sin_family = AF_INET};

	*address = (struct sockaddr_in6){.sin6_family = AF_INET6};
	if (!rds_node_is_ipv4(id)) {
		memcpy(&address->sin6_addr, id, sizeof(*id));
		return;
	}
	memcpy(&v4.sin_addr, id->bytes + IPV4_START, sizeof(v4.sin_addr));
	memcpy(address, &v4, sizeof(v4));
}

static void id_from_name(const char *name, struct rds_node_id *id)
{
	char text[sizeof(*id) + 1] = "";
	size_t length = strlen(name), kept = NAME_KEPT;

	if (length <= sizeof(*id)) {
		memcpy(text, name, length + 1);
	} else {
		/* Not in the middle of a UTF-8 character. */
		while (kept > 0 && (name[kept] & 0xc0) == 0x80)
			kept--;
		snprintf(text, sizeof(text), "%.*s~%09" PRIx64, (int)kept, name,
			 crc64_ecma_refl(0, (const uint8_t *)name, length) & NAME_HASH_MASK);
	}
	memcpy(id, text, sizeof(*id));
}

static int look_up(const char *host, int flags, struct rds_node_id *id, struct rpcdp_error *error)
{
	struct address address = {0};
	struct addrinfo *found;
	int result;

	snprintf(address.host, sizeof(address.host), "%s", host);
	result = tcp_resolve(&address, flags, &found, error);
	if (result < 0)
		return result;
	id_from_socket(found->ai_addr, id);
	freeaddrinfo(found);
	return ip_problem(id) != NULL ? error_set(error, -EINVAL, "%s", ip_problem(id)) : 0;
}

int naming_resolve(const struct driver *driver, const char *host, struct rds_node_id *id,
		   struct rpcdp_error *error)
{
	if (driver->uses_ports)
		return look_up(host, 0, id, error);
	id_from_name(host, id);
	return 0;
}

int naming_parse(struct endpoint *parsed, const char *url, struct rpcdp_error *error)
{
	const struct address *address = &parsed->address;
	struct rpcdp_error cause;
	struct rds_node_id id;

	parsed->settings.reserved_port = false;
	if (endpoint_parse(parsed, &rds_transport, url, error) < 0)
		return -EINVAL;
	if (parsed->settings.reserved_port)
		return address_refuse(url, "reserved_port is an option of rpc+tcp", error);
	if (address->port == RDS_PROBE_PORT)
		return address_refuse(url, "RDS keeps port 1 for itself", error);
	if (!parsed->driver->uses_ports && look_up(address->host, AI_NUMERICHOST, &id, NULL) == 0 &&
	    strpbrk(address->host, ".:") != NULL)
		return address_refuse(
			url, "a node on shm has a name; for an IP address write rds+tcp://", error);
	if (parsed->driver->uses_ports && strchr(address->local, ':') != NULL &&
	    look_up(address->local, AI_NUMERICHOST, &id, NULL) == -EHOSTUNREACH)
		return address_refuse(url, "local is an address or a host name, without a port",
				      error);
	if (parsed->driver->uses_ports &&
	    (look_up(address->host, AI_NUMERICHOST, &id, &cause) == -EINVAL ||
	     look_up(address->local, AI_NUMERICHOST, &id, &cause) == -EINVAL))
		return address_refuse(url, cause.message, error);
	return 0;
}

bool naming_fits(const struct rds_node *node, const struct rds_node_id *id)
{
	if (!node_driver(node)->uses_ports)
		return id->bytes[0] != '\0';
	return rds_node_is_ipv4(id) == rds_node_is_ipv4(&node->id) && ip_problem(id) == NULL;
}

uint16_t naming_carrier(const struct endpoint *parsed, const struct rds_node_id *id)
{
	if (parsed->settings.carrier != 0)
		return (uint16_t)parsed->settings.carrier;
	return parsed->driver != &record_driver && rds_node_is_ipv4(id) ? OLD_CARRIER_PORT
									: CARRIER_PORT;
}

static void write_host(const struct driver *driver, const uint8_t *bytes, struct address *address)
{
	struct rds_node_id id;

	memcpy(&id, bytes, sizeof(id));
	if (!driver->uses_ports)
		snprintf(address->host, sizeof(address->host), "%.*s", (int)sizeof(id),
			 (const char *)bytes);
	else if (rds_node_is_ipv4(&id))
		inet_ntop(AF_INET, bytes + IPV4_START, address->host, sizeof(address->host));
	else
		inet_ntop(AF_INET6, bytes, address->host, sizeof(address->host));
}

void naming_aim(struct endpoint *endpoint, const struct rds_node_id *id)
{
	write_host(endpoint->driver, id->bytes, &endpoint->address);
	endpoint->address.port = naming_carrier(endpoint, id);
	endpoint->address.has_port = true;
	endpoint->address.port_kind =
		endpoint->settings.carrier != 0 ? PORT_OF_CARRIER : PORT_OF_DEFAULT_CARRIER;
}

bool naming_invent(const struct driver *driver, const struct rds_node_id *remote,
		   struct rds_node_id *id)
{
	/* Far from the addresses that people pick, which are all from 127.0.0.1 up. */
	const uint32_t first = 0x7f800000, count = 0x7fffff;
	char name[sizeof(*id)];

	if (!driver->uses_ports) {
		snprintf(name, sizeof(name), "node-%08" PRIx32, arc4random());
		id_from_name(name, id);
		return true;
	}
	*id = *remote;
	put_be32(id->bytes + IPV4_START, first + arc4random_uniform(count));
	return naming_is_loopback(remote);
}

int naming_route(const char *host, const struct rds_node_id *remote, struct rds_node_id *id,
		 struct rpcdp_error *error)
{
	struct sockaddr_in6 address;
	struct sockaddr *any = (struct sockaddr *)&address;
	socklen_t length = sizeof(address);
	int fd, result = 0;

	naming_socket_address(remote, &address);
	address.sin6_port = htons(CARRIER_PORT);
	/* Connecting a datagram socket asks the routing table, and sends nothing. */
	fd = socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, any, length) < 0 || getsockname(fd, any, &length) < 0)
		result =
			error_set_system(error, -errno, "no address of this host reaches %s", host);
	else
		id_from_socket(any, id);
	if (fd >= 0)
		close(fd);
	return result;
}

const char *naming_format(const struct rds_node *node, const uint8_t *id, int port,
			  char url[RPCDP_RDS_URL_MAX])
{
	struct address address = node->base.endpoint.address;
	uint64_t carrier = node_settings(node)->carrier;
	char text[ADDRESS_TEXT_MAX];

	write_host(node_driver(node), id, &address);
	address.port_kind = PORT_AS_WRITTEN;
	address.has_port = port >= 0;
	address.port = (uint16_t)port;
	address_format(&address, text);
	snprintf(url, RPCDP_RDS_URL_MAX, carrier != 0 ? "%.72s?carrier=%u" : "%.72s", text,
		 (uint16_t)carrier);
	return url;
}

const char *rpcdp_rds_address_format(const struct rpcdp_rds *socket,
				     const struct rpcdp_rds_address *address,
				     char url[RPCDP_RDS_URL_MAX])
{
	return naming_format(socket->node, address->node, address->port, url);
}

int rpcdp_rds_address_parse(const char *url, struct rpcdp_rds_address *address,
			    struct rpcdp_error *error)
{
	struct endpoint parsed = {0};
	struct rds_node_id id;
	int result = naming_parse(&parsed, url, error);

	if (result == 0)
		result = naming_resolve(parsed.driver, parsed.address.host, &id, error);
	if (result < 0)
		return result;
	memcpy(address->node, &id, sizeof(id));
	address->port = parsed.address.port;
	return 0;
}
