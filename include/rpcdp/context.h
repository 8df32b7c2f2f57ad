/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONTEXT_H
#define RPCDP_CONTEXT_H

/**
 * @file
 * A context holds what a program's workers share: settings, the bulk memory budget, the log,
 * and the control loop that accepts, dials and shakes hands. It needs no EAL.
 */

#include <rpcdp/base.h>

struct rpcdp;
struct rpcdp_config;

enum rpcdp_log_level { RPCDP_LOG_ERROR, RPCDP_LOG_WARNING, RPCDP_LOG_INFO, RPCDP_LOG_DEBUG };

/** Receives one line, with no newline. Called from any of the context's threads. */
typedef void rpcdp_log_fn(enum rpcdp_log_level level, const char *line, void *context);

/** Default settings and no log; NULL without memory. One thread at a time uses a config. */
RPCDP_API struct rpcdp_config *rpcdp_config_create(void);

/** Frees @p config, which may be NULL. Contexts made from it have their own copy. */
RPCDP_API void rpcdp_config_destroy(struct rpcdp_config *config);

/**
 * Sets one setting, such as "credits" to "64" or "bulk_memory" to "256MiB".
 * -EINVAL for a bad value, or for an unknown key, naming the nearest valid one.
 */
RPCDP_API int rpcdp_config_set(struct rpcdp_config *config, const char *key, const char *value,
			       struct rpcdp_error *error);

/** Sends lines of @p level and worse to @p log. */
RPCDP_API void rpcdp_config_set_log(struct rpcdp_config *config, enum rpcdp_log_level level,
				    rpcdp_log_fn *log, void *context);

/**
 * Makes a context, and starts its control thread: unpinned, with all signals blocked, and asleep
 * unless a connection is being made. @p config may be NULL. Any thread; NULL on failure.
 */
RPCDP_API struct rpcdp *rpcdp_create(const struct rpcdp_config *config, struct rpcdp_error *error);

/**
 * Begins an orderly stop: listeners close, new calls are refused, and each connection closes once
 * the work that it has taken on is done. Workers must go on polling. Any thread.
 */
RPCDP_API void rpcdp_drain(struct rpcdp *rpcdp);

/** Connections that have not closed yet; 0 ends a drain. Any thread. */
RPCDP_API unsigned int rpcdp_conn_count(const struct rpcdp *rpcdp);

/**
 * Closes what is still open, running the last callbacks on this thread, and frees the context with
 * its workers, tasks and listeners. No other thread may be using any of them, and every deferred
 * request must have been answered, at the latest from a `closed` event. Not from a callback.
 */
RPCDP_API void rpcdp_destroy(struct rpcdp *rpcdp);

/**
 * Declares memory of your own that calls and replies will use again and again. Its pages are
 * faulted in now, and a driver that must register memory with a device does so once and not for
 * each call. Unregistered memory works too. Any thread; -EEXIST if it overlaps a registered range.
 */
RPCDP_API int rpcdp_memory_register(struct rpcdp *rpcdp, void *start, size_t length);

/** Undoes rpcdp_memory_register(), once no operation uses the range. Any thread; -ENOENT. */
RPCDP_API int rpcdp_memory_unregister(struct rpcdp *rpcdp, void *start);

#endif
