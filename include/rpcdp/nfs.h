/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_NFS_H
#define RPCDP_RPCDP_NFS_H

/**
 * @file
 * The binding of NFS versions 2, 3 and 4.0 to 4.2 to RPC-over-RDMA (RFC 8267), for an NFS server
 * that links the library. It says which bytes of the server's own XDR travel by RDMA.
 */

#include <rpcdp/rpc_server.h>

#define RPCDP_NFS_PROGRAM UINT32_C(100003)

/** The `eligible_argument` of a procedure: WRITE's data, and a new link's target. May be NULL. */
RPCDP_API rpcdp_eligible_fn *rpcdp_nfs_eligible_argument(uint32_t version, uint32_t procedure);

/**
 * Answers an NFS request with its encoded @p results. The data of each READ and READLINK goes to
 * the caller's next Write chunk, wherever it stands in a COMPOUND. Results that cannot be parsed as
 * far as that go whole: inline, or by a Reply chunk, or else the caller gets ERR_CHUNK.
 *
 * With @p released this is as rpcdp_reply_lent(), and without it as rpcdp_reply().
 */
RPCDP_API int rpcdp_nfs_reply(struct rpcdp_request *request, uint32_t version, const void *results,
			      uint32_t length, rpcdp_task_fn *released, void *context);

#endif
