/* SPDX-License-Identifier: BSD-3-Clause */

/* The wire formats by themselves: against Linux's bytes, and by round trips. */

#include <stdio.h>

#include "msg/ddp.h"
#include "msg/mpa.h"
#include "msg/reassembly.h"
#include "unit/test.h"

#define SEGMENTS 64

TEST(linux_headers_parse_and_encode_back)
{
	FILE *file = fopen(TEST_DATA "/linux-headers.txt", "r");
	struct rpcrdma_segment segments[SEGMENTS];
	uint8_t bytes[2048], again[2048];
	unsigned int count = 0;
	char line[4096], shape[64];

	CHECK(file != NULL);
	while (fgets(line, sizeof(line), file) != NULL) {
		struct rpcrdma_header header = {.segments = segments};
		struct rpcdp_xdr xdr;
		size_t length;

		if (line[0] == '#')
			continue;
		length = from_hex(strrchr(line, ' ') + 1, bytes);
		xdr = rpcdp_xdr_reader(bytes, length);
		CHECK_EQUAL(rpcrdma_parse(&xdr, &header, SEGMENTS), RPCRDMA_WELL_FORMED);
		snprintf(shape, sizeof(shape), "%u %u %u %u %u ", header.procedure,
			 header.read_segments, header.write_chunks, header.write_segments,
			 header.reply_segments);
		CHECK(strncmp(line, shape, strlen(shape)) == 0);
		CHECK_EQUAL(rpcrdma_put(again, &header) - again, length);
		CHECK_EQUAL(rpcrdma_size(&header), length);
		CHECK(memcmp(again, bytes, length) == 0);
		count++;
	}
	fclose(file);
	CHECK(count >= 10);
}

TEST(any_header_survives_a_round_trip_and_no_prefix_of_it_parses)
{
	for (unsigned int round = 0; round < 500; round++) {
		struct rpcrdma_segment segments[SEGMENTS], parsed_segments[SEGMENTS];
		struct rpcrdma_header header = {.version = 1, .segments = segments}, parsed;
		uint8_t bytes[2048], again[2048];
		size_t length;

		random_fill(segments, sizeof(segments));
		header.read_segments = (uint32_t)random_below(8);
		for (uint64_t chunks = random_below(4); header.write_chunks < chunks;
		     header.write_chunks++)
			for (uint64_t left = random_below(5); left > 0; left--)
				rpcrdma_write_list(&header)[header.write_segments++].chunk =
					header.write_chunks;
		header.has_reply_chunk = random_below(2);
		header.reply_segments = header.has_reply_chunk ? (uint32_t)random_below(5) : 0;
		length = (size_t)(rpcrdma_put(bytes, &header) - bytes);
		parsed.segments = parsed_segments;
		for (size_t cut = 0; cut <= length; cut++) {
			struct rpcdp_xdr xdr = rpcdp_xdr_reader(bytes, cut);

			CHECK_EQUAL(rpcrdma_parse(&xdr, &parsed, SEGMENTS) == RPCRDMA_WELL_FORMED,
				    cut == length);
		}
		CHECK(rpcrdma_put(again, &parsed) == again + length &&
		      memcmp(again, bytes, length) == 0);
	}
}

TEST(private_data_is_found_anywhere_and_has_defaults)
{
	static const uint8_t linux_client[] = {0, 0x80, 0, 0, 0xf6, 0xab, 0x0e, 0x18, 1, 1, 3, 3};
	struct rpcrdma_private found = rpcrdma_private_find(linux_client, sizeof(linux_client));

	CHECK(found.send_size == 4096 && found.receive_size == 4096 && found.takes_invalidation);
	found = rpcrdma_private_find(linux_client, sizeof(linux_client) - 1);
	CHECK(found.send_size == 1024 && found.receive_size == 1024 && !found.takes_invalidation);
}

static void draw_move(const struct move *move, void *picture)
{
	int letter = move->source == FROM_SEGMENT ? (int)move->segment->handle : 'i';

	memset((char *)picture + move->to, move->source == FROM_PADDING ? '.' : letter,
	       move->length);
}

TEST(read_chunks_go_back_in_place_with_their_padding)
{
	struct rpcrdma_segment chunked[] = {{0, 'a', 3, 4}, {0, 'b', 2, 4}, {0, 'c', 4, 16}};
	struct rpcrdma_segment long_call[] = {{0, 'x', 6, 0}, {0, 'y', 6, 0}, {0, 'a', 1, 8}};
	struct rpcrdma_header header = {.segments = chunked, .read_segments = 3};
	struct reassembly result;
	char picture[2][32] = {0};

	CHECK(reassemble(&header, 12, &result, draw_move, picture[0]));
	CHECK(strcmp(picture[0], "iiiiaaabb...iiiicccciiii") == 0);
	CHECK(result.item_bytes == 9 && result.reads == 3);
	header.segments = long_call;
	header.procedure = RDMA_NOMSG;
	CHECK(reassemble(&header, 0, &result, draw_move, picture[1]));
	CHECK(strcmp(picture[1], "xxxxxxyya...yyyy") == 0);
}

TEST(the_mpa_request_of_linux_parses_and_encodes_back)
{
	static const uint8_t request[] = "MPA ID Req Frame\x10\x02\x00\x0c\x00\x80\x00\x00"
					 "\xf6\xab\x0e\x18\x01\x01\x03\x03";
	uint8_t again[MPA_FRAME_MAX];
	struct mpa_frame frame;

	CHECK_EQUAL(mpa_frame_size(request, true), 0);
	CHECK_EQUAL(mpa_frame_size(request, false), 32);
	CHECK(mpa_frame_parse(request, false, &frame));
	CHECK(frame.ird == 128 && frame.ord == 0 && frame.private_length == 8 && !frame.crc);
	CHECK(mpa_frame_put(again, &frame) == again + 32 && memcmp(again, request, 32) == 0);
}

TEST(a_ddp_header_is_accepted_only_if_it_encodes_back)
{
	unsigned int accepted = 0;

	for (unsigned int round = 0; round < 20000; round++) {
		uint8_t bytes[DDP_UNTAGGED_HEADER], again[DDP_UNTAGGED_HEADER];
		struct ddp_segment segment;

		random_fill(bytes, sizeof(bytes));
		/* Reserved bits are ignored, and so are not kept. */
		bytes[0] &= 0xc3;
		bytes[1] &= 0xcf;
		put_be32(bytes + 6, (uint32_t)random_below(4));
		if (ddp_parse(bytes, (uint32_t)random_below(40), &segment) != TERMINATE_NONE)
			continue;
		CHECK(memcmp(again, bytes, (size_t)(ddp_put(again, &segment) - again)) == 0);
		accepted++;
	}
	CHECK(accepted > 20);
}
