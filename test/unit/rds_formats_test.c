/* SPDX-License-Identifier: BSD-3-Clause */

/* RDS's formats and structures by themselves: against Linux's bytes, and against plain models. */

#include <inttypes.h>
#include <stdio.h>

#include "unit/rds_rig.h"

#define CHECKSUM_OFFSET 30

TEST(linux_headers_parse_and_encode_back)
{
	FILE *file = fopen(TEST_DATA "/linux-rds-headers.txt", "r");
	uint8_t bytes[RDS_HEADER_SIZE], again[RDS_HEADER_SIZE];
	unsigned int count = 0;
	char line[256], shape[128];

	CHECK(file != NULL);
	while (fgets(line, sizeof(line), file) != NULL) {
		struct rds_extensions extensions;
		struct rds_header header;
		const struct rds_datagram *datagram = &header.datagram;

		if (line[0] == '#')
			continue;
		CHECK_EQUAL(from_hex(strrchr(line, ' ') + 1, bytes), RDS_HEADER_SIZE);
		CHECK(rds_header_get(bytes, &header) && rds_extensions_get(datagram, &extensions));
		snprintf(shape, sizeof(shape), "%" PRIu64 " %" PRIu64 " %u %u %u %u %u %u ",
			 datagram->sequence, header.ack, datagram->length, datagram->source_port,
			 datagram->port, header.flags, header.has_checksum, extensions.paths);
		CHECK(strncmp(line, shape, strlen(shape)) == 0);
		rds_extensions_put(&header.datagram, &extensions);
		rds_header_put(again, &header);
		if (!header.has_checksum)
			put_be16(again + CHECKSUM_OFFSET, 0);
		CHECK(memcmp(again, bytes, sizeof(bytes)) == 0);
		count++;
	}
	fclose(file);
	CHECK_EQUAL(count, 8);
}

/* RFC 1071, section 4.1. */
static uint16_t plain_sum(const uint8_t *header)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < RDS_HEADER_SIZE; i += 2)
		sum += get_be16(header + i);
	while (sum >> 16 != 0)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)sum;
}

TEST(the_checksum_is_the_internet_checksum_and_never_zero)
{
	for (unsigned int round = 0; round < 50000; round++) {
		uint8_t bytes[RDS_HEADER_SIZE], again[RDS_HEADER_SIZE];
		struct rds_header header;
		uint16_t checksum;

		/* Mostly bytes that make long carries. */
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = random_below(16) < round % 17 ? 0xff * (round % 3 > 0)
								 : random_below(256);
		memset(bytes + 26, 0, 6);
		if (round % 10 == 0) {
			put_be16(bytes, 0);
			put_be16(bytes, (uint16_t)~plain_sum(bytes));
		}
		checksum = (uint16_t)~plain_sum(bytes);
		CHECK(rds_header_get(bytes, &header) && !header.has_checksum);
		put_be16(bytes + CHECKSUM_OFFSET, checksum != 0 ? checksum : 0xffff);
		CHECK(rds_header_put(again, &header) == again + sizeof(again));
		CHECK(memcmp(again, bytes, sizeof(bytes)) == 0);
		CHECK(rds_header_get(bytes, &header) && header.has_checksum);
		bytes[random_below(sizeof(bytes))] ^= 1 << random_below(8);
		CHECK(!rds_header_get(bytes, &header) || get_be16(bytes + CHECKSUM_OFFSET) == 0);
	}
}

static bool extensions_from_hex(const char *hex, struct rds_extensions *extensions)
{
	uint8_t bytes[16] = {0};

	from_hex(hex, bytes);
	return rds_extensions_get(
		&(struct rds_datagram){.extensions = {get_be64(bytes), get_be64(bytes + 8)}},
		extensions);
}

TEST(extensions_survive_a_round_trip_and_stay_in_their_space)
{
	struct rds_extensions got;

	for (unsigned int round = 0; round < 1000; round++) {
		struct rds_extensions put = {0};
		struct rds_datagram datagram;
		uint32_t values[3];

		random_fill(values, sizeof(values));
		if (round % 2) {
			put.has_rdma = random_below(2);
			put.used_key = values[0] * put.has_rdma;
			put.cookie = rds_cookie(values[1], values[2]) * random_below(2);
		} else {
			put.version = values[0] * random_below(2);
			put.paths = (uint16_t)(values[1] * random_below(2));
			put.generation = values[2] * random_below(2);
		}
		rds_extensions_put(&datagram, &put);
		CHECK(rds_extensions_get(&datagram, &got));
		CHECK(got.has_rdma == put.has_rdma && got.used_key == put.used_key &&
		      got.cookie == put.cookie && got.version == put.version &&
		      got.paths == put.paths && got.generation == put.generation);
	}
	CHECK(extensions_from_hex("030000000700000009", &got) && got.cookie == 0x900000007);
	CHECK(extensions_from_hex("05000104050002", &got) && got.paths == 1);
	CHECK(extensions_from_hex("01000000010600000002050003050004", &got) && got.paths == 4);
	CHECK(!extensions_from_hex("01000000010600000002050003010000", &got));
	CHECK(!extensions_from_hex("01000000010500030300000007000000", &got));
}

