/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_NFS4_SHAPES_H
#define RPCDP_MSG_NFS4_SHAPES_H

/* The operations of NFS version 4's COMPOUND (RFC 7863 and 8276), as msg/shape.h describes XDR. */

#include <stdint.h>

enum nfs4_opcode {
	NFS4_GETATTR = 9,
	NFS4_LOOKUP = 15,
	NFS4_PUTFH = 22,
	NFS4_PUTROOTFH = 24,
};

struct nfs4_shapes {
	/* The second follows a status of NFS4_OK. Any other status ends the COMPOUND. */
	const char *arguments, *results;
};

/* NULL for an operation that is not known. */
const struct nfs4_shapes *nfs4_shapes_of(uint32_t opcode);

#endif
