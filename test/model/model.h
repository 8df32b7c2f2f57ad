/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MODEL_MODEL_H
#define RPCDP_MODEL_MODEL_H

/*
 * A ConnectX card with one RoCE port, in software. Linked into a program, it takes the place of
 * libibverbs, libmlx5 and librdmacm. It is for one thread, and works only within model_turn().
 *
 * A *fault* is what a correct driver never does, such as writing an entry that libmlx5 would not.
 * What a peer can cause is no fault: it ends in error completions and events, as on a card.
 */

#include <stdbool.h>
#include <stdint.h>

/* The port's address. Nothing is sent to it. */
#define MODEL_ADDRESS "192.0.2.1"
/* The port also has the next ones, each with a GID of its own. */
#define MODEL_ADDRESS_COUNT 3

/* Objects that exist keep their form. */
struct model_knobs {
	/* Completion entries of 128 bytes, as on hosts with cache lines of that size. */
	bool wide_completions;
	bool no_thread_domains;
	/* ibv_modify_qp() refuses the error state, so a queue pair cannot be drained. */
	bool cannot_stop;
	/* If not 0, a queue pair that asks to send more inline is refused. */
	uint32_t max_inline;
};

struct model_counters {
	/* What send queues have executed. An entry takes one or more blocks of 64 bytes. */
	uint64_t entries, blocks, inline_entries, wrapped_entries, binds, invalidations;
	/* Only those that no later doorbell could have overwritten. */
	uint64_t blueflame_copies;
	uint64_t own_receives, shared_receives, receiver_not_ready;
	uint64_t error_completions, completion_events;
};

extern struct model_knobs model_knobs;
extern struct model_counters model_counters;

/* Answers the doorbells, and does a bounded amount of work for each queue pair. 0 if idle. */
unsigned int model_turn(void);

/* Nothing completes or can be made any more, until model_reset(). Objects can be destroyed. */
void model_remove_device(void);

/* The first fault since the last call, or NULL. The text lasts until the next fault. */
const char *model_take_fault(void);

/* Names a kind of object that is still alive, or returns NULL. */
const char *model_find_leak(void);

/* Clears the knobs, the counters and the fault. Objects still alive must not be used again. */
void model_reset(void);

#endif
