/* SPDX-License-Identifier: BSD-3-Clause */

/* The replies that rpcdp-gen reads from an NFS server, its MOUNT service and its portmapper. */

#include "fuzz/fuzz.h"
#include "gen/nfs3.h"

static void parse_as(enum nfs3_procedure procedure, struct rpcdp_xdr xdr)
{
	uint8_t data[64];
	struct rpcdp_sink sink = {.data = data, .size = sizeof(data)};
	struct rpcdp_result result = {.xdr = xdr, .sinks = &sink, .sink_count = 1};
	struct nfs3_reply reply;

	if (!nfs3_parse(procedure, &result, &reply))
		return;
	REQUIRE(reply.handle.length <= NFS3_HANDLE_MAX);
	REQUIRE(procedure != NFS3_READ || reply.count <= sizeof(data));
	REQUIRE(procedure != NFS3_LOOKUP || reply.status != NFS3_OK || reply.handle.length > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const enum nfs3_procedure procedures[] = {NFS3_GETATTR, NFS3_LOOKUP, NFS3_READ,
							 NFS3_WRITE,   NFS3_CREATE, NFS3_REMOVE,
							 NFS3_FSINFO};
	const struct rpcdp_xdr whole = rpcdp_xdr_reader(data, size);
	struct rpcdp_xdr for_mnt = whole, for_getport = whole, for_getaddr = whole;
	struct nfs3_reply reply;
	uint16_t port;

	for (size_t i = 0; i < sizeof(procedures) / sizeof(procedures[0]); i++)
		parse_as(procedures[i], whole);
	if (mount_parse_mnt(&for_mnt, &reply) && reply.status == NFS3_OK)
		REQUIRE(reply.handle.length > 0 && reply.handle.length <= NFS3_HANDLE_MAX);
	portmap_parse_getport(&for_getport, &port);
	rpcbind_parse_getaddr(&for_getaddr, &port);
	return 0;
}
