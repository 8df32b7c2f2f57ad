/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_H
#define RPCDP_RUNTIME_H

/**
 * @file
 * The runtime starts EAL, puts a worker on each worker lcore and the control loop on the main one.
 * A plan says how. A program that owns EAL, or has none, needs neither: it uses rpcdp_create() and
 * rpcdp_worker_create(), and may still call rpcdp_telemetry_start().
 */

#include <rpcdp/worker.h>

struct rpcdp_plan;
struct rpcdp_runtime;

/** A listener that a plan asks for. Opening it is up to the program, which has the services. */
struct rpcdp_plan_listener {
	/** The address, with all of the listener's options. */
	const char *url;
	/** One of the names given to rpcdp_plan_load(). */
	const char *service;
	/** For a gateway, as in <rpcdp/gateway.h>. Each is NULL if the file does not give it. */
	const char *backend;
	const char *const *allow;
};

/** One unpinned worker and default settings; NULL without memory. One thread at a time uses it. */
RPCDP_API struct rpcdp_plan *rpcdp_plan_create(void);

/** Frees @p plan, which may be NULL. A runtime made from it does not need it. */
RPCDP_API void rpcdp_plan_destroy(struct rpcdp_plan *plan);

/**
 * Sets any key of rpcdp_config_set(), or one of these:
 * - "cpus", a list such as "2,4-6": one pinned worker for each entry, and a CPU may repeat;
 * - "service_cpus", the same for RPCDP_WORKER_SERVICE workers;
 * - "control_cpu", where rpcdp_runtime_run() pins its thread;
 * - "telemetry": "off" (the default), "auto", or the path of the socket.
 *
 * -EINVAL for a bad value, or for an unknown key, naming the nearest valid one.
 */
RPCDP_API int rpcdp_plan_set(struct rpcdp_plan *plan, const char *key, const char *value,
			     struct rpcdp_error *error);

/** Adds @p count arguments for EAL, without a program name. They are copied; -ENOMEM. */
RPCDP_API int rpcdp_plan_add_eal_arguments(struct rpcdp_plan *plan, int count,
					   char *const *arguments);

/** As rpcdp_config_set_log(). EAL's own lines are passed on at RPCDP_LOG_DEBUG only. */
RPCDP_API void rpcdp_plan_set_log(struct rpcdp_plan *plan, enum rpcdp_log_level level,
				  rpcdp_log_fn *log, void *context);

/**
 * Applies a JSON configuration file. Its listeners replace the plan's, and may name @p services,
 * which ends with NULL, starts with the default and must outlast the plan.
 * -EINVAL, naming the file and the line or key, if it is wrong or cannot be read; -ENOMEM.
 */
RPCDP_API int rpcdp_plan_load(struct rpcdp_plan *plan, const char *path,
			      const char *const *services, struct rpcdp_error *error);

/** The listener at @p index, until the plan is loaded again or freed; NULL past the last. */
RPCDP_API const struct rpcdp_plan_listener *rpcdp_plan_listener(const struct rpcdp_plan *plan,
								unsigned int index);

/** How many workers of @p role the plan makes, unless EAL's arguments name the lcores. */
RPCDP_API unsigned int rpcdp_plan_worker_count(const struct rpcdp_plan *plan,
					       enum rpcdp_worker_role role);

/** Checks, without starting EAL, that the keys agree and the CPUs can be used here; -EINVAL. */
RPCDP_API int rpcdp_plan_check(const struct rpcdp_plan *plan, struct rpcdp_error *error);

/**
 * Starts EAL, and makes a context with its workers. They take no turn until rpcdp_runtime_run();
 * meanwhile this thread may listen, dial and post to them. Its affinity is left as it was.
 * EAL starts once in a process, so a second call fails with -EALREADY.
 * @p plan may be NULL. @return NULL on failure: -EINVAL if the plan is at fault.
 */
RPCDP_API struct rpcdp_runtime *rpcdp_runtime_create(const struct rpcdp_plan *plan,
						     struct rpcdp_error *error);

/** The context, which the runtime owns. Any thread. */
RPCDP_API struct rpcdp *rpcdp_runtime_context(const struct rpcdp_runtime *runtime);

/** How many workers have @p role; at least one has RPCDP_WORKER_IO. Any thread. */
RPCDP_API unsigned int rpcdp_runtime_worker_count(const struct rpcdp_runtime *runtime,
						  enum rpcdp_worker_role role);

/** The RPCDP_WORKER_IO worker at @p index, in the order of "cpus"; NULL past the last. Any thread.
 */
RPCDP_API struct rpcdp_worker *rpcdp_runtime_worker(const struct rpcdp_runtime *runtime,
						    unsigned int index);

/**
 * Runs the workers on their lcores, and the control loop on this thread, until they are stopped.
 * Call it once, on the thread that created the runtime. No worker runs after it returns.
 * @return 0 after a whole drain; -ETIMEDOUT if "drain_timeout" passed and -ECANCELED after a second
 * stop request, both with connections still open.
 */
RPCDP_API int rpcdp_runtime_run(struct rpcdp_runtime *runtime);

/**
 * The first call starts a drain, after which rpcdp_runtime_run() returns; a second ends it at once.
 * Any thread, or a signal handler, and also before the run.
 */
RPCDP_API void rpcdp_runtime_stop(struct rpcdp_runtime *runtime);

/**
 * Destroys the context, under the rules of rpcdp_destroy(), and shuts EAL down. On the thread that
 * created @p runtime, which may be NULL, and not during the run.
 */
RPCDP_API void rpcdp_runtime_destroy(struct rpcdp_runtime *runtime);

/**
 * Serves telemetry from the control loop until the context is destroyed, on a Unix socket at
 * @p path or, for NULL, at PID.sock in rpcdp_telemetry_directory(). It replaces a socket that a
 * dead process left. Any thread; -EALREADY the second time, -EADDRINUSE, -EINVAL for a bad path.
 */
RPCDP_API int rpcdp_telemetry_start(struct rpcdp *rpcdp, const char *path,
				    struct rpcdp_error *error);

/** Room for the path of any Unix socket. */
#define RPCDP_SOCKET_PATH_MAX 108

/** Where this user's instances put their sockets by default. Any thread; -EINVAL if too long. */
RPCDP_API int rpcdp_telemetry_directory(char path[RPCDP_SOCKET_PATH_MAX],
					struct rpcdp_error *error);

#endif
