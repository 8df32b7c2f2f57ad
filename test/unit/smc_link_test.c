/* SPDX-License-Identifier: BSD-3-Clause */

/* What lies under stream sockets: handshakes, link groups, and links that come and go. */

#include "unit/smc_rig.h"

static const struct dialect {
	const char *options;
	unsigned int version, release;
} dialects[] = {{"assume_smc=off", 1, 0}, {"ueid=UNIT&smc_release=0", 2, 0}, {"ueid=UNIT", 2, 1}};

#define FOR_EACH_DIALECT(dialect)                                                                  \
	for (const struct dialect *(dialect) = dialects; (dialect) < dialects + RTE_DIM(dialects); \
	     (dialect)++)

static const char *options_for(const struct dialect *dialect, unsigned int addresses)
{
	return smc_text("%s&%s", dialect->options, smc_local(addresses));
}

static void check_group(struct pair pair, const struct dialect *dialect, unsigned int links)
{
	const struct rpcdp_smc_info ends[] = {smc_info(pair.client), smc_info(pair.server)};

	for (size_t i = 0; i < RTE_DIM(ends); i++) {
		CHECK_EQUAL(ends[i].version, dialect->version);
		CHECK_EQUAL(ends[i].release, dialect->release);
		CHECK_EQUAL(ends[i].links, links);
		CHECK(ends[i].fallback_reason == NULL);
	}
}

static void make_contacts(struct rig *rig, const struct dialect *dialect, unsigned int links)
{
	const char *options = options_for(dialect, links);
	uint64_t made = RIG_COUNTER(rig, smc_links_made);
	struct pair first = smc_pair(rig, options);

	check_group(first, dialect, links);
	for (unsigned int i = 0; i < 3; i++) {
		struct pair later = smc_join(rig, first.listener, options);

		check_group(later, dialect, links);
		CHECK(later.client->buffer->group == first.client->buffer->group);
		CHECK(later.server->buffer->group == first.server->buffer->group);
		smc_exchange(rig, later);
		smc_exchange(rig, first);
	}
	CHECK_EQUAL(RIG_COUNTER(rig, smc_links_made) - made, 2 * links);
}

SMC_RDMA_TEST(later_contacts_share_the_first_ones_links_in_each_version)
{
	FOR_EACH_DIALECT(dialect)
	{
		make_contacts(rig, dialect, 1);
		make_contacts(rig, dialect, 2);
	}
}
