/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_WORDS_H
#define RPCDP_MSG_WORDS_H

/* Big-endian fields at any alignment. The caller has checked the bounds. */

#include <endian.h>
#include <string.h>

#include <rpcdp/xdr.h>

#include "core/util.h"

static inline uint8_t *put_be16(uint8_t *to, uint16_t value)
{
	value = htobe16(value);
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

static inline uint8_t *put_be32(uint8_t *to, uint32_t value)
{
	value = htobe32(value);
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

static inline uint8_t *put_be64(uint8_t *to, uint64_t value)
{
	value = htobe64(value);
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

static inline uint16_t get_be16(const uint8_t *from)
{
	uint16_t value;

	memcpy(&value, from, sizeof(value));
	return be16toh(value);
}

/* These two read exactly once, since the bytes may be shared with the peer. */
static inline uint32_t get_be32(const uint8_t *from)
{
	typedef uint32_t __attribute__((aligned(1), may_alias)) loose_word;

	return be32toh(*(const volatile loose_word *)from);
}

static inline uint64_t get_be64(const uint8_t *from)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) loose_words;

	return be64toh(*(const volatile loose_words *)from);
}

/* Two words as get_be64() and put_be64() have them. */
static inline uint64_t word_pair(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

#endif
