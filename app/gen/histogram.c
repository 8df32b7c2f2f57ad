/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/histogram.h"

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	if (from->max > into->max)
		into->max = from->max;
	if (from->inverted_min > into->inverted_min)
		into->inverted_min = from->inverted_min;
}

static uint64_t highest_in(unsigned int bucket)
{
	unsigned int octave = bucket >> HISTOGRAM_PRECISION, shift = octave > 0 ? octave - 1 : 0;

	return ((uint64_t)(bucket - (shift << HISTOGRAM_PRECISION) + 1) << shift) - 1;
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
	uint64_t total = 0, seen = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		total += histogram->buckets[i];
	if (total > 0 && fraction == 0)
		return ~histogram->inverted_min;
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->buckets[i];
		if (seen > 0 && (double)seen >= fraction * (double)total)
			return highest_in(i) < histogram->max ? highest_in(i) : histogram->max;
	}
	return 0;
}
