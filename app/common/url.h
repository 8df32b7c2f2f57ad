/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_COMMON_URL_H
#define RPCDP_COMMON_URL_H

/* Telling addresses apart, once rpcdp_address_check() has passed them. */

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static inline bool url_starts_with(const char *url, const char *scheme)
{
	return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

static inline bool url_is_rds(const char *url)
{
	return url_starts_with(url, "rds");
}

static inline bool url_is_stream(const char *url)
{
	return url_starts_with(url, "smc") || url_starts_with(url, "tcp:");
}

/* Which is also what no driver means. */
static inline bool url_is_shm(const char *url)
{
	const char *driver = url + strcspn(url, "+:");

	return *driver == ':' || url_starts_with(driver, "+shm:");
}

#endif
