/* SPDX-License-Identifier: BSD-3-Clause */
#include "service/test_read.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <rpcdp/test_service.h>

/*
 * A pattern is a span of whole periods and then one more period, so that every seed is an offset
 * into it. A read longer than the span lends the same bytes several times over.
 */
#define SPAN_FOR(length) (((length) / RPCDP_TEST_PERIOD + 1) * RPCDP_TEST_PERIOD)
#define UNREPEATED_MAX (UINT32_C(4) << 20)
#define REPEATS_MAX 256

/* Shorter reads go inline, which copies them wherever they come from. */
#define CONN_PATTERN_MIN (UINT32_C(32) << 10)
#define CONN_PATTERNS_TOTAL_MAX ((size_t)32 << 20)

/* A pattern in memory that the peer can copy from. Only the connection's worker touches it. */
struct conn_pattern {
	rpcdp_conn_t conn;
	uint8_t *bytes;
	uint32_t span;
	/* The replies that it is lent to, and the connection while this is its context. */
	unsigned int users;
};

static uint8_t process_pattern[SPAN_FOR(UNREPEATED_MAX) + RPCDP_TEST_PERIOD];
static atomic_size_t conn_patterns_total;

void rpcdp_test_pattern_fill(void *memory, size_t length, uint32_t seed)
{
	uint8_t *bytes = memory;
	size_t filled = 0;

	for (; filled < length && filled < RPCDP_TEST_PERIOD; filled++)
		bytes[filled] = (uint8_t)((seed + (uint64_t)filled) % RPCDP_TEST_PERIOD);
	for (; filled < length; filled *= 2)
		memcpy(bytes + filled, bytes, filled < length - filled ? filled : length - filled);
}

static void fill_process_pattern(void)
{
	rpcdp_test_pattern_fill(process_pattern, sizeof(process_pattern), 0);
}

static void conn_pattern_release(void *context)
{
	struct conn_pattern *pattern = context;

	if (pattern == NULL || --pattern->users > 0)
		return;
	if (pattern->bytes != NULL)
		rpcdp_conn_free(pattern->conn, pattern->bytes);
	atomic_fetch_sub(&conn_patterns_total, pattern->span);
	free(pattern);
}

static struct conn_pattern *conn_pattern_create(rpcdp_conn_t conn, uint32_t span)
{
	struct conn_pattern *pattern = malloc(sizeof(*pattern));

	if (pattern == NULL)
		return NULL;
	*pattern = (struct conn_pattern){.conn = conn, .span = span, .users = 1};
	if (atomic_fetch_add(&conn_patterns_total, span) + span <= CONN_PATTERNS_TOTAL_MAX)
		pattern->bytes = rpcdp_conn_alloc(conn, span + RPCDP_TEST_PERIOD);
	if (pattern->bytes == NULL) {
		conn_pattern_release(pattern);
		return NULL;
	}
	rpcdp_test_pattern_fill(pattern->bytes, span + RPCDP_TEST_PERIOD, 0);
	return pattern;
}

/* NULL where such a pattern saves nothing, or is not to be had. */
static struct conn_pattern *conn_pattern_for(rpcdp_conn_t conn, uint32_t length)
{
	struct conn_pattern *pattern = rpcdp_conn_context(conn);
	struct rpcdp_conn_info info;
	uint32_t wanted = CONN_PATTERN_MIN;

	while (wanted < length && wanted < UNREPEATED_MAX)
		wanted *= 2;
	if (pattern != NULL && pattern->span >= wanted)
		return pattern;
	/* The first test also fails on a service worker, which cannot allocate for a connection. */
	if (rpcdp_conn_info(conn, &info) < 0 || !info.shares_memory)
		return NULL;
	conn_pattern_release(pattern);
	pattern = conn_pattern_create(conn, SPAN_FOR(wanted));
	rpcdp_conn_set_context(conn, pattern);
	return pattern;
}

static void lend(struct rpcdp_request *request, const uint8_t *start, uint32_t span,
		 uint32_t length, struct conn_pattern *lender)
{
	struct rpcdp_part parts[REPEATS_MAX];
	unsigned int count = 0;

	do {
		parts[count].data = start;
		parts[count].length = length < span ? length : span;
		parts[count].kind = count == 0 ? RPCDP_PART_DIRECT : RPCDP_PART_MORE;
		length -= parts[count++].length;
	} while (length > 0);
	rpcdp_reply_lent(request, parts, count, lender != NULL ? conn_pattern_release : NULL,
			 lender);
}

void test_read_handle(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t length = rpcdp_xdr_get_u32(args);
	uint32_t offset = rpcdp_xdr_get_u32(args) % RPCDP_TEST_PERIOD;
	struct conn_pattern *pattern = NULL;

	(void)context;
	/* Short of this, the library answers ERR_CHUNK to whatever passes "max_message". */
	if (args->failed || length > REPEATS_MAX * UNREPEATED_MAX) {
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
		return;
	}
	if (length >= CONN_PATTERN_MIN)
		pattern = conn_pattern_for(rpcdp_request_conn(request), length);
	if (pattern != NULL) {
		pattern->users++;
		lend(request, pattern->bytes + offset, pattern->span, length, pattern);
	} else {
		pthread_once(&once, fill_process_pattern);
		lend(request, process_pattern + offset, SPAN_FOR(UNREPEATED_MAX), length, NULL);
	}
}

void test_read_forget(rpcdp_conn_t conn, void *context)
{
	rpcdp_conn_set_context(conn, NULL);
	conn_pattern_release(context);
}
