/* SPDX-License-Identifier: BSD-3-Clause */

/* What people type: quantities, addresses with their options, and lists of CPUs. */

#include <rpcdp/rpcdp.h>

#include "fuzz/fuzz.h"
#include "runtime/cpus.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct rpcdp_error error = {0};
	struct cpu_list cpus;
	uint64_t value;

	REQUIRE(text != NULL);
	rpcdp_parse_size(text, &value, &error);
	rpcdp_parse_count(text, &value, &error);
	rpcdp_parse_time(text, &value, &error);
	REQUIRE(rpcdp_address_check(text, &error) == 0 || error.code == -EINVAL);
	REQUIRE(cpu_list_parse(text, &cpus, &error) < 0 || cpus.count <= CPU_LIST_MAX);
	free(text);
	return 0;
}
