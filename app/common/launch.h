/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_APP_LAUNCH_H
#define RPCDP_APP_LAUNCH_H

/* From a command line to a runtime, for commands with `has_runtime`. A failure exits. */

#include <rpcdp/runtime.h>

#include "common/cli.h"

/* The process's one plan, logging to standard error. It lasts until the process exits. */
struct rpcdp_plan *launch_plan(const struct cli *cli);

/*
 * Applies EAL's arguments, --set, and each option that is named after a key of the plan.
 * Coming last, they override the command's own defaults and a configuration file.
 */
void launch_apply_options(struct rpcdp_plan *plan, const struct cli *cli);

/* Raises the soft limits on open files and locked memory. Call it before any thread starts. */
void launch_prepare_process(void);

/* Does that, and makes the runtime. */
struct rpcdp_runtime *launch_runtime(const struct rpcdp_plan *plan);

/* Has SIGTERM and SIGINT run @handler, on the main thread; SIG_IGN undoes it. */
void launch_catch_stop_signals(void (*handler)(int signal_number));

#endif
