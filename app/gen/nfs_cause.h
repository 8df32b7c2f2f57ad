/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_NFS_CAUSE_H
#define RPCDP_GEN_NFS_CAUSE_H

/* Why an NFS operation failed although its call was answered. */

#include <rpcdp/base.h>

/* The rest stand for one error status each. */
enum { NFS_SHORT_READ, NFS_SHORT_WRITE, NFS_UNKNOWN_STATUS, NFS_CAUSE_COUNT = 31 };

unsigned int nfs_cause_of(uint32_t status);
/* A stable name, such as "nfs3err_stale". */
const char *nfs_cause_name(unsigned int cause);
const char *nfs_cause_text(unsigned int cause);

#endif
