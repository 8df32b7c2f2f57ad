/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_SETTINGS_H
#define RPCDP_CORE_SETTINGS_H

/*
 * Every tunable, in one table that serves rpcdp_config_set(), the options of an address, the
 * configuration file and telemetry. A field's name is its key. Times are in nanoseconds.
 */

#include <rpcdp/context.h>

#include "core/util.h"

/* The most that "inline_threshold" and "max_segments" can be. */
#define SETTINGS_INLINE_MAX (60 * KIB)
#define SETTINGS_SEGMENTS_MAX 2048
#define SETTINGS_STREAM_BUFFER_MAX (8 * MIB)

enum poll_mode { POLL_ADAPTIVE, POLL_ALWAYS };

struct settings {
	/* For the whole context. */
	uint64_t poll;
	uint64_t bulk_memory;
	uint64_t max_connections;
	uint64_t max_handshakes;
	uint64_t drain_timeout;
	uint64_t limit_handshakes;

	/* These can also be options of an address. */
	uint64_t max_message;
	uint64_t max_segments;
	uint64_t inline_threshold; /* 0 leaves it to the driver */
	uint64_t credits;
	uint64_t reverse_credits;
	uint64_t max_queued_calls;
	uint64_t remote_invalidation;
	uint64_t call_timeout;
	uint64_t handshake_timeout;
	uint64_t stall_timeout;
	uint64_t reconnect;
	uint64_t reconnect_timeout; /* how long calls wait for a broken link to come back */
	uint64_t any_user;
	uint64_t crc;
	uint64_t mpa_revision;
	uint64_t reserved_port;
	uint64_t carrier; /* 0 leaves it to the driver */
	uint64_t max_datagram;
	uint64_t send_buffer;
	uint64_t receive_buffer;
	uint64_t max_overrun;
	uint64_t ping;
	uint64_t stream_buffer; /* 0 leaves it to the driver */
	uint64_t assume_smc;
	uint64_t force_tcp;
	uint64_t smc_release;
	uint64_t max_queued_handshakes;
};

#define SETTINGS_COUNT (sizeof(struct settings) / sizeof(uint64_t))

struct rpcdp_config {
	struct settings settings;
	enum rpcdp_log_level log_level;
	rpcdp_log_fn *log;
	void *log_context;
};

struct address;

void settings_init(struct settings *settings);

/* @address is NULL for the context's settings, and else limits @key to that address's options. */
int settings_set(struct settings *settings, const struct address *address, const char *key,
		 const char *value, struct rpcdp_error *error);

/* The keys that settings_set() takes for @address, ending with NULL. Returns their number. */
unsigned int settings_keys(const struct address *address, const char *keys[SETTINGS_COUNT + 1]);

/* Visits each setting, with its value as text that settings_set() reads back. */
void settings_each(const struct settings *settings,
		   void (*visit)(const char *key, const char *value, void *context), void *context);

#endif
