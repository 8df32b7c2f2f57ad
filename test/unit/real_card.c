/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/card.h"

#include <stdlib.h>

const char *test_card_url(void)
{
	return getenv("RPCDP_TEST_CARD");
}

unsigned int test_card_turn(void)
{
	return 0;
}

/* The kernel keeps a real card's accounts: see `rdma resource`. */
void test_card_audit(void)
{
}
