/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/local.h"

#include <sys/mman.h>

#include <rte_prefetch.h>

#include "core/unix.h"

#define CONTROL_SIZE (64 * KIB)
#define TRIM_AFTER_NS RPCDP_NS_PER_S
#define WAKE_UPS_PER_POLL 16
/* Neighbouring lines are fetched in pairs. */
#define LINE_PAIR 128

/* What one end writes. The peer can write here too, so each word is read once, and then checked. */
struct local_end {
	/* Each is a cursor; the first also has the flags and the state. */
	_Alignas(LINE_PAIR) _Atomic uint64_t produced;
	_Atomic uint64_t consumed;
	_Alignas(LINE_PAIR) atomic_uint dozing;
};

struct smc_local {
	struct poller poller;
	struct rpcdp_smc *socket;
	struct local_end *own, *peer;
	uint64_t seen_produced, seen_consumed;
	bool dozing, rung, peer_gone;
	struct watch doorbell;
	uint8_t *memory;
	size_t size;
	/* What had been written when the timer started, and when pages were last given back. */
	struct timer trim_timer;
	uint64_t written_then, trimmed;
};

static size_t memory_size(uint8_t one_shift, uint8_t other_shift)
{
	return CONTROL_SIZE + ((size_t)1 << one_shift) + ((size_t)1 << other_shift);
}

int local_memory_create(uint8_t client_shift, uint8_t server_shift)
{
	return sealed_memfd_create("rpcdp-stream", memory_size(client_shift, server_shift));
}

static inline uint64_t pack(struct cursor cursor)
{
	return (uint64_t)cursor.wraps << 32 | cursor.offset;
}

static inline struct cursor unpack(uint64_t word)
{
	return (struct cursor){(uint16_t)(word >> 32), (uint32_t)word};
}

static void push(struct rpcdp_smc *socket)
{
	struct smc_local *local = socket->local;
	struct flow *flow = &socket->flow;
	struct flow_report report;

	if (flow_announceable(flow) == flow->announced && !flow_has_news(flow))
		return;
	report = flow_report(flow);
	atomic_store_explicit(&local->own->consumed, pack(report.consumed), memory_order_release);
	/* Publishes the bytes to the acquire in take_report(); and is the twin of the fence in
	 * arm(). */
	atomic_store(&local->own->produced, pack(report.produced) | (uint64_t)report.flags << 56 |
						    (uint64_t)report.state << 48);
	if (unlikely(atomic_load(&local->peer->dozing) != 0) &&
	    atomic_exchange(&local->peer->dozing, 0) != 0)
		unix_send(local->doorbell.fd, "", 1, -1);
	loop_heat(&socket->worker->loop, &local->poller);
}

static inline bool has_report(const struct smc_local *local)
{
	return atomic_load_explicit(&local->peer->produced, memory_order_relaxed) !=
		       local->seen_produced ||
	       atomic_load_explicit(&local->peer->consumed, memory_order_relaxed) !=
		       local->seen_consumed;
}

static inline void take_report(struct smc_local *local)
{
	uint64_t produced = atomic_load_explicit(&local->peer->produced, memory_order_acquire);
	uint64_t consumed = atomic_load_explicit(&local->peer->consumed, memory_order_acquire);

	local->seen_produced = produced;
	local->seen_consumed = consumed;
	if (local->socket->error.code == 0)
		rings_take_report(local->socket,
				  &(struct flow_report){unpack(produced), unpack(consumed),
							(uint8_t)(produced >> 56),
							(uint8_t)(produced >> 48)});
}

/* True if the peer has just gone. */
static __rte_noinline bool attend(struct smc_local *local)
{
	struct rpcdp_smc *socket = local->socket;
	ssize_t got = 1;
	char byte;

	if (local->dozing)
		atomic_store_explicit(&local->own->dozing, 0, memory_order_relaxed);
	local->dozing = false;
	for (unsigned int i = 0; i < WAKE_UPS_PER_POLL && local->rung; i++) {
		got = recv(local->doorbell.fd, &byte, sizeof(byte), MSG_DONTWAIT);
		local->rung = got > 0;
	}
	if (got > 0 || (got < 0 && errno == EAGAIN) || local->peer_gone)
		return false;
	local->peer_gone = true;
	take_report(local);
	if (!(socket->flow.peer_state & FLOW_ENDED))
		socket_fail(socket, -ECONNRESET, "the peer's process has gone");
	return true;
}

