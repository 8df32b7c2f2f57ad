/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_SEND_H
#define RPCDP_RDS_SEND_H

/* What the functions that name a destination share. */

#include "transport/rds/socket.h"

/* Fills in a *@to that is NULL. *@peer is NULL if it is on the socket's own node. */
int send_find_peer(struct rpcdp_rds *socket, const struct rpcdp_rds_address **to,
		   struct rds_peer **peer);

/* -EAGAIN, and later `writable`, unless @peer has a link. */
int send_need_link(struct rpcdp_rds *socket, struct rds_peer *peer);

/* Any thread: a node's last socket waits for what the node has sent, as its program may end next.
 */
void send_linger(struct rpcdp_rds *socket);

#endif
