/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a socket: finding or opening its node, and taking a port there. */

#include "core/error.h"
#include "transport/rds/socket.h"

/* Free ports come from here up, which leaves the ones that servers name alone. */
#define EPHEMERAL_FIRST 32768
#define INVENTIONS_MAX 8

struct binding {
	struct errand errand;
	struct rpcdp_worker *worker;
	const char *url;
	struct endpoint parsed;
	/* The socket's node; or, if it `connects` and has named none, the one that it must reach.
	 */
	struct rds_node_id id;
	bool connects;
	struct rpcdp_rds *socket;
	struct rpcdp_error error;
};

/* A later socket may repeat its node's options, but cannot change them. */
static int check_options(struct binding *binding, const struct rds_node *node)
{
	struct endpoint again = {.settings = *node_settings(node)};
	char url[RPCDP_RDS_URL_MAX];

	naming_parse(&again, binding->url, NULL);
	again.settings.receive_buffer = node_settings(node)->receive_buffer;
	again.settings.carrier = node_settings(node)->carrier;
	if (memcmp(&again.settings, node_settings(node), sizeof(again.settings)) == 0)
		return 0;
	return error_set(&binding->error, -EINVAL,
			 "the node %s is already open with other options: only receive_buffer can "
			 "differ between its sockets",
			 naming_format(node, node->id.bytes, -1, url));
}

static struct rds_node *node_at(struct binding *binding, const struct rds_node_id *id)
{
	struct rds_node *node = node_find(binding->worker, &binding->parsed, id);

	if (node == NULL)
		return node_open(binding->worker, &binding->parsed, id, &binding->error);
	return check_options(binding, node) == 0 ? node : NULL;
}

static struct rds_node *anonymous_node(struct binding *binding, struct rds_node_id id)
{
	struct rds_node *node = node_find(binding->worker, &binding->parsed, NULL);

	if (node != NULL && check_options(binding, node) == 0)
		return node;
	for (unsigned int tries = 0; tries < INVENTIONS_MAX; tries++) {
		node = node_open(binding->worker, &binding->parsed, &id, &binding->error);
		if (node != NULL || binding->error.code != -EADDRINUSE)
			break;
		naming_invent(binding->parsed.driver, &binding->id, &id);
	}
	if (node != NULL)
		node->is_anonymous = true;
	return node;
}

static struct rds_node *node_that_reaches(struct binding *binding)
{
	struct rds_node_id id;

	if (naming_invent(binding->parsed.driver, &binding->id, &id))
		return anonymous_node(binding, id);
	if (naming_route(binding->parsed.address.host, &binding->id, &id, &binding->error) < 0)
		return NULL;
	if (!node_id_is(&id, binding->id.bytes) ||
	    node_find(binding->worker, &binding->parsed, &id) != NULL)
		return node_at(binding, &id);
	error_set(&binding->error, -EINVAL,
		  "%.64s is this host's own address, and each end needs one: name another with "
		  "?local=ADDRESS",
		  binding->parsed.address.host);
	return NULL;
}

/* 0 if none is free. */
static uint16_t free_port(const struct rds_node *node)
{
	uint32_t count = PORT_COUNT - EPHEMERAL_FIRST, start = arc4random_uniform(count);

	for (uint32_t i = 0; i < count; i++)
		if (node->ports[EPHEMERAL_FIRST + (start + i) % count] == NULL)
			return (uint16_t)(EPHEMERAL_FIRST + (start + i) % count);
	return 0;
}

static int bind_on_worker(struct errand *errand)
{
	struct binding *binding = OWNER_OF(errand, struct binding, errand);
	const struct address *address = &binding->parsed.address;
	struct rds_node *node = binding->connects && address->local[0] == '\0'
					? node_that_reaches(binding)
					: node_at(binding, &binding->id);
	uint16_t port = binding->connects ? 0 : address->port;
	char url[RPCDP_RDS_URL_MAX];

	if (node == NULL && binding->connects && binding->error.code == -EADDRINUSE)
		strncat(binding->error.message, " with ?local=ADDRESS",
			sizeof(binding->error.message) - strlen(binding->error.message) - 1);
	if (node == NULL)
		return binding->error.code;
	if (node->draining)
		return error_set(&binding->error, -ESHUTDOWN,
				 "cannot bind: the context is draining");
	if (port == 0)
		port = free_port(node);
	if (port == 0 || node->ports[port] != NULL)
		return error_set(&binding->error, -EADDRINUSE,
				 port != 0 ? "%s is in use: choose another port"
					   : "%s: no port is free",
				 naming_format(node, node->id.bytes, port, url));
	socket_init(binding->socket, node, port);
	return 0;
}

/* On the caller's thread, since it may block. */
static int resolve(struct binding *binding)
{
	const struct address *address = &binding->parsed.address;
	const struct driver *driver = binding->parsed.driver;
	struct rpcdp_rds *socket = binding->socket;
	struct rds_node_id remote;
	int result = naming_resolve(driver, address->host, &binding->id, &binding->error);

	if (result < 0)
		return result;
	if (!binding->connects)
		return address->local[0] == '\0'
			       ? 0
			       : address_refuse(binding->url, "local is for the end that connects",
						&binding->error);
	remote = binding->id;
	memcpy(socket->remote.node, &remote, sizeof(remote));
	socket->remote.port = address->port;
	socket->has_remote = true;
	if (address->local[0] != '\0')
		result = naming_resolve(driver, address->local, &binding->id, &binding->error);
	if (result == 0 && rds_node_is_ipv4(&binding->id) != rds_node_is_ipv4(&remote))
		return address_refuse(binding->url, "both nodes must be IPv4, or both IPv6",
				      &binding->error);
	if (result == 0 && naming_is_loopback(&binding->id) && !naming_is_loopback(&remote))
		return address_refuse(binding->url,
				      "a local address on loopback reaches no other host",
				      &binding->error);
	return result;
}

static int make_socket(struct binding *binding, const struct rpcdp_rds_events *events)
{
	int result;

	if (binding->socket == NULL)
		return error_set_system(&binding->error, -ENOMEM, "cannot make a socket");
	if (naming_parse(&binding->parsed, binding->url, &binding->error) < 0)
		return -EINVAL;
	result = resolve(binding);
	if (result < 0)
		return result;
	if (events != NULL)
		binding->socket->events = *events;
	binding->socket->receive_buffer = binding->parsed.settings.receive_buffer;
	binding->errand = (struct errand){&binding->worker->loop, .attempt = bind_on_worker};
	return errand_run_once(&binding->errand);
}

static struct rpcdp_rds *open_socket(struct rpcdp_worker *worker, const char *url, bool connects,
				     const struct rpcdp_rds_events *events,
				     struct rpcdp_error *error)
{
	struct binding binding = {.worker = worker,
				  url,
				  .parsed.settings = worker->rpcdp->settings,
				  .connects = connects,
				  .socket = calloc(1, sizeof(*binding.socket))};

	if (make_socket(&binding, events) == 0)
		return binding.socket;
	free(binding.socket);
	error_set(error, binding.error.code, "%s", binding.error.message);
	return NULL;
}

struct rpcdp_rds *rpcdp_rds_bind(struct rpcdp_worker *worker, const char *url,
				 const struct rpcdp_rds_events *events, struct rpcdp_error *error)
{
	return open_socket(worker, url, false, events, error);
}

struct rpcdp_rds *rpcdp_rds_connect(struct rpcdp_worker *worker, const char *url,
				    const struct rpcdp_rds_events *events,
				    struct rpcdp_error *error)
{
	return open_socket(worker, url, true, events, error);
}
