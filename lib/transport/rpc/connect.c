/* SPDX-License-Identifier: BSD-3-Clause */

/* Listening and dialling. */

#include "core/error.h"
#include "transport/rpc/rpc_conn.h"

struct endpoint *rpc_endpoint_create(struct rpcdp *rpcdp, const char *url,
				     const struct rpcdp_service *service, struct rpcdp_error *error)
{
	struct rpc_endpoint *made;

	if (service != NULL && service->service_workers &&
	    worker_next(rpcdp, RPCDP_WORKER_SERVICE, 0) == NULL) {
		error_set(
			error, -EINVAL,
			"the service asks for service workers, and there is none: make one first");
		return NULL;
	}
	made = (struct rpc_endpoint *)endpoint_create(rpcdp, &rpc_transport, sizeof(*made), url,
						      error);
	if (made == NULL)
		return NULL;
	if (service != NULL) {
		made->programs = service->programs;
		made->program_count = service->program_count;
		made->service_workers = service->service_workers;
		made->endpoint.events = service->events;
		made->endpoint.context = service->context;
	}
	return &made->endpoint;
}

struct rpcdp_listener *rpcdp_listen(struct rpcdp *rpcdp, const char *url,
				    const struct rpcdp_service *service, struct rpcdp_error *error)
{
	struct endpoint *endpoint = rpc_endpoint_create(rpcdp, url, service, error);

	return endpoint != NULL ? listener_open(endpoint, error) : NULL;
}

static int dial(struct rpcdp_worker *worker, const char *url, const struct rpcdp_service *service,
		void *context, struct conn_waiter *waiter, rpcdp_conn_t *conn,
		struct rpcdp_error *error)
{
	struct rpcdp_error cause = {0};
	struct endpoint *endpoint = rpc_endpoint_create(worker->rpcdp, url, service, &cause);
	int result;

	if (endpoint == NULL)
		return error_set(error, cause.code, "%s", cause.message);
	endpoint->context = context;
	result = conn_create(worker, endpoint, NULL, waiter, conn, error);
	endpoint_drop(endpoint);
	return result;
}

int rpcdp_connect(struct rpcdp_worker *worker, const char *url, const struct rpcdp_service *service,
		  void *context, rpcdp_conn_t *conn, struct rpcdp_error *error)
{
	return dial(worker, url, service, context, NULL, conn, error);
}

int rpcdp_connect_wait(struct rpcdp_worker *worker, const char *url,
		       const struct rpcdp_service *service, void *context, rpcdp_conn_t *conn,
		       struct rpcdp_error *error)
{
	struct conn_waiter waiter = {0};
	int result;

	if (!waiter_init(&waiter.waiter, &worker->loop))
		return error_set(error, -EDEADLK,
				 "a callback cannot wait for its own worker: use rpcdp_connect()");
	result = dial(worker, url, service, context, &waiter, conn, error);
	if (result < 0)
		return result;
	waiter_wait(&waiter.waiter);
	if (waiter.outcome.code < 0 && error != NULL)
		*error = waiter.outcome;
	return waiter.outcome.code;
}
