/* SPDX-License-Identifier: BSD-3-Clause */

/* The configuration file: JSON whose keys are the plan's, with `version` and `listeners`. */

#include <jansson.h>
#include <stdio.h>
#include <strings.h>

#include <rpcdp/conn.h>
#include <rpcdp/text.h>

#include "core/allow.h"
#include "core/error.h"
#include "runtime/plan.h"

#define FORMAT_VERSION 1
#define FILE_MAX MIB
#define VALUE_MAX 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A value as it would be typed on the command line: [2, 3] is 2,3. */
static int value_text(const char *key, const json_t *value, char text[VALUE_MAX],
		      struct rpcdp_error *error)
{
	size_t length, brackets = json_is_array(value);

	if (json_is_string(value) && json_string_length(value) < VALUE_MAX) {
		snprintf(text, VALUE_MAX, "%s", json_string_value(value));
		return 0;
	}
	length = json_dumpb(value, text, VALUE_MAX,
			    JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
	if (json_is_object(value) || json_is_null(value) || length == 0 || length >= VALUE_MAX)
		return error_set(error, -EINVAL,
				 "%.64s: give a number, a short string, true or false", key);
	memmove(text, text + brackets, length - 2 * brackets);
	text[length - 2 * brackets] = '\0';
	return 0;
}

static int check_key(const char *key, const char *const *keys, struct rpcdp_error *error)
{
	const char *nearest = rpcdp_nearest_name(key, keys);

	if (strcmp(key, nearest) == 0)
		return 0;
	return error_set(error, -EINVAL, "unknown key \"%.64s\"; did you mean \"%s\"?", key,
			 nearest);
}

/* Writes the address with @options, which may be NULL, added to its own. */
static int write_url(FILE *out, const char *url, json_t *options, struct rpcdp_error *error)
{
	char separator = strchr(url, '?') != NULL ? '&' : '?', text[VALUE_MAX];
	struct settings scratch = {0};
	struct address address;
	const char *key;
	json_t *value;

	if (rpcdp_address_check(url, error) < 0 || address_parse(url, &address, error) < 0)
		return -EINVAL;
	fputs(url, out);
	json_object_foreach(options, key, value) {
		if (value_text(key, value, text, error) < 0 ||
		    settings_set(&scratch, &address, key, text, error) < 0)
			return -EINVAL;
		fprintf(out, "%c%s=%s", separator, key, text);
		separator = '&';
	}
	return 0;
}

static int take_service(const json_t *name, const char *const *services, const char **service,
			struct rpcdp_error *error)
{
	const char *text = json_is_string(name) ? json_string_value(name) : "";

	*service = name != NULL ? rpcdp_nearest_name(text, services) : services[0];
	if (name == NULL || strcasecmp(*service, text) == 0)
		return 0;
	return error_set(error, -EINVAL, "service: there is no \"%.64s\"; did you mean \"%s\"?",
			 text, *service);
}

static int take_backend(const json_t *value, struct rpcdp_plan_listener *listener,
			struct rpcdp_error *error)
{
	if (value == NULL)
		return 0;
	if (!json_is_string(value))
		return error_set(error, -EINVAL,
				 "backend: give an address like \"rpc+tcp://192.0.2.1\"");
	listener->backend = strdup(json_string_value(value));
	return listener->backend != NULL ? rpcdp_address_check(listener->backend, error)
					 : error_set_system(error, -ENOMEM, "backend");
}

/* One network, or a list of them. */
static int take_allow(const json_t *value, struct rpcdp_plan_listener *listener,
		      struct rpcdp_error *error)
{
	size_t count = json_is_array(value) ? json_array_size(value) : 1;
	struct network network;
	const char **texts;

	if (value == NULL)
		return 0;
	listener->allow = texts = calloc(count + 1, sizeof(*texts));
	for (size_t i = 0; texts != NULL && i < count; i++) {
		const char *text =
			json_string_value(json_is_array(value) ? json_array_get(value, i) : value);

		if (text == NULL)
			return error_set(error, -EINVAL,
					 "allow: give a list like [\"192.0.2.0/24\"]");
		if (network_parse(text, &network, error) < 0)
			return -EINVAL;
		texts[i] = strdup(text);
		if (texts[i] == NULL)
			texts = NULL;
	}
	return texts != NULL ? 0 : error_set_system(error, -ENOMEM, "allow");
}

static int take_listener(json_t *item, const char *const *services,
			 struct rpcdp_plan_listener *listener, struct rpcdp_error *error)
{
	static const char *const keys[] = {"url", "service", "options", "backend", "allow", NULL};
	const char *url = json_string_value(json_object_get(item, "url")), *key;
	json_t *options = json_object_get(item, "options"), *value;
	const char *settings[SETTINGS_COUNT + 1];
	char *whole = NULL;
	size_t length;
	FILE *out;
	int result;

