/* SPDX-License-Identifier: BSD-3-Clause */

/* The configuration file. */

#include <rpcdp/conn.h>

#include "fuzz/fuzz.h"
#include "runtime/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const services[] = {"test", NULL};
	struct rpcdp_plan *plan = rpcdp_plan_create();
	struct rpcdp_error error = {0};

	if (plan_apply_json(plan, (const char *)data, size, services, &error) < 0)
		REQUIRE(error.code == -EINVAL && plan->listeners.count == 0);
	for (unsigned int i = 0; i < plan->listeners.count; i++)
		REQUIRE(rpcdp_address_check(plan->listeners.items[i].url, NULL) == 0);
	rpcdp_plan_destroy(plan);
	return 0;
}
