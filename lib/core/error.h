/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_ERROR_H
#define RPCDP_CORE_ERROR_H

#include "core/util.h"

/* Fills @error, which may be NULL, and returns @code, a negative errno. */
int error_set(struct rpcdp_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The same, followed by the text of @code and, for exhausted limits, how to raise them. */
int error_set_system(struct rpcdp_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
