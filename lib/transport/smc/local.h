/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_LOCAL_H
#define RPCDP_SMC_LOCAL_H

/* A connection within one host: each end writes into the other's ring, and publishes its reports.
 */

#include "transport/smc/socket.h"

/* A sealed memfd for rings of these sizes, or a negative errno. */
int local_memory_create(uint8_t client_shift, uint8_t server_shift);

/* The socket's `flow` has its sizes. On success it owns @doorbell, a Unix socket to the peer. */
int local_start(struct rpcdp_smc *socket, int memory_fd, int doorbell);

#endif
