/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_WORKLOAD_H
#define RPCDP_GEN_WORKLOAD_H

/* What rpcdp-gen was asked to do. */

#include <rpcdp/rpcdp.h>

#include "common/cli.h"

#define NO_LIMIT UINT64_MAX

extern const struct cli_command gen_command;

/* The test service's operations have their procedure numbers, and these follow. */
enum { OP_PING = RPCDP_TEST_CALLBACK + 1, OP_NFS_GETATTR, OP_NFS_READ, OP_NFS_WRITE };
extern const char *const op_names[];

struct workload {
	const char *url;
	uint32_t op;
	uint32_t program, version;
	/* Each operation takes the next size in this range. */
	uint32_t size_min, size_max;
	uint32_t window, connections, idle_connections;
	uint64_t duration, warmup, linger, count, rate, timeout;
	bool verify, json, from_thread, reconnect, is_rds, is_stream;
	/* An RDS node has one worker, and further nodes need addresses that only shm can make up.
	 */
	bool has_one_worker;
	/* NULL for AUTH_NONE. */
	const struct rpcdp_credential *credential;
	/* For NFS. Without --mount, `mount_url` is NULL. */
	const char *export, *mount_url;
	const struct cli *cli;
};

/* Exits on a mistake. */
struct workload workload_from(const struct cli *cli);

static inline bool workload_is_nfs(const struct workload *work)
{
	return work->op >= OP_NFS_GETATTR;
}

/* How many writes of the largest size fit side by side in the scratch file. */
uint32_t workload_nfs_ranges(const struct workload *work);

#endif
