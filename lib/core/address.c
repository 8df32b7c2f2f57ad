/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

#define OPTION_MAX 128

int address_refuse(const char *url, const char *why, struct rpcdp_error *error)
{
	return error_set(error, -EINVAL, "bad address \"%.120s\": %s", url, why);
}

static bool copy_span(char *to, size_t size, const char *from, size_t length)
{
	if (length == 0 || length >= size)
		return false;
	memcpy(to, from, length);
	to[length] = '\0';
	return true;
}

static bool copy_lower(char *to, size_t size, const char *from, size_t length)
{
	if (!copy_span(to, size, from, length))
		return false;
	for (; *to != '\0'; to++)
		*to = (char)tolower((unsigned char)*to);
	return true;
}

/* Each of these returns what is wrong, or NULL. */

static const char *parse_scheme(const char *start, const char *end, struct address *address)
{
	const char *plus = memchr(start, '+', (size_t)(end - start));

	if (!copy_lower(address->protocol, sizeof(address->protocol), start,
			(size_t)((plus != NULL ? plus : end) - start)) ||
	    (plus != NULL && !copy_lower(address->driver, sizeof(address->driver), plus + 1,
					 (size_t)(end - plus - 1))))
		return "it must start with a protocol and a driver, as rpc+shm://demo does";
	/* A plain stream is one of SMC's that tries nothing else. */
	if (plus == NULL && strcmp(address->protocol, "tcp") == 0)
		*address = (struct address){.protocol = "smc", .driver = "tcp"};
	return NULL;
}

static const char *parse_port(const char *start, const char *end, struct address *address)
{
	unsigned long port;

	if (start == end)
		return NULL;
	if (*start++ != ':')
		return "only a port may follow the brackets";
	if (memchr(start, ':', (size_t)(end - start)) != NULL)
		return "an IPv6 address goes in brackets, as in [::1]:20049";
	port = strtoul(start, NULL, 10);
	if (start == end || start + strspn(start, "0123456789") != end || port > UINT16_MAX)
		return "the port must be a number from 0 to 65535";
	address->has_port = true;
	address->port = (uint16_t)port;
	return NULL;
}

static const char *parse_place(const char *start, struct address *address)
{
	const char *end = start + strcspn(start, "?"), *host_end, *problem;
	bool bracketed = *start == '[';

	if (end > start && end[-1] == '/')
		end--;
	start += bracketed;
	host_end = memchr(start, bracketed ? ']' : ':', (size_t)(end - start));
	if (host_end == NULL && bracketed)
		return "the ] is missing";
	if (host_end == NULL)
		host_end = end;
	problem = parse_port(host_end + bracketed, end, address);
	if (problem != NULL)
		return problem;
	if (!copy_span(address->host, sizeof(address->host), start, (size_t)(host_end - start)))
		return host_end == start ? "the name or host is missing" : "the name is too long";
	for (const char *next = address->host; *next != '\0'; next++)
		if ((unsigned char)*next <= ' ' || strchr("/[]\x7f", *next) != NULL)
			return "a name or host has no spaces, slashes or brackets";
	return NULL;
}

int address_parse(const char *url, struct address *address, struct rpcdp_error *error)
{
	const char *separator = strstr(url, "://");
	const char *problem = "it must look like rpc+shm://demo, rpc+iwarp://127.0.0.1:20049, "
			      "rds+tcp://127.0.0.1:4000 or tcp://127.0.0.1:5000";

	*address = (struct address){.driver = "shm"};
	if (separator != NULL)
		problem = parse_scheme(url, separator, address);
	if (problem == NULL)
		problem = parse_place(separator + strlen("://"), address);
	return problem != NULL ? address_refuse(url, problem, error) : 0;
}

static bool take_text(const char *key, const char *value, struct address *address)
{
	bool is_smc = strcmp(address->protocol, "smc") == 0;

	if (is_smc && strcmp(key, "ueid") == 0)
		return copy_span(address->ueid, sizeof(address->ueid), value, strlen(value));
	if (strcmp(key, "local") != 0 || (!is_smc && strcmp(address->protocol, "rds") != 0))
		return false;
	value += *value == '[';
	return copy_span(address->local, sizeof(address->local), value, strcspn(value, "]"));
}

int address_apply_options(const char *url, struct address *address, struct settings *settings,
			  struct rpcdp_error *error)
{
	for (const char *next = strchr(url, '?'); next != NULL; next = strchr(next, '&')) {
		size_t length = strcspn(++next, "&");
		char option[OPTION_MAX], *equals = NULL;
		struct rpcdp_error cause;

		if (length == 0)
			continue;
		if (copy_span(option, sizeof(option), next, length))
			equals = strchr(option, '=');
		if (equals == NULL)
			return address_refuse(url, "options look like ?credits=64&reconnect=off",
					      error);
		*equals = '\0';
		if (equals[1] == '\0' &&
		    (strcmp(option, "ueid") == 0 || strcmp(option, "local") == 0))
			return address_refuse(url, "ueid and local cannot be empty", error);
		if (!take_text(option, equals + 1, address) &&
		    settings_set(settings, address, option, equals + 1, &cause) < 0)
			return address_refuse(url, cause.message, error);
	}
	return 0;
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_MAX])
{
	bool bracketed = strchr(address->host, ':') != NULL;
	bool is_plain =
		strcmp(address->protocol, "smc") == 0 && strcmp(address->driver, "tcp") == 0;
	int length = snprintf(text, ADDRESS_TEXT_MAX, bracketed ? "%s%s%s://[%s]" : "%s%s%s://%s",
			      is_plain ? "" : address->protocol, is_plain ? "" : "+",
			      address->driver, address->host);

	if (address->has_port && address->port_kind != PORT_OF_DEFAULT_CARRIER)
		snprintf(text + length, ADDRESS_TEXT_MAX - (size_t)length,
			 address->port_kind == PORT_OF_CARRIER ? "?carrier=%u" : ":%u",
			 address->port);
}
