/* SPDX-License-Identifier: BSD-3-Clause */

/* SMC's messages, cursors and TCP option by themselves. */

#include "msg/clc.h"
#include "msg/llc.h"
#include "transport/smc/tcp_option.h"
#include "unit/test.h"

#define ROUNDS 20000
#define FILL(object) random_fill(&(object), sizeof(object))
#define SAME(field) CHECK_EQUAL(got->field, sent->field)
#define SAME_BYTES(field) CHECK(memcmp(got->field, sent->field, sizeof(got->field)) == 0)

static void random_port(struct smc_port *port)
{
	FILL(port->gid);
	FILL(port->mac);
	port->mtu = 1 + random_below(SMC_MTU_MAX);
	port->number = random_below(1 << 24);
	port->first_sequence = random_below(1 << 24);
}

/* One IPv4 subnet, or some IPv6 prefixes. */
static void random_prefixes(struct clc *message)
{
	message->prefix_count = 1 + random_below(CLC_PREFIXES_MAX);
	for (unsigned int i = 0; i < message->prefix_count; i++) {
		FILL(message->prefixes[i].start);
		message->prefixes[i].length = random_below(129);
	}
	if (random_below(2) == 0)
		return;
	message->prefix_count = 1;
	message->prefixes[0].length = 96 + random_below(33);
	from_hex("00000000000000000000ffff", message->prefixes[0].start);
}

static void random_clc(struct clc *message)
{
	*message = (struct clc){.type = CLC_PROPOSAL + random_below(4)};
	message->version = 1 + random_below(2);
	message->release = random_below(2);
	message->eid_count = random_below(CLC_EIDS_MAX + 1);
	message->gid_count = random_below(CLC_GIDS_MAX + 1);
	message->shift = CLC_SHIFT_MIN + random_below(16);
	message->first_contact = random_below(2);
	message->is_direct = random_below(2);
	message->out_of_step = random_below(2);
	random_port(&message->port);
	random_prefixes(message);
	FILL(message->peer_id);
	FILL(message->max_connections);
	FILL(message->max_links);
	FILL(message->eids);
	FILL(message->key);
	FILL(message->index);
	FILL(message->token);
	FILL(message->host_name);
	FILL(message->gids);
	FILL(message->diagnosis);
}

static void compare_proposals(const struct clc *got, const struct clc *sent)
{
	CHECK(got->offers[sent->version] && !got->offers[3 - sent->version]);
	if (sent->version == 1) {
		SAME(prefix_count);
		CHECK(memcmp(got->prefixes, sent->prefixes,
			     sent->prefix_count * sizeof(sent->prefixes[0])) == 0);
		return;
	}
	SAME(release);
	SAME(max_connections);
	SAME(max_links);
	SAME(eid_count);
	CHECK(memcmp(got->eids, sent->eids, (size_t)sent->eid_count * CLC_EID_SIZE) == 0);
	CHECK(memcmp(got->gids[0], sent->port.gid, sizeof(sent->port.gid)) == 0);
}

static void compare_accepts(const struct clc *got, const struct clc *sent)
{
	CHECK(!got->is_smcd);
	SAME(first_contact);
	SAME(port.mtu);
	SAME(port.number);
	SAME(port.first_sequence);
	SAME(key.handle);
	SAME(key.offset);
	SAME(index);
	SAME(shift);
	SAME(token);
	if (sent->version == 1)
		return;
	SAME_BYTES(eids[0]);
	if (!sent->first_contact)
		return;
	SAME(is_direct);
	SAME(release);
	SAME_BYTES(host_name);
	CHECK_EQUAL(got->max_connections, sent->release > 0 ? sent->max_connections : 0);
	CHECK_EQUAL(got->max_links, sent->release > 0 ? sent->max_links : 0);
	CHECK_EQUAL(got->gid_count, sent->type == CLC_CONFIRM ? sent->gid_count : 0);
	CHECK(memcmp(got->gids, sent->gids, got->gid_count * sizeof(got->gids[0])) == 0);
}

TEST(every_clc_message_reads_back)
{
	struct clc *sent = test_alloc(sizeof(*sent)), *got = test_alloc(sizeof(*got));
	uint8_t bytes[CLC_MESSAGE_MAX];

	for (unsigned int round = 0; round < ROUNDS; round++) {
		random_clc(sent);
		CHECK(clc_get(bytes, clc_put(bytes, sent), got));
		SAME(type);
		SAME(version);
		SAME_BYTES(peer_id);
		if (sent->type == CLC_DECLINE) {
			SAME(diagnosis);
			SAME(out_of_step);
			continue;
		}
		SAME_BYTES(port.gid);
		SAME_BYTES(port.mac);
		(sent->type == CLC_PROPOSAL ? compare_proposals : compare_accepts)(got, sent);
	}
}

