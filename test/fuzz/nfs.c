/* SPDX-License-Identifier: BSD-3-Clause */

/* The NFS binding, and the networks of "allow". */

#include "msg/nfs.h"
#include "core/allow.h"
#include "fuzz/fuzz.h"
#include "msg/oncrpc.h"
#include "msg/parts.h"

static void check_split(struct nfs_procedure procedure, struct rpcdp_xdr results, uint32_t chunks)
{
	struct rpcdp_part parts[NFS_PARTS_MAX];
	bool understood;
	unsigned int count =
		nfs_split_results(procedure, results.next, results, chunks, parts, &understood);

	/* No byte is lost or doubled, and nothing is guessed. */
	REQUIRE(parts_plain_length(parts, count) == rpcdp_xdr_padded(results.left));
	REQUIRE(count <= 2 * chunks + 1 && (understood || count == 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpcdp_xdr xdr = rpcdp_xdr_reader(data, size), message = xdr;
	uint32_t choice = rpcdp_xdr_get_u32(&xdr);
	struct nfs_procedure procedure = {choice >> 24, (choice >> 16) & UINT8_MAX};
	rpcdp_eligible_fn *eligible =
		rpcdp_nfs_eligible_argument(procedure.version, procedure.number);
	char *text = strndup((const char *)data, size);
	struct oncrpc_call call;
	struct network network;

	check_split(procedure, xdr, choice & UINT8_MAX);
	nfs_denies_export(procedure, xdr);
	if (eligible != NULL && !xdr.failed)
		eligible(xdr, RTE_MIN((size_t)(choice & UINT16_MAX), xdr.left));
	oncrpc_find_plain_arguments(&message, &call);
	if (text != NULL && network_parse(text, &network, NULL) == 0)
		allow_list_admits(&(struct allow_list){&network, 1}, text);
	free(text);
	return 0;
}
