/* SPDX-License-Identifier: BSD-3-Clause */

/* The model as the unit tests' card. */

#include "unit/card.h"

#include "model.h"
#include "unit/test.h"

/* A rig asks for this before it makes anything, so no test inherits what a failed one left. */
const char *test_card_url(void)
{
	static CU_pTest latest;

	if (CU_get_current_test() != latest)
		model_reset();
	latest = CU_get_current_test();
	return "rpc+mlx5://" MODEL_ADDRESS;
}

unsigned int test_card_address_count(void)
{
	return MODEL_ADDRESS_COUNT;
}

static void fail_on_fault(void)
{
	const char *fault = model_take_fault();

	if (fault != NULL)
		test_fail(__FILE__, __LINE__, "the card saw a fault: %s", fault);
}

unsigned int test_card_turn(void)
{
	unsigned int work = model_turn();

	/* At once, or the test would wait in vain and then blame something else. */
	fail_on_fault();
	return work;
}

void test_card_audit(void)
{
	const char *leak = model_find_leak();

	fail_on_fault();
	if (leak != NULL)
		test_fail(__FILE__, __LINE__, "the card still has %s", leak);
}