/* RFC 7609 appendix A.2.2 to A.2.5. */
TEST(clc_messages_of_version_1_have_the_rfcs_lengths)
{
	static const size_t lengths[] = {
		[CLC_PROPOSAL] = 52, [CLC_ACCEPT] = 68, [CLC_CONFIRM] = 68, [CLC_DECLINE] = 28};
	uint8_t bytes[CLC_MESSAGE_MAX];

	for (enum clc_type type = CLC_PROPOSAL; type <= CLC_DECLINE; type++) {
		const struct clc message = {.type = type, .version = 1, .shift = CLC_SHIFT_MIN};

		CHECK_EQUAL(clc_put(bytes, &message), lengths[type]);
		CHECK(get_be32(bytes) == 0xe2d4c3d9 && bytes[4] == type && bytes[7] == 0x10);
		CHECK_EQUAL(get_be32(bytes + lengths[type] - 4), 0xe2d4c3d9);
	}
}

TEST(a_clc_message_that_is_cut_short_is_refused)
{
	uint8_t bytes[CLC_MESSAGE_MAX];
	struct clc message;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		size_t length, cut;
		bool has_optional_end;

		random_clc(&message);
		has_optional_end = message.version == 2 &&
				   (message.type == CLC_DECLINE ||
				    (message.type == CLC_CONFIRM && message.first_contact));
		length = clc_put(bytes, &message);
		cut = CLC_HEAD_SIZE + 4 + random_below(length - CLC_HEAD_SIZE - 4);
		CHECK(clc_may_start(bytes, random_below(length)) && !clc_get(bytes, cut, &message));
		/* Also when its length and its trailer agree with the cut. */
		put_be16(bytes + 5, cut);
		memcpy(bytes + cut - 4, bytes, 4);
		CHECK(has_optional_end || !clc_get(bytes, cut, &message));
	}
	CHECK(!clc_may_start((const uint8_t *)"G", 1));
}

/* Sets only what a message of its type carries, so that all of it must come back. */
static void random_link_fields(struct llc *message)
{
	random_port(&message->port);
	FILL(message->link_number);
	if (message->type == LLC_CONFIRM_LINK) {
		message->port.mtu = 0;
		message->port.first_sequence = 0;
		FILL(message->link_id);
		FILL(message->max_links);
		FILL(message->max_connections);
	} else if (message->version == 2) {
		message->is_direct = random_below(2);
		message->key_count = random_below(LLC_KEYS_MAX + 1);
	}
}

static void random_keys(struct llc *message)
{
	for (unsigned int i = 0; i < message->key_count; i++) {
		struct llc_key *key = &message->keys[i];

		FILL(key->key.handle);
		if (message->type == LLC_DELETE_KEY)
			continue;
		FILL(key->key.offset);
		if (message->type != LLC_CONFIRM_KEY)
			FILL(key->known);
		else if (i > 0)
			FILL(key->link_number);
	}
}

static void random_llc(struct llc *message)
{
	*message = (struct llc){.type = 1 + random_below(LLC_DELETE_KEY)};
	message->version = 1 + random_below(2);
	FILL(message->flags);
	if (message->type == LLC_CONFIRM_LINK || message->type == LLC_ADD_LINK) {
		random_link_fields(message);
	} else if (message->type == LLC_ADD_LINK_CONTINUATION) {
		FILL(message->link_number);
		message->keys_left = random_below(5);
		message->key_count = RTE_MIN(message->keys_left, LLC_KEYS_PER_CONTINUATION);
	} else if (message->type == LLC_DELETE_LINK) {
		FILL(message->link_number);
		FILL(message->reason);
	} else if (message->type == LLC_CONFIRM_KEY) {
		message->key_count = 1 + random_below(3);
	} else if (message->type == LLC_TEST_LINK) {
		FILL(message->test_data);
	} else if (message->type == LLC_DELETE_KEY) {
		FILL(message->key_faults);
		message->key_count = random_below(9);
	}
	random_keys(message);
}

static void compare_llcs(const struct llc *got, const struct llc *sent)
{
	SAME(type);
	SAME(version);
	SAME(flags);
	SAME(link_number);
	SAME_BYTES(port.gid);
	SAME_BYTES(port.mac);
	SAME(port.mtu);
	SAME(port.number);
	SAME(port.first_sequence);
	SAME(link_id);
	SAME(max_links);
	SAME(max_connections);
	SAME(is_direct);
	SAME(reason);
	SAME_BYTES(test_data);
	SAME(keys_left);
	SAME(key_faults);
	SAME(key_count);
	for (unsigned int i = 0; i < sent->key_count; i++) {
		SAME(keys[i].known);
		SAME(keys[i].key.handle);
		SAME(keys[i].key.offset);
		SAME(keys[i].link_number);
	}
}

