/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SERVICE_PUMP_H
#define RPCDP_SERVICE_PUMP_H

/* Moving one stream's bytes into another, with one copy, for as long as both let it. */

#include <limits.h>

#include <rpcdp/smc.h>

#include "core/util.h"

/* The listeners of the services; the kernel's own queue comes on top. */
#define SERVICE_BACKLOG 1024
/* After this many rounds, other connections have their turn. */
#define PUMP_ROUNDS 8

enum pump_result { PUMP_WAITS, PUMP_DRAINED, PUMP_SOURCE_FAILED, PUMP_SINK_FAILED };

static inline enum pump_result pump(struct rpcdp_smc *source, struct rpcdp_smc *sink)
{
	for (unsigned int i = 0; i < PUMP_ROUNDS; i++) {
		const void *data = NULL;
		int length = rpcdp_smc_borrow(source, &data, INT_MAX, 0), sent;

		if (length <= 0)
			return length == -EAGAIN ? PUMP_WAITS
			       : length == 0	 ? PUMP_DRAINED
						 : PUMP_SOURCE_FAILED;
		sent = rpcdp_smc_send(sink, data, (size_t)length, 0, 0);
		rpcdp_smc_release_and_rewind(source, (size_t)RTE_MAX(sent, 0));
		if (sent < 0)
			return sent == -EAGAIN ? PUMP_WAITS : PUMP_SINK_FAILED;
	}
	rpcdp_smc_wake(source);
	return PUMP_WAITS;
}

#endif
