/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_FEEDER_H
#define RPCDP_GEN_FEEDER_H

/* A thread that makes a worker's calls for it, as a program's own threads would. */

#include <pthread.h>
#include <stdatomic.h>

#include "gen/op.h"

/* Runs on the worker, for a call that the library refused with @code. */
typedef void feeder_refused_fn(struct op *op, int code);

struct feeder {
	/* A ring with room for every operation. */
	struct op **ring;
	size_t mask;
	struct rpcdp_worker *worker;
	feeder_refused_fn *refused;
	pthread_t thread;
	atomic_bool stopping;
	_Alignas(64) atomic_size_t pushed;
};

struct feeder *feeder_create(size_t op_count);
/* The thread may run where the caller may. */
void feeder_start(struct feeder *feeder, struct rpcdp_worker *worker, feeder_refused_fn *refused);
/* Ends the thread. @feeder may be NULL. */
void feeder_stop(struct feeder *feeder);
void feeder_free(struct feeder *feeder);

/* On the worker. */
static inline void feeder_push(struct feeder *feeder, struct op *op)
{
	size_t pushed = atomic_load_explicit(&feeder->pushed, memory_order_relaxed);

	feeder->ring[pushed & feeder->mask] = op;
	/* Pairs with the acquire in feed(). */
	atomic_store_explicit(&feeder->pushed, pushed + 1, memory_order_release);
}

#endif
