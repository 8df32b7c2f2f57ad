/* SPDX-License-Identifier: BSD-3-Clause */
#include <rpcdp/test_service.h>

#include <isa-l/crc.h>

#include <rpcdp/rpc_client.h>

#include "service/test_read.h"

#define WRITE_BLOCK (UINT32_C(16) << 10)

static void handle_echo(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	struct rpcdp_part data = {.kind = RPCDP_PART_DIRECT};

	(void)context;
	data.data = rpcdp_xdr_get_opaque(args, &data.length);
	if (args->failed)
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
	else
		rpcdp_reply(request, &data, 1);
}

/*
 * Only inline data can still lie in memory shared with the peer: Read chunks were pulled into ours,
 * and a service worker, for which rpcdp_conn_info() fails, was given a copy.
 */
static bool may_be_inline(const struct rpcdp_request *request, uint32_t length)
{
	struct rpcdp_conn_info info;

	return length <= WRITE_BLOCK || (rpcdp_conn_info(rpcdp_request_conn(request), &info) == 0 &&
					 info.shares_memory && length < info.inline_receive);
}

/* Brings @data into our own memory, as a real WRITE must, and returns its CRC if @sum. */
static uint32_t consume(const uint8_t *data, uint32_t length, bool copy, bool sum)
{
	_Alignas(64) uint8_t block[WRITE_BLOCK];
	uint32_t crc = UINT32_MAX;

	while (length > 0 && (copy || sum)) {
		uint32_t step = length < WRITE_BLOCK ? length : WRITE_BLOCK;
		const uint8_t *ours = copy ? memcpy(block, data, step) : data;

		/* Without a CRC nothing reads the copy, and the compiler would drop it. */
		__asm__ volatile("" : : "r"(ours) : "memory");
		if (sum)
			crc = crc32_iscsi((uint8_t *)ours, (int)step, crc);
		data += step;
		length -= step;
	}
	return ~crc;
}

static void handle_write(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	bool sum = rpcdp_xdr_get_bool(args);
	uint32_t length;
	const uint8_t *data = rpcdp_xdr_get_opaque(args, &length);
	uint32_t words[2];
	struct rpcdp_part results = {words, sizeof(words), RPCDP_PART_ENCODED};

	(void)context;
	if (args->failed) {
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
		return;
	}
	words[0] = rpcdp_xdr_word(length);
	words[1] = rpcdp_xdr_word(consume(data, length, may_be_inline(request, length), sum));
	rpcdp_reply(request, &results, 1);
}

static void finish_callback(struct rpcdp_result *result, void *context)
{
	struct rpcdp_request *request = context;
	struct rpcdp_part data = {.kind = RPCDP_PART_OPAQUE};

	if (result->status == RPCDP_OK)
		data.data = rpcdp_xdr_get_opaque(&result->xdr, &data.length);
	if (data.data == NULL)
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
	else
		rpcdp_reply(request, &data, 1);
}

static void handle_callback(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	struct rpcdp_part data = {.kind = RPCDP_PART_OPAQUE};
	struct rpcdp_call echo = {
		.program = RPCDP_TEST_PROGRAM,
		.version = RPCDP_TEST_VERSION,
		.procedure = RPCDP_TEST_ECHO,
		.args = &data,
		.arg_count = 1,
		.done = finish_callback,
		.context = request,
	};

	(void)context;
	if (rpcdp_request_defer(request, args) < 0) {
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
		return;
	}
	data.data = rpcdp_xdr_get_opaque(args, &data.length);
	echo.max_results = (uint32_t)(sizeof(uint32_t) + rpcdp_xdr_padded(data.length));
	if (args->failed)
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
	else if (rpcdp_call(rpcdp_request_conn(request), &echo) < 0)
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
}

static bool echo_data_starts_at(struct rpcdp_xdr args, size_t offset)
{
	(void)args;
	return offset == sizeof(uint32_t);
}

static bool write_data_starts_at(struct rpcdp_xdr args, size_t offset)
{
	(void)args;
	return offset == 2 * sizeof(uint32_t);
}

static void on_closed(rpcdp_conn_t conn, const struct rpcdp_error *cause, void *context)
{
	(void)cause;
	test_read_forget(conn, context);
}

static const struct rpcdp_procedure procedures[] = {
	[RPCDP_TEST_ECHO] = {handle_echo, echo_data_starts_at},
	[RPCDP_TEST_READ] = {test_read_handle, NULL},
	[RPCDP_TEST_WRITE] = {handle_write, write_data_starts_at},
	[RPCDP_TEST_CALLBACK] = {handle_callback, NULL},
};

#define PROGRAM_UP_TO(last)                                                                        \
	{                                                                                          \
		RPCDP_TEST_PROGRAM, RPCDP_TEST_VERSION, procedures, (last) + 1, false              \
	}

struct rpcdp_service rpcdp_test_service(void)
{
	static const struct rpcdp_program program = PROGRAM_UP_TO(RPCDP_TEST_CALLBACK);

	return (struct rpcdp_service){
		.programs = &program,
		.program_count = 1,
		.events = {.closed = on_closed, .idle = test_read_forget},
	};
}

struct rpcdp_service rpcdp_test_service_for_client(void)
{
	static const struct rpcdp_program program = PROGRAM_UP_TO(RPCDP_TEST_ECHO);

	return (struct rpcdp_service){.programs = &program, .program_count = 1};
}
