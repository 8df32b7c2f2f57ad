/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/clc.h"

/* "SMCR" and "SMCD" in EBCDIC, which start and end each message. */
static const uint8_t eye_catchers[2][4] = {{0xe2, 0xd4, 0xc3, 0xd9}, {0xe2, 0xd4, 0xc3, 0xc4}};
#define TRAILER 4

/* Offsets that all messages have. The last byte of the head is the version and two kinds. */
enum { TYPE = 4, LENGTH = 5, KINDS = 7, PEER_ID = 8, GID = 16, MAC = 32 };
enum kind { KIND_R, KIND_D, KIND_NEITHER, KIND_BOTH };
#define FIRST_CONTACT 0x08
#define OS_LINUX 2

/* A Proposal, and within its areas for IP and for version 2. */
enum { IP_AREA_OFFSET = 38, PROPOSAL_SIZE = 40, V2_AREA_OFFSET = 50, SMCD_AREA_SIZE = 40 };
enum {
	SUBNET_LENGTH = 4,
	V6_COUNT = 7,
	IP_AREA_SIZE = 8,
	V6_SIZE = 17,
	V4_START = 12,
	V4_BITS = 96
};
enum { V2_RELEASE = 3, V2_GID = 8, V2_LIMITS = 24, V2_AREA_SIZE = 40 };

enum accept_offset {
	NUMBER = 38,
	HANDLE = 41,
	INDEX = 45,
	TOKEN = 46,
	SIZES = 50,
	ADDRESS = 52,
	SEQUENCE = 61,
	EID = 64,
	/* For first contact. */
	DIRECT = 104,
	RELEASE = 105,
	HOST_NAME = 108,
	LIMITS = 140,
	RELEASE_1_END = 156,
};
#define GID_LIST_HEAD 4

enum { DIAGNOSIS = 16, DECLINE_OS = 20, DECLINE_SIZE = 24, DECLINE_V2_SIZE = 40 };

static const uint8_t v4_mapping[V4_START] = {[10] = 0xff, [11] = 0xff};

bool clc_may_start(const uint8_t *bytes, size_t length)
{
	length = RTE_MIN(length, sizeof(eye_catchers[0]));
	return memcmp(bytes, eye_catchers[0], length) == 0 ||
	       memcmp(bytes, eye_catchers[1], length) == 0;
}

static size_t put_ip_area(uint8_t *area, const struct clc *message)
{
	uint8_t *next = area + IP_AREA_SIZE;

	for (const struct clc_prefix *prefix = message->prefixes;
	     prefix < message->prefixes + message->prefix_count; prefix++) {
		if (memcmp(prefix->start, v4_mapping, V4_START) == 0) {
			memcpy(area, prefix->start + V4_START, 4);
			area[SUBNET_LENGTH] = prefix->length - V4_BITS;
		} else {
			memcpy(next, prefix->start, sizeof(prefix->start));
			next[V6_SIZE - 1] = prefix->length;
			next += V6_SIZE;
			area[V6_COUNT]++;
		}
	}
	return (size_t)(next - area);
}

static size_t put_proposal(uint8_t *to, const struct clc *message)
{
	size_t eids = (size_t)message->eid_count * CLC_EID_SIZE;
	uint8_t *area = to + PROPOSAL_SIZE + SMCD_AREA_SIZE;

	if (message->version == 1)
		return PROPOSAL_SIZE + put_ip_area(to + PROPOSAL_SIZE, message);
	to[KINDS] |= KIND_NEITHER;
	put_be16(to + V2_AREA_OFFSET, (uint16_t)(area - to - V2_AREA_OFFSET - 2));
	area[0] = message->eid_count;
	area[V2_RELEASE] = (uint8_t)(message->release << 4);
	memcpy(area + V2_GID, message->port.gid, sizeof(message->port.gid));
	area[V2_LIMITS] = message->max_connections;
	area[V2_LIMITS + 1] = message->max_links;
	memcpy(area + V2_AREA_SIZE, message->eids, eids);
	return (size_t)(area - to) + V2_AREA_SIZE + eids;
}

