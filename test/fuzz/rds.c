/* SPDX-License-Identifier: BSD-3-Clause */

/* RDS's header, its extensions, and the greeting in both layouts. */

#include "msg/rds.h"
#include "fuzz/fuzz.h"

static void try_header(const uint8_t *data)
{
	struct rds_extensions extensions, same;
	struct rds_header header, again;
	uint8_t bytes[RDS_HEADER_SIZE];

	rds_header_get(data, &header);
	rds_header_put(bytes, &header);
	REQUIRE(rds_header_get(bytes, &again) && again.has_checksum);
	REQUIRE(memcmp(bytes, data, 26) == 0 && memcmp(bytes + 32, data + 32, 16) == 0);
	if (!rds_extensions_get(&header.datagram, &extensions))
		return;
	/* What came in one header fits in one. */
	rds_extensions_put(&header.datagram, &extensions);
	REQUIRE(rds_extensions_get(&header.datagram, &same));
	REQUIRE(same.version == extensions.version && same.has_rdma == extensions.has_rdma &&
		same.used_key == extensions.used_key && same.cookie == extensions.cookie &&
		same.paths == extensions.paths && same.generation == extensions.generation);
}

static void try_greeting(const uint8_t *data, size_t size, struct rds_node_id receiver)
{
	struct rds_greeting greeting, again;
	uint8_t bytes[RDS_GREETING_MAX];

	if (rds_greeting_get(data, size, &receiver, &greeting) != NULL ||
	    rds_node_is_ipv4(&greeting.source) != rds_node_is_ipv4(&receiver))
		return;
	REQUIRE(rds_greeting_get(bytes, rds_greeting_put(bytes, &greeting), &receiver, &again) ==
		NULL);
	REQUIRE(memcmp(again.source.bytes, greeting.source.bytes, sizeof(again.source)) == 0 &&
		again.credits == greeting.credits &&
		again.fragment_shift == greeting.fragment_shift);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size >= RDS_HEADER_SIZE)
		try_header(data);
	try_greeting(data, size, (struct rds_node_id){{[10] = 0xff, 0xff, 127, 0, 0, 1}});
	try_greeting(data, size, (struct rds_node_id){"node"});
	return 0;
}
