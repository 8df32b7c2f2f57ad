/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_SCRATCH_H
#define RPCDP_GEN_SCRATCH_H

/* The process's one file on the NFS server: the only one that the NFS operations touch. */

#include <stdatomic.h>

#include "gen/nfs3.h"
#include "gen/workload.h"

struct scratch_file {
	struct nfs3_handle handle;
	uint64_t fileid, size;
};

/*
 * Mounts the export and creates the file, which holds @source unless the workload writes.
 * Returns NULL, having said why, on failure or once @interrupted is set.
 */
const struct scratch_file *scratch_create(const struct workload *work, const uint8_t *source,
					  const atomic_bool *interrupted);

/*
 * Undoes as much as scratch_create() did; exit() does so too.
 * Returns false, having named the file, if it may be left.
 */
bool scratch_remove(void);

#endif