TEST(every_llc_message_reads_back)
{
	struct llc *sent = test_alloc(sizeof(*sent)), *got = test_alloc(sizeof(*got));
	uint8_t *bytes = test_alloc(LLC_MESSAGE_MAX);
	struct cdc cdc;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		uint32_t length;

		random_llc(sent);
		length = llc_put(bytes, sent);
		CHECK(length == LLC_SIZE || (sent->type == LLC_ADD_LINK && sent->version == 2));
		CHECK(!cdc_get(bytes, length, &cdc) && !llc_get(bytes, LLC_SIZE - 1, got));
		CHECK(llc_get(bytes, length, got));
		compare_llcs(got, sent);
	}
}

TEST(an_llc_message_needs_a_known_type_and_room_for_its_keys)
{
	struct llc *message = test_alloc(sizeof(*message));
	uint8_t bytes[LLC_SIZE] = {0, LLC_SIZE};

	for (unsigned int first = 0; first < 256; first++) {
		unsigned int type = first & ~0x20U;

		bytes[0] = first;
		CHECK_EQUAL(llc_get(bytes, sizeof(bytes), message),
			    type >= LLC_CONFIRM_LINK && type <= LLC_DELETE_KEY);
	}
	from_hex("092c000009", bytes);
	CHECK(!llc_get(bytes, sizeof(bytes), message));
}

/* RFC 7609 appendix A.4. */
TEST(a_cdc_message_has_the_rfcs_layout)
{
	const struct cdc message = {0x0102, 0x03040506, {{7, 0x08090a0b}, {12, 13}, 0x80, 0x40}};
	uint8_t bytes[LLC_SIZE], expected[LLC_SIZE] = {0};

	from_hex("fe2c0102030405060000000708090a0b0000000c0000000d8040", expected);
	memset(bytes, 0xff, sizeof(bytes));
	cdc_put(bytes, &message);
	CHECK(memcmp(bytes, expected, sizeof(bytes)) == 0);
}

TEST(every_cdc_message_reads_back)
{
	struct cdc *sent = test_alloc(sizeof(*sent)), *got = test_alloc(sizeof(*got));
	uint8_t bytes[LLC_SIZE];

	for (unsigned int round = 0; round < ROUNDS; round++) {
		FILL(*sent);
		cdc_put(bytes, sent);
		CHECK(!cdc_get(bytes, LLC_SIZE - 1, got) && cdc_get(bytes, LLC_SIZE, got));
		SAME(sequence);
		SAME(token);
		SAME(report.produced.wraps);
		SAME(report.produced.offset);
		SAME(report.consumed.wraps);
		SAME(report.consumed.offset);
		SAME(report.flags);
		SAME(report.state);
	}
}

#define IN_FLIGHT_MAX 8

/* One direction of a connection, whose reports arrive late but in order. */
struct end {
	struct flow flow;
	struct flow_report sent[IN_FLIGHT_MAX];
	unsigned int sent_count, delivered_count;
};

/* Idle at @position in both directions. */
static struct flow flow_at(uint64_t position, uint8_t shift)
{
	struct flow flow = {.in_shift = shift, .out_shift = shift};

	flow.reported = flow.consumed = flow.read = flow.arrived = position;
	flow.peer_consumed = flow.announced = flow.uncorked = flow.written = position;
	return flow;
}

/* Mostly just before the count of wraps overflows. */
static uint64_t random_position(uint8_t shift)
{
	return (random_below(4) << 16 << shift) + ((UINT64_C(0xffff) - random_below(8)) << shift) +
	       random_below(UINT64_C(1) << shift);
}

static uint32_t random_part(uint32_t whole)
{
	return random_below(3) == 0 ? whole : random_below((whole >> random_below(16)) + 1);
}

static void write_some(struct flow *flow, uint64_t total)
{
	uint32_t room = RTE_MIN((uint64_t)flow_room(flow), total - flow->written);

	flow->written += random_part(room);
	flow->uncorked = flow->written;
	if (flow->written == total)
		flow->state = FLOW_DONE_WRITING;
	else if (room == 0)
		flow->flags |= FLOW_WRITER_BLOCKED;
}

static void read_some(struct flow *flow)
{
	flow->read += random_part(flow_readable(flow));
	flow_consume(flow, random_part(flow->read - flow->consumed));
}

static void exchange(struct end *end, struct flow *peer)
{
	struct flow *flow = &end->flow;

	if (end->sent_count - end->delivered_count < IN_FLIGHT_MAX && random_below(2) == 0 &&
	    (flow_announceable(flow) != flow->announced || flow_has_news(flow)))
		end->sent[end->sent_count++ % IN_FLIGHT_MAX] = flow_report(flow);
	if (end->delivered_count < end->sent_count && random_below(2) == 0)
		CHECK(flow_take(peer, &end->sent[end->delivered_count++ % IN_FLIGHT_MAX]));
}

