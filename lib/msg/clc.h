/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_CLC_H
#define RPCDP_MSG_CLC_H

/*
 * SMC-R's handshake on TCP: RFC 7609 appendix A.2 for version 1, and Linux's net/smc for version 2.
 * What is only for SMC-D is passed over.
 */

#include "msg/smc.h"

#define CLC_HEAD_SIZE 8
#define CLC_MESSAGE_MAX 1024
#define CLC_EID_SIZE 32
#define CLC_EIDS_MAX 8
#define CLC_PREFIXES_MAX 8
#define CLC_GIDS_MAX 8
/* A buffer has 1 << (this + a number from 0 to 15) bytes. */
#define CLC_SHIFT_MIN 14

enum clc_type { CLC_PROPOSAL = 1, CLC_ACCEPT, CLC_CONFIRM, CLC_DECLINE };

/* An IPv4 one is mapped into IPv6, and its length counts from there. */
struct clc_prefix {
	uint8_t start[16];
	uint8_t length;
};

/* Any of the four. Version 2 has more fields, and its release 1 the two limits. */
struct clc {
	enum clc_type type;
	uint8_t version, release;
	uint8_t peer_id[8];
	/* In a Proposal only its GID and MAC. */
	struct smc_port port;
	uint8_t max_connections, max_links;
	uint8_t eid_count;
	char eids[CLC_EIDS_MAX][CLC_EID_SIZE];

	/* A Proposal: which versions of SMC-R it offers. We offer the one of `version`. */
	bool offers[3];
	uint8_t prefix_count;
	struct clc_prefix prefixes[CLC_PREFIXES_MAX];

	/* An Accept or a Confirm. If it is for SMC-D, no other field is read. */
	bool is_smcd, first_contact, is_direct;
	struct smc_key key;
	/* The connection's buffer is the one at `index`, from 1, of those under the key. */
	uint8_t index, shift;
	uint32_t token;
	char host_name[32];
	uint8_t gid_count;
	uint8_t gids[CLC_GIDS_MAX][16];

	/* A Decline. Out of step, the sender knows nothing of the link group that was named. */
	uint32_t diagnosis;
	bool out_of_step;
};

/* Whether a message could start with these bytes, however few. */
bool clc_may_start(const uint8_t *bytes, size_t length);

static inline uint16_t clc_length(const uint8_t head[CLC_HEAD_SIZE])
{
	return get_be16(head + 5);
}

/* Returns its length. */
size_t clc_put(uint8_t to[CLC_MESSAGE_MAX], const struct clc *message);
bool clc_get(const uint8_t *from, size_t length, struct clc *message);

#endif
