/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_RDS_CLIENT_H
#define RPCDP_GEN_RDS_CLIENT_H

/* A client that is an RDS socket. Datagrams keep their order, so each answers its oldest operation.
 */

#include <errno.h>

#include "gen/load.h"

int rds_client_connect(struct client *client, struct rpcdp_error *error);
int rds_client_send_write(struct op *op);

static inline int rds_client_send(struct op *op)
{
	struct client *client = op->client;
	int result = op->load->work.op == RPCDP_TEST_WRITE
			     ? rds_client_send_write(op)
			     : rpcdp_rds_send(client->socket, &client->server, op->args[1].data,
					      op->size, 0);

	if (result == 0)
		op_queue_push(&client->awaiting, op);
	return result == -ENOBUFS ? -EAGAIN : result;
}

#endif
