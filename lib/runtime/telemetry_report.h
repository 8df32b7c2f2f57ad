/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_TELEMETRY_REPORT_H
#define RPCDP_RUNTIME_TELEMETRY_REPORT_H

#include <jansson.h>

#include "core/context.h"

/* One line of JSON without its newline, to be freed; NULL without memory. Control thread only. */
char *telemetry_answer(struct rpcdp *rpcdp, const char *command);

/* A JSON string, even of bytes that are not UTF-8. */
json_t *telemetry_text(const char *bytes);

#endif
