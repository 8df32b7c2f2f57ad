/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_SMC_CLIENT_H
#define RPCDP_GEN_SMC_CLIENT_H

/* A client that is a stream socket. What comes back belongs to its oldest operation. */

#include "gen/load.h"

#define SMC_SINK_SIZE ((size_t)64 << 10)

int smc_client_connect(struct client *client, struct rpcdp_error *error);
/* After -EAGAIN, the same operation must be sent next: a part of it may have gone. */
int smc_client_send(struct op *op);
/* @context is a load, on its worker. A stream does not end by draining. */
void smc_clients_close(void *context);

#endif
