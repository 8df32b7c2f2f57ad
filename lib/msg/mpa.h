/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_MPA_H
#define RPCDP_MSG_MPA_H

/* MPA: the frames that start an iWARP stream (RFC 5044 section 7, RFC 6581), and FPDU sizes. */

#include "msg/words.h"

#define MPA_FRAME_HEADER 20
#define MPA_PRIVATE_MAX 512
#define MPA_FRAME_MAX (MPA_FRAME_HEADER + MPA_PRIVATE_MAX)
/* As an IRD or ORD: "do not negotiate". */
#define MPA_DEPTH_UNSPECIFIED 0x3fff

#define FPDU_LENGTH_SIZE 2
#define FPDU_CRC_SIZE 4

struct mpa_frame {
	bool is_reply;
	bool markers, crc, rejected;
	uint8_t revision;

	/* Revision 2 may carry the rest of these. */
	bool enhanced;
	uint16_t ird, ord;
	/* The initiator will first send an empty message: one of the kinds that are set. */
	bool peer_to_peer, ready_by_write, ready_by_read;

	const uint8_t *private_data;
	uint16_t private_length;
};

/* The size of the frame whose first MPA_FRAME_HEADER bytes these are; 0 if it is no such frame. */
size_t mpa_frame_size(const uint8_t *from, bool is_reply);
/* Reads a frame of that size. False if it is too short for what its flags say. */
bool mpa_frame_parse(const uint8_t *from, bool is_reply, struct mpa_frame *frame);
uint8_t *mpa_frame_put(uint8_t *to, const struct mpa_frame *frame);

/* What follows a ULPDU: padding to a word, and the CRC, which is there even when it is unused. */
static inline uint32_t fpdu_trailer_size(uint32_t ulpdu_length)
{
	return -(FPDU_LENGTH_SIZE + ulpdu_length) % 4 + FPDU_CRC_SIZE;
}

static inline uint32_t fpdu_size(uint32_t ulpdu_length)
{
	return FPDU_LENGTH_SIZE + ulpdu_length + fpdu_trailer_size(ulpdu_length);
}

/* RFC 5044 section 4.5: the largest ULPDU whose FPDU fits a TCP segment. */
static inline uint32_t mpa_largest_ulpdu(uint32_t segment_size)
{
	return segment_size - segment_size % 4 - FPDU_LENGTH_SIZE - FPDU_CRC_SIZE;
}

#endif
