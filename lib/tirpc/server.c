/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An SVCXPRT. Calls from all its connections wait in one queue, from which svc_run() takes them.
 * They are dispatched between turns of the loop, so a handler may take as long as it likes.
 */

#include "core/error.h"
#include "tirpc/engine.h"
#include "tirpc/mapping.h"
#include "tirpc/socket_address.h"

#include <rpc/svc_mt.h>

/* How long it waits for another call before svc_run() may sleep. */
#define SPIN_NS (100 * RPCDP_NS_PER_US)
/* How long it keeps svc_run() from its other transports, and from noticing svc_exit(). */
#define SLICE_NS RPCDP_NS_PER_MS
/* How long svc_sendreply() stays with a long reply that is not moving. */
#define PATIENCE_NS (10 * RPCDP_NS_PER_MS)

struct caller {
	struct socket_address address;
	/* Its connection, and each of its calls in the queue. */
	unsigned int holders;
};

struct server {
	SVCXPRT handle;
	SVCXPRT_EXT extension;
	struct engine engine;
	struct rpcdp_listener *listener;
	struct socket_address address;
	bool closing;

	/* The transport has done with their `in_waiting`. Each `handler_context` is a caller. */
	STAILQ_HEAD(, rpcdp_request) queue;
	/* The call being served, until it is answered. */
	struct rpcdp_request *current;
	XDR arguments;
	struct mapping reply;
	/* 0 while svc_run() is elsewhere. */
	uint64_t slice_end;
};

static struct server *server_of(const SVCXPRT *handle)
{
	return handle->xp_p1;
}

static void caller_drop(struct caller *caller)
{
	if (--caller->holders == 0)
		free(caller);
}

static void opened(rpcdp_conn_t handle, void *server __rte_unused)
{
	struct conn *conn = conn_of(handle);
	struct caller *caller = malloc(sizeof(*caller));

	conn->context = caller;
	if (caller != NULL)
		*caller = (struct caller){socket_address_of_peer(conn), 1};
	else
		conn_end(conn, CONN_FLUSHING);
}

static void closed(rpcdp_conn_t handle, const struct rpcdp_error *cause __rte_unused, void *caller)
{
	if (conn_of(handle)->links_made > 0 && caller != NULL)
		caller_drop(caller);
}

static void enqueue(struct rpcdp_request *request, struct rpcdp_xdr *message, void *context)
{
	struct caller *caller = request->rpc->conn.context;
	struct server *server = context;

	if (request->held)
		request->xdr = *message;
	else if (!request_hold(request, NULL, *message))
		return;
	if (unlikely(server->closing)) {
		whole_drop(request);
		return;
	}
	request_settle(request);
	caller->holders++;
	request->handler_context = caller;
	STAILQ_INSERT_TAIL(&server->queue, request, in_waiting);
}

static void take_next(struct server *server)
{
	struct rpcdp_request *request = STAILQ_FIRST(&server->queue);
	struct caller *caller = request->handler_context;

	STAILQ_REMOVE_HEAD(&server->queue, in_waiting);
	server->current = request;
	server->handle.xp_raddr = caller->address.storage;
	server->handle.xp_addrlen = (int)caller->address.length;
	server->handle.xp_rtaddr.len = caller->address.length;
	caller_drop(caller);
}

/* The program sent no reply, but its caller needs the credit back. */
static void drop_unanswered(struct server *server)
{
	if (likely(server->current == NULL))
		return;
	whole_drop(server->current);
	server->current = NULL;
	loop_poll(server->engine.loop);
}

static bool_t receive(SVCXPRT *handle, struct rpc_msg *call)
{
	struct server *server = server_of(handle);
	const struct rpcdp_request *request;

	drop_unanswered(server);
	if (server->slice_end == 0) {
		loop_poll(server->engine.loop);
		server->slice_end = server->engine.loop->now + SLICE_NS;
	}
	if (STAILQ_EMPTY(&server->queue))
		return FALSE;
	take_next(server);
	request = server->current;
	xdrmem_create(&server->arguments, (char *)request->xdr.next, (u_int)request->xdr.left,
		      XDR_DECODE);
	if (xdr_callmsg(&server->arguments, call))
		return TRUE;
	/* As libtirpc does on TCP. */
	rpcdp_conn_close(request->handle);
	return FALSE;
}

static enum xprt_stat look_for_more(SVCXPRT *handle)
{
	struct server *server = server_of(handle);
	struct loop *loop = server->engine.loop;
	uint64_t now, spin_end;

	drop_unanswered(server);
	now = clock_now();
	spin_end = RTE_MIN(now + SPIN_NS, server->slice_end);
	for (; STAILQ_EMPTY(&server->queue) && now < spin_end; now = loop->now)
		loop_wait(loop, spin_end - now);
	if (!STAILQ_EMPTY(&server->queue) && now < server->slice_end)
		return XPRT_MOREREQS;
	server->slice_end = 0;
	engine_rest(&server->engine, !STAILQ_EMPTY(&server->queue));
	return XPRT_IDLE;
}

static bool_t get_arguments(SVCXPRT *handle, xdrproc_t decode, void *arguments)
{
	struct server *server = server_of(handle);

	return server->current != NULL &&
	       SVCAUTH_UNWRAP(&server->extension.xp_auth, &server->arguments, decode, arguments);
}

static bool_t free_arguments(SVCXPRT *handle __rte_unused, xdrproc_t decode, void *arguments)
{
	return engine_free_decoded(decode, arguments);
}

