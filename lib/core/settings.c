/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rpcdp/text.h>

#include "core/address.h"
#include "core/cgroup.h"
#include "core/error.h"

#define SECOND RPCDP_NS_PER_S
#define TIME_RANGE RPCDP_NS_PER_MS, 365 * 86400 * SECOND
#define VALUE_TEXT_MAX 32

enum kind { COUNT, SIZE, WHOLE_KIB, TIME, SWITCH, POLL };

/* A setting's scope is one of these, or the one protocol or driver that has it as an option. */
#define CONTEXT_ONLY NULL
#define ANY_ADDRESS ""

struct setting {
	const char *key;
	size_t offset;
	const char *scope;
	enum kind kind;
	uint64_t initial, least, most;
};

#define KEY(field) #field, offsetof(struct settings, field)

static const struct setting table[] = {
	{KEY(poll), CONTEXT_ONLY, POLL, POLL_ADAPTIVE, 0, 1},
	{KEY(bulk_memory), CONTEXT_ONLY, SIZE, GIB, MIB, 1024 * GIB},
	{KEY(max_connections), CONTEXT_ONLY, COUNT, 16384, 1, 1000000},
	{KEY(max_handshakes), CONTEXT_ONLY, COUNT, 1024, 1, 1000000},
	{KEY(drain_timeout), CONTEXT_ONLY, TIME, 5 * SECOND, TIME_RANGE},
	{KEY(limit_handshakes), CONTEXT_ONLY, SWITCH, false, 0, 1},
	{KEY(max_message), "rpc", SIZE, 16 * MIB, 64 * KIB, GIB},
	{KEY(max_segments), "rpc", COUNT, 1024, 4, SETTINGS_SEGMENTS_MAX},
	{KEY(inline_threshold), "rpc", WHOLE_KIB, 0, 0, SETTINGS_INLINE_MAX},
	{KEY(credits), "rpc", COUNT, 256, 1, 16384},
	{KEY(reverse_credits), "rpc", COUNT, 16, 1, 16384},
	{KEY(max_queued_calls), "rpc", COUNT, 4096, 1, 1000000},
	{KEY(remote_invalidation), "rpc", SWITCH, true, 0, 1},
	{KEY(call_timeout), "rpc", TIME, 60 * SECOND, TIME_RANGE},
	{KEY(handshake_timeout), ANY_ADDRESS, TIME, 10 * SECOND, TIME_RANGE},
	{KEY(stall_timeout), ANY_ADDRESS, TIME, 30 * SECOND, TIME_RANGE},
	{KEY(reconnect), "rpc", SWITCH, true, 0, 1},
	{KEY(reconnect_timeout), ANY_ADDRESS, TIME, 5 * SECOND, TIME_RANGE},
	{KEY(any_user), "shm", SWITCH, false, 0, 1},
	{KEY(crc), "iwarp", SWITCH, true, 0, 1},
	{KEY(mpa_revision), "iwarp", COUNT, 2, 1, 2},
	{KEY(reserved_port), "tcp", SWITCH, false, 0, 1},
	{KEY(carrier), "rds", COUNT, 0, 0, UINT16_MAX},
	{KEY(max_datagram), "rds", SIZE, MIB, 8 * KIB, 64 * MIB},
	{KEY(send_buffer), "rds", SIZE, 4 * MIB, 16 * KIB, GIB},
	{KEY(receive_buffer), "rds", SIZE, 4 * MIB, 2, 1024 * GIB},
	{KEY(max_overrun), "rds", SIZE, 32 * MIB, 64 * KIB, 1024 * GIB},
	{KEY(ping), "rds", SWITCH, true, 0, 1},
	{KEY(stream_buffer), "smc", SIZE, 0, 0, SETTINGS_STREAM_BUFFER_MAX},
	{KEY(assume_smc), "smc", SWITCH, false, 0, 1},
	{KEY(force_tcp), "smc", SWITCH, false, 0, 1},
	{KEY(smc_release), "smc", COUNT, 1, 0, 1},
	{KEY(max_queued_handshakes), "smc", COUNT, 128, 0, 1000000},
};

_Static_assert(RTE_DIM(table) == SETTINGS_COUNT, "every field has a row");

/* Each word's value is its index modulo 2. */
static const char *const switch_words[] = {"off", "on", "false", "true", "no",
					   "yes", "0",	"1",	 NULL};
static const char *const poll_words[] = {"adaptive", "always", NULL};

static const char *const *words_of(enum kind kind)
{
	return kind == POLL ? poll_words : switch_words;
}

static uint64_t *field_of(const struct settings *settings, const struct setting *setting)
{
	return (uint64_t *)(void *)((char *)settings + setting->offset);
}

