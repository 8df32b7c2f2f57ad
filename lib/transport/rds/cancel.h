/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_CANCEL_H
#define RPCDP_RDS_CANCEL_H

#include "transport/rds/socket.h"

/* Cancels the socket's RDMA operations that have not begun, with their datagrams. */
void cancel_ops(struct rpcdp_rds *socket);

#endif
