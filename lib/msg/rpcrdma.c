/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/rpcrdma.h"

#define FIXED_SIZE 16
#define SEGMENT_SIZE 16
#define ERR_CHUNK_SIZE 20

#define PRIVATE_FORMAT UINT32_C(0xf6ab0e18)
#define PRIVATE_VERSION 1
#define PRIVATE_INVALIDATION 0x01

struct parser {
	struct rpcdp_xdr *xdr;
	struct rpcrdma_segment *next, *end;
};

static void take_segment(struct parser *parser, uint32_t chunk)
{
	struct rpcrdma_segment segment = {.chunk = chunk};

	segment.handle = rpcdp_xdr_get_u32(parser->xdr);
	segment.length = rpcdp_xdr_get_u32(parser->xdr);
	segment.offset = rpcdp_xdr_get_u64(parser->xdr);
	if (parser->next == parser->end || segment.offset > UINT64_MAX - segment.length)
		parser->xdr->failed = true;
	else
		*parser->next++ = segment;
}

static uint32_t take_chunk(struct parser *parser, uint32_t index)
{
	uint32_t count = rpcdp_xdr_get_u32(parser->xdr);

	for (uint32_t i = 0; i < count && !parser->xdr->failed; i++)
		take_segment(parser, index);
	return count;
}

static void take_lists(struct rpcdp_xdr *xdr, struct rpcrdma_header *header, uint32_t capacity)
{
	struct parser parser = {xdr, header->segments, header->segments + capacity};

	for (; rpcdp_xdr_get_bool(xdr); header->read_segments++)
		take_segment(&parser, rpcdp_xdr_get_u32(xdr));
	while (rpcdp_xdr_get_bool(xdr))
		header->write_segments += take_chunk(&parser, header->write_chunks++);
	header->has_reply_chunk = rpcdp_xdr_get_bool(xdr);
	if (header->has_reply_chunk)
		header->reply_segments = take_chunk(&parser, 0);
	if (header->write_chunks > capacity)
		xdr->failed = true;
}

static void take_error(struct rpcdp_xdr *xdr, struct rpcrdma_header *header)
{
	header->error = rpcdp_xdr_get_u32(xdr);
	if (header->error == RDMA_ERR_VERS) {
		header->low = rpcdp_xdr_get_u32(xdr);
		header->high = rpcdp_xdr_get_u32(xdr);
	} else if (header->error != RDMA_ERR_CHUNK) {
		xdr->failed = true;
	}
}

enum rpcrdma_fault rpcrdma_parse(struct rpcdp_xdr *xdr, struct rpcrdma_header *header,
				 uint32_t capacity)
{
	size_t length = xdr->left;

	*header = (struct rpcrdma_header){.segments = header->segments};
	header->xid = rpcdp_xdr_get_u32(xdr);
	header->version = rpcdp_xdr_get_u32(xdr);
	header->credits = rpcdp_xdr_get_u32(xdr);
	header->procedure = rpcdp_xdr_get_u32(xdr);
	/* ERR_CHUNK is shorter than the minimum that section 4.5 sets, and Linux sends it so. */
	if (length < (header->procedure == RDMA_ERROR ? ERR_CHUNK_SIZE : RPCRDMA_HEADER_MIN))
		return RPCRDMA_TOO_SHORT;
	if (header->version != RPCRDMA_VERSION)
		return RPCRDMA_OTHER_VERSION;
	if (header->procedure == RDMA_ERROR)
		take_error(xdr, header);
	else if (header->procedure == RDMA_MSG || header->procedure == RDMA_NOMSG)
		take_lists(xdr, header, capacity);
	else
		xdr->failed = true;
	return xdr->failed ? RPCRDMA_MALFORMED : RPCRDMA_WELL_FORMED;
}

size_t rpcrdma_size(const struct rpcrdma_header *header)
{
	if (header->procedure == RDMA_ERROR)
		return FIXED_SIZE + (header->error == RDMA_ERR_VERS ? 12 : 4);
	return RPCRDMA_HEADER_MIN + (size_t)rpcrdma_segment_count(header) * SEGMENT_SIZE +
	       ((size_t)header->read_segments + header->write_chunks) * 8 +
	       (header->has_reply_chunk ? 4 : 0);
}

static uint8_t *put_segment(uint8_t *to, const struct rpcrdma_segment *segment)
{
	return put_be64(put_be32(put_be32(to, segment->handle), segment->length), segment->offset);
}

static uint8_t *put_chunk(uint8_t *to, const struct rpcrdma_segment *segments, uint32_t count)
{
	to = put_be32(put_be32(to, true), count);
	for (uint32_t i = 0; i < count; i++)
		to = put_segment(to, &segments[i]);
	return to;
}

uint8_t *rpcrdma_put(uint8_t *to, const struct rpcrdma_header *header)
{
	uint32_t next = 0, writes_end = header->read_segments + header->write_segments;

	to = put_be32(put_be32(to, header->xid), header->version);
	to = put_be32(put_be32(to, header->credits), header->procedure);
	if (header->procedure == RDMA_ERROR) {
		to = put_be32(to, header->error);
		if (header->error == RDMA_ERR_VERS)
			to = put_be32(put_be32(to, header->low), header->high);
		return to;
	}
	for (; next < header->read_segments; next++) {
		to = put_be32(put_be32(to, true), header->segments[next].chunk);
		to = put_segment(to, &header->segments[next]);
	}
	to = put_be32(to, false);
	for (uint32_t chunk = 0; chunk < header->write_chunks; chunk++) {
		uint32_t first = next;

		while (next < writes_end && header->segments[next].chunk == chunk)
			next++;
		to = put_chunk(to, &header->segments[first], next - first);
	}
	to = put_be32(to, false);
	if (!header->has_reply_chunk)
		return put_be32(to, false);
	return put_chunk(to, &header->segments[writes_end], header->reply_segments);
}

uint64_t rpcrdma_total_length(const struct rpcrdma_segment *segments, uint32_t count)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < count; i++)
		total += segments[i].length;
	return total;
}

void rpcrdma_private_put(uint8_t to[RPCRDMA_PRIVATE_LENGTH], const struct rpcrdma_private *own)
{
	put_be32(to, PRIVATE_FORMAT);
	to[4] = PRIVATE_VERSION;
	to[5] = own->takes_invalidation ? PRIVATE_INVALIDATION : 0;
	to[6] = (uint8_t)(own->send_size / KIB - 1);
	to[7] = (uint8_t)(own->receive_size / KIB - 1);
}

struct rpcrdma_private rpcrdma_private_find(const uint8_t *data, size_t length)
{
	/* RFC 8797 section 5.2: other layers may have put their own bytes first. */
	for (size_t at = 0; at + RPCRDMA_PRIVATE_LENGTH <= length; at++) {
		const uint8_t *message = data + at;

		if (get_be32(message) == PRIVATE_FORMAT && message[4] == PRIVATE_VERSION)
			return (struct rpcrdma_private){(message[6] + 1U) * KIB,
							(message[7] + 1U) * KIB,
							message[5] & PRIVATE_INVALIDATION};
	}
	return (struct rpcrdma_private){RPCRDMA_INLINE_DEFAULT, RPCRDMA_INLINE_DEFAULT, false};
}
