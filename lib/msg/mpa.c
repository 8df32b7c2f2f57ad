/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/mpa.h"

#define KEY_SIZE 16
#define FLAGS_AT 16
#define REVISION_AT 17
#define PRIVATE_LENGTH_AT 18
#define ENHANCED_SIZE 4

enum { FLAG_MARKERS = 0x80, FLAG_CRC = 0x40, FLAG_REJECTED = 0x20, FLAG_ENHANCED = 0x10 };
/* RFC 6581 section 6: flag A stands above the IRD, and C and D above the ORD. */
enum { FLAG_PEER_TO_PEER = 0x8000, FLAG_READY_BY_WRITE = 0x8000, FLAG_READY_BY_READ = 0x4000 };

static const char *key_of(bool is_reply)
{
	return is_reply ? "MPA ID Rep Frame" : "MPA ID Req Frame";
}

size_t mpa_frame_size(const uint8_t *from, bool is_reply)
{
	uint16_t private_length = get_be16(from + PRIVATE_LENGTH_AT);

	if (memcmp(from, key_of(is_reply), KEY_SIZE) != 0 || private_length > MPA_PRIVATE_MAX)
		return 0;
	return MPA_FRAME_HEADER + private_length;
}

bool mpa_frame_parse(const uint8_t *from, bool is_reply, struct mpa_frame *frame)
{
	uint8_t flags = from[FLAGS_AT];
	uint16_t ird, ord;

	*frame = (struct mpa_frame){.is_reply = is_reply,
				    .markers = flags & FLAG_MARKERS,
				    .crc = flags & FLAG_CRC,
				    .rejected = is_reply && (flags & FLAG_REJECTED),
				    .revision = from[REVISION_AT],
				    .enhanced = from[REVISION_AT] >= 2 && (flags & FLAG_ENHANCED),
				    .ird = MPA_DEPTH_UNSPECIFIED,
				    .ord = MPA_DEPTH_UNSPECIFIED,
				    .private_data = from + MPA_FRAME_HEADER,
				    .private_length = get_be16(from + PRIVATE_LENGTH_AT)};
	if (!frame->enhanced)
		return true;
	if (frame->private_length < ENHANCED_SIZE)
		return frame->rejected;
	ird = get_be16(frame->private_data);
	ord = get_be16(frame->private_data + 2);
	frame->ird = ird & MPA_DEPTH_UNSPECIFIED;
	frame->ord = ord & MPA_DEPTH_UNSPECIFIED;
	frame->peer_to_peer = ird & FLAG_PEER_TO_PEER;
	frame->ready_by_write = frame->peer_to_peer && (ord & FLAG_READY_BY_WRITE);
	frame->ready_by_read = frame->peer_to_peer && (ord & FLAG_READY_BY_READ);
	frame->private_data += ENHANCED_SIZE;
	frame->private_length -= ENHANCED_SIZE;
	return true;
}

static unsigned int flag_if(bool condition, unsigned int flag)
{
	return condition ? flag : 0;
}

uint8_t *mpa_frame_put(uint8_t *to, const struct mpa_frame *frame)
{
	to = mempcpy(to, key_of(frame->is_reply), KEY_SIZE);
	*to++ = (uint8_t)(flag_if(frame->markers, FLAG_MARKERS) | flag_if(frame->crc, FLAG_CRC) |
			  flag_if(frame->rejected, FLAG_REJECTED) |
			  flag_if(frame->enhanced, FLAG_ENHANCED));
	*to++ = frame->revision;
	to = put_be16(to,
		      (uint16_t)(frame->private_length + (frame->enhanced ? ENHANCED_SIZE : 0)));
	if (frame->enhanced) {
		to = put_be16(to, frame->ird | flag_if(frame->peer_to_peer, FLAG_PEER_TO_PEER));
		to = put_be16(to, frame->ord | flag_if(frame->ready_by_write, FLAG_READY_BY_WRITE) |
					  flag_if(frame->ready_by_read, FLAG_READY_BY_READ));
	}
	return frame->private_length > 0 ? mempcpy(to, frame->private_data, frame->private_length)
					 : to;
}
