/* SPDX-License-Identifier: BSD-3-Clause */

/* The gateway's listener, and the life of each pair of connections. */

#include "service/gateway.h"

#include <unistd.h>

#include <rpcdp/gateway.h>

#include "core/error.h"
#include "core/record_qp.h"
#include "core/tcp.h"

struct gateway {
	struct rpc_endpoint front;
	struct endpoint *back;
};

static void let_go(struct pair *pair)
{
	pair_close(pair);
	if (--pair->holders == 0)
		free(pair);
}

static void client_closed(rpcdp_conn_t client __rte_unused,
			  const struct rpcdp_error *cause __rte_unused, void *pair)
{
	if (pair != NULL)
		let_go(pair);
}

static void backend_closed(rpcdp_conn_t backend, const struct rpcdp_error *cause, void *pair)
{
	const struct conn *conn = conn_of(backend);

	/* The loss of a link has its own line. */
	if (cause != NULL && conn->links_made == 0)
		log_line(&conn->worker->rpcdp->log, RPCDP_LOG_WARNING, "gateway: no back end: %s",
			 cause->message);
	let_go(pair);
}

static void client_opened(rpcdp_conn_t client, void *context __rte_unused)
{
	struct conn *conn = conn_of(client);
	struct rpcdp_worker *worker = conn->worker;
	struct pair *pair = malloc(sizeof(*pair));
	struct rpcdp_error error = {-ENOMEM, "there is no memory"};
	rpcdp_conn_t backend;

	if (pair == NULL || conn_create(worker, ((struct gateway *)conn->endpoint)->back, NULL,
					NULL, &backend, &error) < 0) {
		log_line(&worker->rpcdp->log, RPCDP_LOG_WARNING, "gateway: no back end for %s: %s",
			 conn->qp->peer_name, error.message);
		rpcdp_conn_close(client);
		free(pair);
		return;
	}
	*pair = (struct pair){.client = client, .backend = backend, .holders = 2};
	conn->context = pair;
	rpcdp_conn_set_context(backend, pair);
	/* An NFS server takes far longer to answer than a worker takes to wake. */
	if (worker->loop.spin_ns != RPCDP_FOREVER)
		worker->loop.spin_ns = 0;
}

int rpcdp_gateway_check(const char *url, const struct rpcdp_gateway *gateway,
			struct rpcdp_error *error)
{
	struct endpoint front = {0}, back = {0};
	struct allow_list allow;
	int result;

	settings_init(&front.settings);
	settings_init(&back.settings);
	if (gateway->backend == NULL || strstr(gateway->backend, "://") == NULL)
		return error_set(error, -EINVAL,
				 "the gateway needs a backend, such as rpc+tcp://192.0.2.1");
	if (endpoint_parse(&front, &rpc_transport, url, error) < 0 ||
	    endpoint_parse(&back, &rpc_transport, gateway->backend, error) < 0)
		return -EINVAL;
	if (back.driver != &record_driver)
		return address_refuse(gateway->backend,
				      "a backend is on TCP, as in rpc+tcp://192.0.2.1", error);
	if (back.address.port == 0)
		return address_refuse(gateway->backend, "a backend's port cannot be 0", error);
	/* Without credits, nothing would hold back a client that does not read its replies. */
	if (front.driver == &record_driver)
		return address_refuse(url, "the gateway listens on RDMA, as in rpc+iwarp://0.0.0.0",
				      error);
	result = allow_list_parse(&allow, gateway->allow, error);
	free(allow.networks);
	if (result == 0 && allow.count == 0 && front.driver->uses_ports)
		return error_set(
			error, -EINVAL,
			"%.120s: the back end will take every client for the gateway, so say who "
			"may connect: give allow a network, such as 192.0.2.0/24",
			url);
	return result;
}

/* Now, and not when the first client comes. */
static int check_privilege(const struct endpoint *back, struct rpcdp_error *error)
{
	int fd = back->settings.reserved_port ? tcp_socket(AF_INET, &back->settings) : -1, result;

	if (fd < 0)
		return 0;
	result = tcp_bind_reserved(fd, AF_INET);
	close(fd);
	return result == -EACCES
		       ? error_set(error, result,
				   "the backend's reserved_port needs root or CAP_NET_BIND_SERVICE")
		       : 0;
}

static void release(struct endpoint *front)
{
	struct endpoint *back = ((struct gateway *)front)->back;

	if (back != NULL)
		endpoint_drop(back);
}

struct rpcdp_listener *rpcdp_gateway_listen(struct rpcdp *rpcdp, const char *url,
					    const struct rpcdp_gateway *wanted,
					    struct rpcdp_error *error)
{
	struct gateway *gateway = NULL;
	struct endpoint *front;

	if (rpcdp_gateway_check(url, wanted, error) == 0)
		gateway = (struct gateway *)endpoint_create(rpcdp, &rpc_transport, sizeof(*gateway),
							    url, error);
	if (gateway == NULL)
		return NULL;
	front = &gateway->front.endpoint;
	front->release = release;
	front->events =
		(struct rpcdp_conn_events){.opened = client_opened, .closed = client_closed};
	gateway->front.whole = (struct rpcdp_procedure){gateway_forward_call, gateway_is_eligible};
	gateway->back = rpc_endpoint_create(rpcdp, wanted->backend, NULL, error);
	if (gateway->back == NULL || check_privilege(gateway->back, error) < 0 ||
	    allow_list_parse(&front->allow, wanted->allow, error) < 0) {
		endpoint_drop(front);
		return NULL;
	}
	/* Only the client knows which calls may run twice. */
	gateway->back->settings.reconnect = false;
	gateway->back->outlasts_drain = true;
	gateway->back->events.closed = backend_closed;
	((struct rpc_endpoint *)gateway->back)->whole.handler = gateway_forward_callback;
	return listener_open(front, error);
}
