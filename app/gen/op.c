/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/op.h"

#include <stdlib.h>

#include <isa-l/crc.h>

size_t op_source_size(const struct workload *work)
{
	return (size_t)work->size_max + SOURCE_SLACK;
}

void op_fill_source(const struct workload *work, uint8_t *source)
{
	size_t size = op_source_size(work);
	uint64_t state = arc4random();

	if (work->op == RPCDP_TEST_READ) {
		rpcdp_test_pattern_fill(source, size, 0);
		return;
	}
	for (size_t i = 0; i < size; i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		source[i] = (uint8_t)(state >> 56);
	}
}

bool op_sends_data(const struct workload *work)
{
	return work->op != RPCDP_TEST_NULL && work->op != RPCDP_TEST_READ;
}

bool op_needs_sink(const struct workload *work)
{
	return (work->op == RPCDP_TEST_ECHO && !work->is_rds && !work->is_stream) ||
	       work->op == RPCDP_TEST_READ || work->op == OP_NFS_READ ||
	       (work->op == OP_NFS_WRITE && work->verify);
}

static void set_data(struct op *op, const struct workload *work, const uint8_t *data, uint32_t size)
{
	op->size = op->sink.size = size;
	op->args[1].data = data;
	op->args[1].length = size;
	if (work->op == RPCDP_TEST_READ) {
		op->words[0] = rpcdp_xdr_word(size);
		op->words[1] = rpcdp_xdr_word(op->serial);
	} else if (work->op == RPCDP_TEST_CALLBACK) {
		op->call.max_results = (uint32_t)(sizeof(uint32_t) + rpcdp_xdr_padded(size));
	}
}

void op_init(struct op *op, const struct workload *work, const uint8_t *source, uint8_t *sink)
{
	bool has_words = work->op == RPCDP_TEST_READ || work->op == RPCDP_TEST_WRITE;

	/* READ has two words, and WRITE one; then comes the data, for those that send any. */
	op->words[0] = rpcdp_xdr_word(work->verify);
	op->args[0] = (struct rpcdp_part){op->words, work->op == RPCDP_TEST_READ ? 8 : 4,
					  RPCDP_PART_ENCODED};
	op->args[1].kind = work->op == RPCDP_TEST_CALLBACK ? RPCDP_PART_OPAQUE : RPCDP_PART_DIRECT;
	op->sink.data = sink;
	op->call = (struct rpcdp_call){
		.program = work->program,
		.version = work->version,
		.procedure = work->op,
		.repeatable = work->reconnect,
		.args = op->args + !has_words,
		.arg_count = (unsigned int)has_words + op_sends_data(work),
		.sinks = &op->sink,
		.sink_count = op_needs_sink(work),
		.max_results = 2 * sizeof(uint32_t),
		.timeout_ns = work->timeout,
		.credential = work->credential,
		.context = op,
	};
	set_data(op, work, source, work->size_min);
}

void op_vary(struct op *op, const struct workload *work, const uint8_t *source, uint64_t serial)
{
	uint32_t sizes = work->size_max - work->size_min + 1;

	/* What is still in the sink from its last use must not pass. */
	op->serial = work->verify ? (uint32_t)serial : 0;
	if (work->verify && op->sink.data != NULL)
		memset(op->sink.data, 0xff, op->size);
	set_data(op, work,
		 source + op->serial %
				  (work->op == RPCDP_TEST_READ ? RPCDP_TEST_PERIOD : SOURCE_SLACK),
		 work->size_min + (uint32_t)(serial % sizes));
}

bool op_write_results_match(const struct op *op, bool verify, struct rpcdp_xdr *xdr)
{
	uint32_t length = rpcdp_xdr_get_u32(xdr), crc = rpcdp_xdr_get_u32(xdr);

	return !xdr->failed && length == op->size &&
	       (!verify ||
		crc == ~crc32_iscsi((uint8_t *)op->args[1].data, (int)op->size, UINT32_MAX));
}
