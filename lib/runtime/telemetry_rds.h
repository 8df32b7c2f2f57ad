/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_TELEMETRY_RDS_H
#define RPCDP_RUNTIME_TELEMETRY_RDS_H

#include <jansson.h>

#include "core/context.h"

/* The nodes, with their sockets, connections and queued datagrams. On the control thread. */
json_t *telemetry_rds(struct rpcdp *rpcdp);

#endif
