/* SPDX-License-Identifier: BSD-3-Clause */

/* What takes an address of any protocol. */

#include "transport/rds/node.h"
#include "transport/rpc/rpc_conn.h"
#include "transport/smc/place.h"

int rpcdp_address_check(const char *url, struct rpcdp_error *error)
{
	struct endpoint endpoint = {0};
	const char *protocol = endpoint.address.protocol;

	settings_init(&endpoint.settings);
	if (address_parse(url, &endpoint.address, error) < 0)
		return -EINVAL;
	if (strcmp(protocol, "rpc") == 0)
		return endpoint_parse(&endpoint, &rpc_transport, url, error);
	if (strcmp(protocol, "rds") == 0)
		return naming_parse(&endpoint, url, error);
	if (strcmp(protocol, "smc") == 0)
		return place_parse(&(struct smc_place){.endpoint = endpoint}, url, error);
	return address_refuse(url, "the protocol must be rpc, rds or smc, as in rpc+shm://demo",
			      error);
}
