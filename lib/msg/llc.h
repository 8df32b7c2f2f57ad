/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_LLC_H
#define RPCDP_MSG_LLC_H

/* What SMC-R sends on a link: LLC messages about the link group, and CDC messages about a
 * connection. */

#include "cong/flow.h"
#include "msg/smc.h"

/* Of every message but version 2's ADD LINK and REQUEST ADD LINK, which may be longer. */
#define LLC_SIZE 44U
#define LLC_KEYS_MAX 255
/* The room that llc_put() needs without the keys of ADD LINK, and with them. */
#define LLC_HEAD_MAX 72
#define LLC_MESSAGE_MAX (LLC_HEAD_MAX + 16 * LLC_KEYS_MAX)
/* In each of version 1's continuations. */
#define LLC_KEYS_PER_CONTINUATION 2

/* RFC 7609 appendix A.3. */
enum llc_type {
	LLC_CONFIRM_LINK = 1,
	LLC_ADD_LINK = 2,
	LLC_ADD_LINK_CONTINUATION = 3,
	LLC_DELETE_LINK = 4,
	LLC_REQUEST_ADD_LINK = 5,
	LLC_CONFIRM_KEY = 6,
	LLC_TEST_LINK = 7,
	LLC_CONFIRM_KEY_CONTINUATION = 8,
	LLC_DELETE_KEY = 9,
};

enum llc_flag {
	LLC_RESPONSE = 0x80,
	LLC_LINK_REJECTED = 0x40,
	LLC_ALL_LINKS = 0x40,
	LLC_ORDERLY = 0x20,
	LLC_KEY_REFUSED = 0x20,
	/* Linux's, in CONFIRM LINK: buffers do not begin with an eye catcher. */
	LLC_PLAIN_BUFFERS = 0x03,
};

enum llc_reason {
	LLC_LOST_PATH = 0x00010000,
	LLC_PROGRAM_ENDED = 0x00030000,
	LLC_VIOLATION = 0x00040000,
	LLC_NO_SUCH_LINK = 0x00100000,
};

/*
 * ADD LINK and its continuation: the buffer that the message's link knows as `known` is `key` on
 * the new one. CONFIRM RKEY: `key` on the link with `link_number`, or first on the message's own.
 * DELETE RKEY: `key.handle`.
 */
struct llc_key {
	uint32_t known;
	struct smc_key key;
	uint8_t link_number;
};

struct llc {
	enum llc_type type;
	uint8_t version, flags, link_number;
	struct smc_port port;
	/* CONFIRM LINK. */
	uint32_t link_id;
	uint8_t max_links, max_connections;
	bool is_direct;
	uint32_t reason;
	uint8_t test_data[16];
	/* A continuation counts the keys that are left, with its own. DELETE RKEY's answer, the
	 * unknown. */
	uint8_t keys_left, key_faults;
	unsigned int key_count;
	struct llc_key keys[LLC_KEYS_MAX];
};

/* Returns its length. */
uint32_t llc_put(uint8_t *to, const struct llc *message);
/* False for a type that does not exist, or a message that is too short for what it claims. */
bool llc_get(const uint8_t *from, size_t length, struct llc *message);

/* RFC 7609 appendix A.4. */
#define CDC_TYPE 0xfe
/* Among a report's flags: the message only names the last sequence number that must have come. */
#define CDC_VALIDATION 0x08

struct cdc {
	uint16_t sequence;
	uint32_t token;
	struct flow_report report;
};

static inline void cdc_put(uint8_t to[LLC_SIZE], const struct cdc *message)
{
	const struct flow_report *report = &message->report;

	to = put_be32(put_be16(put_be16(to, CDC_TYPE << 8 | LLC_SIZE), message->sequence),
		      message->token);
	to = put_be64(to, word_pair(report->produced.wraps, report->produced.offset));
	to = put_be64(to, word_pair(report->consumed.wraps, report->consumed.offset));
	memset(put_be16(to, (uint16_t)(report->flags << 8 | report->state)), 0, 18);
}

static inline bool cdc_get(const uint8_t *from, size_t length, struct cdc *message)
{
	if (length < LLC_SIZE || get_be16(from) != (CDC_TYPE << 8 | LLC_SIZE))
		return false;
	*message = (struct cdc){get_be16(from + 2),
				get_be32(from + 4),
				{{get_be16(from + 10), get_be32(from + 12)},
				 {get_be16(from + 18), get_be32(from + 20)},
				 from[24],
				 from[25]}};
	return true;
}

#endif
