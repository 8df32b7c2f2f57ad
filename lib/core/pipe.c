/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/pipe.h"

#include <rte_ring.h>

#define RING_SLOTS 1024
#define BURST 64
#define RETRY_NS (20 * RPCDP_NS_PER_US)

struct pipe {
	struct rte_ring *ring;
	struct loop *from, *to;

	/* The sender's: mail that is not in the ring yet, linked oldest first. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct mail *first, **end;
	bool full;
	struct job flush;
	struct timer retry;

	/* The receiver's. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct poller poller;

	/* Whoever clears `dozing` posts `wake`. */
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_bool dozing;
	struct mail wake;
};

static unsigned int receive(struct poller *poller)
{
	struct pipe *pipe = OWNER_OF(poller, struct pipe, poller);
	void *burst[BURST];
	unsigned int count = rte_ring_sc_dequeue_burst(pipe->ring, burst, BURST, NULL);

	for (unsigned int i = 0; i < count; i++) {
		struct mail *mail = burst[i];

		mail->deliver(mail);
	}
	return count;
}

static bool arm(struct poller *poller)
{
	struct pipe *pipe = OWNER_OF(poller, struct pipe, poller);

	atomic_store(&pipe->dozing, true);
	atomic_thread_fence(memory_order_seq_cst); /* twin in flush() */
	/* If the sender has cleared the flag, its mail will heat us, and until then we stay cold.
	 */
	return rte_ring_empty(pipe->ring) || !atomic_exchange(&pipe->dozing, false);
}

static void wake(struct mail *mail)
{
	struct pipe *pipe = OWNER_OF(mail, struct pipe, wake);

	loop_heat(pipe->to, &pipe->poller);
}

static void flush(struct job *job)
{
	struct pipe *pipe = OWNER_OF(job, struct pipe, flush);
	unsigned int room = rte_ring_free_count(pipe->ring);

	while (pipe->first != NULL && room > 0) {
		void *burst[BURST];
		unsigned int count = 0;

		for (; pipe->first != NULL && count < BURST && count < room; count++) {
			burst[count] = pipe->first;
			pipe->first = pipe->first->next;
		}
		room -= rte_ring_sp_enqueue_burst(pipe->ring, burst, count, NULL);
	}
	pipe->full = pipe->first != NULL;
	if (pipe->full)
		timer_start(&pipe->from->timers, &pipe->retry, pipe->from->now + RETRY_NS);
	else
		pipe->end = &pipe->first;
	atomic_thread_fence(memory_order_seq_cst); /* twin in arm() */
	if (atomic_load(&pipe->dozing) && atomic_exchange(&pipe->dozing, false))
		loop_post(pipe->to, &pipe->wake);
}

static void retry(struct timer *timer)
{
	flush(&OWNER_OF(timer, struct pipe, retry)->flush);
}

static struct pipe *pipe_create(struct loop *from, struct loop *to)
{
	size_t size = sizeof(struct pipe) + (size_t)rte_ring_get_memsize(RING_SLOTS);
	struct pipe *pipe = aligned_alloc(RTE_CACHE_LINE_SIZE, size);

	if (pipe == NULL)
		return NULL;
	*pipe = (struct pipe){
		.ring = (struct rte_ring *)(pipe + 1),
		.from = from,
		.to = to,
		.end = &pipe->first,
		.flush.run = flush,
		.retry.fire = retry,
		.poller = {.poll = receive, .arm = arm},
		.dozing = true,
		.wake.deliver = wake,
	};
	rte_ring_init(pipe->ring, "rpcdp-pipe", RING_SLOTS, RING_F_SP_ENQ | RING_F_SC_DEQ);
	return pipe;
}

bool pipe_send(struct rpcdp_worker *from, struct rpcdp_worker *to, struct mail *mail)
{
	struct pipe *pipe = from->pipes[to->index];

	if (unlikely(pipe == NULL)) {
		pipe = from->pipes[to->index] = pipe_create(&from->loop, &to->loop);
		if (pipe == NULL) {
			loop_post(&to->loop, mail);
			return true;
		}
	}
	mail->next = NULL;
	*pipe->end = mail;
	pipe->end = &mail->next;
	loop_defer(pipe->from, &pipe->flush);
	return !pipe->full;
}

void pipe_destroy(struct pipe *pipe)
{
	free(pipe);
}
