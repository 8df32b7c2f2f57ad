/* SPDX-License-Identifier: BSD-3-Clause */

/* The NFS binding as a server that links the library uses it. */

#include "msg/nfs.h"
#include "transport/rpc/request.h"

int rpcdp_nfs_reply(struct rpcdp_request *request, uint32_t version, const void *results,
		    uint32_t length, rpcdp_task_fn *released, void *context)
{
	struct rpcdp_part parts[NFS_PARTS_MAX];
	bool understood;
	unsigned int count = nfs_split_results((struct nfs_procedure){version, request->procedure},
					       results, rpcdp_xdr_reader(results, length),
					       request_write_chunks(request), parts, &understood);

	return released != NULL ? rpcdp_reply_lent(request, parts, count, released, context)
				: rpcdp_reply(request, parts, count);
}
