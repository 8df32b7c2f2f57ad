/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_TALLY_H
#define RPCDP_GEN_TALLY_H

/* What a run has counted, and its report. */

#include "gen/histogram.h"
#include "gen/nfs_cause.h"
#include "gen/workload.h"

struct tally {
	uint64_t sent, unsent, completed, mismatches, bytes;
	uint64_t errors[RPCDP_STATUS_COUNT];
	/* From the first operation to the end of the last. */
	uint64_t start, end;
	struct histogram latency;
	uint64_t nfs_errors[NFS_CAUSE_COUNT];
	/* Streams by their mode, and why one of them is on TCP. */
	unsigned int modes[RPCDP_SMC_RDMA + 1];
	const char *fallback_reason;
};

uint64_t tally_errors(const struct tally *tally);
void tally_merge(struct tally *into, const struct tally *from);

/* The result on standard output, and the causes of errors on standard error. */
void tally_report(const struct tally *tally, const struct workload *work);

#endif
