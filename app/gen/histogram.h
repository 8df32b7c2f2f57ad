/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_HISTOGRAM_H
#define RPCDP_GEN_HISTOGRAM_H

/* Latencies, in buckets that are at most 1/64 of their value wide. */

#include <rpcdp/base.h>

#define HISTOGRAM_PRECISION 6
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_PRECISION + 1) << HISTOGRAM_PRECISION)

/* Zeroed, it is empty. */
struct histogram {
	/* The least is kept inverted, so that it too starts at 0. */
	uint64_t inverted_min, max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t value, uint64_t count)
{
	unsigned int shift = 63U - HISTOGRAM_PRECISION -
			     (unsigned int)__builtin_clzll(value | 1U << HISTOGRAM_PRECISION);

	histogram->buckets[(shift << HISTOGRAM_PRECISION) + (value >> shift)] += count;
	if (value > histogram->max)
		histogram->max = value;
	if (~value > histogram->inverted_min)
		histogram->inverted_min = ~value;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The value that @fraction of them do not exceed, rounded up; 0 is the least. 0 if it is empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);

#endif
