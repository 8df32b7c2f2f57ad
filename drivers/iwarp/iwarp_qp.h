/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_IWARP_IWARP_QP_H
#define RPCDP_IWARP_IWARP_QP_H

#include <isa-l/crc.h>

#include "core/soft_qp.h"
#include "core/stream.h"
#include "msg/ddp.h"
#include "msg/mpa.h"

/* The Reads that a peer may have outstanding. Each costs only a queue entry. */
#define IWARP_READS_IN_MAX 128
#define CRC_START UINT32_MAX

/* A tagged segment goes straight to its place, however many receives that takes. */
struct placement {
	bool active;
	struct ddp_segment segment;
	uint32_t placed, crc;
};

struct iwarp_qp {
	struct soft_qp soft;
	struct stream stream;
	bool uses_crc;

	bool heard_from_peer;
	struct timer nudge;
	uint64_t nudge_delay;
	uint32_t largest_ulpdu, receive_size;
	/* When to ask TCP for its segment size again, which grows with the peer's window. */
	uint64_t segment_size_due;
	uint32_t sent_sequence[DDP_QUEUES], received_sequence[DDP_QUEUES];

	struct placement placement;
	/* A Send of several segments gathers in this block. */
	uint8_t *message;
	uint32_t message_length;
	bool message_lent;
};

static inline struct iwarp_qp *iwarp_of(struct qp *qp)
{
	return OWNER_OF(qp, struct iwarp_qp, soft.qp);
}

static inline uint32_t iwarp_crc(const struct iwarp_qp *iwarp, uint32_t crc, const uint8_t *bytes,
				 size_t length)
{
	return iwarp->uses_crc ? crc32_iscsi((uint8_t *)bytes, (int)length, crc) : crc;
}

/* The CRC field, which as in iSCSI has its lowest byte first. Unused, it comes out as 0. */
static inline uint32_t iwarp_crc_field(uint32_t crc)
{
	return htole32(~crc);
}

/* iwarp_qp.c. NULL without memory. */
struct iwarp_qp *iwarp_qp_create(int fd, const char *peer_name, uint32_t receive_size);

/* transmit.c */
bool iwarp_extend_lane(struct qp *qp, uint32_t length);
void iwarp_flush(struct qp *qp);
/* Tells the peer why the stream ends, and breaks the link. */
void iwarp_terminate(struct iwarp_qp *iwarp, enum terminate_cause cause,
		     const struct ddp_segment *culprit, const uint8_t *read_request);

/* receive.c */
unsigned int iwarp_receive(struct iwarp_qp *iwarp, struct qp_event *events, unsigned int room);
void iwarp_drop_message(struct iwarp_qp *iwarp);

#endif