TEST(a_greeting_is_linuxs_and_survives_a_round_trip)
{
	struct rds_greeting put = {{{[10] = 0xff, 0xff, 192, 0, 2, 2}},
				   {{[10] = 0xff, 0xff, 192, 0, 2, 1}},
				   0,
				   0},
			    got;
	uint8_t bytes[RDS_GREETING_MAX], linux_sent[RDS_GREETING_MAX] = {0};

	from_hex("c0000202c000020103010003", linux_sent);
	CHECK_EQUAL(rds_greeting_put(bytes, &put), 32);
	CHECK(memcmp(bytes, linux_sent, 32) == 0);
	for (unsigned int round = 0; round < 200; round++) {
		size_t start = round < 100 ? 12 : 0, length;

		random_fill(put.source.bytes + start, 16 - start);
		random_fill(put.destination.bytes + start, 16 - start);
		put.credits = (uint32_t)random_below(UINT32_MAX);
		put.fragment_shift = (uint8_t)round;
		length = rds_greeting_put(bytes, &put);
		CHECK_EQUAL(length, start > 0 ? 32 : 56);
		CHECK(rds_greeting_get(bytes, length, &put.destination, &got) == NULL);
		CHECK(node_id_is(&got.source, put.source.bytes) && got.credits == put.credits &&
		      got.fragment_shift == put.fragment_shift);
		CHECK(rds_greeting_get(bytes, random_below(length - 4), &put.destination, &got));
		CHECK(rds_greeting_get(bytes, length, &put.source, &got) != NULL);
	}
}

TEST(a_port_map_is_a_set_in_little_endian_order)
{
	struct port_map *maps = test_alloc(2 * sizeof(*maps));
	bool(*sets)[PORT_COUNT] = test_alloc(2 * sizeof(*sets));
	uint16_t ports[40] = {0, UINT16_MAX};

	port_map_set(maps, 4001, true);
	CHECK_EQUAL(maps->bytes[500], 2);
	port_map_set(maps, 4001, false);
	random_fill(ports + 2, sizeof(ports) - 2 * sizeof(*ports));
	for (unsigned int round = 0; round < 1000; round++) {
		uint16_t port = ports[random_below(RTE_DIM(ports))];
		uint64_t all = 0, only = 0;

		sets[round % 2][port] = random_below(2);
		port_map_set(&maps[round % 2], port, sets[round % 2][port]);
		for (size_t i = 0; i < RTE_DIM(ports); i++) {
			port = ports[i];
			CHECK_EQUAL(port_map_test(maps, port), sets[0][port]);
			all |= (uint64_t)sets[0][port] << port % 64;
			only |= (uint64_t)(sets[0][port] && !sets[1][port]) << port % 64;
		}
		CHECK(port_map_without(maps, NULL) == all);
		CHECK(port_map_without(maps, maps + 1) == only);
	}
}

struct credit_end {
	struct send_credits credits;
	unsigned int wanted;
	/* What its Sends on the wire carry, as a ring. */
	uint8_t wire[1024];
	size_t sent, arrived;
};

/* One Send, or one arrival at @other. False if that cannot be. */
static bool credit_step(struct credit_end *end, struct credit_end *other, bool sends)
{
	if (!sends && end->arrived < end->sent) {
		send_credits_note(&other->credits, end->wire[end->arrived++ % sizeof(end->wire)]);
		return true;
	}
	if (sends && end->wanted > 0 && send_credits_allow(&end->credits))
		end->wanted--;
	else if (!sends || !send_credits_are_due(&end->credits))
		return false;
	end->wire[end->sent++ % sizeof(end->wire)] = send_credits_spend(&end->credits);
	CHECK(end->sent - end->arrived <= other->credits.granted);
	return true;
}

