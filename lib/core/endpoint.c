/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/endpoint.h"

#include <stdio.h>

#include "core/error.h"

static int find_driver(struct endpoint *endpoint, const char *url, struct rpcdp_error *error)
{
	const char *wanted = endpoint->address.driver;
	char why[224], all[160] = "";

	for (const struct missing_driver *missing = missing_drivers; missing->name != NULL;
	     missing++) {
		if (strcmp(missing->name, wanted) != 0)
			continue;
		snprintf(why, sizeof(why), "%s is not in this build: %s", wanted, missing->remedy);
		return address_refuse(url, why, error);
	}
	for (unsigned int i = 0;; i++) {
		endpoint->driver =
			drivers[i] != NULL ? drivers[i] : endpoint->transport->stream_driver;
		if (strcmp(endpoint->driver->name, wanted) == 0)
			return 0;
		snprintf(all + strlen(all), sizeof(all) - strlen(all), "%s\"%s\"",
			 i > 0 ? ", " : "", endpoint->driver->name);
		if (drivers[i] == NULL)
			break;
	}
	snprintf(why, sizeof(why), "this build has no driver \"%s\", only %s", wanted, all);
	return address_refuse(url, why, error);
}

int endpoint_parse(struct endpoint *endpoint, const struct transport *transport, const char *url,
		   struct rpcdp_error *error)
{
	struct address *address = &endpoint->address;
	struct rpcdp_error cause;

	endpoint->transport = transport;
	if (address_parse(url, address, error) < 0)
		return -EINVAL;
	if (strcmp(address->protocol, transport->protocol) != 0) {
		error_set(&cause, -EINVAL, "the protocol must be %s, as in %s+shm://%s",
			  transport->protocol, transport->protocol,
			  strcmp(transport->protocol, "smc") == 0 ? "127.0.0.1:5000" : "demo");
		return address_refuse(url, cause.message, error);
	}
	if (find_driver(endpoint, url, error) < 0 ||
	    address_apply_options(url, address, &endpoint->settings, error) < 0)
		return -EINVAL;
	if (transport->needs_port && !address->has_port)
		return address_refuse(
			url, "it needs a TCP address with its port, as in smc+shm://127.0.0.1:5000",
			error);
	if (!transport->needs_port && endpoint->driver->check != NULL &&
	    endpoint->driver->check(address, &cause) < 0)
		return address_refuse(url, cause.message, error);
	if (endpoint->driver->uses_ports && !address->has_port) {
		address->has_port = true;
		address->port = endpoint->driver == transport->stream_driver
					? transport->stream_port
					: transport->default_port;
	}
	if (endpoint->settings.inline_threshold == 0)
		endpoint->settings.inline_threshold = endpoint->driver->inline_threshold;
	return 0;
}

struct endpoint *endpoint_create(struct rpcdp *rpcdp, const struct transport *transport,
				 size_t size, const char *url, struct rpcdp_error *error)
{
	struct endpoint *endpoint = calloc(1, size);

	if (endpoint == NULL) {
		error_set_system(error, -ENOMEM, "cannot use %.120s", url);
		return NULL;
	}
	atomic_init(&endpoint->holders, 1);
	endpoint->rpcdp = rpcdp;
	endpoint->settings = rpcdp->settings;
	if (endpoint_parse(endpoint, transport, url, error) < 0) {
		free(endpoint);
		return NULL;
	}
	return endpoint;
}

struct endpoint *endpoint_hold(struct endpoint *endpoint)
{
	atomic_fetch_add(&endpoint->holders, 1);
	return endpoint;
}

void endpoint_drop(struct endpoint *endpoint)
{
	if (atomic_fetch_sub(&endpoint->holders, 1) > 1)
		return;
	if (endpoint->release != NULL)
		endpoint->release(endpoint);
	free(endpoint->allow.networks);
	free(endpoint);
}

struct qp_setup endpoint_setup(struct endpoint *endpoint)
{
	struct qp_setup setup = {.control = &endpoint->rpcdp->control,
				 .address = &endpoint->address,
				 .settings = &endpoint->settings};

	endpoint->transport->describe(endpoint, &setup);
	return setup;
}
