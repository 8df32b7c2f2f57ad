/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/clock.h"

#define LINES_PER_SECOND 10
#define LINE_LENGTH_MAX 768

void log_init(struct log *log, const struct rpcdp_config *config)
{
	*log = (struct log){
		.level = config->log_level, .write = config->log, .context = config->log_context};
}

static bool is_within_rate(struct log *log)
{
	uint64_t second = clock_now() / RPCDP_NS_PER_S;

	if (atomic_exchange(&log->second, second) != second)
		atomic_store(&log->lines, 0);
	if (atomic_fetch_add(&log->lines, 1) < LINES_PER_SECOND)
		return true;
	atomic_fetch_add(&log->suppressed, 1);
	return false;
}

void log_line(struct log *log, enum rpcdp_log_level level, const char *format, ...)
{
	char line[LINE_LENGTH_MAX];
	unsigned int suppressed;
	va_list arguments;

	if (log->write == NULL || level > log->level || !is_within_rate(log))
		return;
	suppressed = atomic_exchange(&log->suppressed, 0);
	if (suppressed > 0) {
		snprintf(line, sizeof(line), "%u lines were left out of the log", suppressed);
		log->write(level, line, log->context);
	}
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	log->write(level, line, log->context);
}
