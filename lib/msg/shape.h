/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_SHAPE_H
#define RPCDP_MSG_SHAPE_H

/*
 * Stepping over XDR by a description of its shape, to find the items that are eligible for direct
 * placement. A shape is a string:
 *
 *   w h s      1, 2 and 4 words: an integer; a hyper or verifier; a state, session or device ID
 *   o          an opaque<> or a string
 *   E          the same, and eligible
 *   [X]        a counted array of X
 *   {X}        a linked list of X
 *   (0X|1Y|*Z) a union, whose arms start with their one-digit value; * is any other
 */

#include <rpcdp/xdr.h>

/* Zero `bytes` before the walk. A shape has at most one. */
struct eligible_item {
	const uint8_t *bytes;
	uint32_t length;
};

/* What does not fit the shape sets `xdr->failed`. */
void shape_walk(struct rpcdp_xdr *xdr, const char *shape, struct eligible_item *item);

#endif
