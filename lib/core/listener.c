/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/conn.h"
#include "core/error.h"

struct rpcdp_listener {
	struct endpoint *endpoint;
	struct qp_setup setup;
	bool listening;
	/* The worker that got the latest queue pair that had to be placed before it connected. */
	unsigned int placed;
	char url[ADDRESS_TEXT_MAX];
	struct rpcdp_error error;
	LIST_ENTRY(rpcdp_listener) in_context;
};

static void count_refusal(struct rpcdp_listener *listener, const char *cause)
{
	struct rpcdp *rpcdp = listener->endpoint->rpcdp;

	gauge_add(&rpcdp->control.counters.connections_refused, 1);
	log_line(&rpcdp->log, RPCDP_LOG_WARNING, "%s: refused a connection: %s", listener->url,
		 cause);
}

static const char *refuse(struct qp_setup *setup, const char *peer, const uint8_t *private_data,
			  size_t length)
{
	const struct endpoint *endpoint = OWNER_OF(setup, struct rpcdp_listener, setup)->endpoint;
	struct rpcdp *rpcdp = endpoint->rpcdp;
	bool denied = endpoint->driver->uses_ports && !allow_list_admits(&endpoint->allow, peer);

	if (!denied && rpcdp_conn_count(rpcdp) < rpcdp->settings.max_connections)
		return endpoint->transport->answer != NULL
			       ? endpoint->transport->answer(endpoint, setup, peer, private_data,
							     length)
			       : NULL;
	gauge_add(&rpcdp->control.counters.connections_refused, 1);
	gauge_add(&rpcdp->control.counters.connections_denied, denied);
	return denied ? "its address is in no network of allow" : "max_connections is reached";
}

/* In turn: loads do not show the handshakes under way, so a crowd would all go to one worker. */
static struct loop *place(struct qp_setup *setup)
{
	struct rpcdp_listener *listener = OWNER_OF(setup, struct rpcdp_listener, setup);
	struct rpcdp_worker *worker = listener->endpoint->worker;

	if (worker == NULL)
		worker = worker_next(listener->endpoint->rpcdp, RPCDP_WORKER_IO, listener->placed);

	listener->placed = worker->index;
	return &worker->loop;
}

static void connected(struct qp_setup *setup, struct qp *qp)
{
	struct rpcdp_listener *listener = OWNER_OF(setup, struct rpcdp_listener, setup);
	struct endpoint *endpoint = listener->endpoint;
	struct rpcdp_worker *worker = qp->home.loop != NULL
					      ? OWNER_OF(qp->home.loop, struct rpcdp_worker, loop)
					      : endpoint->worker;
	struct rpcdp_error error;
	rpcdp_conn_t handle;

	if (worker == NULL)
		worker = worker_least_loaded(endpoint->rpcdp);

	if (conn_create(worker, endpoint, qp, NULL, &handle, &error) < 0) {
		count_refusal(listener, error.message);
		qp->ops->close(qp);
	}
}

static void open_on_control(void *argument)
{
	struct rpcdp_listener *listener = argument;
	struct endpoint *endpoint = listener->endpoint;

	if (atomic_load(&endpoint->rpcdp->draining)) {
		error_set(&listener->error, -ESHUTDOWN, "cannot listen: the context is draining");
		return;
	}
	listener->listening = endpoint->driver->listen(&listener->setup, &listener->error) == 0;
	if (!listener->listening)
		return;
	address_format(&endpoint->address, listener->url);
	LIST_INSERT_HEAD(&endpoint->rpcdp->listeners, listener, in_context);
}

struct rpcdp_listener *listener_open(struct endpoint *endpoint, struct rpcdp_error *error)
{
	struct rpcdp_listener *listener = calloc(1, sizeof(*listener));

	if (listener == NULL) {
		error_set_system(error, -ENOMEM, "cannot listen");
	} else if (worker_least_loaded(endpoint->rpcdp) == NULL) {
		error_set(error, -EINVAL, "cannot listen: make an RPCDP_WORKER_IO worker first");
	} else {
		listener->endpoint = endpoint;
		listener->setup = endpoint_setup(endpoint);
		listener->setup.refuse = refuse;
		listener->setup.place = place;
		listener->setup.connected = connected;
		context_call_control(endpoint->rpcdp, open_on_control, listener);
		if (listener->error.code == 0)
			return listener;
		error_set(error, listener->error.code, "%s", listener->error.message);
	}
	free(listener);
	endpoint_drop(endpoint);
	return NULL;
}

static void stop(struct rpcdp_listener *listener)
{
	if (listener->listening)
		listener->setup.cancel(&listener->setup);
	listener->listening = false;
}

static void close_on_control(void *argument)
{
	struct rpcdp_listener *listener = argument;

	stop(listener);
	LIST_REMOVE(listener, in_context);
	endpoint_drop(listener->endpoint);
	free(listener);
}

void rpcdp_listener_close(struct rpcdp_listener *listener)
{
	context_call_control(listener->endpoint->rpcdp, close_on_control, listener);
}

const char *rpcdp_listener_url(const struct rpcdp_listener *listener)
{
	return listener->url;
}

void listeners_stop(struct rpcdp *rpcdp)
{
	struct rpcdp_listener *listener;

	LIST_FOREACH(listener, &rpcdp->listeners, in_context)
		stop(listener);
}

void listeners_free(struct rpcdp *rpcdp)
{
	for (struct rpcdp_listener *listener = LIST_FIRST(&rpcdp->listeners), *next;
	     listener != NULL; listener = next) {
		next = LIST_NEXT(listener, in_context);
		close_on_control(listener);
	}
}

void inspect_listeners(struct rpcdp *rpcdp,
		       void (*visit)(const char *url, const struct settings *settings,
				     void *context),
		       void *context)
{
	struct rpcdp_listener *listener;

	LIST_FOREACH(listener, &rpcdp->listeners, in_context)
		if (listener->listening)
			visit(listener->url, &listener->endpoint->settings, context);
}
