/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_RECORD_QP_H
#define RPCDP_RPC_RECORD_QP_H

/* Record marking on TCP (RFC 5531 section 11), as a queue pair on which each Send is a record. */

#include "core/driver.h"

extern const struct driver record_driver;

/* Takes @fd, unless it fails for want of memory. */
struct qp *record_qp_create(int fd, const char *peer_name, uint32_t record_max);

#endif
