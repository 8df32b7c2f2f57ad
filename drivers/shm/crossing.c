/* SPDX-License-Identifier: BSD-3-Clause */
#include "shm/crossing.h"

#include <rte_cycles.h>

#include "shm/ring.h"

#define SCORE_MAX 3

void crossing_copy(struct crossing *crossing, uint8_t *to, const uint8_t *from, size_t length)
{
	size_t half = RTE_ALIGN_FLOOR(length / 2, RING_LINE);
	uint64_t start, middle;

	if (!crossing_is_trial(crossing)) {
		copy_past_caches(to, from, length);
		return;
	}
	start = rte_rdtsc_precise();
	copy_long(to, from, half);
	middle = rte_rdtsc_precise();
	copy_past_caches(to + half, from + half, length - half);
	/* It must win clearly, since the reader then has to go to memory. */
	if (3 * (rte_rdtsc_precise() - middle) < 2 * (middle - start))
		crossing->score = (int8_t)RTE_MIN(crossing->score + 1, SCORE_MAX);
	else
		crossing->score = (int8_t)RTE_MAX(crossing->score - 1, -SCORE_MAX);
}