static const char *format(enum kind kind, uint64_t value, char text[VALUE_TEXT_MAX])
{
	static const char *const size_units[] = {"", "KiB", "MiB", "GiB"};
	static const char *const time_units[] = {"ns", "us", "ms", "s"};
	uint64_t step = kind == TIME ? 1000 : 1024;
	unsigned int unit = 0;

	if (kind == SWITCH || kind == POLL)
		return words_of(kind)[value];
	for (; kind != COUNT && unit < 3 && value != 0 && value % step == 0; unit++)
		value /= step;
	snprintf(text, VALUE_TEXT_MAX, "%" PRIu64 "%s", value,
		 kind == TIME ? time_units[unit] : size_units[unit]);
	return text;
}

static int parse(enum kind kind, const char *text, uint64_t *value, struct rpcdp_error *error)
{
	const char *const *words = words_of(kind);

	if (kind == COUNT)
		return rpcdp_parse_count(text, value, error);
	if (kind == SIZE || kind == WHOLE_KIB)
		return rpcdp_parse_size(text, value, error);
	if (kind == TIME)
		return rpcdp_parse_time(text, value, error);
	for (unsigned int i = 0; words[i] != NULL; i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "\"%.64s\" is neither %s nor %s", text, words[0],
			 words[1]);
}

static int assign(struct settings *settings, const struct setting *setting, const char *text,
		  struct rpcdp_error *error)
{
	char least[VALUE_TEXT_MAX], most[VALUE_TEXT_MAX];
	struct rpcdp_error cause;
	uint64_t value = 0;

	if (parse(setting->kind, text, &value, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", setting->key, cause.message);
	if (value < setting->least || value > setting->most)
		return error_set(error, -EINVAL, "%s: %.64s is not between %s and %s", setting->key,
				 text, format(setting->kind, setting->least, least),
				 format(setting->kind, setting->most, most));
	if (setting->kind == WHOLE_KIB && value % KIB != 0)
		return error_set(error, -EINVAL, "%s: %.64s is not a multiple of 1KiB",
				 setting->key, text);
	*field_of(settings, setting) = value;
	return 0;
}

static bool applies(const struct setting *setting, const struct address *address)
{
	return address == NULL ||
	       (setting->scope != CONTEXT_ONLY &&
		(*setting->scope == '\0' || strcmp(setting->scope, address->protocol) == 0 ||
		 strcmp(setting->scope, address->driver) == 0));
}

unsigned int settings_keys(const struct address *address, const char *keys[SETTINGS_COUNT + 1])
{
	unsigned int count = 0;

	for (size_t i = 0; i < RTE_DIM(table); i++)
		if (applies(&table[i], address))
			keys[count++] = table[i].key;
	keys[count] = NULL;
	return count;
}

int settings_set(struct settings *settings, const struct address *address, const char *key,
		 const char *value, struct rpcdp_error *error)
{
	const char *keys[SETTINGS_COUNT + 1];

	for (const struct setting *setting = table; setting < table + RTE_DIM(table); setting++) {
		if (strcmp(setting->key, key) != 0)
			continue;
		if (applies(setting, address))
			return assign(settings, setting, value, error);
		if (setting->scope == CONTEXT_ONLY)
			return error_set(error, -EINVAL,
					 "%s is set for the whole process, not for an address",
					 key);
		return error_set(error, -EINVAL, "%s is an option of %s, not of %s+%s", key,
				 setting->scope, address->protocol, address->driver);
	}
	settings_keys(address, keys);
	return error_set(error, -EINVAL, "unknown key \"%.64s\"; did you mean \"%s\"?", key,
			 rpcdp_nearest_name(key, keys));
}

void settings_init(struct settings *settings)
{
	for (size_t i = 0; i < RTE_DIM(table); i++)
		*field_of(settings, &table[i]) = table[i].initial;
	settings->bulk_memory = RTE_MIN(settings->bulk_memory, cgroup_memory_limit() / 4);
}

void settings_each(const struct settings *settings,
		   void (*visit)(const char *key, const char *value, void *context), void *context)
{
	char text[VALUE_TEXT_MAX];

	for (size_t i = 0; i < RTE_DIM(table); i++)
		visit(table[i].key, format(table[i].kind, *field_of(settings, &table[i]), text),
		      context);
}

struct rpcdp_config *rpcdp_config_create(void)
{
	struct rpcdp_config *config = calloc(1, sizeof(*config));

	if (config != NULL)
		settings_init(&config->settings);
	return config;
}

void rpcdp_config_destroy(struct rpcdp_config *config)
{
	free(config);
}

int rpcdp_config_set(struct rpcdp_config *config, const char *key, const char *value,
		     struct rpcdp_error *error)
{
	return settings_set(&config->settings, NULL, key, value, error);
}

void rpcdp_config_set_log(struct rpcdp_config *config, enum rpcdp_log_level level,
			  rpcdp_log_fn *log, void *context)
{
	config->log_level = level;
	config->log = log;
	config->log_context = context;
}
