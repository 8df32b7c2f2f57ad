/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SERVICE_GATEWAY_H
#define RPCDP_SERVICE_GATEWAY_H

/* A client's connection and its own connection to the back end. One worker has both. */

#include "transport/rpc/whole.h"

struct pair {
	rpcdp_conn_t client, backend;
	/* Each connection until it has closed, which is after its calls have ended. */
	unsigned int holders;
	bool port_hint_given;
};

/* gateway_forward.c: the handlers of the two kinds of connection, and the binding for the first. */
rpcdp_handler_fn gateway_forward_call, gateway_forward_callback;
rpcdp_eligible_fn gateway_is_eligible;

/* Ends both connections, so that the client's own recovery runs. */
static inline void pair_close(const struct pair *pair)
{
	rpcdp_conn_close(pair->client);
	rpcdp_conn_close(pair->backend);
}

#endif
