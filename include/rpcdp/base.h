/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_BASE_H
#define RPCDP_BASE_H

/** @file What every other header needs. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define RPCDP_API extern "C" __attribute__((visibility("default")))
#else
#define RPCDP_API __attribute__((visibility("default")))
#endif

#define RPCDP_NS_PER_US UINT64_C(1000)
#define RPCDP_NS_PER_MS UINT64_C(1000000)
#define RPCDP_NS_PER_S UINT64_C(1000000000)
#define RPCDP_FOREVER UINT64_MAX

/** Why something failed. */
struct rpcdp_error {
	/** A negative errno. -EINVAL means that what the user typed is wrong. */
	int code;
	/** One line for people: the cause and, where there is one, the remedy. */
	char message[316];
};

/** The library's version, such as "0.1.0". Any thread. */
RPCDP_API const char *rpcdp_version(void);

/** Nanoseconds on the library's monotonic clock. Any thread, once a context exists. */
RPCDP_API uint64_t rpcdp_now(void);

#endif
