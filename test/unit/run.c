/* SPDX-License-Identifier: BSD-3-Clause */

/* unit-tests --list names the tests; unit-tests [PREFIX] runs those whose names start so. */

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include <CUnit/Basic.h>

#include "core/driver.h"
#include "unit/card.h"
#include "unit/test.h"

#define TESTS_MAX 1024

struct test {
	char name[160];
	test_fn *run;
	const char *driver;
};

struct allocation {
	struct allocation *next;
	max_align_t bytes[];
};

static struct test tests[TESTS_MAX];
static unsigned int test_count;
static uint64_t seed = 1, random_state;
static struct allocation *allocations;

void test_add(const char *file, const char *name, test_fn *run, const char *driver)
{
	const char *stem = strrchr(file, '/') + 1;
	struct test *test = &tests[test_count];

	if (++test_count == TESTS_MAX)
		abort();
	snprintf(test->name, sizeof(test->name), "%.*s/%s/%s",
		 (int)(strlen(stem) - strlen("_test.c")), stem, name, driver != NULL ? driver : "");
	test->run = run;
	test->driver = driver;
}

void test_register(const char *file, const char *name, test_fn *run, enum test_drivers on)
{
	static struct address card;

	if (test_card_url() != NULL) {
		if (on != ON_NO_DRIVER && on != ON_SOFT_DRIVERS &&
		    address_parse(test_card_url(), &card, NULL) == 0)
			test_add(file, name, run, card.driver);
		return;
	}
	for (unsigned int i = 0; on >= ON_SOFT_DRIVERS && drivers[i] != NULL; i++)
		if (drivers[i]->capabilities & QP_PUSHES_BACK)
			test_add(file, name, run, drivers[i]->name);
	if (on == ON_NO_DRIVER || on == ON_ALL_DRIVERS)
		test_add(file, name, run, on == ON_ALL_DRIVERS ? "tcp" : NULL);
}

void test_skip(const char *why)
{
	printf("skipped %s: %s\n", CU_get_current_test()->pName, why);
}

void test_fail(const char *file, unsigned int line, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s:%u: %s (replay with RPCDP_SEED=%" PRIu64 ")\n", file, line, text, seed);
	CU_assertImplementation(CU_FALSE, line, text, file, "", CU_TRUE);
	abort();
}

void test_equal(int64_t actual, int64_t expected, const char *what, const char *file,
		unsigned int line)
{
	if (actual != expected)
		test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
	CU_PASS_QUIETLY;
}

void test_says(const char *text, const char *part, const char *file, unsigned int line)
{
	if (strstr(text, part) == NULL)
		test_fail(file, line, "\"%s\" does not say \"%s\"", text, part);
	CU_PASS_QUIETLY;
}

uint64_t random_below(uint64_t limit)
{
	random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (random_state ^ random_state >> 32) % limit;
}

void random_fill(void *memory, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)memory)[i] = (uint8_t)random_below(256);
}

size_t from_hex(const char *hex, uint8_t *bytes)
{
	size_t length = 0;

	for (; hex[0] > ' '; hex += 2)
		bytes[length++] = (uint8_t)strtoul((const char[]){hex[0], hex[1], 0}, NULL, 16);
	return length;
}

void *test_alloc(size_t size)
{
	struct allocation *allocation = calloc(1, sizeof(*allocation) + size);

	if (allocation == NULL)
		abort();
	allocation->next = allocations;
	allocations = allocation;
	return allocation->bytes;
}

static void run_current(void)
{
	const struct test *test = tests;

	while (strcmp(test->name, CU_get_current_test()->pName) != 0)
		test++;
	random_state = seed;
	test->run(test->driver);
	for (struct allocation *next; allocations != NULL; allocations = next) {
		next = allocations->next;
		free(allocations);
	}
}

int main(int argc, char **argv)
{
	const char *prefix = argc > 1 ? argv[1] : "", *seed_text = getenv("RPCDP_SEED");
	CU_pSuite suite;
	bool passed;

	if (strcmp(prefix, "--list") == 0) {
		for (unsigned int i = 0; i < test_count; i++)
			puts(tests[i].name);
		return 0;
	}
	if (seed_text != NULL)
		seed = strtoull(seed_text, NULL, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	CU_initialize_registry();
	suite = CU_add_suite("rpcdp", NULL, NULL);
	for (unsigned int i = 0; i < test_count; i++)
		if (strncmp(tests[i].name, prefix, strlen(prefix)) == 0)
			CU_add_test(suite, tests[i].name, run_current);
	CU_basic_run_tests();
	passed = CU_get_number_of_asserts() > 0 && CU_get_number_of_failures() == 0;
	CU_cleanup_registry();
	return passed ? 0 : 1;
}