static unsigned int poll_peer(struct poller *poller)
{
	struct smc_local *local = OWNER_OF(poller, struct smc_local, poller);
	struct rpcdp_smc *socket = local->socket;
	bool has_gone = unlikely(local->dozing || local->rung) && attend(local);

	/* The next bytes are then on their way while the report is. */
	rte_prefetch0(socket->in + (socket->flow.arrived & (flow_in_size(&socket->flow) - 1)));
	if (!has_gone && !has_report(local))
		return 0;
	take_report(local);
	socket_wake(socket);
	loop_cancel_job(&socket->worker->loop, &socket->push_job);
	push(socket);
	return 1;
}

/* The writer knows that a ring is empty, and that it will stay so. */
static void trim(struct timer *timer)
{
	struct smc_local *local = OWNER_OF(timer, struct smc_local, trim_timer);
	struct rpcdp_smc *socket = local->socket;
	struct flow *flow = &socket->flow;

	if (flow->consumed > flow->reported) {
		flow->update_forced = true;
		push(socket);
	}
	if (flow->written == local->written_then && flow->peer_consumed == flow->written &&
	    flow->written != local->trimmed) {
		madvise(socket->out, flow_out_size(flow), MADV_REMOVE);
		local->trimmed = flow->written;
	}
	if (flow->written != local->written_then)
		socket_start_timer(socket, timer, TRIM_AFTER_NS);
	local->written_then = flow->written;
}

static bool arm(struct poller *poller)
{
	struct smc_local *local = OWNER_OF(poller, struct smc_local, poller);
	const struct flow *flow = &local->socket->flow;

	if (!local->trim_timer.running &&
	    (flow->written != local->trimmed || flow->consumed > flow->reported))
		socket_start_timer(local->socket, &local->trim_timer, TRIM_AFTER_NS);
	local->dozing = true;
	atomic_store(&local->own->dozing, 1);
	atomic_thread_fence(memory_order_seq_cst);
	return !local->rung && !has_report(local);
}

static void doorbell_rang(struct watch *watch, uint32_t events __rte_unused)
{
	struct smc_local *local = OWNER_OF(watch, struct smc_local, doorbell);

	local->rung = true;
	loop_heat(&local->socket->worker->loop, &local->poller);
}

/* The peer keeps the memory, so all that matters is that it has the last report. */
static bool is_settled(const struct rpcdp_smc *socket)
{
	return (socket->flow.reported_state & FLOW_ENDED) || socket->local->peer_gone;
}

static void release(struct rpcdp_smc *socket)
{
	struct smc_local *local = socket->local;
	struct loop *loop = &socket->worker->loop;

	loop_forget(loop, &local->poller);
	loop_unwatch(loop, &local->doorbell);
	timer_stop(&loop->timers, &local->trim_timer);
	close(local->doorbell.fd);
	munmap(local->memory, local->size);
	free(local);
	/* It has carried nothing, so it needs no TIME-WAIT. */
	plain_close(socket, true);
}

static const struct smc_path local_path = {push, is_settled, release};

static void ignore_tcp(struct watch *watch __rte_unused, uint32_t events __rte_unused)
{
}

int local_start(struct rpcdp_smc *socket, int memory_fd, int doorbell)
{
	struct flow *flow = &socket->flow;
	size_t size = memory_size(flow->in_shift, flow->out_shift);
	uint8_t *memory = sealed_memfd_map(memory_fd, size, PROT_READ | PROT_WRITE);
	struct local_end *ends = (void *)memory;
	struct smc_local *local;

	if (memory == NULL)
		return -errno;
	local = malloc(sizeof(*local));
	if (local != NULL)
		*local = (struct smc_local){{.poll = poll_peer, .arm = arm},
					    socket,
					    &ends[socket->dialled],
					    &ends[!socket->dialled],
					    .doorbell = {doorbell_rang, doorbell},
					    .memory = memory,
					    .size = size,
					    .trim_timer.fire = trim};
	if (local == NULL || loop_watch(&socket->worker->loop, &local->doorbell,
					EPOLLIN | EPOLLRDHUP | EPOLLET) < 0) {
		free(local);
		munmap(memory, size);
		return -ENOMEM;
	}
	/* The client's ring comes first. */
	socket->in = memory + CONTROL_SIZE + (socket->dialled ? 0 : flow_out_size(flow));
	socket->out = memory + CONTROL_SIZE + (socket->dialled ? flow_in_size(flow) : 0);
	socket->local = local;
	socket->path = &local_path;
	socket->tcp.ready = ignore_tcp;
	loop_heat(&socket->worker->loop, &local->poller);
	return 0;
}
