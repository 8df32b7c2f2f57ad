/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_OP_H
#define RPCDP_GEN_OP_H

/* One operation of the test service: making its call, and checking its results. */

#include "gen/workload.h"

/* Sources are this much longer than the largest size, so that data can start anywhere in that. */
#define SOURCE_SLACK 4096

struct op {
	struct load *load;
	struct client *client;
	struct op *next;
	/* When it was due. */
	uint64_t start;
	uint32_t size, serial;
	uint32_t words[4];
	struct rpcdp_part args[3];
	struct rpcdp_sink sink;
	struct rpcdp_call call;
};

/* Gives the call the size and the data that go with @serial. */
typedef void op_vary_fn(struct op *op, const struct workload *work, const uint8_t *source,
			uint64_t serial);

size_t op_source_size(const struct workload *work);
/* Random bytes to send or, for READ, those to expect. */
void op_fill_source(const struct workload *work, uint8_t *source);
bool op_sends_data(const struct workload *work);
bool op_needs_sink(const struct workload *work);

/* Makes the call, for data of the smallest size from @source and results in @sink. */
void op_init(struct op *op, const struct workload *work, const uint8_t *source, uint8_t *sink);
op_vary_fn op_vary;
bool op_write_results_match(const struct op *op, bool verify, struct rpcdp_xdr *xdr);

/* Checks lengths and, if the workload verifies, every byte. */
static inline bool op_results_match(const struct op *op, const struct workload *work,
				    struct rpcdp_result *result)
{
	const void *data;
	uint32_t length;

	if (work->op == RPCDP_TEST_NULL)
		return true;
	if (work->op == RPCDP_TEST_WRITE)
		return op_write_results_match(op, work->verify, &result->xdr);
	data = rpcdp_result_get_direct(result, &length);
	return data != NULL && length == op->size && result->xdr.left == 0 &&
	       (!work->verify || memcmp(data, op->args[1].data, length) == 0);
}

#endif
