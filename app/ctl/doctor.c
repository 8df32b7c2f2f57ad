/* SPDX-License-Identifier: BSD-3-Clause */
#include "ctl/doctor.h"

#include <stdio.h>

#include <rpcdp/diagnose.h>

#include "common/launch.h"

static void print(const struct rpcdp_finding *finding, void *context)
{
	static const char *const verdicts[] = {
		[RPCDP_HEALTHY] = "ok", [RPCDP_LIMITED] = "note", [RPCDP_UNUSABLE] = "NO"};

	(void)context;
	printf("%-4s  %-10s  %s\n", verdicts[finding->health], finding->subject, finding->text);
}

void doctor_report(void)
{
	/* The limits that count are those that rpcdp-app and rpcdp-gen would run with. */
	launch_prepare_process();
	rpcdp_diagnose(print, NULL);
}
