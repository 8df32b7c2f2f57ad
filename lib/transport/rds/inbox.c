/* SPDX-License-Identifier: BSD-3-Clause */

/* A socket's received datagrams: queueing them, the congestion that follows, and taking them. */

#include "core/copy.h"
#include "transport/rds/socket.h"

/* Up to here a datagram's bytes share a block with its `struct rds_held`. */
#define SHORT_MAX (8 * KIB - sizeof(struct rds_held))
/* Empty datagrams must congest a port too. */
#define CHARGE_MIN 32U
#define OFFERED_AT_ONCE 32
#define OFFERS_PER_TURN 8

struct copying {
	void *buffer;
	size_t size;
	struct rpcdp_rds_message *about;
	bool peeks;
};

struct lending {
	const struct rpcdp_rds_message **messages;
	unsigned int room;
};

static size_t block_size(const struct rds_held *held)
{
	return sizeof(*held) + (held->buffer == NULL ? held->message.length : 0);
}

static size_t memory_of(const struct rds_held *held)
{
	return rte_align64pow2(block_size(held)) + (held->buffer != NULL ? held->buffer->size : 0);
}

static void free_held(struct rds_held *held)
{
	size_t size = block_size(held);

	buffer_put(&held->worker->pool, held->buffer);
	pool_free(&held->worker->pool, held, size);
}

void inbox_update_congestion(struct rpcdp_rds *socket)
{
	bool congested = !socket->closed &&
			 (socket->congested ? socket->queued_bytes >= socket->receive_buffer / 2
					    : socket->queued_bytes > socket->receive_buffer);

	if (likely(congested == socket->congested))
		return;
	socket->congested = congested;
	node_set_congested(socket->node, socket->local.port, congested);
}

/* With no @buffer of the caller's, the bytes are yet to be written. NULL without memory. */
static struct rds_held *make_held(struct rpcdp_worker *worker,
				  const struct rpcdp_rds_message *message, struct buffer *buffer)
{
	const void *data = message->data;
	struct rds_held *held;

	if (buffer == NULL && message->length > SHORT_MAX) {
		buffer = buffer_get(&worker->pool, message->length);
		if (buffer == NULL)
			return NULL;
		data = buffer->data;
	}
	held = pool_alloc(&worker->pool, sizeof(*held) + (buffer == NULL ? message->length : 0));
	if (held == NULL) {
		buffer_put(&worker->pool, buffer);
		return NULL;
	}
	*held = (struct rds_held){*message, .references = 1, .worker = worker, .buffer = buffer};
	held->message.data = buffer != NULL ? data : held + 1;
	return held;
}

static void enqueue(struct rpcdp_rds *socket, struct rds_held *held, struct rds_peer *from)
{
	if (unlikely(socket->congested) && from != NULL) {
		held->overrunner = from;
		from->overrun += memory_of(held);
		socket->node->overrun += memory_of(held);
		peer_pace(from);
	}
	STAILQ_INSERT_TAIL(&socket->inbox, held, in_inbox);
	socket->queued_bytes += RTE_MAX(held->message.length, CHARGE_MIN);
	socket->queued_count++;
	inbox_update_congestion(socket);
	socket_stir(socket);
}

static struct rds_held *dequeue(struct rpcdp_rds *socket)
{
	struct rds_held *held = STAILQ_FIRST(&socket->inbox);

	STAILQ_REMOVE_HEAD(&socket->inbox, in_inbox);
	socket->queued_bytes -= RTE_MAX(held->message.length, CHARGE_MIN);
	socket->stalled &= --socket->queued_count > 0;
	if (unlikely(held->overrunner != NULL))
		node_forgive_overrun(socket->node, held->overrunner, memory_of(held));
	inbox_update_congestion(socket);
	return held;
}

uint8_t *inbox_add(struct rpcdp_rds *socket, const struct rpcdp_rds_address *from, uint32_t length)
{
	struct rds_held *held =
		make_held(socket->worker,
			  &(struct rpcdp_rds_message){.length = length, .address = *from}, NULL);

	if (held == NULL)
		return NULL;
	gauge_add(&socket->node->counters->rds_received, 1);
	enqueue(socket, held, NULL);
	return (uint8_t *)held->message.data;
}

static __rte_noinline bool keep(struct rpcdp_rds *socket, const struct rpcdp_rds_message *message,
				struct rds_peer *from, struct buffer *whole)
{
	struct rds_held *held = make_held(socket->worker, message, whole);

	if (held == NULL)
		return false;
	if (whole == NULL)
		copy_bytes((uint8_t *)held->message.data, message->data, message->length);
	enqueue(socket, held, from);
	return true;
}

static unsigned int hand_over(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			      unsigned int count)
{
	unsigned int taken;

	socket->stalled = true;
	taken = RTE_MIN(socket->events.receive(socket, messages, count, socket->events.context),
			count);
	socket->stalled &= taken < count;
	return taken;
}

unsigned int inbox_deliver(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			   unsigned int count, struct rds_peer *from, struct buffer *whole)
{
	struct counters *counters = socket->node->counters;
	unsigned int taken = 0;

	gauge_add(&counters->rds_received, count);
	if (unlikely(socket_has_notifications(socket)))
		notices_offer(socket);
	if (socket->events.receive != NULL && socket->queued_count == 0 && !socket->closed)
		taken = hand_over(socket, messages, count);
	if (unlikely(socket->closed)) {
		gauge_add(&counters->rds_dropped_closed_socket, count - taken);
		taken = count;
	}
	if (unlikely(whole != NULL) && taken == count)
		buffer_put(&socket->worker->pool, whole);
	while (taken < count && keep(socket, &messages[taken], from, whole))
		taken++;
	return taken;
}