	settings_keys(NULL, settings);
	json_object_foreach(item, key, value) {
		if (check_key(key, settings, NULL) == 0)
			return error_set(error, -EINVAL, "\"%s\" belongs inside \"options\"", key);
		if (check_key(key, keys, error) < 0)
			return -EINVAL;
	}
	if (url == NULL)
		return error_set(error, -EINVAL,
				 "give an object like {\"url\": \"rpc+shm://demo\"}");
	if (options != NULL && !json_is_object(options))
		return error_set(error, -EINVAL, "options: give an object like {\"credits\": 64}");
	if (take_service(json_object_get(item, "service"), services, &listener->service, error) < 0)
		return -EINVAL;
	if ((result = take_backend(json_object_get(item, "backend"), listener, error)) < 0 ||
	    (result = take_allow(json_object_get(item, "allow"), listener, error)) < 0)
		return result;
	out = open_memstream(&whole, &length);
	if (out == NULL)
		return error_set_system(error, -ENOMEM, "cannot keep the address");
	result = write_url(out, url, options, error);
	if (fclose(out) != 0)
		result = error_set_system(error, -ENOMEM, "cannot keep the address");
	listener->url = whole;
	return result < 0 ? result : rpcdp_address_check(whole, error);
}

static int take_listeners(json_t *array, const char *const *services,
			  struct plan_listeners *listeners, struct rpcdp_error *error)
{
	struct rpcdp_error cause;
	size_t index;
	json_t *item;

	if (json_array_size(array) == 0)
		return error_set(error, -EINVAL,
				 "listeners: give a list like [{\"url\": \"rpc+shm://demo\"}]");
	listeners->items = calloc(json_array_size(array), sizeof(*listeners->items));
	if (listeners->items == NULL)
		return error_set_system(error, -ENOMEM, "listeners");
	json_array_foreach(array, index, item)
		if (take_listener(item, services, &listeners->items[listeners->count++], &cause) <
		    0)
			return error_set(error, cause.code, "listeners[%zu]: %s", index,
					 cause.message);
	return 0;
}

static int check_version(const json_t *version, struct rpcdp_error *error)
{
	char text[VALUE_MAX];
	uint64_t number;

	if (version == NULL || value_text("version", version, text, NULL) < 0 ||
	    rpcdp_parse_count(text, &number, NULL) < 0)
		return error_set(error, -EINVAL, "version: the file must have \"version\": %d",
				 FORMAT_VERSION);
	if (number != FORMAT_VERSION)
		return error_set(error, -EINVAL, "version: rpcdp %s reads version %d, not %.32s",
				 rpcdp_version(), FORMAT_VERSION, text);
	return 0;
}

static int take_root(struct rpcdp_plan *plan, json_t *root, const char *const *services,
		     struct rpcdp_error *error)
{
	const char *keys[PLAN_KEYS_MAX + 3] = {"version", "listeners"}, *key;
	json_t *version = json_object_get(root, "version"), *value;
	json_t *listeners = json_object_get(root, "listeners");
	char text[VALUE_MAX];
	int result = version != NULL ? check_version(version, error) : 0;

	plan_keys(keys + 2);
	json_object_foreach(root, key, value) {
		if (result < 0 || check_key(key, keys, error) < 0)
			return result < 0 ? result : -EINVAL;
		if (strcmp(key, "version") != 0 && strcmp(key, "listeners") != 0 &&
		    (result = value_text(key, value, text, error)) == 0)
			result = rpcdp_plan_set(plan, key, text, error);
	}
	if (result == 0 && listeners != NULL)
		result = take_listeners(listeners, services, &plan->listeners, error);
	/* Last, so that a misspelt "version" is named as such. */
	return result < 0 ? result : check_version(version, error);
}

int plan_apply_json(struct rpcdp_plan *plan, const char *text, size_t length,
		    const char *const *services, struct rpcdp_error *error)
{
	size_t mark = strlen(BYTE_ORDER_MARK);
	struct rpcdp_plan changed = *plan;
	json_error_t syntax;
	json_t *root;
	int result;

	if (length < mark || memcmp(text, BYTE_ORDER_MARK, mark) != 0)
		mark = 0;
	if (memchr(text, '\0', length) != NULL)
		return error_set(error, -EINVAL, "this is not UTF-8 text: save the file as UTF-8");
	root = json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &syntax);
	if (root == NULL)
		return error_set(error, -EINVAL, "line %d, column %d: not valid JSON: %s",
				 syntax.line, syntax.column, syntax.text);
	changed.listeners = (struct plan_listeners){0};
	result = take_root(&changed, root, services, error);
	json_decref(root);
	if (result != 0) {
		plan_listeners_free(&changed.listeners);
		return result;
	}
	plan_listeners_free(&plan->listeners);
	*plan = changed;
	return 0;
}

int rpcdp_plan_load(struct rpcdp_plan *plan, const char *path, const char *const *services,
		    struct rpcdp_error *error)
{
	char *text = malloc(FILE_MAX + 1);
	FILE *file = text != NULL ? fopen(path, "re") : NULL;
	size_t length = file != NULL ? fread(text, 1, FILE_MAX + 1, file) : 0;
	struct rpcdp_error cause = {0};

	if (file == NULL || ferror(file))
		error_set(&cause, errno == ENOMEM ? -ENOMEM : -EINVAL, "cannot read it: %m");
	else if (length > FILE_MAX)
		error_set(&cause, -EINVAL, "a configuration file has at most 1 MiB");
	else
		plan_apply_json(plan, text, length, services, &cause);
	if (file != NULL)
		fclose(file);
	free(text);
	return cause.code < 0 ? error_set(error, cause.code, "%.120s: %s", path, cause.message) : 0;
}
