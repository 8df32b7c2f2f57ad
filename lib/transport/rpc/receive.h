/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_RECEIVE_H
#define RPCDP_RPC_RECEIVE_H

#include "transport/rpc/rpc_conn.h"

/* The transport's receive(). */
void rpc_receive(struct conn *conn, const struct qp_event *events, unsigned int count);

#endif
