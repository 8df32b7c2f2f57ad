/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_LOG_H
#define RPCDP_CORE_LOG_H

#include "core/settings.h"

/* Safe on any thread. A flood is cut to a few lines a second, and what was left out is counted. */
struct log {
	enum rpcdp_log_level level;
	rpcdp_log_fn *write;
	void *context;
	_Atomic uint64_t second;
	atomic_uint lines, suppressed;
};

void log_init(struct log *log, const struct rpcdp_config *config);

void log_line(struct log *log, enum rpcdp_log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
