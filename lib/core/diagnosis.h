/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_DIAGNOSIS_H
#define RPCDP_CORE_DIAGNOSIS_H

#include <rpcdp/diagnose.h>

/* Where findings go. */
struct diagnosis {
	rpcdp_finding_fn *report;
	void *context;
};

void diagnosis_add(const struct diagnosis *diagnosis, const char *subject, enum rpcdp_health health,
		   const char *format, ...) __attribute__((format(printf, 4, 5)));

#endif
