/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a CLIENT, and clnt_control(). */

#include "tirpc/client.h"

#include "core/error.h"

/* A card locks a call's arguments and its Reply chunk, and both must fit a limit of 8 MiB. */
#define CARD_MESSAGE_DEFAULT MIB

static void get_error(CLIENT *handle, struct rpc_err *error)
{
	struct client *client = client_of(handle);

	pthread_mutex_lock(&client->lock);
	*error = client->error;
	pthread_mutex_unlock(&client->lock);
}

static bool_t free_results(CLIENT *handle __rte_unused, xdrproc_t decode, void *results)
{
	return engine_free_decoded(decode, results);
}

/* No transport of libtirpc's can abort a call either. */
static void ignore_abort(CLIENT *handle __rte_unused)
{
}

static bool get_property(struct client *client, u_int request, void *value)
{
	switch (request) {
	case CLGET_TIMEOUT:
		*(struct timeval *)value = client->timeout;
		return true;
	case CLGET_SERVER_ADDR:
		memcpy(value, &client->server.storage, client->server.length);
		return true;
	case CLGET_SVC_ADDR:
		*(struct netbuf *)value = (struct netbuf){
			client->server.length, client->server.length, &client->server.storage};
		return true;
	case CLGET_FD:
		if (client->rpc == NULL || client->rpc->conn.qp->fd < 0)
			return false;
		*(int *)value = client->rpc->conn.qp->fd;
		return true;
	case CLGET_XID:
		*(uint32_t *)value = client->last_xid;
		return true;
	case CLGET_VERS:
		*(uint32_t *)value = client->version;
		return true;
	case CLGET_PROG:
		*(uint32_t *)value = client->program;
		return true;
	default:
		return false;
	}
}

static bool set_property(struct client *client, u_int request, const void *value)
{
	switch (request) {
	case CLSET_TIMEOUT:
		if (!timeout_is_valid(*(const struct timeval *)value))
			return false;
		client->timeout = *(const struct timeval *)value;
		client->timeout_is_set = true;
		return true;
	case CLSET_XID:
		client->last_xid = *(const uint32_t *)value - 1;
		client->must_settle = true;
		return true;
	case CLSET_VERS:
		client->version = *(const uint32_t *)value;
		return true;
	case CLSET_PROG:
		client->program = *(const uint32_t *)value;
		return true;
	default:
		return false;
	}
}

static bool_t control(CLIENT *handle, u_int request, void *value)
{
	struct client *client = client_of(handle);
	bool done;

	/* The link always closes with the handle, so CLSET_FD_NCLOSE is refused. */
	if (request == CLSET_FD_CLOSE)
		return TRUE;
	if (value == NULL)
		return FALSE;
	pthread_mutex_lock(&client->lock);
	done = get_property(client, request, value) || set_property(client, request, value);
	pthread_mutex_unlock(&client->lock);
	return done;
}

static void destroy(CLIENT *handle)
{
	struct client *client = client_of(handle);

	/* Waits for another thread's call. */
	pthread_mutex_lock(&client->lock);
	client_finish_calls(client);
	engine_stop(&client->engine);
	if (client->endpoint != NULL)
		endpoint_drop(client->endpoint);
	mapping_close(&client->arguments);
	pthread_mutex_unlock(&client->lock);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

static struct clnt_ops operations = {
	.cl_call = client_call,
	.cl_abort = ignore_abort,
	.cl_geterr = get_error,
	.cl_freeres = free_results,
	.cl_destroy = destroy,
	.cl_control = control,
};

static void opened(rpcdp_conn_t handle, void *context)
{
	struct client *client = context;
	struct conn *conn = conn_of(handle);

	client->rpc = rpc_conn_from(conn);
	client->server = socket_address_of_peer(conn);
	client->handle.cl_netid = (char *)socket_address_netid(&client->server, conn->endpoint);
}

static void closed(rpcdp_conn_t handle __rte_unused, const struct rpcdp_error *cause __rte_unused,
		   void *client)
{
	((struct client *)client)->rpc = NULL;
}

static void refuse_reverse_call(struct rpcdp_request *request,
				struct rpcdp_xdr *message __rte_unused, void *context __rte_unused)
{
	rpcdp_reject(request, RPCDP_PROC_UNAVAIL);
}

static bool is_on_card(const char *url)
{
	struct address address;

	return address_parse(url, &address, NULL) == 0 &&
	       (strcmp(address.driver, "verbs") == 0 || strcmp(address.driver, "mlx5") == 0);
}

static int connect_to(struct client *client, const char *url, struct rpcdp_error *error)
{
	struct engine *engine = &client->engine;
	struct conn_waiter attempt = {0};
	struct endpoint *endpoint;
	rpcdp_conn_t conn;

	if (engine_start(engine, error) < 0)
		return error->code;
	if (is_on_card(url))
		engine->rpcdp->settings.max_message = CARD_MESSAGE_DEFAULT;
	client->endpoint = endpoint = engine_endpoint(engine, url, refuse_reverse_call, error);
	if (endpoint == NULL)
		return error->code;
	endpoint->settings.reconnect = false;
	endpoint->events = (struct rpcdp_conn_events){.opened = opened, .closed = closed};
	endpoint->context = client;
	if (mapping_open(&client->arguments, &endpoint->settings) < 0)
		return error_set_system(error, -ENOMEM, "cannot map max_message bytes");
	waiter_init(&attempt.waiter, engine->loop);
	if (conn_create(engine->worker, endpoint, NULL, &attempt, &conn, error) < 0)
		return error->code;
	waiter_wait(&attempt.waiter);
	*error = attempt.outcome;
	return error->code;
}

CLIENT *rpcdp_clnt_create(const char *url, rpcprog_t program, rpcvers_t version,
			  struct rpcdp_error *error)
{
	AUTH *no_credential = authnone_create();
	struct client *client = no_credential != NULL ? malloc(sizeof(*client)) : NULL;
	struct rpcdp_error cause = {0};

	if (client == NULL) {
		error_set_system(&cause, -ENOMEM, "cannot make a client");
		engine_report(&cause, error);
		return NULL;
	}
	*client = (struct client){
		.handle = {.cl_auth = no_credential, .cl_ops = &operations, .cl_private = client},
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.program = program,
		.version = version,
		.last_xid = arc4random()};
	if (connect_to(client, url, &cause) == 0)
		return &client->handle;
	destroy(&client->handle);
	engine_report(&cause, error);
	return NULL;
}
