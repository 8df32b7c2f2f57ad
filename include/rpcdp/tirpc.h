/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TIRPC_H
#define RPCDP_TIRPC_H

/**
 * @file
 * libtirpc handles on any `rpc` address, for programs made by rpcgen. They need no context, no
 * worker and no EAL, and they start no thread that outlasts a name lookup.
 */

#include <rpc/rpc.h>

#include <rpcdp/base.h>

/**
 * In place of clnt_create(): connects to @p url, without rpcbind. Any thread may use the handle,
 * and calls take turns. A lost link is not dialled again. clnt_destroy() frees it.
 * @return NULL on failure, with `rpc_createerr` set, and @p error too unless it is NULL.
 */
RPCDP_API CLIENT *rpcdp_clnt_create(const char *url, rpcprog_t program, rpcvers_t version,
				    struct rpcdp_error *error);

/**
 * In place of svctcp_create(): listens at @p url, and joins the transports of svc_run(). Give
 * svc_register() the protocol 0, which leaves rpcbind out. The one handle serves every client, so
 * a reply must be sent before the dispatch function returns. svc_destroy() frees it.
 * One thread at a time. Fails as rpcdp_clnt_create() does.
 */
RPCDP_API SVCXPRT *rpcdp_svc_create(const char *url, struct rpcdp_error *error);

/** Where a handle from rpcdp_svc_create() listens, with the port that it got. Any thread. */
RPCDP_API const char *rpcdp_svc_url(const SVCXPRT *transport);

#endif
