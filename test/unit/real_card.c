/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/card.h"

#include <stdlib.h>

const char *test_card_url(void)
{
	return getenv("RPCDP_TEST_CARD");
}

unsigned int test_card_address_count(void)
{
	const char *count = getenv("RPCDP_TEST_CARD_ADDRESSES");

	return count != NULL ? (unsigned int)strtoul(count, NULL, 10) : 1;
}

unsigned int test_card_turn(void)
{
	return 0;
}

/* The kernel keeps a real card's accounts: see `rdma resource`. */
void test_card_audit(void)
{
}
