/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_NFS_OP_H
#define RPCDP_GEN_NFS_OP_H

/* One NFS operation on the scratch file: making its calls, and checking their results. */

#include "gen/op.h"
#include "gen/scratch.h"
#include "gen/tally.h"

enum nfs_outcome {
	NFS_OP_MATCHED,
	NFS_OP_MISMATCHED,
	/* The cause has been counted. */
	NFS_OP_FAILED,
	/* The operation has another call to make. */
	NFS_OP_CONTINUES,
};

/* As op_init(). @index tells the operation from all others of the run. */
void nfs_op_init(struct op *op, const struct workload *work, const struct scratch_file *file,
		 uint64_t index, const uint8_t *source, uint8_t *sink);
op_vary_fn nfs_op_vary;
enum nfs_outcome nfs_op_judge(struct op *op, const struct workload *work,
			      const struct scratch_file *file, struct rpcdp_result *result,
			      struct tally *tally);

#endif
