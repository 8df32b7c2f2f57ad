/* SPDX-License-Identifier: BSD-3-Clause */

/* The frames that start an iWARP stream. */

#include "msg/mpa.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int is_reply = 0; is_reply < 2 && size >= MPA_FRAME_HEADER; is_reply++) {
		size_t frame_size = mpa_frame_size(data, is_reply);
		uint8_t again[MPA_FRAME_MAX];
		struct mpa_frame frame;

		if (frame_size == 0 || frame_size > size ||
		    !mpa_frame_parse(data, is_reply, &frame))
			continue;
		REQUIRE(frame.private_data + frame.private_length == data + frame_size);
		REQUIRE(frame.rejected || mpa_frame_put(again, &frame) == again + frame_size);
	}
	return 0;
}
