/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_H
#define RPCDP_RPCDP_H

/**
 * @file
 * The whole public API.
 *
 * Unless a function says otherwise:
 * - an int result is 0 or a negative errno, and a failed function has changed nothing;
 * - a `struct rpcdp_error *` may be NULL, and is filled only on failure;
 * - what a pointer argument points to is needed only until the function returns;
 * - "owner only" means the thread that polls the worker concerned.
 *
 * The library never exits, prints, installs a signal handler or raises SIGPIPE.
 */

#include <rpcdp/conn.h>
#include <rpcdp/context.h>
#include <rpcdp/diagnose.h>
#include <rpcdp/gateway.h>
#include <rpcdp/nfs.h>
#include <rpcdp/rds.h>
#include <rpcdp/relay.h>
#include <rpcdp/rpc_client.h>
#include <rpcdp/rpc_server.h>
#include <rpcdp/runtime.h>
#include <rpcdp/smc.h>
#include <rpcdp/test_service.h>
#include <rpcdp/text.h>
#include <rpcdp/worker.h>
#include <rpcdp/xdr.h>

#endif
