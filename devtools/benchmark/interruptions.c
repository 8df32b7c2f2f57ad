/* SPDX-License-Identifier: BSD-3-Clause */

/* The percentage of a second that a CPU spends away from a spinning thread: a floor for tails. */

#include <err.h>
#include <stdio.h>

#include "helper.h"

#define GAP_NS 2000
#define DURATION_NS 1000000000

int main(int argc, char **argv)
{
	uint64_t start, previous, lost = 0;

	if (argc != 2)
		errx(2, "usage: interruptions CPU");
	pin_to(number(argv[1]));
	for (start = previous = now_ns(); previous - start < DURATION_NS;) {
		uint64_t now = now_ns();

		lost += now - previous > GAP_NS ? now - previous : 0;
		previous = now;
	}
	printf("%.2f\n", 100.0 * (double)lost / (double)(previous - start));
	return 0;
}
