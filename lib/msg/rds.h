/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_RDS_H
#define RPCDP_MSG_RDS_H

/* RDS 3.1 on the wire, as Linux's net/rds has it: the header, its extensions, and the greeting. */

#include "msg/words.h"

#define RDS_HEADER_SIZE 48U
#define RDS_LENGTH_OFFSET 16
/* What a Send carries after its header, unless both ends have agreed on more. */
#define RDS_FRAGMENT_SIZE 4096U

#define RDS_PING_PORT 0
/* The source of the pings that nodes send for their own purposes. */
#define RDS_PROBE_PORT 1

enum rds_flag {
	RDS_CONGESTION_MAP = 1 << 0,
	RDS_ACK_REQUIRED = 1 << 1,
	RDS_RETRANSMITTED = 1 << 2,
};

/* What stays the same in each fragment and each transmission of a datagram. */
struct rds_datagram {
	uint64_t sequence;
	uint32_t length;
	uint16_t source_port, port;
	/* As get_be64() reads them. */
	uint64_t extensions[2];
};

struct rds_header {
	struct rds_datagram datagram;
	uint64_t ack;
	uint8_t flags, credits;
	/* Linux leaves it out on TCP. */
	bool has_checksum;
};

static inline uint64_t rds_add_with_carry(uint64_t sum, uint64_t word)
{
	sum += word;
	return sum + (sum < word);
}

/* The Internet checksum (RFC 1071), before its inversion. */
static __rte_always_inline uint16_t rds_sum(const uint64_t words[6])
{
	uint64_t sum = rds_add_with_carry(rds_add_with_carry(words[0], words[1]),
					  rds_add_with_carry(words[2], words[3]));
	uint32_t half;

	sum = rds_add_with_carry(sum, rds_add_with_carry(words[4], words[5]));
	/* Adding a number to its own rotation leaves the folded sum in the upper half. */
	half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
	return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

static __rte_always_inline uint8_t *rds_header_put(uint8_t *to, const struct rds_header *header)
{
	const struct rds_datagram *datagram = &header->datagram;
	uint64_t words[] = {
		datagram->sequence,
		header->ack,
		word_pair(datagram->length, (uint32_t)datagram->source_port << 16 | datagram->port),
		(uint64_t)header->flags << 56 | (uint64_t)header->credits << 48,
		datagram->extensions[0],
		datagram->extensions[1],
	};
	uint16_t checksum = (uint16_t)~rds_sum(words);

	/* 0 would say that there is none, and its complement sums the same. */
	words[3] |= checksum != 0 ? checksum : UINT16_MAX;
	to = put_be64(put_be64(put_be64(to, words[0]), words[1]), words[2]);
	return put_be64(put_be64(put_be64(to, words[3]), words[4]), words[5]);
}

/* False if the checksum is wrong. Each byte is read once. */
static __rte_always_inline bool rds_header_get(const uint8_t *from, struct rds_header *header)
{
	const uint64_t words[] = {get_be64(from),      get_be64(from + 8),  get_be64(from + 16),
				  get_be64(from + 24), get_be64(from + 32), get_be64(from + 40)};

	*header = (struct rds_header){
		.datagram = {words[0],
			     (uint32_t)(words[2] >> 32),
			     (uint16_t)(words[2] >> 16),
			     (uint16_t)words[2],
			     {words[4], words[5]}},
		.ack = words[1],
		.flags = (uint8_t)(words[3] >> 56),
		.credits = (uint8_t)(words[3] >> 48),
		.has_checksum = (uint16_t)words[3] != 0,
	};
	return rds_sum(words) == UINT16_MAX || !header->has_checksum;
}

/* Zeroed, there is none. */
struct rds_extensions {
	uint32_t version;
	/* An RDMA operation on the receiver's key `used_key` went ahead of the datagram. */
	bool has_rdma;
	uint32_t used_key;
	/* A region of the sender's. */
	uint64_t cookie;
	/* In a probe and its answer: how many TCP connections may be used, and which boot this is.
	 */
	uint16_t paths;
	uint32_t generation;
};

static inline uint64_t rds_cookie(uint32_t key, uint32_t offset)
{
	return word_pair(offset, key);
}

static inline bool rds_has_extensions(const struct rds_datagram *datagram)
{
	return datagram->extensions[0] >> 56 != 0;
}

/* There is room for both RDMA extensions, or else for the other three. */
void rds_extensions_put(struct rds_datagram *datagram, const struct rds_extensions *extensions);

/* False if one runs past the header. An unknown type, having no length, ends the list. */
bool rds_extensions_get(const struct rds_datagram *datagram, struct rds_extensions *extensions);

struct rds_node_id {
	uint8_t bytes[16];
};

static inline bool rds_node_is_ipv4(const struct rds_node_id *node)
{
	static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

	return memcmp(node->bytes, mapped, sizeof(mapped)) == 0;
}

/* The private data of an RDMA connection's request and reply. */
struct rds_greeting {
	struct rds_node_id source, destination;
	/* Receives posted, or 0 for a peer that wants no flow control. */
	uint32_t credits;
	/* Ours alone, in a byte that Linux leaves 0: takes fragments of RDS_FRAGMENT_SIZE << this.
	 */
	uint8_t fragment_shift;
};

#define RDS_GREETING_MAX 56

/* Returns its length. */
uint16_t rds_greeting_put(uint8_t to[RDS_GREETING_MAX], const struct rds_greeting *greeting);

/* Returns what is wrong with it, or NULL. Only the receiver's own address tells its layout. */
const char *rds_greeting_get(const uint8_t *from, size_t length, const struct rds_node_id *receiver,
			     struct rds_greeting *greeting);

#endif
