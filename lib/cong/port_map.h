/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONG_PORT_MAP_H
#define RPCDP_CONG_PORT_MAP_H

/* RDS's congestion map: a bit for each port of a node, in the order that they have on the wire. */

#include "core/util.h"

#define PORT_COUNT (UINT16_MAX + 1)

struct port_map {
	uint8_t bytes[PORT_COUNT / 8];
};

static inline bool port_map_test(const struct port_map *map, uint16_t port)
{
	return map->bytes[port / 8] >> port % 8 & 1;
}

static inline void port_map_set(struct port_map *map, uint16_t port, bool congested)
{
	map->bytes[port / 8] ^= (port_map_test(map, port) != congested) << port % 8;
}

/* A monitor's mask has one bit for every 64th port. */
static inline uint64_t port_mask(uint16_t port)
{
	return UINT64_C(1) << port % 64;
}

/* The mask of the ports that are set in @map but not in @other, which may be NULL. */
static inline uint64_t port_map_without(const struct port_map *map, const struct port_map *other)
{
	uint8_t columns[8] = {0};
	uint64_t mask = 0;

	for (size_t row = 0; row < sizeof(map->bytes); row += 8)
		for (size_t i = 0; i < 8; i++)
			columns[i] |=
				map->bytes[row + i] & ~(other != NULL ? other->bytes[row + i] : 0);
	for (size_t i = 0; i < 8; i++)
		mask |= (uint64_t)columns[i] << 8 * i;
	return mask;
}

#endif
