/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_SMC_H
#define RPCDP_MSG_SMC_H

/* What SMC-R's handshake and its link messages both carry. */

#include "msg/words.h"

#define SMC_MTU_MAX 5

/* One end of a link. */
struct smc_port {
	uint8_t gid[16], mac[6];
	/* 1 for 256 bytes, up to 5 for 4,096. */
	uint8_t mtu;
	/* Of 24 bits each. */
	uint32_t number, first_sequence;
};

/* A remote buffer, as one link reaches it. */
struct smc_key {
	uint32_t handle;
	uint64_t offset;
};

static inline void put_be24(uint8_t *to, uint32_t value)
{
	*to = (uint8_t)(value >> 16);
	put_be16(to + 1, (uint16_t)value);
}

static inline uint32_t get_be24(const uint8_t *from)
{
	return (uint32_t)*from << 16 | get_be16(from + 1);
}

#endif
