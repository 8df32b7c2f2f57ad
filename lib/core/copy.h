/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_COPY_H
#define RPCDP_CORE_COPY_H

/*
 * Copying payloads. From a few KiB on, memcpy() uses `rep movsb`, which on AMD's processors is
 * slower than vector moves for lines that come from the shared cache.
 */

#include <string.h>

#include "core/util.h"

/* At least 64 bytes. */
void copy_long(uint8_t *to, const uint8_t *from, size_t length);

/*
 * Into whole, aligned lines that another core will read. They go around the caches, which then have
 * no lines to trade: between far cores that is several times faster. They are visible on return.
 */
void copy_past_caches(uint8_t *to, const uint8_t *from, size_t length);

/* Up to here, a copy is quicker without a call. */
#define COPY_SHORT_MAX 256

static __rte_always_inline void copy_short(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length >= 16) {
		for (size_t at = 0; at + 16 < length; at += 16)
			memcpy(to + at, from + at, 16);
		memcpy(to + length - 16, from + length - 16, 16);
	} else if (length >= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length > 0) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

/* Unlike memcpy(), it takes NULL for no bytes. */
static __rte_always_inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length > COPY_SHORT_MAX)
		copy_long(to, from, length);
	else
		copy_short(to, from, length);
}

#endif
