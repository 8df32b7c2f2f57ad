/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_LOAD_H
#define RPCDP_GEN_LOAD_H

/* One worker's share of a run. All but `run` is that worker's alone. */

#include <stdatomic.h>

#include "gen/feeder.h"
#include "gen/nfs_op.h"
#include "gen/tally.h"

/* What the workers have in common. */
struct run {
	const struct workload *work;
	struct rpcdp_runtime *runtime;
	struct load *loads;
	unsigned int load_count;
	uint8_t *source;
	/* NULL unless the load is NFS. */
	const struct scratch_file *file;
	atomic_uint unopened, unfinished;
	atomic_bool interrupted, never_started, lost_connection, said_waiting;
};

/* Oldest first. Zeroed, it is empty. */
struct op_queue {
	struct op *first, *last;
};

static inline void op_queue_push(struct op_queue *queue, struct op *op)
{
	op->next = NULL;
	*(queue->first != NULL ? &queue->last->next : &queue->first) = op;
	queue->last = op;
}

static inline struct op *op_queue_pop(struct op_queue *queue)
{
	struct op *op = queue->first;

	queue->first = op->next;
	return op;
}

struct client {
	struct load *load;
	rpcdp_conn_t conn;
	bool is_idle, opened, closed;
	const uint8_t *source;
	struct op *ops;
	/* Its operations that wait for room in the library's queue. */
	struct op_queue blocked;

	/* For a stream, in place of `conn`: how far one operation has been sent, and one answered.
	 */
	struct rpcdp_smc *stream;
	size_t sent, received;
	uint32_t receipt[2];
	bool differs;
	/* For RDS. */
	struct rpcdp_rds *socket;
	struct rpcdp_rds_address server;
	/* For both. */
	struct op_queue awaiting;
	uint64_t last_sign_of_life;
};

struct load {
	_Alignas(64) struct run *run;
	/* A copy, so that the hot path follows one pointer fewer. */
	struct workload work;
	struct rpcdp_worker *worker;
	bool running, finished;
	/* NULL if every operation is the same. */
	op_vary_fn *vary;
	/* Operations that it may yet start, has started, and has in flight. */
	uint64_t quota, serial, in_flight;
	/* Those that are not in flight. */
	struct op_queue resting;

	/* With a rate: the time between operations, and from `began` to the first. */
	double interval, stagger;
	uint64_t began;
	struct rpcdp_task *pacer, *clock, *watchdog;
	struct feeder *feeder;

	struct client *clients;
	unsigned int client_count, live_clients;
	/* How many operations the loads before this one have. */
	uint64_t first_op;
	uint8_t *sinks;
	struct tally tally;
};

/* load.c: the operations. */
void load_begin(void *context);
/* Starts no more, and finishes once those in flight have ended. */
void load_end(struct load *load);
void load_add_op(struct load *load, struct op *op);
/* @op is not in flight, and waits for its next turn. */
void load_rest(struct load *load, struct op *op);
/* The library did not take @op. */
void load_refuse(struct op *op, int code);
void load_retry_blocked(struct client *client);

/* clients.c: the connections. Before the run: dials this load's share of them. */
int clients_connect(struct load *load, unsigned int busy, unsigned int idle,
		    struct rpcdp_error *error);
void client_opened(struct client *client);
void run_abandon_start(struct run *run, const char *why);
void clients_free(struct load *load);

/* watchdog.c: for RDS and streams. Start it before the first operation. */
void watchdog_start(struct load *load);
void client_give_up(struct client *client, enum rpcdp_status status);

#endif
