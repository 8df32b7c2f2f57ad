/* SPDX-License-Identifier: BSD-3-Clause */

/* Bytes into and out of a connection's two rings, which RDMA and shared memory have alike. */

#include "core/copy.h"
#include "transport/smc/socket.h"

#define CORK_NS (200 * RPCDP_NS_PER_MS)

static void push_at_end_of_turn(struct job *job)
{
	struct rpcdp_smc *socket = OWNER_OF(job, struct rpcdp_smc, push_job);

	if (socket->mode > RPCDP_SMC_TCP)
		socket->path->push(socket);
}

void rings_push_soon(struct rpcdp_smc *socket)
{
	struct loop *loop = &socket->worker->loop;

	if (likely(loop->in_turn))
		loop_defer(loop, &socket->push_job);
	else
		push_at_end_of_turn(&socket->push_job);
}

void rings_uncork(struct rpcdp_smc *socket)
{
	socket->flow.uncorked = socket->flow.written;
	rings_push_soon(socket);
}

static void cork_ran_out(struct timer *timer)
{
	rings_uncork(OWNER_OF(timer, struct rpcdp_smc, cork_timer));
}

void rings_init(struct rpcdp_smc *socket)
{
	socket->push_job.run = push_at_end_of_turn;
	socket->cork_timer.fire = cork_ran_out;
	socket->flow.out_shift = CLC_SHIFT_MIN;
}

static __rte_noinline void take_ending(struct rpcdp_smc *socket, uint64_t arrived_before)
{
	struct flow *flow = &socket->flow;

	if (flow->peer_state & FLOW_ABORTED)
		socket_fail(socket, -ECONNRESET, "the peer reset the connection");
	/* As on TCP, bytes that nobody will read are answered by a reset. */
	if (socket->closed && flow->arrived > arrived_before)
		flow->state |= FLOW_ABORTED;
}

bool rings_take_report(struct rpcdp_smc *socket, const struct flow_report *report)
{
	struct flow *flow = &socket->flow;
	uint64_t arrived = flow->arrived, urgent = flow->urgent_in;

	if (unlikely(!flow_take(flow, report))) {
		gauge_add(&socket->worker->counters.smc_bad_cursors, 1);
		socket_fail(socket, -EPROTO, "the peer's cursor is out of range");
		return false;
	}
	if (unlikely(flow->urgent_in != urgent)) {
		socket->urgent_byte = socket->in[(flow->urgent_in - 1) % flow_in_size(flow)];
		flow_consume(flow, 0);
	}
	if (unlikely(flow->peer_state != 0 || socket->closed))
		take_ending(socket, arrived);
	return true;
}

static __rte_always_inline void fill(struct rpcdp_smc *socket, uint8_t *to, const uint8_t *from,
				     size_t length)
{
	if (length >= CROSSING_WRITE_MIN && socket->mode == RPCDP_SMC_SHM)
		crossing_write(&socket->crossing, to, from, length);
	else
		copy_bytes(to, from, length);
}

/* Between @ring, from @position on, and the next @length bytes of @transfer. Inwards with a
 * @writer. */
static __rte_always_inline void move(uint8_t *ring, uint32_t size, uint64_t position,
				     struct transfer *transfer, size_t length,
				     struct rpcdp_smc *writer)
{
	const struct iovec *piece = transfer->pieces;
	size_t skipped = transfer->done;

	transfer->done += length;
	while (length > 0) {
		size_t offset = position & (size - 1), step;
		uint8_t *own;

		while (skipped >= piece->iov_len)
			skipped -= piece++->iov_len;
		step = RTE_MIN(RTE_MIN(length, piece->iov_len - skipped), size - offset);
		own = (uint8_t *)piece->iov_base + skipped;
		if (writer != NULL)
			fill(writer, ring + offset, own, step);
		else
			copy_bytes(own, ring + offset, step);
		skipped += step;
		position += step;
		length -= step;
	}
}

static __rte_noinline int refuse_send(struct rpcdp_smc *socket, const struct transfer *transfer)
{
	struct flow *flow = &socket->flow;

	if (socket->error.code != 0)
		return socket->error.code;
	if (flow->state != 0 || (flow->peer_state & FLOW_ENDED))
		return -EPIPE;
	if (transfer->length == 0)
		return 0;
	flow->flags |= (flow_room(flow) == 0 ? FLOW_WRITER_BLOCKED : 0) |
		       ((transfer->flags & MSG_OOB) ? FLOW_URGENT_PENDING : 0);
	rings_uncork(socket);
	return -EAGAIN;
}

static __rte_noinline void hold_back(struct rpcdp_smc *socket, const struct transfer *transfer)
{
	struct flow *flow = &socket->flow;

	if (transfer->flags & MSG_OOB) {
		if (transfer->done == transfer->length) {
			flow->urgent_out = flow->written;
			flow->flags &= ~FLOW_URGENT_PENDING;
		}
		rings_uncork(socket);
	} else if (flow->written - flow->uncorked >=
		   RTE_MIN(CORK_BYTES_MAX, flow_out_size(flow) / 2U)) {
		rings_uncork(socket);
	} else if (!socket->cork_timer.running) {
		socket_start_timer(socket, &socket->cork_timer, CORK_NS);
	}
}

