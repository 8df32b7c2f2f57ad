/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RDS_OUTBOX_H
#define RPCDP_RDS_OUTBOX_H

/*
 * The datagrams for one node that it has not acknowledged, packed in order into pages. Adding one
 * is a copy, and an acknowledgement frees whole pages, so neither looks at any other datagram.
 */

#include "core/pool.h"
#include "msg/rds.h"

/* After it come its records: each a `struct rds_datagram` and its bytes. */
struct outbox_page {
	struct outbox_page *next;
	uint8_t *end, *limit;
	uint64_t last_sequence;
	struct buffer *buffer;
};

struct outbox {
	struct outbox_page *first, *last;
	/* The next to transmit, and its page; NULL when all have gone. */
	struct rds_datagram *unsent;
	struct outbox_page *unsent_page;
	uint64_t next_sequence, acknowledged;
	/* The size of its pages, which is also added to *total_bytes. */
	size_t bytes, *total_bytes;
	struct pool *pool;
};

static inline size_t outbox_span(size_t length)
{
	return sizeof(struct rds_datagram) + RTE_ALIGN_CEIL(length, sizeof(uint64_t));
}

static inline uint8_t *datagram_bytes(struct rds_datagram *datagram)
{
	return (uint8_t *)(datagram + 1);
}

static inline bool outbox_is_empty(const struct outbox *outbox)
{
	return outbox->last == NULL || outbox->last->last_sequence <= outbox->acknowledged;
}

static inline bool outbox_fits(const struct outbox *outbox, size_t length)
{
	return outbox->last != NULL &&
	       outbox_span(length) <= (size_t)(outbox->last->limit - outbox->last->end);
}

/* Adds a page that fits @length. False without memory. */
bool outbox_grow(struct outbox *outbox, size_t length);

/* Numbers a datagram that fits. Fill in its bytes; then transmit it, or call outbox_keep_unsent().
 */
static inline struct rds_datagram *outbox_add(struct outbox *outbox, uint16_t source_port,
					      uint16_t port, uint32_t length)
{
	struct outbox_page *page = outbox->last;
	struct rds_datagram *datagram = (void *)page->end;

	page->end += outbox_span(length);
	page->last_sequence = outbox->next_sequence++;
	*datagram = (struct rds_datagram){page->last_sequence, length, source_port, port, {0}};
	return datagram;
}

static inline void outbox_keep_unsent(struct outbox *outbox, struct rds_datagram *latest)
{
	if (outbox->unsent == NULL) {
		outbox->unsent = latest;
		outbox->unsent_page = outbox->last;
	}
}

/* `unsent` has gone. */
void outbox_advance(struct outbox *outbox);

/* Makes `unsent` the first that comes after @sequence and is not acknowledged. */
void outbox_seek(struct outbox *outbox, uint64_t sequence);

/* Frees the pages that `acknowledged` covers. A small last one stays, emptied. */
void outbox_settle(struct outbox *outbox);

typedef bool outbox_visit_fn(struct rds_datagram *datagram, void *context);

/* Removes those for which @unwanted is true, and returns their number. It may change extensions. */
unsigned int outbox_discard(struct outbox *outbox, outbox_visit_fn *unwanted, void *context);

/* Visits each in order, while @visit is true. */
void outbox_each(const struct outbox *outbox, outbox_visit_fn *visit, void *context);

/* Frees every page. */
void outbox_clear(struct outbox *outbox);

#endif
