/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_TEST_H
#define RPCDP_UNIT_TEST_H

/* Tests register themselves, and run.c runs them under CUnit. */

#include <stdlib.h>
#include <string.h>

#include <CUnit/CUnit.h>

#include "core/error.h"

/* @driver is NULL for a test that needs none. */
typedef void test_fn(const char *driver);

enum test_drivers { ON_NO_DRIVER, ON_CARDS, ON_SOFT_DRIVERS, ON_RDMA_DRIVERS, ON_ALL_DRIVERS };

void test_register(const char *file, const char *name, test_fn *run, enum test_drivers on);
/* For one @driver, which may be NULL. */
void test_add(const char *file, const char *name, test_fn *run, const char *driver);

#define DEFINE_TEST(name, drivers)                                                                 \
	static test_fn name;                                                                       \
	RTE_INIT(register_##name)                                                                  \
	{                                                                                          \
		test_register(__FILE__, #name, name, drivers);                                     \
	}                                                                                          \
	static void name(const char *driver __rte_unused)

#define TEST(name) DEFINE_TEST(name, ON_NO_DRIVER)
/* Runs on the card under test, if there is one. */
#define CARD_TEST(name) DEFINE_TEST(name, ON_CARDS)
#define SOFT_TEST(name) DEFINE_TEST(name, ON_SOFT_DRIVERS)
/* Runs on that card or, if there is none, on each software driver. */
#define RDMA_TEST(name) DEFINE_TEST(name, ON_RDMA_DRIVERS)
/* And for rpc+tcp. */
#define RPC_TEST(name) DEFINE_TEST(name, ON_ALL_DRIVERS)

_Noreturn void test_fail(const char *file, unsigned int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Says that the device lacks what this test is about. The test goes on, to tidy up. */
void test_skip(const char *why);

/* A failed check ends the test. */
#define CHECK(condition)                                                                           \
	((condition) ? (void)CU_PASS_QUIETLY : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQUAL(actual, expected)                                                              \
	test_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_SAYS(text, part) test_says(text, part, __FILE__, __LINE__)
#define CU_PASS_QUIETLY CU_assertImplementation(CU_TRUE, __LINE__, "", __FILE__, "", CU_FALSE)

void test_equal(int64_t actual, int64_t expected, const char *what, const char *file,
		unsigned int line);
void test_says(const char *text, const char *part, const char *file, unsigned int line);

/* From the seed in RPCDP_SEED, or 1. */
uint64_t random_below(uint64_t limit);
void random_fill(void *memory, size_t length);

/* Reads up to white space or the end, and returns the number of bytes. */
size_t from_hex(const char *hex, uint8_t *bytes);

/* Zeroed, and freed when the test has ended. */
void *test_alloc(size_t size);

#endif
