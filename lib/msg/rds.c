/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/rds.h"

#define EXTENSION_SPACE 16
#define IPV4_SIZE 4

#define VERSION_MAJOR 3
#define VERSION_MINOR 1
/* A peer that proposes 4.x falls back to what the reply names. */
#define VERSION_MAJOR_NEXT 4
#define MINOR_VERSIONS 0x0003

enum extension { VERSION = 1, RDMA = 2, RDMA_DESTINATION = 3, PATHS = 5, GENERATION = 6 };

/* What follows the two addresses of a greeting. */
enum { MAJOR = 0, MINOR = 1, MINORS = 2, SERVICE = 4, SHIFT = 5, CREDITS = 16, COMMON_SIZE = 20 };

void rds_extensions_put(struct rds_datagram *datagram, const struct rds_extensions *extensions)
{
	uint8_t bytes[2 * EXTENSION_SPACE] = {0}, *to = bytes;

	if (extensions->has_rdma) {
		*to = RDMA;
		to = put_be32(to + 1, extensions->used_key);
	}
	if (extensions->cookie != 0) {
		*to = RDMA_DESTINATION;
		to = put_be32(put_be32(to + 1, (uint32_t)extensions->cookie),
			      (uint32_t)(extensions->cookie >> 32));
	}
	if (extensions->paths != 0) {
		*to = PATHS;
		to = put_be16(to + 1, extensions->paths);
	}
	if (extensions->generation != 0) {
		*to = GENERATION;
		to = put_be32(to + 1, extensions->generation);
	}
	if (extensions->version != 0) {
		*to = VERSION;
		put_be32(to + 1, extensions->version);
	}
	datagram->extensions[0] = get_be64(bytes);
	datagram->extensions[1] = get_be64(bytes + sizeof(uint64_t));
}

bool rds_extensions_get(const struct rds_datagram *datagram, struct rds_extensions *extensions)
{
	static const uint8_t sizes[UINT8_MAX + 1] = {
		[VERSION] = 4, [RDMA] = 4, [RDMA_DESTINATION] = 8, [PATHS] = 2, [GENERATION] = 4};
	uint8_t bytes[EXTENSION_SPACE];

	put_be64(put_be64(bytes, datagram->extensions[0]), datagram->extensions[1]);
	*extensions = (struct rds_extensions){0};
	for (size_t at = 0; at < EXTENSION_SPACE && sizes[bytes[at]] > 0;
	     at += 1 + sizes[bytes[at]]) {
		const uint8_t *value = bytes + at + 1;

		if (sizes[bytes[at]] >= EXTENSION_SPACE - at)
			return false;
		switch (bytes[at]) {
		case VERSION:
			extensions->version = get_be32(value);
			break;
		case RDMA:
			extensions->has_rdma = true;
			extensions->used_key = get_be32(value);
			break;
		case RDMA_DESTINATION:
			extensions->cookie = rds_cookie(get_be32(value), get_be32(value + 4));
			break;
		case PATHS:
			extensions->paths = get_be16(value);
			break;
		default:
			extensions->generation = get_be32(value);
		}
	}
	return true;
}

static size_t address_size(const struct rds_node_id *node)
{
	return rds_node_is_ipv4(node) ? IPV4_SIZE : sizeof(*node);
}

uint16_t rds_greeting_put(uint8_t to[RDS_GREETING_MAX], const struct rds_greeting *greeting)
{
	size_t size = address_size(&greeting->source), skipped = sizeof(greeting->source) - size;
	uint8_t *common = memset(to + 2 * size, 0, COMMON_SIZE + 4);

	memcpy(to, greeting->source.bytes + skipped, size);
	memcpy(to + size, greeting->destination.bytes + skipped, size);
	common[MAJOR] = VERSION_MAJOR;
	common[MINOR] = VERSION_MINOR;
	put_be16(common + MINORS, MINOR_VERSIONS);
	common[SHIFT] = greeting->fragment_shift;
	put_be32(common + CREDITS, greeting->credits);
	/* Linux's structure is padded to a multiple of 8 bytes, and it wants all of that. */
	return (uint16_t)(2 * size + COMMON_SIZE + 4);
}

const char *rds_greeting_get(const uint8_t *from, size_t length, const struct rds_node_id *receiver,
			     struct rds_greeting *greeting)
{
	size_t size = address_size(receiver), skipped = sizeof(*receiver) - size;
	const uint8_t *common;

	if (length < 2 * size + COMMON_SIZE)
		return "it does not speak RDS";
	common = from + 2 * size;
	*greeting = (struct rds_greeting){*receiver, *receiver, get_be32(common + CREDITS),
					  common[SHIFT]};
	memcpy(greeting->source.bytes + skipped, from, size);
	memcpy(greeting->destination.bytes + skipped, from + size, size);
	if ((common[MAJOR] != VERSION_MAJOR || common[MINOR] != VERSION_MINOR) &&
	    common[MAJOR] != VERSION_MAJOR_NEXT)
		return "it does not speak RDS 3.1";
	/* Each would be a connection of its own, with its own numbering. */
	if (common[SERVICE] != 0)
		return "it wants a type of service other than 0";
	if (memcmp(&greeting->destination, receiver, sizeof(*receiver)) != 0)
		return "it wants another node";
	return NULL;
}
