/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TIRPC_ENGINE_H
#define RPCDP_TIRPC_ENGINE_H

/*
 * What runs under one libtirpc handle: a context and its only worker, with no thread. The control
 * loop is nested in the worker's, so whoever polls that also accepts, dials and shakes hands.
 */

#include <rpcdp/tirpc.h>

#include "transport/rpc/whole.h"

/* libtirpc calls every XDR routine through one type, which xdr_void() does not have. */
#define XDR_NOTHING ((xdrproc_t)(void (*)(void))xdr_void)

struct engine {
	struct rpcdp *rpcdp;
	struct rpcdp_worker *worker;
	struct loop *loop;
	struct watch control;
};

/* After a failure too, the zeroed @engine is for engine_stop(). */
int engine_start(struct engine *engine, struct rpcdp_error *error);
void engine_stop(struct engine *engine);

/* An endpoint whose calls all go whole to @handler. */
struct endpoint *engine_endpoint(struct engine *engine, const char *url, rpcdp_handler_fn *handler,
				 struct rpcdp_error *error);

/* Runs the control loop until it can sleep. Call it after using that loop directly. */
void engine_run_control(struct engine *engine);

/* Makes the worker's descriptor readable: at once if @has_work, and else when there is some. */
void engine_rest(struct engine *engine, bool has_work);

/* Tells why a handle was not made, in `rpc_createerr` and in @error, which may be NULL. */
void engine_report(const struct rpcdp_error *cause, struct rpcdp_error *error);

/* Frees what an XDR routine has decoded. */
bool_t engine_free_decoded(xdrproc_t routine, void *decoded);

#endif
