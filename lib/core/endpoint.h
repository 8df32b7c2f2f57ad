/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_ENDPOINT_H
#define RPCDP_CORE_ENDPOINT_H

/* An address with its settings, driver and service: what a listener's connections share. */

#include <rpcdp/conn.h>

#include "core/allow.h"
#include "core/inspect.h"

struct conn;
struct endpoint;

enum conn_activity {
	/* Calls or requests are outstanding. */
	CONN_BUSY = 1 << 0,
	/* Posted work has not completed, so the peer must do its part. */
	CONN_TRANSFERRING = 1 << 1,
};

/* A protocol, as the connection manager sees it. All but the first three run on the worker. */
struct transport {
	const char *protocol;
	uint16_t default_port;
	/* Whatever the driver, an address is a TCP socket's, and has no default port. */
	bool needs_port;
	/* The protocol's own framing on a plain socket, found by name as any driver is. */
	const struct driver *stream_driver;
	uint16_t stream_port;
	/* Of the structure that starts with a `struct conn`. */
	size_t conn_size;

	/* Fills in the sizes, depths and private data of @setup. */
	void (*describe)(const struct endpoint *endpoint, struct qp_setup *setup);
	/* As `refuse` in struct qp_setup, for a listener. May be NULL. */
	const char *(*answer)(const struct endpoint *endpoint, struct qp_setup *setup,
			      const char *peer, const uint8_t *private_data, size_t length);
	/* Prepares a zeroed connection. It must leave the worker alone. */
	void (*init)(struct conn *conn);

	void (*link_up)(struct conn *conn);
	void (*receive)(struct conn *conn, const struct qp_event *events, unsigned int count);
	/* The last chance to send before an orderly end. May be NULL. */
	void (*farewell)(struct conn *conn);
	/* The queue pair is gone, and no posted work will complete. */
	void (*link_down)(struct conn *conn);
	/* No link is to be had, for now or for good: fail what waits for one. */
	void (*give_up)(struct conn *conn);
	/* Another thread was told -EAGAIN, wanting @memory bytes of the send budget. May be NULL.
	 */
	void (*blocked)(struct conn *conn, size_t memory);

	unsigned int (*activity)(const struct conn *conn);
	void (*report)(const struct conn *conn, struct conn_report *report);
	/* Frees what an idle connection can do without, which after give_up() is everything. */
	void (*trim)(struct conn *conn);
};

struct endpoint {
	atomic_uint holders;
	struct rpcdp *rpcdp;
	const struct transport *transport;
	const struct driver *driver;
	struct address address;
	/* With the driver's own inline threshold, if none was set. */
	struct settings settings;
	struct rpcdp_conn_events events;
	void *context;
	/* Its connections serve others, whose end closes them, so a drain leaves them alone. */
	bool outlasts_drain;
	/* Of a listener: the worker for all its connections, or NULL to share them out. */
	struct rpcdp_worker *worker;
	/* Of a listener on a network. */
	struct allow_list allow;
	/* Frees what the rest of its structure holds. May be NULL. */
	void (*release)(struct endpoint *endpoint);
};

/* Finds the driver of @url, and applies its options to `settings`; -EINVAL. */
int endpoint_parse(struct endpoint *endpoint, const struct transport *transport, const char *url,
		   struct rpcdp_error *error);

/* Parses @url into a zeroed structure of @size that starts with the endpoint. One holder. */
struct endpoint *endpoint_create(struct rpcdp *rpcdp, const struct transport *transport,
				 size_t size, const char *url, struct rpcdp_error *error);
struct endpoint *endpoint_hold(struct endpoint *endpoint);
void endpoint_drop(struct endpoint *endpoint);

/* A request to the driver, with no callbacks yet. */
struct qp_setup endpoint_setup(struct endpoint *endpoint);

#endif