int rings_send(struct rpcdp_smc *socket, struct transfer *transfer)
{
	struct flow *flow = &socket->flow;
	size_t length = RTE_MIN(RTE_MIN(transfer->length - transfer->done, (size_t)flow_room(flow)),
				CORK_BYTES_MAX);

	/* Reports have room for one urgent byte at a time. */
	if (unlikely(length == 0 || flow->state != 0 || (flow->peer_state & FLOW_ENDED) ||
		     ((transfer->flags & MSG_OOB) && flow->urgent_out > flow->peer_consumed)))
		return refuse_send(socket, transfer);
	move(socket->out, flow_out_size(flow), flow->written, transfer, length, socket);
	flow->written += length;
	gauge_add(&socket->worker->counters.smc_bytes_sent, length);
	if (unlikely(socket->corked || (transfer->flags & (MSG_MORE | MSG_OOB)))) {
		hold_back(socket, transfer);
		return (int)length;
	}
	flow->uncorked = flow->written;
	/* The peer can start on this much while we go on. */
	if (flow->written - flow->announced >= CORK_BYTES_MAX / 2)
		socket->path->push(socket);
	else
		rings_push_soon(socket);
	return (int)length;
}

static bool has_ended_in_order(const struct flow *flow)
{
	return flow->peer_state & (FLOW_DONE_WRITING | FLOW_CLOSED);
}

static __rte_noinline int explain_empty(const struct rpcdp_smc *socket)
{
	const struct flow *flow = &socket->flow;

	/* An urgent byte that borrowed ones keep from being passed. */
	if (flow->read < flow->arrived)
		return -EAGAIN;
	if (has_ended_in_order(flow) && socket->error.code != -EPROTO)
		return 0;
	if (socket->error.code != 0)
		return socket->error.code;
	return socket->reading_shut ? 0 : -EAGAIN;
}

static inline void consume(struct rpcdp_smc *socket, uint32_t length)
{
	flow_consume(&socket->flow, length);
	gauge_add(&socket->worker->counters.smc_bytes_received, length);
	if (flow_has_news(&socket->flow))
		socket->path->push(socket);
}

int rings_receive(struct rpcdp_smc *socket, struct transfer *transfer)
{
	struct flow *flow = &socket->flow;
	uint32_t length =
		(uint32_t)RTE_MIN(transfer->length - transfer->done, (size_t)flow_readable(flow));

	if (unlikely(flow->consumed != flow->read))
		return -EBUSY;
	/* Not even MSG_WAITALL goes past the mark. */
	if (unlikely(transfer->length == 0 || (transfer->done > 0 && flow_is_at_mark(flow))))
		return 0;
	if (length == 0)
		return explain_empty(socket);
	move(socket->in, flow_in_size(flow), flow->read, transfer, length, NULL);
	if (likely(!(transfer->flags & MSG_PEEK))) {
		flow->read += length;
		consume(socket, length);
	} else if (transfer->done < transfer->length && flow->consumed > flow->reported) {
		/* The rest may be waiting for room that the peer has not heard of. */
		flow->update_forced = true;
		rings_push_soon(socket);
	}
	return (int)length;
}

int rings_receive_urgent(struct rpcdp_smc *socket, struct transfer *transfer)
{
	struct flow *flow = &socket->flow;

	if (flow->urgency == URGENT_PENDING && !flow->urgent_inline)
		return -EAGAIN;
	if (flow->urgent_inline || !flow_has_urgent_byte(flow))
		return -EINVAL;
	move(&socket->urgent_byte, 1, 0, transfer, RTE_MIN(transfer->length, (size_t)1), NULL);
	if (!(transfer->flags & MSG_PEEK))
		flow->urgency = URGENT_READ;
	return (int)transfer->done;
}

int rings_borrow(struct rpcdp_smc *socket, const void **data, size_t most)
{
	struct flow *flow = &socket->flow;
	uint32_t offset = flow->read & (flow_in_size(flow) - 1);
	uint32_t length = (uint32_t)RTE_MIN(
		(size_t)RTE_MIN(flow_readable(flow), flow_in_size(flow) - offset), most);

	if (length == 0)
		return explain_empty(socket);
	*data = socket->in + offset;
	flow->read += length;
	return (int)length;
}

int rings_release(struct rpcdp_smc *socket, size_t length, bool rewinds)
{
	struct flow *flow = &socket->flow;

	if (length > flow->read - flow->consumed)
		return -EINVAL;
	if (rewinds)
		flow->read = flow->consumed + length;
	consume(socket, (uint32_t)length);
	return 0;
}

int rings_events(const struct rpcdp_smc *socket)
{
	const struct flow *flow = &socket->flow;
	bool broken = socket->error.code != 0;
	bool reading_over = broken || socket->reading_shut || has_ended_in_order(flow);
	bool writing_over = broken || flow->state != 0;

	return (flow_readable(flow) > 0 || reading_over ? POLLIN : 0) |
	       (reading_over ? POLLRDHUP : 0) |
	       (flow_room(flow) > 0 || writing_over || (flow->peer_state & FLOW_ENDED) ? POLLOUT
										       : 0) |
	       (flow_has_urgent_byte(flow) ? POLLPRI : 0) |
	       (reading_over && writing_over ? POLLHUP : 0);
}

void rings_close(struct rpcdp_smc *socket, bool resets)
{
	struct flow *flow = &socket->flow;

	flow->state |= resets || flow->read < flow->arrived ? FLOW_ABORTED : FLOW_CLOSED;
	flow->uncorked = flow->written;
	socket->path->push(socket);
}