static bool encode_reply(struct server *server, XDR *xdr, const struct rpc_msg *reply)
{
	struct rpc_msg header = *reply;

	header.rm_xid = server->current->xid;
	if (reply->rm_reply.rp_stat != MSG_ACCEPTED || reply->acpted_rply.ar_stat != SUCCESS)
		return xdr_replymsg(xdr, &header);
	header.acpted_rply.ar_results.proc = XDR_NOTHING;
	return xdr_replymsg(xdr, &header) &&
	       SVCAUTH_WRAP(&server->extension.xp_auth, xdr, reply->acpted_rply.ar_results.proc,
			    reply->acpted_rply.ar_results.where);
}

/* Nothing moves while the program runs, and it may run for long, or exit. */
static void see_off(struct loop *loop, rpcdp_conn_t handle)
{
	uint64_t progress = 0, deadline = loop->now + PATIENCE_NS;
	const struct conn *conn;

	while ((conn = conn_of(handle)) != NULL && conn->qp != NULL &&
	       rpc_conn_from(conn)->transfer_count > 0) {
		if (conn->qp->progress != progress)
			deadline = loop->now + PATIENCE_NS;
		else if (loop->now >= deadline)
			return;
		progress = conn->qp->progress;
		loop_wait(loop, deadline - loop->now);
	}
}

static bool_t send_reply(SVCXPRT *handle, struct rpc_msg *reply)
{
	struct server *server = server_of(handle);
	struct rpcdp_request *request = server->current;
	struct rpcdp_part whole = {server->reply.bytes, 0, RPCDP_PART_ENCODED};
	rpcdp_conn_t conn;
	bool sent;
	XDR xdr;

	if (request == NULL)
		return FALSE;
	conn = request->handle;
	xdrmem_create(&xdr, server->reply.bytes, server->reply.size, XDR_ENCODE);
	sent = encode_reply(server, &xdr, reply);
	whole.length = XDR_GETPOS(&xdr);
	/* Otherwise the call stays, for svcerr_systemerr(). */
	if (sent) {
		server->current = NULL;
		sent = whole_reply(request, &whole, 1, false, NULL, NULL) == 0;
		loop_poll(server->engine.loop);
		if (whole.length > KIB)
			see_off(server->engine.loop, conn);
	}
	mapping_release(&server->reply, whole.length, server->engine.worker);
	return sent;
}

static void server_free(struct server *server)
{
	server->closing = true;
	drop_unanswered(server);
	while (!STAILQ_EMPTY(&server->queue)) {
		take_next(server);
		drop_unanswered(server);
	}
	engine_stop(&server->engine);
	mapping_close(&server->reply);
	free(server);
}

static void destroy(SVCXPRT *handle)
{
	xprt_unregister(handle);
	server_free(server_of(handle));
}

/* libtirpc's requests are about its own record buffers. */
static bool_t refuse_control(SVCXPRT *handle __rte_unused, const u_int request __rte_unused,
			     void *value __rte_unused)
{
	return FALSE;
}

static void fill_handle(struct server *server, const struct endpoint *endpoint)
{
	static const struct xp_ops operations = {.xp_recv = receive,
						 .xp_stat = look_for_more,
						 .xp_getargs = get_arguments,
						 .xp_reply = send_reply,
						 .xp_freeargs = free_arguments,
						 .xp_destroy = destroy};
	static const struct xp_ops2 more_operations = {.xp_control = refuse_control};
	struct socket_address *own = &server->address;

	*own = socket_address_of_listener(endpoint);
	server->handle = (SVCXPRT){
		.xp_fd = rpcdp_worker_fd(server->engine.worker),
		.xp_port = endpoint->address.port,
		.xp_ops = &operations,
		.xp_ops2 = &more_operations,
		.xp_netid = (char *)socket_address_netid(own, endpoint),
		.xp_ltaddr = {own->length, own->length, &own->storage},
		.xp_rtaddr = {sizeof(server->handle.xp_raddr), 0, &server->handle.xp_raddr},
		.xp_p1 = server,
		.xp_p3 = &server->extension};
}

static int listen_at(struct server *server, const char *url, struct rpcdp_error *error)
{
	struct endpoint *endpoint;

	STAILQ_INIT(&server->queue);
	if (engine_start(&server->engine, error) < 0)
		return error->code;
	endpoint = engine_endpoint(&server->engine, url, enqueue, error);
	if (endpoint == NULL)
		return error->code;
	endpoint->events = (struct rpcdp_conn_events){.opened = opened, .closed = closed};
	endpoint->context = server;
	server->listener = listener_open(endpoint, error);
	if (server->listener == NULL)
		return error->code;
	if (mapping_open(&server->reply, &endpoint->settings) < 0)
		return error_set_system(error, -ENOMEM, "cannot map max_message bytes");
	fill_handle(server, endpoint);
	engine_run_control(&server->engine);
	engine_rest(&server->engine, false);
	return 0;
}

SVCXPRT *rpcdp_svc_create(const char *url, struct rpcdp_error *error)
{
	struct server *server = calloc(1, sizeof(*server));
	struct rpcdp_error cause = {0};

	if (server == NULL) {
		error_set_system(&cause, -ENOMEM, "cannot make a server");
	} else if (listen_at(server, url, &cause) < 0) {
		server_free(server);
	} else {
		xprt_register(&server->handle);
		return &server->handle;
	}
	engine_report(&cause, error);
	return NULL;
}

const char *rpcdp_svc_url(const SVCXPRT *transport)
{
	return rpcdp_listener_url(server_of(transport)->listener);
}
