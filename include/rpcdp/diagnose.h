/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_DIAGNOSE_H
#define RPCDP_RPCDP_DIAGNOSE_H

/** @file What can run on this host, as `rpcdp-ctl doctor` reports it. It needs no context. */

#include <rpcdp/base.h>

enum rpcdp_health {
	RPCDP_HEALTHY,
	/** It works, but something will limit it. */
	RPCDP_LIMITED,
	RPCDP_UNUSABLE,
};

struct rpcdp_finding {
	/** A driver, a port such as "mlx5_0/1", or a resource such as "open files". */
	const char *subject;
	enum rpcdp_health health;
	/** One line for people. Unless all is well, it gives the cause and the remedy. */
	const char *text;
};

/** @p finding lasts until this returns. */
typedef void rpcdp_finding_fn(const struct rpcdp_finding *finding, void *context);

/** Looks at each driver, and at the limits of this process. It sends nothing. Any thread. */
RPCDP_API void rpcdp_diagnose(rpcdp_finding_fn *report, void *context);

#endif
