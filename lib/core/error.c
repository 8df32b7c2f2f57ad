/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct rpcdp_error *error, int code, const char *format, ...)
{
	va_list arguments;

	if (error == NULL)
		return code;
	error->code = code;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	return code;
}

static const char *remedy(int code)
{
	switch (code) {
	case -EMFILE:
		return "; raise the limit with `ulimit -n`";
	case -ENFILE:
		return "; raise the sysctl fs.file-max";
	case -EADDRNOTAVAIL:
		return "; check the address, and the sysctl net.ipv4.ip_local_port_range";
	default:
		return "";
	}
}

int error_set_system(struct rpcdp_error *error, int code, const char *format, ...)
{
	char what[sizeof(error->message)], text[64];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	return error_set(error, code, "%s: %s%s", what, strerror_r(-code, text, sizeof(text)),
			 remedy(code));
}
