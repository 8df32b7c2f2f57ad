/* SPDX-License-Identifier: BSD-3-Clause */
#include "tirpc/engine.h"

#include <sys/eventfd.h>

#include "core/error.h"

void engine_run_control(struct engine *engine)
{
	struct loop *control = &engine->rpcdp->control.loop;

	do
		loop_poll(control);
	while (!loop_arm(control));
}

static void control_ready(struct watch *watch, uint32_t events __rte_unused)
{
	engine_run_control(OWNER_OF(watch, struct engine, control));
}

int engine_start(struct engine *engine, struct rpcdp_error *error)
{
	int result;

	engine->rpcdp = context_create(NULL, error);
	if (engine->rpcdp == NULL)
		return error->code;
	engine->worker = rpcdp_worker_create(engine->rpcdp, RPCDP_WORKER_IO, error);
	if (engine->worker == NULL)
		return error->code;
	engine->loop = &engine->worker->loop;
	engine->control = (struct watch){control_ready, engine->rpcdp->control.loop.epoll_fd};
	result = loop_watch(engine->loop, &engine->control, EPOLLIN);
	if (result < 0)
		return error_set_system(error, result, "cannot watch the control loop");
	engine_run_control(engine);
	return 0;
}

void engine_stop(struct engine *engine)
{
	if (engine->loop != NULL)
		loop_unwatch(engine->loop, &engine->control);
	rpcdp_destroy(engine->rpcdp);
}

struct endpoint *engine_endpoint(struct engine *engine, const char *url, rpcdp_handler_fn *handler,
				 struct rpcdp_error *error)
{
	struct endpoint *endpoint = rpc_endpoint_create(engine->rpcdp, url, NULL, error);

	if (endpoint != NULL)
		((struct rpc_endpoint *)endpoint)->whole.handler = handler;
	return endpoint;
}

void engine_rest(struct engine *engine, bool has_work)
{
	if (has_work || !loop_arm(engine->loop))
		eventfd_write(engine->loop->doorbell.fd, 1);
}

void engine_report(const struct rpcdp_error *cause, struct rpcdp_error *error)
{
	rpc_createerr.cf_stat = cause->code == -EINVAL ? RPC_UNKNOWNADDR : RPC_SYSTEMERROR;
	rpc_createerr.cf_error.re_status = rpc_createerr.cf_stat;
	rpc_createerr.cf_error.re_errno = -cause->code;
	if (error != NULL)
		*error = *cause;
}

bool_t engine_free_decoded(xdrproc_t routine, void *decoded)
{
	XDR freeing = {.x_op = XDR_FREE};

	return routine(&freeing, decoded);
}
