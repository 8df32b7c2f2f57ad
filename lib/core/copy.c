/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define LINE ((size_t)64)
/* From here on, the C library is as fast or faster. */
#define VECTOR_COPY_MAX (16 * KIB)

typedef uint8_t __attribute__((vector_size(LINE / 2), aligned(1), may_alias)) half_line;

#ifdef __x86_64__
#define FOR_EACH_VECTOR_UNIT __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_VECTOR_UNIT
#endif

static __rte_always_inline void copy_line(uint8_t *to, const uint8_t *from)
{
	half_line first = ((const half_line *)from)[0], second = ((const half_line *)from)[1];

	((half_line *)to)[0] = first;
	((half_line *)to)[1] = second;
}

FOR_EACH_VECTOR_UNIT static void copy_lines(uint8_t *to, const uint8_t *from, size_t length)
{
	copy_line(to, from);
	for (size_t at = LINE - (uintptr_t)to % LINE; at + LINE < length; at += LINE)
		copy_line(to + at, from + at);
	copy_line(to + length - LINE, from + length - LINE);
}

void copy_past_caches(uint8_t *to, const uint8_t *from, size_t length)
{
#ifdef __x86_64__
	for (size_t at = 0; at < length; at += LINE) {
#pragma GCC unroll 4
		for (size_t part = at; part < at + LINE; part += sizeof(__m128i))
			_mm_stream_si128(
				(__m128i *)(void *)(to + part),
				_mm_loadu_si128((const __m128i *)(const void *)(from + part)));
	}
	_mm_sfence();
#else
	memcpy(to, from, length);
#endif
}

void copy_long(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length <= VECTOR_COPY_MAX)
		copy_lines(to, from, length);
	else
		memcpy(to, from, length);
}
