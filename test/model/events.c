/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue behind every channel: asynchronous, completion and connection events. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "parts.h"

int model_events_open(struct event_queue *queue)
{
	STAILQ_INIT(&queue->events);
	queue->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return queue->fd;
}

void model_events_close(struct event_queue *queue)
{
	model_events_drop(queue, NULL);
	close(queue->fd);
}

void model_events_add(struct event_queue *queue, struct event *event, void *subject, int type)
{
	event->subject = subject;
	event->type = type;
	STAILQ_INSERT_TAIL(&queue->events, event, in_queue);
	/* For each event, so that each is an edge. */
	eventfd_write(queue->fd, 1);
}

void model_events_raise(struct event_queue *queue, void *subject, int type)
{
	model_events_add(queue, model_alloc(sizeof(struct event)), subject, type);
}

struct event *model_events_take(struct event_queue *queue, const void *subject)
{
	struct event *event;
	eventfd_t count;

	STAILQ_FOREACH(event, &queue->events, in_queue)
		if (subject == NULL || event->subject == subject)
			break;
	if (event == NULL)
		return NULL;
	STAILQ_REMOVE(&queue->events, event, event, in_queue);
	if (STAILQ_EMPTY(&queue->events))
		eventfd_read(queue->fd, &count);
	return event;
}

void model_events_drop(struct event_queue *queue, const void *subject)
{
	for (struct event *event; (event = model_events_take(queue, subject)) != NULL;)
		free(event);
}
