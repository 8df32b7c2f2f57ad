/* SPDX-License-Identifier: BSD-3-Clause */
#include <rpcdp/text.h>

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "core/error.h"

#define NAME_COMPARED_MAX 64
#define DIGITS_MAX 24

__extension__ typedef unsigned __int128 wide_t;

struct unit {
	/* Separated by spaces. */
	const char *spellings;
	uint64_t factor;
};

struct quantity {
	const char *name, *examples, *smallest;
	uint64_t bare_factor;
	struct unit units[7];
};

static bool is_spelt(const char *word, size_t length, const char *spellings)
{
	while (*spellings != '\0') {
		size_t candidate = strcspn(spellings, " ");

		if (candidate == length && strncasecmp(word, spellings, length) == 0)
			return true;
		spellings += candidate + (spellings[candidate] == ' ');
	}
	return false;
}

/* 0 if @text is not a unit of @quantity. */
static uint64_t factor_of(const struct quantity *quantity, const char *text)
{
	size_t length;

	text += strspn(text, " \t");
	length = strlen(text);
	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	if (length == 0)
		return quantity->bare_factor;
	for (const struct unit *unit = quantity->units; unit->spellings != NULL; unit++)
		if (is_spelt(text, length, unit->spellings))
			return unit->factor;
	return 0;
}

/* In integers, because strtod() rounds, and follows the program's locale. */
static int parse(const struct quantity *quantity, const char *text, uint64_t *result,
		 struct rpcdp_error *error)
{
	const char *next = text + strspn(text, " \t");
	wide_t value = 0, divisor = 1;
	unsigned int digits = 0;
	bool in_fraction = false;
	uint64_t factor;

	for (; isdigit((unsigned char)*next) || (*next == '.' && !in_fraction); next++) {
		if (*next == '.') {
			in_fraction = true;
		} else if (++digits <= DIGITS_MAX) {
			value = value * 10 + (unsigned int)(*next - '0');
			divisor *= in_fraction ? 10 : 1;
		}
	}
	factor = factor_of(quantity, next);
	if (digits == 0 || factor == 0)
		return error_set(error, -EINVAL, "\"%.64s\" is not a %s, such as %s", text,
				 quantity->name, quantity->examples);
	value *= factor;
	if (digits > DIGITS_MAX || value / divisor > UINT64_MAX)
		return error_set(error, -EINVAL, "\"%.64s\" is too large", text);
	if (value % divisor != 0)
		return error_set(error, -EINVAL, "\"%.64s\" is not a whole number%s", text,
				 quantity->smallest);
	*result = (uint64_t)(value / divisor);
	return 0;
}

int rpcdp_parse_size(const char *text, uint64_t *bytes, struct rpcdp_error *error)
{
	static const struct quantity size = {
		"size",
		"4096, 4k or 1MiB",
		" of bytes",
		1,
		{{"b", 1},
		 {"k kb kib ki", KIB},
		 {"m mb mib mi", MIB},
		 {"g gb gib gi", GIB},
		 {"t tb tib ti", 1024 * GIB}},
	};

	return parse(&size, text, bytes, error);
}

int rpcdp_parse_count(const char *text, uint64_t *count, struct rpcdp_error *error)
{
	static const struct quantity number = {
		"number", "200, 50k or 2M", "", 1, {{"k", 1000}, {"m", 1000000}, {"g", 1000000000}},
	};

	return parse(&number, text, count, error);
}

int rpcdp_parse_time(const char *text, uint64_t *ns, struct rpcdp_error *error)
{
	static const struct quantity time = {
		"time",
		"500ms, 5s or 2min",
		" of nanoseconds",
		RPCDP_NS_PER_S,
		{{"ns", 1},
		 {"us \u00b5s \u03bcs", RPCDP_NS_PER_US},
		 {"ms", RPCDP_NS_PER_MS},
		 {"s sec", RPCDP_NS_PER_S},
		 {"m min", 60 * RPCDP_NS_PER_S},
		 {"h", 3600 * RPCDP_NS_PER_S}},
	};

	return parse(&time, text, ns, error);
}

/* The longest run of letters that both have in order, though not always side by side. */
static size_t letters_shared(const char *word, const char *name)
{
	size_t row[NAME_COMPARED_MAX + 1] = {0}, length = strnlen(name, NAME_COMPARED_MAX);

	for (; *word != '\0'; word++) {
		size_t diagonal = 0;

		for (size_t i = 1; i <= length; i++) {
			size_t above = row[i];

			if (tolower((unsigned char)*word) == tolower((unsigned char)name[i - 1]))
				row[i] = diagonal + 1;
			else if (row[i - 1] > above)
				row[i] = row[i - 1];
			diagonal = above;
		}
	}
	return row[length];
}

const char *rpcdp_nearest_name(const char *word, const char *const *names)
{
	const char *nearest = NULL;
	double best = -1;

	for (; *names != NULL; names++) {
		double likeness = (double)letters_shared(word, *names) /
				  (double)(strlen(word) + strlen(*names) + 1);

		if (likeness > best) {
			best = likeness;
			nearest = *names;
		}
	}
	return nearest;
}