static size_t put_first_contact(uint8_t *to, const struct clc *message)
{
	size_t end = message->release == 0 ? LIMITS : RELEASE_1_END,
	       gids = message->gid_count * sizeof(message->gids[0]);

	to[DIRECT] = (uint8_t)(message->is_direct << 7);
	to[RELEASE] = OS_LINUX << 4 | message->release;
	memcpy(to + HOST_NAME, message->host_name, sizeof(message->host_name));
	if (message->release > 0) {
		to[LIMITS] = message->max_connections;
		to[LIMITS + 1] = message->max_links;
	}
	if (message->type == CLC_ACCEPT)
		return end;
	to[end] = message->gid_count;
	memcpy(to + end + GID_LIST_HEAD, message->gids, gids);
	return end + GID_LIST_HEAD + gids;
}

static size_t put_accept(uint8_t *to, const struct clc *message)
{
	to[KINDS] |= message->first_contact ? FIRST_CONTACT : 0;
	put_be24(to + NUMBER, message->port.number);
	put_be32(to + HANDLE, message->key.handle);
	to[INDEX] = message->index;
	put_be32(to + TOKEN, message->token);
	to[SIZES] = (uint8_t)((message->shift - CLC_SHIFT_MIN) << 4 | message->port.mtu);
	put_be64(to + ADDRESS, message->key.offset);
	put_be24(to + SEQUENCE, message->port.first_sequence);
	if (message->version == 1)
		return EID;
	memcpy(to + EID, message->eids[0], CLC_EID_SIZE);
	return message->first_contact ? put_first_contact(to, message) : DIRECT;
}

static size_t put_decline(uint8_t *to, const struct clc *message)
{
	to[KINDS] |= message->out_of_step ? FIRST_CONTACT : 0;
	put_be32(to + DIAGNOSIS, message->diagnosis);
	to[DECLINE_OS] = message->version == 1 ? 0 : OS_LINUX << 4;
	return message->version == 1 ? DECLINE_SIZE : DECLINE_V2_SIZE;
}

size_t clc_put(uint8_t to[CLC_MESSAGE_MAX], const struct clc *message)
{
	size_t length;

	memset(to, 0, CLC_MESSAGE_MAX);
	memcpy(to, eye_catchers[0], sizeof(eye_catchers[0]));
	to[TYPE] = (uint8_t)message->type;
	to[KINDS] = (uint8_t)(message->version << 4);
	memcpy(to + PEER_ID, message->peer_id, sizeof(message->peer_id));
	if (message->type == CLC_DECLINE) {
		length = put_decline(to, message);
	} else {
		memcpy(to + GID, message->port.gid, sizeof(message->port.gid));
		memcpy(to + MAC, message->port.mac, sizeof(message->port.mac));
		length = message->type == CLC_PROPOSAL ? put_proposal(to, message)
						       : put_accept(to, message);
	}
	memcpy(to + length, eye_catchers[0], TRAILER);
	put_be16(to + LENGTH, (uint16_t)(length + TRAILER));
	return length + TRAILER;
}

static bool offers_smcr(unsigned int kind)
{
	return kind == KIND_R || kind == KIND_BOTH;
}

/* Here and below, @length leaves out the trailer. */
static bool get_ip_area(const uint8_t *from, size_t length, struct clc *message)
{
	size_t at = PROPOSAL_SIZE + (size_t)get_be16(from + IP_AREA_OFFSET);
	struct clc_prefix *prefix = message->prefixes;
	uint8_t count;

	if (at + IP_AREA_SIZE > length)
		return false;
	count = from[at + V6_COUNT];
	if (count > CLC_PREFIXES_MAX || at + IP_AREA_SIZE + (size_t)count * V6_SIZE > length)
		return false;
	message->prefix_count = RTE_MAX(count, 1);
	memcpy(mempcpy(prefix->start, v4_mapping, V4_START), from + at, 4);
	prefix->length = (uint8_t)(V4_BITS + from[at + SUBNET_LENGTH]);
	for (at += IP_AREA_SIZE; count-- > 0; at += V6_SIZE, prefix++) {
		memcpy(prefix->start, from + at, sizeof(prefix->start));
		prefix->length = from[at + V6_SIZE - 1];
	}
	return true;
}

