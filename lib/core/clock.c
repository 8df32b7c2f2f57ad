/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/clock.h"

#include <pthread.h>
#include <time.h>

#define CALIBRATION_NS (10 * RPCDP_NS_PER_MS)
#define SAMPLE_TRIES 16

uint64_t clock_scale;

struct sample {
	uint64_t ns, cycles;
};

/* Both clocks at one instant: of several tries, the one that was disturbed least. */
static struct sample take_sample(void)
{
	struct sample best = {0};
	uint64_t narrowest = UINT64_MAX;

	for (int i = 0; i < SAMPLE_TRIES; i++) {
		uint64_t before = rte_rdtsc_precise(), width;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		width = rte_rdtsc_precise() - before;
		if (width < narrowest) {
			narrowest = width;
			best.ns = (uint64_t)now.tv_sec * RPCDP_NS_PER_S + (uint64_t)now.tv_nsec;
			best.cycles = before + width / 2;
		}
	}
	return best;
}

static void calibrate(void)
{
	struct timespec pause = {.tv_nsec = CALIBRATION_NS};
	struct sample start = take_sample(), end;

	while (nanosleep(&pause, &pause) < 0)
		continue;
	end = take_sample();
	clock_scale = (uint64_t)((double)(end.ns - start.ns) * 0x1p32 /
				 (double)(end.cycles - start.cycles));
}

void clock_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, calibrate);
}

uint64_t rpcdp_now(void)
{
	return clock_now();
}