static bool may_offer(const struct rpcdp_rds *socket)
{
	return socket->events.receive != NULL && socket->queued_count > 0 && !socket->stalled &&
	       !socket->closed;
}

void inbox_offer(struct rpcdp_rds *socket)
{
	for (unsigned int round = 0; round < OFFERS_PER_TURN && may_offer(socket); round++) {
		struct rpcdp_rds_message messages[OFFERED_AT_ONCE];
		const struct rds_held *held = STAILQ_FIRST(&socket->inbox);
		unsigned int count = 0;

		for (; held != NULL && count < OFFERED_AT_ONCE; held = STAILQ_NEXT(held, in_inbox))
			messages[count++] = held->message;
		socket->offering = true;
		count = hand_over(socket, messages, count);
		socket->offering = false;
		while (count-- > 0)
			free_held(dequeue(socket));
	}
	if (may_offer(socket))
		socket_stir(socket);
}

void inbox_clear(struct rpcdp_rds *socket)
{
	gauge_add(&socket->node->counters->rds_dropped_closed_socket, socket->queued_count);
	while (socket->queued_count > 0)
		free_held(dequeue(socket));
}

static int resume(struct rpcdp_rds *socket, void *arguments __rte_unused)
{
	socket->stalled = false;
	socket_stir(socket);
	return 0;
}

void rpcdp_rds_resume(struct rpcdp_rds *socket)
{
	rds_run(socket, resume, NULL, 0);
}

static int check_readable(struct rpcdp_rds *socket)
{
	socket->fd_owes_writable = false;
	if (socket->closed)
		return -EBADF;
	if (socket->offering)
		return -EDEADLK;
	if (socket->events.notify == NULL && socket_has_notifications(socket))
		return -ENOMSG;
	return socket->queued_count > 0 ? 0 : -EAGAIN;
}

/* A program that owns the worker, and only ever asks without waiting, must still get datagrams. */
static int take(struct rpcdp_rds *socket, rds_attempt_fn *attempt, void *arguments,
		uint64_t timeout_ns)
{
	const struct loop *loop = &socket->worker->loop;
	bool one_turn = timeout_ns == 0 && loop_is_mine(loop) && !loop->in_turn;
	int result = rds_run(socket, attempt, arguments, timeout_ns + one_turn);

	return one_turn && result == -ETIMEDOUT ? -EAGAIN : result;
}

static int lend(struct rpcdp_rds *socket, void *arguments)
{
	const struct lending *lending = arguments;
	int result = lending->room > 0 ? check_readable(socket) : -EINVAL;

	while (result >= 0 && (unsigned int)result < lending->room && socket->queued_count > 0)
		lending->messages[result++] = &dequeue(socket)->message;
	socket_update_fd(socket);
	return result;
}

int rpcdp_rds_receive_burst(struct rpcdp_rds *socket, const struct rpcdp_rds_message **messages,
			    unsigned int room, uint64_t timeout_ns)
{
	return take(socket, lend, &(struct lending){messages, room}, timeout_ns);
}

void rpcdp_rds_hold(const struct rpcdp_rds_message *message)
{
	atomic_fetch_add_explicit(&OWNER_OF(message, struct rds_held, message)->references, 1,
				  memory_order_relaxed);
}

static void free_on_worker(struct mail *mail)
{
	free_held(OWNER_OF(mail, struct rds_held, release));
}

void rpcdp_rds_release(const struct rpcdp_rds_message *message)
{
	struct rds_held *held = OWNER_OF(message, struct rds_held, message);

	/* The only holder has nobody to race with. The acquire pairs with the others' subtractions.
	 */
	if (atomic_load_explicit(&held->references, memory_order_acquire) > 1 &&
	    atomic_fetch_sub(&held->references, 1) > 1)
		return;
	if (loop_is_mine(&held->worker->loop)) {
		free_held(held);
	} else {
		held->release.deliver = free_on_worker;
		loop_post(&held->worker->loop, &held->release);
	}
}

static int copy_out(struct rpcdp_rds *socket, void *arguments)
{
	const struct copying *copying = arguments;
	int result = check_readable(socket);

	if (result == 0) {
		const struct rpcdp_rds_message *message = &STAILQ_FIRST(&socket->inbox)->message;

		result = (int)RTE_MIN(copying->size, (size_t)message->length);
		copy_bytes(copying->buffer, message->data, (size_t)result);
		if (copying->about != NULL) {
			*copying->about = *message;
			copying->about->data = copying->buffer;
		}
		if (!copying->peeks)
			free_held(dequeue(socket));
	}
	socket_update_fd(socket);
	return result;
}

int rpcdp_rds_receive(struct rpcdp_rds *socket, void *buffer, size_t size,
		      struct rpcdp_rds_message *about, uint64_t timeout_ns)
{
	return take(socket, copy_out, &(struct copying){buffer, size, about, false}, timeout_ns);
}

int rpcdp_rds_peek(struct rpcdp_rds *socket, void *buffer, size_t size,
		   struct rpcdp_rds_message *about, uint64_t timeout_ns)
{
	return take(socket, copy_out, &(struct copying){buffer, size, about, true}, timeout_ns);
}
