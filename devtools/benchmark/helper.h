/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_BENCHMARK_HELPER_H
#define RPCDP_BENCHMARK_HELPER_H

/* Shared by the benchmark's helper programs, in which every failure is fatal. */

#include <stdint.h>

uint64_t now_ns(void);

/* A decimal argument. */
uint64_t number(const char *text);

/* Pins the calling thread. */
void pin_to(uint64_t cpu);

#endif
