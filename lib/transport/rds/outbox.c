/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/rds/outbox.h"

/* With its buffer's own header, each is one block of the pool. */
#define SMALL_PAGE (16 * KIB - RTE_CACHE_LINE_SIZE)
#define LARGE_PAGE (POOL_BLOCK_MAX - RTE_CACHE_LINE_SIZE)
/* A page is for at least this many datagrams, or else for one. */
#define SMALL_PAGE_COUNT 16
#define LARGE_PAGE_COUNT 3

static uint8_t *records_of(struct outbox_page *page)
{
	return (uint8_t *)(page + 1);
}

static uint8_t *record_after(struct rds_datagram *datagram)
{
	return (uint8_t *)datagram + outbox_span(datagram->length);
}

static void free_page(struct outbox *outbox, struct outbox_page *page)
{
	outbox->bytes -= page->buffer->size;
	*outbox->total_bytes -= page->buffer->size;
	buffer_put(outbox->pool, page->buffer);
}

void outbox_clear(struct outbox *outbox)
{
	for (struct outbox_page *page = outbox->first, *next; page != NULL; page = next) {
		next = page->next;
		free_page(outbox, page);
	}
	outbox->first = outbox->last = NULL;
	outbox->unsent = NULL;
}

static size_t page_size(size_t length)
{
	size_t size = sizeof(struct outbox_page) + outbox_span(length);

	if (size <= SMALL_PAGE / SMALL_PAGE_COUNT)
		return SMALL_PAGE;
	return size <= LARGE_PAGE / LARGE_PAGE_COUNT ? LARGE_PAGE : size;
}

bool outbox_grow(struct outbox *outbox, size_t length)
{
	struct outbox_page *page;
	struct buffer *buffer;

	/* So no page but the last is ever without records. */
	if (outbox_is_empty(outbox))
		outbox_clear(outbox);
	buffer = buffer_get(outbox->pool, page_size(length));
	if (buffer == NULL)
		return false;
	page = (void *)buffer->data;
	*page = (struct outbox_page){
		.end = records_of(page), .limit = buffer->data + buffer->size, .buffer = buffer};
	*(outbox->last != NULL ? &outbox->last->next : &outbox->first) = page;
	outbox->last = page;
	outbox->bytes += buffer->size;
	*outbox->total_bytes += buffer->size;
	return true;
}

void outbox_advance(struct outbox *outbox)
{
	struct outbox_page *page = outbox->unsent_page;
	uint8_t *next = record_after(outbox->unsent);

	if (next == page->end) {
		outbox->unsent_page = page->next;
		next = page->next != NULL ? records_of(page->next) : NULL;
	}
	outbox->unsent = (void *)next;
}

void outbox_seek(struct outbox *outbox, uint64_t sequence)
{
	struct outbox_page *page = outbox->first;

	sequence = RTE_MAX(sequence, outbox->acknowledged);
	while (page != NULL && page->last_sequence <= sequence)
		page = page->next;
	outbox->unsent_page = page;
	outbox->unsent = page != NULL ? (void *)records_of(page) : NULL;
	while (outbox->unsent != NULL && outbox->unsent->sequence <= sequence)
		outbox_advance(outbox);
}

void outbox_settle(struct outbox *outbox)
{
	struct outbox_page *page;

	while ((page = outbox->first) != NULL && page->last_sequence <= outbox->acknowledged) {
		if (page == outbox->last && page->buffer->size <= LARGE_PAGE) {
			page->end = records_of(page);
			return;
		}
		outbox->first = page->next;
		free_page(outbox, page);
	}
	if (page == NULL)
		outbox->last = NULL;
}

static unsigned int compact(struct outbox_page *page, uint64_t acknowledged,
			    outbox_visit_fn *unwanted, void *context)
{
	uint8_t *to = records_of(page);
	unsigned int count = 0;

	for (uint8_t *from = to, *next; from < page->end; from = next) {
		struct rds_datagram *datagram = (void *)from;

		next = record_after(datagram);
		if (datagram->sequence <= acknowledged)
			continue;
		if (unwanted(datagram, context)) {
			count++;
			continue;
		}
		page->last_sequence = datagram->sequence;
		if (to != from)
			memmove(to, from, (size_t)(next - from));
		to += next - from;
	}
	page->end = to;
	return count;
}

unsigned int outbox_discard(struct outbox *outbox, outbox_visit_fn *unwanted, void *context)
{
	uint64_t unsent = outbox->unsent != NULL ? outbox->unsent->sequence : outbox->next_sequence;
	unsigned int count = 0;

	outbox->last = NULL;
	for (struct outbox_page **place = &outbox->first, *page; (page = *place) != NULL;) {
		count += compact(page, outbox->acknowledged, unwanted, context);
		if (page->end == records_of(page)) {
			*place = page->next;
			free_page(outbox, page);
		} else {
			outbox->last = page;
			place = &page->next;
		}
	}
	outbox_seek(outbox, unsent - 1);
	return count;
}

void outbox_each(const struct outbox *outbox, outbox_visit_fn *visit, void *context)
{
	struct outbox cursor = *outbox;

	for (outbox_seek(&cursor, 0); cursor.unsent != NULL && visit(cursor.unsent, context);)
		outbox_advance(&cursor);
}
