/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SHM_RING_H
#define RPCDP_SHM_RING_H

/*
 * One direction of a link: frames in a ring. A frame starts on a cache line with its length, and
 * where the next will start there is a zero. So a reader waits on the very line that the data comes
 * in, and a lone message costs no second miss for an index.
 *
 * Positions count bytes, and each lap starts at a multiple of RING_SIZE. A lap is only as long as
 * the traffic needs, which keeps a quiet link within one page and in the cache.
 *
 * The peer can write anywhere in here at any time. Each word is read once, and then checked.
 */

#include <string.h>

#include <rte_prefetch.h>

#include "core/copy.h"

#define RING_SIZE (4 * MIB)
#define RING_LINE 64
#define FRAME_HEAD sizeof(uint32_t)
/* In place of a length: the lap ends here. */
#define FRAME_WRAP UINT32_MAX

struct ring_writer {
	uint8_t *base;
	/* Of the frame that is being filled. */
	uint64_t position;
	uint32_t lap;
	/* What that frame is known to have room for, in whole lines. */
	uint32_t room;
	/* The reader's position, as it last published it. */
	const _Atomic uint64_t *consumed;
};

struct ring_reader {
	const uint8_t *base;
	/* Of the frame that is being read, or is awaited. */
	uint64_t position;
	/* What is left of that frame; equal if there is none. */
	const uint8_t *next, *end;
};

enum ring_status { RING_READY, RING_NOT_YET, RING_CORRUPT };

static inline _Atomic uint32_t *ring_word(const uint8_t *at)
{
	return (_Atomic uint32_t *)(void *)at;
}

static inline uint8_t *ring_open_frame(const struct ring_writer *writer)
{
	return writer->base + writer->position % RING_SIZE;
}

void ring_writer_init(struct ring_writer *writer, uint8_t *base, const _Atomic uint64_t *consumed);

/* Gives the open frame, which must be empty, `room` for @length bytes. It may move. */
enum ring_status ring_make_room(struct ring_writer *writer, size_t length);

/*
 * A stream of large messages runs twice as fast on a lap that outruns a core's own cache, since a
 * line that the reader's core has dropped is cheaper to write again. Only a few rings get one.
 */
void ring_ask_for_long_lap(struct ring_writer *writer);
/* Gives up a long lap, for the sake of others. */
void ring_reset_lap(struct ring_writer *writer);

/* Gives the pages back, if the reader has taken everything. The open frame must be empty. */
void ring_trim(struct ring_writer *writer);

/* Publishes the open frame, whose content is in place, and opens the next. */
static inline void ring_publish(struct ring_writer *writer, uint32_t length)
{
	uint8_t *frame = ring_open_frame(writer);
	uint32_t span = RTE_ALIGN_CEIL(length, RING_LINE);

	atomic_store_explicit(ring_word(frame + span), 0, memory_order_relaxed);

	/* Publishes the content, and that zero, to the acquire in ring_peek(). */
	atomic_store_explicit(ring_word(frame), length, memory_order_release);
	writer->position += span;
	writer->room -= span;
}

static inline uint32_t ring_peek(const struct ring_reader *reader)
{
	return atomic_load_explicit(ring_word(reader->base + reader->position % RING_SIZE),
				    memory_order_acquire);
}

/* Begins the frame whose length ring_peek() gave, which was not 0. */
enum ring_status ring_begin_frame(struct ring_reader *reader, uint32_t length);

static inline void ring_end_frame(struct ring_reader *reader)
{
	const uint8_t *frame = reader->base + reader->position % RING_SIZE;

	reader->position += RTE_ALIGN_CEIL((size_t)(reader->end - frame), RING_LINE);
}

#endif
