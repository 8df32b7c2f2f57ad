/* SPDX-License-Identifier: BSD-3-Clause */

/* All that an SMC peer sends: a SYN, a CLC or LLC message, or a run of CDC messages. */

#include "fuzz/fuzz.h"
#include "msg/clc.h"
#include "msg/llc.h"
#include "transport/smc/tcp_option.h"

/* What follows a CDC message's flags is unused, so there it says what our own end does next. */
enum { OWN_READ = 26, OWN_WRITE = 28, OWN_CHOICES = 30 };
enum { REPORTS = 1, URGENT_INLINE = 2 };

static void try_clc(const uint8_t *data, size_t size)
{
	uint8_t bytes[CLC_MESSAGE_MAX];
	struct clc message, again;

	if (!clc_get(data, size, &message))
		return;
	REQUIRE(message.eid_count <= CLC_EIDS_MAX && message.prefix_count <= CLC_PREFIXES_MAX &&
		message.gid_count <= CLC_GIDS_MAX);
	if (message.is_smcd)
		return;
	REQUIRE(clc_get(bytes, clc_put(bytes, &message), &again));
	REQUIRE(again.type == message.type && again.version == message.version &&
		again.token == message.token && again.shift == message.shift &&
		again.key.offset == message.key.offset && again.diagnosis == message.diagnosis &&
		again.eid_count == message.eid_count && again.gid_count == message.gid_count);
}

static void try_llc(const uint8_t *data, size_t size)
{
	static uint8_t bytes[LLC_MESSAGE_MAX];
	static struct llc message, again;

	if (!llc_get(data, size, &message))
		return;
	REQUIRE(message.key_count <= LLC_KEYS_MAX);
	/* We never delete more keys at once than the shortest message holds. */
	if (message.type == LLC_DELETE_KEY && message.key_count > 8)
		return;
	REQUIRE(llc_get(bytes, llc_put(bytes, &message), &again));
	REQUIRE(again.type == message.type && again.version == message.version &&
		again.flags == message.flags && again.link_number == message.link_number &&
		again.port.number == message.port.number && again.reason == message.reason);
}

/* Whatever the peer says, no copy may leave a ring. */
static void check_order(const struct flow *flow)
{
	REQUIRE(flow->reported <= flow->consumed && flow->consumed <= flow->read &&
		flow->read + flow_readable(flow) <= flow->arrived &&
		flow->arrived - flow->reported <= flow_in_size(flow));
	REQUIRE(flow->peer_consumed <= flow->announced && flow->announced <= flow->written &&
		flow_room(flow) <= flow_out_size(flow) && flow->urgent_in <= flow->arrived);
}

static void try_cdcs(const uint8_t *data, size_t size)
{
	struct flow flow = {.in_shift = CLC_SHIFT_MIN, .out_shift = CLC_SHIFT_MIN + 1};

	for (struct cdc message; cdc_get(data, size, &message);
	     data += LLC_SIZE, size -= LLC_SIZE) {
		uint32_t length;

		if (!flow_take(&flow, &message.report))
			return;
		flow.urgent_inline = data[OWN_CHOICES] & URGENT_INLINE;
		flow_consume(&flow, 0);
		check_order(&flow);
		length = RTE_MIN(flow_readable(&flow), get_be16(data + OWN_READ));
		flow.read += length;
		flow_consume(&flow, length);
		flow.written += RTE_MIN(flow_room(&flow), get_be16(data + OWN_WRITE));
		flow.uncorked = flow.written;
		if (data[OWN_CHOICES] & REPORTS)
			flow_report(&flow);
		check_order(&flow);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_clc(data, size);
	try_llc(data, size);
	try_cdcs(data, size);
	REQUIRE(!tcp_option_is_in(data, size) || memmem(data, size, "\xe2\xd4\xc3\xd9", 4) != NULL);
	return 0;
}
