/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/llc.h"

#define VERSION_2 0x20
#define NO_ALTERNATE_PATH 1

/* Offsets: in the header, and then in each message. */
enum { LENGTH = 1, REJECTION = 2, FLAGS = 3, BODY = 4 };
enum {
	CONFIRM_GID = 10,
	CONFIRM_NUMBER = 26,
	CONFIRM_LINK = 29,
	CONFIRM_ID = 30,
	CONFIRM_LIMITS = 34
};
enum { ADD_GID = 12, ADD_NUMBER = 28, ADD_LINK = 31, ADD_MTU = 32, ADD_SEQUENCE = 33 };
enum { ADD_DIRECT = 44, ADD_TARGET = 46, ADD_KEY_COUNT = 70, ADD_KEYS = 72, PAIR_SIZE = 16 };
enum { CONTINUED_LEFT = 5, CONTINUED_KEYS = 8 };
enum { DELETE_REASON = 5 };
enum { CONFIRMED_KEYS_MAX = 3, CONFIRMED_KEY_SIZE = 13 };
enum { DELETED_FAULTS = 5, DELETED_KEYS = 8, DELETED_KEYS_MAX = 8 };

/* Linux writes version 2's two counts in the host's order, and its hosts here are little-endian. */
static void put_le16(uint8_t *to, unsigned int value)
{
	to[0] = (uint8_t)value;
	to[1] = (uint8_t)(value >> 8);
}

static uint8_t *put_pairs(uint8_t *to, const struct llc *message)
{
	for (const struct llc_key *key = message->keys; key < message->keys + message->key_count;
	     key++)
		to = put_be64(put_be32(put_be32(to, key->known), key->key.handle), key->key.offset);
	return to;
}

static void get_pairs(const uint8_t *from, size_t count, struct llc *message)
{
	for (message->key_count = 0; message->key_count < count; from += PAIR_SIZE)
		message->keys[message->key_count++] = (struct llc_key){
			get_be32(from), {get_be32(from + 4), get_be64(from + 8)}, 0};
}

static void put_confirm_link(uint8_t *to, const struct llc *message)
{
	memcpy(to + BODY, message->port.mac, sizeof(message->port.mac));
	memcpy(to + CONFIRM_GID, message->port.gid, sizeof(message->port.gid));
	put_be24(to + CONFIRM_NUMBER, message->port.number);
	to[CONFIRM_LINK] = message->link_number;
	put_be32(to + CONFIRM_ID, message->link_id);
	to[CONFIRM_LIMITS] = message->max_links;
	to[CONFIRM_LIMITS + 1] = message->max_connections;
}

static void get_confirm_link(const uint8_t *from, struct llc *message)
{
	memcpy(message->port.mac, from + BODY, sizeof(message->port.mac));
	memcpy(message->port.gid, from + CONFIRM_GID, sizeof(message->port.gid));
	message->port.number = get_be24(from + CONFIRM_NUMBER);
	message->link_number = from[CONFIRM_LINK];
	message->link_id = get_be32(from + CONFIRM_ID);
	message->max_links = from[CONFIRM_LIMITS];
	message->max_connections = from[CONFIRM_LIMITS + 1];
}

static uint32_t put_add_link(uint8_t *to, const struct llc *message)
{
	to[REJECTION] = (message->flags & LLC_LINK_REJECTED) ? NO_ALTERNATE_PATH : 0;
	memcpy(to + BODY, message->port.mac, sizeof(message->port.mac));
	memcpy(to + ADD_GID, message->port.gid, sizeof(message->port.gid));
	put_be24(to + ADD_NUMBER, message->port.number);
	to[ADD_LINK] = message->link_number;
	to[ADD_MTU] = message->port.mtu;
	put_be24(to + ADD_SEQUENCE, message->port.first_sequence);
	if (message->version == 1 || message->port.mtu == 0)
		return LLC_SIZE;
	to[ADD_DIRECT] = (uint8_t)(message->is_direct << 7);
	memcpy(to + ADD_TARGET, message->port.gid, sizeof(message->port.gid));
	put_le16(to + ADD_KEY_COUNT, message->key_count);
	return (uint32_t)(put_pairs(to + ADD_KEYS, message) - to);
}

static void get_add_link(const uint8_t *from, size_t length, struct llc *message)
{
	memcpy(message->port.mac, from + BODY, sizeof(message->port.mac));
	memcpy(message->port.gid, from + ADD_GID, sizeof(message->port.gid));
	message->port.number = get_be24(from + ADD_NUMBER);
	message->link_number = from[ADD_LINK];
	message->port.mtu = from[ADD_MTU] & 0xf;
	message->port.first_sequence = get_be24(from + ADD_SEQUENCE);
	if (message->version == 1 || length < ADD_KEYS)
		return;
	message->is_direct = from[ADD_DIRECT] >> 7;
	/* The length tells the count in any byte order. */
	get_pairs(from + ADD_KEYS, RTE_MIN((length - ADD_KEYS) / PAIR_SIZE, (size_t)LLC_KEYS_MAX),
		  message);
}

