/* SPDX-License-Identifier: BSD-3-Clause */

/* Call and reply headers, and AUTH_SYS. */

#include "msg/oncrpc.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpcdp_xdr xdr = rpcdp_xdr_reader(data, size);
	struct rpcdp_credential credential;
	struct rpcdp_result result = {0};
	struct oncrpc_call call = {0};
	struct rpcdp_auth_sys sys;

	if (oncrpc_parse_call(&xdr, &call).status == RPCDP_OK &&
	    oncrpc_parse_auth_sys(call.credential, &sys))
		REQUIRE(rpcdp_credential_sys(&credential, &sys) == 0);
	oncrpc_parse_reply(rpcdp_xdr_reader(data, size), call.xid, &result);
	REQUIRE(result.status != RPCDP_OK || result.xdr.next + result.xdr.left == data + size);
	return 0;
}
