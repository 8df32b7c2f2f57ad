/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/place.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "core/error.h"
#include "core/record_qp.h"
#include "core/tcp.h"

/* Linux's own on cards, where it is locked; on shm only the pages in use cost anything. */
#define CARD_BUFFER (64 * KIB)
#define SHM_BUFFER (512 * KIB)
#define V4_START 12

/* Each of these returns what is wrong, or NULL. */

static const char *take_eid(struct smc_place *place)
{
	const char *text = place->endpoint.address.ueid;
	size_t length = strlen(text);

	place->version = length > 0 ? 2 : 1;
	if (length > CLC_EID_SIZE || (length > 0 && !isalnum((unsigned char)*text)))
		return "a ueid has at most 32 characters, and starts with a letter or a digit";
	memset(place->eid, ' ', sizeof(place->eid));
	for (size_t i = 0; i < length; i++) {
		if (!isalnum((unsigned char)text[i]) && text[i] != '.' && text[i] != '-')
			return "a ueid has only letters, digits, dots and hyphens";
		place->eid[i] = (char)toupper((unsigned char)text[i]);
	}
	return NULL;
}

static const char *take_link_addresses(struct smc_place *place)
{
	const char *next = place->endpoint.address.local;

	for (size_t length; *next != '\0'; next += length + (next[length] == ',')) {
		length = strcspn(next, ",");
		if (place->link_address_count == LINKS_MAX ||
		    ip_address_parse(next, length,
				     &place->link_addresses[place->link_address_count++]) == 0)
			return "local is the IP address of one RDMA interface, or of two with a "
			       "comma between";
	}
	return NULL;
}

static const char *check(struct smc_place *place)
{
	const struct endpoint *endpoint = &place->endpoint;
	const char *problem = take_eid(place);

	if (endpoint->driver->uses_ports && endpoint->driver != &record_driver &&
	    !place_uses_rdma(place))
		return "SMC-R is defined for RoCE, not for iWARP: use smc+verbs, smc+shm or tcp";
	if (endpoint->settings.reserved_port)
		return "reserved_port is an option of rpc+tcp";
	if (!place_uses_rdma(place) && (place->version == 2 || *endpoint->address.local != '\0'))
		return "ueid and local are for RDMA, as in smc+verbs://";
	return problem != NULL ? problem : take_link_addresses(place);
}

int place_parse(struct smc_place *place, const char *url, struct rpcdp_error *error)
{
	const char *problem;

	place->endpoint.settings.reserved_port = false;
	if (endpoint_parse(&place->endpoint, &smc_transport, url, error) < 0)
		return -EINVAL;
	problem = check(place);
	return problem != NULL ? address_refuse(url, problem, error) : 0;
}

static void release(struct endpoint *endpoint)
{
	freeaddrinfo(((struct smc_place *)endpoint)->found);
}

struct smc_place *place_create(struct rpcdp *rpcdp, const char *url, struct rpcdp_error *error)
{
	struct smc_place *place = calloc(1, sizeof(*place));

	if (place == NULL) {
		error_set_system(error, -ENOMEM, "cannot use %.120s", url);
		return NULL;
	}
	place->endpoint.settings = rpcdp->settings;
	if (place_parse(place, url, error) < 0 ||
	    tcp_resolve(&place->endpoint.address, 0, &place->found, error) < 0) {
		free(place);
		return NULL;
	}
	atomic_init(&place->endpoint.holders, 1);
	place->endpoint.rpcdp = rpcdp;
	place->endpoint.release = release;
	place->endpoint.outlasts_drain = true;
	return place;
}

bool place_is_plain(const struct smc_place *place)
{
	return place->endpoint.driver == &record_driver || place->endpoint.settings.force_tcp;
}

uint8_t place_buffer_shift(const struct smc_place *place, uint64_t bytes)
{
	if (bytes == 0)
		bytes = place_uses_rdma(place) ? CARD_BUFFER : SHM_BUFFER;
	return (uint8_t)RTE_MAX(rte_log2_u64(RTE_MIN(bytes, SETTINGS_STREAM_BUFFER_MAX)),
				(uint32_t)CLC_SHIFT_MIN);
}

struct smc_name name_of(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;
	struct smc_name name = {.address.s6_addr = {[10] = 0xff, [11] = 0xff},
				.port = ntohs(v4->sin_port)};

	if (address->sa_family == AF_INET)
		memcpy(name.address.s6_addr + V4_START, &v4->sin_addr, sizeof(v4->sin_addr));
	else
		name.address = v6->sin6_addr;
	return name;
}

void name_format(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
	if (IN6_IS_ADDR_V4MAPPED(address))
		inet_ntop(AF_INET, address->s6_addr + V4_START, text, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}
