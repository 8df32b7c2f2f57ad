/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/timer.h"

/* Joins two heaps. A timer's `previous` is its elder sibling or, for a first child, its parent. */
static struct timer *meld(struct timer *one, struct timer *other)
{
	struct timer *parent, *child;

	if (one == NULL || other == NULL)
		return one != NULL ? one : other;
	parent = other->due < one->due ? other : one;
	child = parent == one ? other : one;
	child->previous = parent;
	child->sibling = parent->child;
	if (child->sibling != NULL)
		child->sibling->previous = child;
	parent->child = child;
	return parent;
}

/* In pairs from the left, then all from the right: that keeps removal logarithmic. */
static struct timer *meld_siblings(struct timer *next)
{
	struct timer *pairs = NULL, *root = NULL;

	while (next != NULL) {
		struct timer *one = next, *other = one->sibling, *pair;

		next = other != NULL ? other->sibling : NULL;
		pair = meld(one, other);
		pair->sibling = pairs;
		pairs = pair;
	}
	for (; pairs != NULL; pairs = next) {
		next = pairs->sibling;
		root = meld(root, pairs);
	}
	return root;
}

void timer_stop(struct timer_heap *heap, struct timer *timer)
{
	if (!timer->running)
		return;
	timer->running = false;
	if (timer == heap->first) {
		heap->first = meld_siblings(timer->child);
		return;
	}
	if (timer->previous->child == timer)
		timer->previous->child = timer->sibling;
	else
		timer->previous->sibling = timer->sibling;
	if (timer->sibling != NULL)
		timer->sibling->previous = timer->previous;
	heap->first = meld(heap->first, meld_siblings(timer->child));
}

void timer_start(struct timer_heap *heap, struct timer *timer, uint64_t due)
{
	timer_stop(heap, timer);
	timer->due = due;
	timer->running = true;
	timer->child = NULL;
	heap->first = meld(heap->first, timer);
}
