/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/crossing.h"

#include <rte_cycles.h>

#include "core/copy.h"

#define LINE ((size_t)64)
#define SCORE_MAX 3
#define SHORT_CROSSING (2 * KIB)

void crossing_copy(struct crossing *crossing, uint8_t *to, const uint8_t *from, size_t length)
{
	size_t half = RTE_ALIGN_FLOOR(length / 2, LINE);
	uint64_t start, middle, past;

	if (!crossing_is_trial(crossing)) {
		copy_past_caches(to, from, length);
		return;
	}
	start = rte_rdtsc_precise();
	copy_long(to, from, half);
	middle = rte_rdtsc_precise();
	copy_past_caches(to + half, from + half, length - half);
	past = rte_rdtsc_precise() - middle;
	/*
	 * Going past must win clearly, since the reader then has to go to memory. But short trials
	 * are noisy, and far cores lose more by a wrong choice than close ones do.
	 */
	if (length < SHORT_CROSSING && past < middle - start)
		crossing->score = SCORE_MAX;
	else if (3 * past < 2 * (middle - start))
		crossing->score = (int8_t)RTE_MIN(crossing->score + 1, SCORE_MAX);
	else
		crossing->score = (int8_t)RTE_MAX(crossing->score - 1, -SCORE_MAX);
}

void crossing_write(struct crossing *crossing, uint8_t *to, const uint8_t *from, size_t length)
{
	size_t head = -(uintptr_t)to % LINE, end = head + RTE_ALIGN_FLOOR(length - head, LINE);

	if (!crossing_wants_draft(crossing)) {
		copy_long(to, from, length);
		return;
	}
	copy_short(to, from, head);
	crossing_copy(crossing, to + head, from + head, end - head);
	copy_short(to + end, from + end, length - end);
}