TEST(send_credits_neither_overrun_nor_deadlock_nor_chatter)
{
	for (unsigned int round = 0; round < 400; round++) {
		/* Ours are 128, and a peer has at least a few. */
		uint32_t grants[] = {128, round % 2 ? 128 : 4 + random_below(1000)};
		struct credit_end ends[2];
		unsigned int stuck = 0, steps = 0;

		for (unsigned int i = 0; i < 2; i++)
			ends[i] = (struct credit_end){
				.credits = send_credits_start(grants[1 - i], grants[i]),
				.wanted = random_below(3) * random_below(1500)};
		while (stuck != 0xf) {
			unsigned int move = random_below(4), who = move % 2;

			stuck |= 1 << move;
			for (uint64_t left = 1 + random_below(1 << round % 9);
			     left > 0 && credit_step(&ends[who], &ends[1 - who], move / 2);
			     left--) {
				stuck = 0;
				CHECK(++steps < 100000);
			}
		}
		CHECK_EQUAL(ends[0].wanted + ends[1].wanted, 0);
	}
}

#define MODEL_MAX 4000

/* By sequence number. A datagram's port says whether a discard takes it. */
struct outbox_model {
	struct outbox outbox;
	struct rds_datagram datagrams[MODEL_MAX];
	bool discarded[MODEL_MAX];
	uint64_t sent, cursor;
};

/* The first that is queued after @sequence, or the next to be added. */
static uint64_t model_after(const struct outbox_model *model, uint64_t sequence)
{
	sequence = RTE_MAX(sequence, model->outbox.acknowledged) + 1;
	while (model->discarded[sequence])
		sequence++;
	return sequence;
}

static bool compare(struct rds_datagram *datagram, void *context)
{
	struct outbox_model *model = context;

	model->cursor = model_after(model, model->cursor);
	CHECK(memcmp(datagram, &model->datagrams[model->cursor], sizeof(*datagram)) == 0);
	CHECK(memcmp(datagram_bytes(datagram), noise(model->cursor), datagram->length) == 0);
	return true;
}

static bool has_port(struct rds_datagram *datagram, void *port)
{
	return datagram->port == *(uint16_t *)port;
}

static void model_add(struct outbox_model *model)
{
	uint32_t length = (uint32_t)random_below(1 << random_below(19));
	struct rds_datagram *datagram;

	CHECK(outbox_fits(&model->outbox, length) || outbox_grow(&model->outbox, length));
	datagram = outbox_add(&model->outbox, 2, (uint16_t)random_below(3), length);
	memcpy(datagram_bytes(datagram), noise(datagram->sequence), length);
	model->datagrams[datagram->sequence] = *datagram;
	outbox_keep_unsent(&model->outbox, datagram);
}

static void model_discard(struct outbox_model *model, uint16_t port)
{
	unsigned int count = 0;

	for (uint64_t i = model_after(model, 0); i < model->outbox.next_sequence;
	     i = model_after(model, i)) {
		model->discarded[i] = model->datagrams[i].port == port;
		count += model->discarded[i];
	}
	CHECK_EQUAL(outbox_discard(&model->outbox, has_port, &port), count);
}

static void model_step(struct outbox_model *model)
{
	struct outbox *outbox = &model->outbox;
	uint64_t choice = random_below(32);

	if (choice < 10) {
		model_add(model);
	} else if (choice < 26 && outbox->unsent != NULL) {
		model->sent = outbox->unsent->sequence;
		outbox_advance(outbox);
	} else if (choice >= 26 && choice < 30) {
		outbox->acknowledged += random_below(model->sent - outbox->acknowledged + 1);
		outbox_settle(outbox);
	} else if (choice == 30) {
		model_discard(model, (uint16_t)random_below(3));
	} else if (choice == 31) {
		model->sent = outbox->acknowledged;
		outbox_seek(outbox, 0);
	}
}

RDS_TCP_TEST(an_outbox_behaves_as_a_list)
{
	struct outbox_model *model = test_alloc(sizeof(*model));
	struct outbox *outbox = &model->outbox;
	size_t total = 0;

	*outbox = (struct outbox){
		.next_sequence = 1, .total_bytes = &total, .pool = &rig->worker->pool};
	while (outbox->next_sequence < MODEL_MAX - 1) {
		model_step(model);
		CHECK_EQUAL(outbox->unsent != NULL ? outbox->unsent->sequence
						   : outbox->next_sequence,
			    model_after(model, model->sent));
		CHECK_EQUAL(outbox_is_empty(outbox),
			    model_after(model, 0) == outbox->next_sequence);
		CHECK(total == outbox->bytes && (!outbox_is_empty(outbox) || total <= 64 * KIB));
		model->cursor = 0;
		outbox_each(outbox, compare, model);
		CHECK_EQUAL(model_after(model, model->cursor), outbox->next_sequence);
	}
	outbox_clear(outbox);
	CHECK_EQUAL(total, 0);
}
