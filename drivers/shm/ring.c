/* SPDX-License-Identifier: BSD-3-Clause */
#include "shm/ring.h"

#include <sys/mman.h>

#define LAP_MIN (4 * KIB)
#define LAP_MAX (256 * KIB)
#define LONG_LAPS_MAX 4
/* A lap is this many times what is in flight, so that the reader's position is seldom fetched. */
#define LAP_SLACK 8
/* The processor streams a longer frame better by itself. */
#define PREFETCH_MAX (2 * KIB)

/* Over all rings. */
static atomic_uint long_laps;

void ring_writer_init(struct ring_writer *writer, uint8_t *base, const _Atomic uint64_t *consumed)
{
	*writer = (struct ring_writer){.base = base, .lap = LAP_MIN, .consumed = consumed};
}

static void lengthen_lap(struct ring_writer *writer, size_t wanted)
{
	while (writer->lap < wanted && writer->lap < LAP_MAX)
		writer->lap *= 2;
}

void ring_ask_for_long_lap(struct ring_writer *writer)
{
	unsigned int taken = atomic_load_explicit(&long_laps, memory_order_relaxed);

	if (writer->lap != RING_SIZE && taken < LONG_LAPS_MAX &&
	    atomic_compare_exchange_strong(&long_laps, &taken, taken + 1))
		writer->lap = RING_SIZE;
}

void ring_reset_lap(struct ring_writer *writer)
{
	if (writer->lap == RING_SIZE)
		atomic_fetch_sub(&long_laps, 1);
	writer->lap = LAP_MIN;
	writer->room = 0;
}

static void wrap(struct ring_writer *writer)
{
	atomic_store_explicit(ring_word(writer->base), 0, memory_order_relaxed);
	/* Publishes that zero to the acquire in ring_peek(). */
	atomic_store_explicit(ring_word(ring_open_frame(writer)), FRAME_WRAP, memory_order_release);
	writer->position += RING_SIZE - writer->position % RING_SIZE;
}

enum ring_status ring_make_room(struct ring_writer *writer, size_t length)
{
	/* Pairs with the release in publish_consumed(): the reader is done with what lies before.
	 */
	uint64_t consumed = atomic_load_explicit(writer->consumed, memory_order_acquire);
	size_t offset = writer->position % RING_SIZE, unread = consumed % RING_SIZE, limit = unread;
	/* The last line is for the zero after the frame. */
	size_t needed = RTE_ALIGN_CEIL(length, RING_LINE) + RING_LINE;

	if (writer->position - consumed > RING_SIZE || consumed % RING_LINE != 0)
		return RING_CORRUPT;
	if (consumed / RING_SIZE == writer->position / RING_SIZE) {
		lengthen_lap(writer, LAP_SLACK * (offset - unread + needed));
		if (offset + needed <= writer->lap) {
			limit = writer->lap;
		} else if (needed <= unread) {
			wrap(writer);
			offset = 0;
			limit = RTE_MIN(unread, (size_t)writer->lap);
		} else {
			return RING_NOT_YET;
		}
	}
	if (offset + needed > limit) {
		lengthen_lap(writer, 2 * (size_t)writer->lap);
		return RING_NOT_YET;
	}
	writer->room = (uint32_t)(limit - RING_LINE - offset);
	return RING_READY;
}

void ring_trim(struct ring_writer *writer)
{
	if (atomic_load(writer->consumed) != writer->position)
		return;
	/* A hole reads as zeros, which is what the reader expects to find. */
	madvise(writer->base, RING_SIZE, MADV_REMOVE);
	ring_reset_lap(writer);
}

enum ring_status ring_begin_frame(struct ring_reader *reader, uint32_t length)
{
	size_t offset = reader->position % RING_SIZE;

	if (length == FRAME_WRAP && offset != 0) {
		reader->position += RING_SIZE - offset;
		offset = 0;
		length = ring_peek(reader);
		if (length == 0)
			return RING_NOT_YET;
	}
	if (length <= FRAME_HEAD || length % 4 != 0 || length > RING_SIZE - RING_LINE - offset)
		return RING_CORRUPT;
	reader->next = reader->base + offset + FRAME_HEAD;
	reader->end = reader->base + offset + length;
	for (size_t at = RING_LINE; length <= PREFETCH_MAX && at < length; at += RING_LINE)
		rte_prefetch0(reader->base + offset + at);
	return RING_READY;
}
