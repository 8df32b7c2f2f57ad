/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>

void diagnosis_add(const struct diagnosis *diagnosis, const char *subject, enum rpcdp_health health,
		   const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	diagnosis->report(&(struct rpcdp_finding){subject, health, text}, diagnosis->context);
}
