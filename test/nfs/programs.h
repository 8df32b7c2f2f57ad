/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_NFS_PROGRAMS_H
#define RPCDP_TEST_NFS_PROGRAMS_H

/* The programs of nfs-memory. Each change of state is a line on standard output. */

#include <rpcdp/rpcdp.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* How the server departs from the usual, for tests. The service's context. */
struct quirks {
	/* A byte is wrong in each READ's data, and in the size that each GETATTR gives. */
	bool corrupt;
	/* READ and WRITE move only half of their bytes. */
	bool halve;
	/* Results have none of their optional handles and attributes. */
	bool terse;
	/* Unless 0, this NFS procedure gets that status, or its connection is closed instead. */
	uint32_t failing_procedure, failing_status, hang_up_procedure;
};

/* nfs_program.c */
struct rpcdp_program nfs_program(void);
void put_handle(struct rpcdp_xdr_writer *results, uint64_t fileid);

/* mount_program.c */
struct rpcdp_program mount_program(void);
/* Version 2, which knows only that MOUNT is at @port. */
struct rpcdp_program portmap_program(uint16_t port);

#endif
