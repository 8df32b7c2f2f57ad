/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_RECORD_QP_H
#define RPCDP_CORE_RECORD_QP_H

/* A plain TCP socket as a queue pair, on which each event is a record that begins with its length.
 */

#include "core/driver.h"

struct framing {
	/* The bytes that begin a record, and where among them its 32-bit length is. */
	uint32_t head_size, length_offset;
	/*
	 * They are a record mark (RFC 5531 section 11), which the queue pair puts on each Send and
	 * takes off each event. Otherwise they are the transport's own header: Sends and the lane
	 * are bare bytes of the stream, and a record that is too long comes as its header alone.
	 */
	bool is_mark;
};

extern const struct framing record_marking;
extern const struct driver record_driver;

/* Takes @fd, unless it fails for want of memory. */
struct qp *record_qp_create(int fd, const char *peer_name, const struct framing *framing,
			    uint32_t record_max);

/* How many of the bytes sent so far the peer's TCP has acknowledged. */
uint64_t record_qp_acknowledged(struct qp *qp);

/* Ends the link once what TCP has already acknowledged to the peer has been received. */
void record_qp_cut(struct qp *qp);

#endif
