/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_NFS_H
#define RPCDP_MSG_NFS_H

/* Where the items of RFC 8267 lie in NFS's arguments and results. */

#include <rpcdp/nfs.h>

/* Write chunks that one reply can fill. RFC 8267 section 6.4.2 asks a server for one. */
#define NFS_CHUNKS_MAX 64
#define NFS_PARTS_MAX (2 * NFS_CHUNKS_MAX + 1)

struct nfs_procedure {
	uint32_t version, number;
};

/*
 * Cuts the bytes from @start to the end of @results around the first @chunks eligible items, into
 * ENCODED and DIRECT parts in turn, and returns their number. If the results cannot be parsed that
 * far, all of it is one part, and *@understood is false.
 */
unsigned int nfs_split_results(struct nfs_procedure procedure, const uint8_t *start,
			       struct rpcdp_xdr results, uint32_t chunks,
			       struct rpcdp_part parts[NFS_PARTS_MAX], bool *understood);

/* Whether @results deny access to the export itself, as Linux does to an unreserved port. */
bool nfs_denies_export(struct nfs_procedure procedure, struct rpcdp_xdr results);

#endif
