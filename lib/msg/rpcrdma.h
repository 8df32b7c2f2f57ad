/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_RPCRDMA_H
#define RPCDP_MSG_RPCRDMA_H

/* The transport header of RPC-over-RDMA version 1: RFC 8166 section 4, and RFC 8797. */

#include "msg/words.h"

#define RPCRDMA_VERSION 1
/* A header with three empty chunk lists. */
#define RPCRDMA_HEADER_MIN 28
#define RPCRDMA_INLINE_DEFAULT 1024
#define RPCRDMA_PRIVATE_LENGTH 8

enum rpcrdma_procedure { RDMA_MSG, RDMA_NOMSG, RDMA_MSGP, RDMA_DONE, RDMA_ERROR };
enum rpcrdma_error { RDMA_ERR_VERS = 1, RDMA_ERR_CHUNK = 2 };

struct rpcrdma_segment {
	uint64_t offset;
	uint32_t handle, length;
	/* For a Read segment, its position; for a Write segment, the index of its chunk. */
	uint32_t chunk;
};

struct rpcrdma_header {
	uint32_t xid, version, credits, procedure;
	/* For RDMA_ERROR. */
	uint32_t error, low, high;

	/* The segments of the Read list, then of the Write list, then of the Reply chunk. */
	struct rpcrdma_segment *segments;
	uint32_t read_segments, write_segments, reply_segments;
	/* A chunk may have no segments. */
	uint32_t write_chunks;
	bool has_reply_chunk;
};

enum rpcrdma_fault {
	RPCRDMA_WELL_FORMED,
	/* Not even the fixed fields are to be trusted. */
	RPCRDMA_TOO_SHORT,
	/* After these two the fixed fields are valid. */
	RPCRDMA_OTHER_VERSION,
	RPCRDMA_MALFORMED,
};

/* Reads a header, leaving @xdr at the RPC message. `segments` must have room for @capacity. */
enum rpcrdma_fault rpcrdma_parse(struct rpcdp_xdr *xdr, struct rpcrdma_header *header,
				 uint32_t capacity);

size_t rpcrdma_size(const struct rpcrdma_header *header);
/* Writes rpcrdma_size() bytes, and returns their end. */
uint8_t *rpcrdma_put(uint8_t *to, const struct rpcrdma_header *header);

static inline struct rpcrdma_segment *rpcrdma_write_list(const struct rpcrdma_header *header)
{
	return header->segments + header->read_segments;
}

static inline struct rpcrdma_segment *rpcrdma_reply_chunk(const struct rpcrdma_header *header)
{
	return rpcrdma_write_list(header) + header->write_segments;
}

static inline uint32_t rpcrdma_segment_count(const struct rpcrdma_header *header)
{
	return header->read_segments + header->write_segments + header->reply_segments;
}

static inline bool rpcrdma_has_chunks(const struct rpcrdma_header *header)
{
	return header->read_segments > 0 || header->write_chunks > 0 || header->has_reply_chunk;
}

uint64_t rpcrdma_total_length(const struct rpcrdma_segment *segments, uint32_t count);

/* Nearly every header is an RDMA_MSG with no chunks. These two are rpcrdma_put() and
 * rpcrdma_parse() for that case; the second needs RPCRDMA_HEADER_MIN bytes. */

static inline uint8_t *rpcrdma_put_plain(uint8_t *to, uint32_t xid, uint32_t credits)
{
	to = put_be64(to, word_pair(xid, RPCRDMA_VERSION));
	to = put_be64(to, word_pair(credits, RDMA_MSG));
	return put_be32(put_be64(to, 0), 0);
}

static inline bool rpcrdma_get_plain(const uint8_t *from, uint32_t *xid, uint32_t *credits)
{
	uint64_t first = get_be64(from), second = get_be64(from + 8);

	*xid = (uint32_t)(first >> 32);
	*credits = (uint32_t)(second >> 32);
	return (((uint32_t)first ^ RPCRDMA_VERSION) | (uint32_t)second | get_be64(from + 16) |
		get_be32(from + 24)) == 0;
}

/* What a peer says of itself as it connects. Sizes are multiples of 1 KiB, up to 256 KiB. */
struct rpcrdma_private {
	uint32_t send_size, receive_size;
	bool takes_invalidation;
};

void rpcrdma_private_put(uint8_t to[RPCRDMA_PRIVATE_LENGTH], const struct rpcrdma_private *own);
/* Gives the defaults if @data has no such message. */
struct rpcrdma_private rpcrdma_private_find(const uint8_t *data, size_t length);

#endif
