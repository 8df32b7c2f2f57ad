/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_CONTEXT_H
#define RPCDP_CORE_CONTEXT_H

/* The insides of a context and of its workers. */

#include <rpcdp/worker.h>

#include "core/driver.h"

#define WORKERS_MAX 128
#define RECENT_CLOSES 32

/* Something of a worker's that outlives its connections, and must hear when the context ends. */
struct resident {
	void (*drain)(struct resident *resident);
	/* It leaves the list within the next few turns. */
	void (*end)(struct resident *resident);
	LIST_ENTRY(resident) in_worker;
};

struct rpcdp_worker {
	struct loop loop;
	struct pool pool;
	struct counters counters;
	struct budget_queue receive_queue, send_queue, reply_queue;
	struct rpcdp *rpcdp;
	unsigned int index;
	enum rpcdp_worker_role role;
	/* The CPU that the runtime pinned it to, or -1. */
	int cpu;

	/* Connections given to it and not yet closed. */
	atomic_uint conn_count;
	TAILQ_HEAD(, conn) conns;
	/* Under the context's lock. */
	struct rpcdp_conn_slot *free_slots;

	/* Rings to other workers, by their index, made when first needed. */
	struct pipe *pipes[WORKERS_MAX];
	LIST_HEAD(, rpcdp_task) tasks;
	LIST_HEAD(, resident) residents;
	struct timer trim_timer;
	struct mail drain_mail;
	/* The service worker that got its latest burst. */
	unsigned int service_turn;
};

struct recent_close {
	uint64_t time;
	char address[ADDRESS_TEXT_MAX];
	char peer[QP_PEER_NAME_MAX];
	struct rpcdp_error cause;
};

struct rpcdp {
	struct control control;
	struct settings settings;
	struct log log;
	/*
	 * Half of "bulk_memory" is for what peers start, a quarter for what we start, an eighth for
	 * replies as they arrive on streams, and an eighth for rpcdp_conn_alloc(). Were they one, a
	 * handler that makes calls could wait for itself.
	 */
	struct budget receive_budget, send_budget, reply_budget, conn_budget;
	struct regions regions;
	uint64_t started;

	/* Only ever appended to, so any thread may read the first `worker_count`. */
	struct rpcdp_worker *workers[WORKERS_MAX];
	atomic_uint worker_count;
	atomic_uint conn_count;
	atomic_bool draining;
	/* The setting "limit_handshakes", which can change. */
	atomic_bool limits_handshakes;
	struct mail drain_mail;

	pthread_t control_thread;
	bool has_control_thread;
	/* The control thread's. */
	LIST_HEAD(, rpcdp_listener) listeners;
	/* Runs on the control loop as the context is destroyed: closes the telemetry socket. */
	struct job *on_destroy;

	/* Guards what follows, the workers' free slots, and the names in every slot. */
	pthread_mutex_t lock;
	struct rpcdp_conn_slot *slots;
	uint64_t conns_made;
	struct recent_close closes[RECENT_CLOSES];
	uint64_t close_count;
};

/* rpcdp_create() without the thread: the caller owns `control.loop` and must run it. */
struct rpcdp *context_create(const struct rpcdp_config *config, struct rpcdp_error *error);

static inline size_t context_bulk_memory_used(const struct rpcdp *rpcdp)
{
	return rpcdp->receive_budget.used + rpcdp->send_budget.used + rpcdp->reply_budget.used +
	       rpcdp->conn_budget.used;
}

/* Gives the pool's spare memory back in a moment. Owner only. */
void worker_trim_soon(struct rpcdp_worker *worker);

/* The RPCDP_WORKER_IO worker with the fewest connections, or NULL if there is none. */
struct rpcdp_worker *worker_least_loaded(struct rpcdp *rpcdp);

/* The first worker with @role after @index, going round; NULL if there is none. */
struct rpcdp_worker *worker_next(struct rpcdp *rpcdp, enum rpcdp_worker_role role,
				 unsigned int index);

/* For rpcdp_destroy(), once the worker has nothing left to do. */
void worker_destroy(struct rpcdp_worker *worker);

/* Runs @function on the control loop and waits for it; directly, if this thread owns that loop. */
void context_call_control(struct rpcdp *rpcdp, void (*function)(void *argument), void *argument);

#endif