static bool get_v2_area(const uint8_t *from, size_t length, struct clc *message)
{
	size_t at;

	if (length < PROPOSAL_SIZE + SMCD_AREA_SIZE)
		return false;
	at = V2_AREA_OFFSET + 2 + (size_t)get_be16(from + V2_AREA_OFFSET);
	if (at < PROPOSAL_SIZE + SMCD_AREA_SIZE || at + V2_AREA_SIZE > length)
		return false;
	message->eid_count = from[at];
	if (message->eid_count > CLC_EIDS_MAX ||
	    at + V2_AREA_SIZE + (size_t)message->eid_count * CLC_EID_SIZE > length)
		return false;
	message->release = from[at + V2_RELEASE] >> 4;
	/* If both versions are offered, the first has its GID in the usual place. */
	memcpy(message->gids[0], from + at + V2_GID, sizeof(message->gids[0]));
	message->max_connections = from[at + V2_LIMITS];
	message->max_links = from[at + V2_LIMITS + 1];
	memcpy(message->eids, from + at + V2_AREA_SIZE, (size_t)message->eid_count * CLC_EID_SIZE);
	return true;
}

static bool get_proposal(const uint8_t *from, size_t length, struct clc *message)
{
	message->offers[1] = offers_smcr(from[KINDS] & 3);
	message->offers[2] = message->version > 1 && offers_smcr(from[KINDS] >> 2 & 3);
	return (!message->offers[1] || get_ip_area(from, length, message)) &&
	       (!message->offers[2] || get_v2_area(from, length, message));
}

static bool get_first_contact(const uint8_t *from, size_t length, struct clc *message)
{
	size_t end;

	if (length < LIMITS)
		return false;
	message->is_direct = from[DIRECT] >> 7;
	message->release = from[RELEASE] & 0xf;
	memcpy(message->host_name, from + HOST_NAME, sizeof(message->host_name));
	end = message->release == 0 ? LIMITS : RELEASE_1_END;
	if (length < end)
		return false;
	if (message->release > 0) {
		message->max_connections = from[LIMITS];
		message->max_links = from[LIMITS + 1];
	}
	if (message->type == CLC_CONFIRM && length >= end + GID_LIST_HEAD) {
		message->gid_count = (uint8_t)RTE_MIN(
			RTE_MIN(from[end], CLC_GIDS_MAX),
			(int)((length - end - GID_LIST_HEAD) / sizeof(message->gids[0])));
		memcpy(message->gids, from + end + GID_LIST_HEAD,
		       message->gid_count * sizeof(message->gids[0]));
	}
	return true;
}

static bool get_accept(const uint8_t *from, size_t length, struct clc *message)
{
	if (length < (message->version == 1 ? EID : DIRECT))
		return false;
	message->first_contact = from[KINDS] & FIRST_CONTACT;
	message->port.number = get_be24(from + NUMBER);
	message->port.mtu = from[SIZES] & 0xf;
	message->port.first_sequence = get_be24(from + SEQUENCE);
	message->key = (struct smc_key){get_be32(from + HANDLE), get_be64(from + ADDRESS)};
	message->index = from[INDEX];
	message->token = get_be32(from + TOKEN);
	message->shift = CLC_SHIFT_MIN + (from[SIZES] >> 4);
	if (message->version == 1)
		return true;
	message->eid_count = 1;
	memcpy(message->eids[0], from + EID, CLC_EID_SIZE);
	return !message->first_contact || get_first_contact(from, length, message);
}

bool clc_get(const uint8_t *from, size_t length, struct clc *message)
{
	if (length < DECLINE_SIZE + TRAILER || !clc_may_start(from, length) ||
	    clc_length(from) != length || from[TYPE] < CLC_PROPOSAL || from[TYPE] > CLC_DECLINE ||
	    from[KINDS] >> 4 == 0)
		return false;
	*message = (struct clc){.type = from[TYPE], .version = from[KINDS] >> 4};
	memcpy(message->peer_id, from + PEER_ID, sizeof(message->peer_id));
	length -= TRAILER;
	if (message->type == CLC_DECLINE) {
		message->diagnosis = get_be32(from + DIAGNOSIS);
		message->out_of_step = from[KINDS] & FIRST_CONTACT;
		return true;
	}
	if (length < PROPOSAL_SIZE || !clc_may_start(from + length, TRAILER))
		return false;
	memcpy(message->port.gid, from + GID, sizeof(message->port.gid));
	memcpy(message->port.mac, from + MAC, sizeof(message->port.mac));
	if (message->type == CLC_PROPOSAL)
		return get_proposal(from, length, message);
	message->is_smcd = (from[KINDS] & 3) != KIND_R;
	return message->is_smcd || get_accept(from, length, message);
}
