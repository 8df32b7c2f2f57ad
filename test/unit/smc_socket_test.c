/* SPDX-License-Identifier: BSD-3-Clause */

/* What a program may expect of a stream socket. On TCP, these tests check the expectations. */

#include "unit/smc_rig.h"

SMC_TEST(bytes_go_each_way_unchanged)
{
	struct pair pair = smc_pair(rig, "");

	smc_exchange(rig, pair);
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, 3 * MIB + 1);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, 3 * MIB + 1);
}
