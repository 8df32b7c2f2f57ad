/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_OP_CYCLE_H
#define RPCDP_GEN_OP_CYCLE_H

/* From the end of one operation to the start of the next: the generator's hot path. */

#include "gen/rds_client.h"
#include "gen/smc_client.h"

static inline int op_send(struct op *op)
{
	if (op->load->work.is_stream)
		return smc_client_send(op);
	return op->load->work.is_rds ? rds_client_send(op)
				     : rpcdp_call(op->client->conn, &op->call);
}

static inline void op_submit(struct load *load, struct op *op)
{
	int result = 0;

	if (load->feeder != NULL)
		feeder_push(load->feeder, op);
	else if (op->client->blocked.first != NULL)
		result = -EAGAIN;
	else
		result = op_send(op);
	if (result < 0)
		load_refuse(op, result);
}

static inline void op_start(struct load *load, struct op *op, uint64_t due)
{
	if (load->vary != NULL)
		load->vary(op, &load->work, op->client->source, load->serial);
	op->start = due;
	load->serial++;
	load->tally.sent++;
	load->in_flight++;
	if (--load->quota == 0)
		load->running = false;
	op_submit(load, op);
}

static inline void op_completed(struct load *load, struct op *op, uint64_t now)
{
	load->tally.completed++;
	load->tally.bytes += op->size;
	histogram_add(&load->tally.latency, now - op->start, 1);
	load->in_flight--;
	if (load->running && load->interval == 0)
		op_start(load, op, now);
	else
		load_rest(load, op);
}

/* One that has been counted among the errors. */
static inline void op_ended_badly(struct load *load, struct op *op)
{
	load->in_flight--;
	load_rest(load, op);
}

static inline void op_failed(struct load *load, struct op *op, enum rpcdp_status status)
{
	load->tally.errors[status]++;
	op_ended_badly(load, op);
}

#endif
