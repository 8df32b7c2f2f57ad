/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints the nanoseconds that a cache line takes from one CPU to another and back. */

#include <err.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "helper.h"

#define BATCHES 31
#define TRIPS_PER_BATCH 500

/* The timing thread writes odd values, and its partner even ones. */
static struct {
	alignas(128) _Atomic uint64_t value;
} line;

static void await(uint64_t value)
{
	while (atomic_load_explicit(&line.value, memory_order_relaxed) != value)
		continue;
}

static void *send_back(void *cpu)
{
	pin_to(number(cpu));
	for (uint64_t trip = 0; trip < BATCHES * TRIPS_PER_BATCH; trip++) {
		await(2 * trip + 1);
		atomic_store_explicit(&line.value, 2 * trip + 2, memory_order_relaxed);
	}
	return NULL;
}

static int by_value(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
	double trip_ns[BATCHES];
	uint64_t value = 0;
	pthread_t partner;

	if (argc != 3 || number(argv[1]) == number(argv[2]))
		errx(2, "usage: line-round-trip CPU OTHER_CPU");
	if (pthread_create(&partner, NULL, send_back, argv[2]) != 0)
		errx(1, "cannot start a thread");
	pin_to(number(argv[1]));

	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start = now_ns();

		for (int trip = 0; trip < TRIPS_PER_BATCH; trip++, value += 2) {
			atomic_store_explicit(&line.value, value + 1, memory_order_relaxed);
			await(value + 2);
		}
		trip_ns[batch] = (double)(now_ns() - start) / TRIPS_PER_BATCH;
	}
	pthread_join(partner, NULL);

	/* The median leaves out the batches in which a thread was starting or preempted. */
	qsort(trip_ns, BATCHES, sizeof(trip_ns[0]), by_value);
	printf("%.1f\n", trip_ns[BATCHES / 2]);
	return 0;
}