TEST(a_stream_never_stalls_or_overruns_its_ring)
{
	for (unsigned int round = 0; round < 400; round++) {
		uint8_t shift = CLC_SHIFT_MIN + round % 16;
		uint64_t start = random_position(shift), total = start + (UINT64_C(20) << shift);
		struct end writer = {.flow = flow_at(start, shift)}, reader = writer;
		const struct flow *from = &writer.flow, *to = &reader.flow;

		for (unsigned int step = 0; to->peer_state == 0; step++) {
			CHECK(step < 100000);
			if (random_below(2) == 0)
				write_some(&writer.flow, total);
			if (random_below(2) == 0)
				read_some(&reader.flow);
			exchange(&writer, &reader.flow);
			exchange(&reader, &writer.flow);
			CHECK(from->peer_consumed <= to->consumed && to->arrived <= from->written);
			CHECK(from->written - to->consumed <= flow_in_size(to));
		}
		CHECK_EQUAL(to->arrived, total);
	}
}

/* Near the edges of what a cursor may do. */
static int64_t random_step(int64_t size, int64_t most)
{
	const int64_t edges[] = {-2 * size, -size, 0, most, size, 2 * size};

	return edges[random_below(RTE_DIM(edges))] + (int64_t)random_below(5) - 2;
}

TEST(a_cursor_may_lag_but_not_pass_what_its_owner_was_told)
{
	for (unsigned int round = 0; round < ROUNDS; round++) {
		uint8_t shift = CLC_SHIFT_MIN + round % 16;
		int64_t size = INT64_C(1) << shift, unread = random_part(size),
			unheard = random_part(size);
		int64_t produced = random_step(size, size - unread),
			consumed = random_step(size, unheard);
		uint64_t start = random_position(shift);
		struct flow flow = flow_at(start, shift);
		const struct flow_report report = {.produced = cursor_at(start + produced, shift),
						   .consumed = cursor_at(start + consumed, shift)};
		bool is_possible = produced >= -size && produced <= size - unread &&
				   consumed >= -size && consumed <= unheard;

		flow.reported = flow.consumed = flow.read = start - unread;
		flow.announced = flow.uncorked = flow.written = start + unheard;
		CHECK_EQUAL(flow_take(&flow, &report), is_possible);
		CHECK(!is_possible || (flow.arrived == start + RTE_MAX(produced, 0) &&
				       flow.peer_consumed == start + RTE_MAX(consumed, 0)));
	}
}

TEST(a_cursor_outside_the_ring_is_refused_and_the_end_is_not_taken_back)
{
	struct flow flow = flow_at(0, CLC_SHIFT_MIN);
	struct flow_report report = {.produced = {0, 5}, .state = FLOW_DONE_WRITING};

	CHECK(!flow_take(&flow, &(struct flow_report){.produced = {0, 1 << CLC_SHIFT_MIN}}));
	CHECK(flow_take(&flow, &report));
	report.state = 0;
	CHECK(flow_take(&flow, &report));
	CHECK(flow_readable(&flow) == 5 && flow.peer_state == FLOW_DONE_WRITING);
}

TEST(the_tcp_option_is_found_only_where_an_option_starts)
{
	static const struct {
		const char *options;
		bool has_it;
	} cases[] = {
		{"", false},
		{"fe06e2d4c3d9", true},
		{"020405b40402080a0000000100000000010303070101fe06e2d4c3d9", true},
		{"fe06f9890000fe06e2d4c3d9", true},
		{"fe06e2d4c3c4", false},
		{"0101fe06e2d4c3", false},
		{"080afe06e2d4c3d90000", false},
		{"0002fe06e2d4c3d9", false},
		{"08ff0101fe06e2d4c3d9", false},
		{"0800080008000800", false},
	};
	static const struct {
		uint8_t first;
		size_t size;
	} ip_headers[] = {{0x45, 20}, {0x4f, 60}, {0x60, 40}};

	for (size_t i = 0; i < RTE_DIM(cases) * RTE_DIM(ip_headers); i++) {
		uint8_t syn[128] = {ip_headers[i / RTE_DIM(cases)].first};
		size_t start = ip_headers[i / RTE_DIM(cases)].size + 20;
		size_t length = start + from_hex(cases[i % RTE_DIM(cases)].options, syn + start);

		CHECK_EQUAL(tcp_option_is_in(syn, length), cases[i % RTE_DIM(cases)].has_it);
		while (length-- > 0)
			CHECK(!tcp_option_is_in(syn, length));
	}
}