static void put_confirm_key(uint8_t *to, const struct llc *message)
{
	for (size_t i = 0; i < message->key_count; i++) {
		uint8_t *entry = to + BODY + i * CONFIRMED_KEY_SIZE;

		*entry = i == 0 ? (uint8_t)(message->key_count - 1) : message->keys[i].link_number;
		put_be64(put_be32(entry + 1, message->keys[i].key.handle),
			 message->keys[i].key.offset);
	}
}

static void get_confirm_key(const uint8_t *from, struct llc *message)
{
	message->key_count = RTE_MIN(from[BODY] + 1, (int)CONFIRMED_KEYS_MAX);
	for (size_t i = 0; i < message->key_count; i++) {
		const uint8_t *entry = from + BODY + i * CONFIRMED_KEY_SIZE;

		message->keys[i] = (struct llc_key){
			0, {get_be32(entry + 1), get_be64(entry + 5)}, i > 0 ? *entry : 0};
	}
}

static void put_delete_key(uint8_t *to, const struct llc *message)
{
	to[BODY] = (uint8_t)message->key_count;
	to[DELETED_FAULTS] = message->key_faults;
	for (size_t i = 0; i < RTE_MIN(message->key_count, (unsigned int)DELETED_KEYS_MAX); i++)
		put_be32(to + DELETED_KEYS + 4 * i, message->keys[i].key.handle);
}

static bool get_delete_key(const uint8_t *from, size_t length, struct llc *message)
{
	size_t room = message->version == 1 ? DELETED_KEYS_MAX : (length - DELETED_KEYS) / 4;

	message->key_faults = from[DELETED_FAULTS];
	message->key_count = (unsigned int)RTE_MIN((size_t)from[BODY], room);
	for (size_t i = 0; i < message->key_count; i++)
		message->keys[i] =
			(struct llc_key){.key.handle = get_be32(from + DELETED_KEYS + 4 * i)};
	return from[BODY] <= room || (message->flags & LLC_RESPONSE);
}

uint32_t llc_put(uint8_t *to, const struct llc *message)
{
	uint32_t length = LLC_SIZE;

	memset(to, 0, ADD_KEYS);
	switch (message->type) {
	case LLC_CONFIRM_LINK:
		put_confirm_link(to, message);
		break;
	case LLC_ADD_LINK:
		length = put_add_link(to, message);
		break;
	case LLC_ADD_LINK_CONTINUATION:
		to[BODY] = message->link_number;
		to[CONTINUED_LEFT] = message->keys_left;
		put_pairs(to + CONTINUED_KEYS, message);
		break;
	case LLC_DELETE_LINK:
		to[BODY] = message->link_number;
		put_be32(to + DELETE_REASON, message->reason);
		break;
	case LLC_CONFIRM_KEY:
		put_confirm_key(to, message);
		break;
	case LLC_TEST_LINK:
		memcpy(to + BODY, message->test_data, sizeof(message->test_data));
		break;
	case LLC_DELETE_KEY:
		put_delete_key(to, message);
		break;
	default:
		break;
	}
	to[0] = (uint8_t)(message->type | (message->version > 1 ? VERSION_2 : 0));
	if (message->version > 1)
		put_le16(to + LENGTH, length);
	else
		to[LENGTH] = LLC_SIZE;
	to[FLAGS] = message->flags;
	return length;
}

bool llc_get(const uint8_t *from, size_t length, struct llc *message)
{
	if (length < LLC_SIZE || (from[0] & ~(VERSION_2 | 0xf)) != 0)
		return false;
	memset(message, 0, offsetof(struct llc, keys));
	message->type = from[0] & 0xf;
	message->version = (from[0] & VERSION_2) ? 2 : 1;
	message->flags = from[FLAGS];
	switch (message->type) {
	case LLC_CONFIRM_LINK:
		get_confirm_link(from, message);
		return true;
	case LLC_ADD_LINK:
		get_add_link(from, length, message);
		return true;
	case LLC_ADD_LINK_CONTINUATION:
		message->link_number = from[BODY];
		message->keys_left = from[CONTINUED_LEFT];
		get_pairs(from + CONTINUED_KEYS,
			  RTE_MIN(message->keys_left, LLC_KEYS_PER_CONTINUATION), message);
		return true;
	case LLC_DELETE_LINK:
		message->link_number = from[BODY];
		message->reason = get_be32(from + DELETE_REASON);
		return true;
	case LLC_CONFIRM_KEY:
		get_confirm_key(from, message);
		return true;
	case LLC_TEST_LINK:
		memcpy(message->test_data, from + BODY, sizeof(message->test_data));
		return true;
	case LLC_DELETE_KEY:
		return get_delete_key(from, length, message);
	default:
		return message->type == LLC_REQUEST_ADD_LINK ||
		       message->type == LLC_CONFIRM_KEY_CONTINUATION;
	}
}
