/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONG_SEND_CREDITS_H
#define RPCDP_CONG_SEND_CREDITS_H

/*
 * RDS's flow control: a Send costs a credit, and any Send can carry credits back. The last credit
 * is kept for a Send that returns a good many, so the two ends cannot both run dry.
 */

#include "core/util.h"

struct send_credits {
	uint64_t held;
	uint32_t owed, granted;
	/* Each is 1 if that direction has flow control, and else 0. */
	uint8_t spends, returns;
};

/* @received and @granted are what the greetings said. */
static inline struct send_credits send_credits_start(uint32_t received, uint32_t granted)
{
	return (struct send_credits){.held = received != 0 ? received : UINT32_MAX,
				     .granted = granted,
				     .spends = received != 0,
				     .returns = granted != 0};
}

/* A Send has arrived, with @carried credits. */
static inline void send_credits_note(struct send_credits *credits, uint8_t carried)
{
	credits->held += carried;
	credits->owed += credits->returns;
}

static inline bool send_credits_allow(const struct send_credits *credits)
{
	return credits->held > 1;
}

/* Whether a Send should go now only to return credits, and may. */
static inline bool send_credits_are_due(const struct send_credits *credits)
{
	return credits->owed > credits->granted / 2 && credits->held > 0;
}

/* Pays for a Send, and returns the credits for it to carry. */
static inline uint8_t send_credits_spend(struct send_credits *credits)
{
	uint8_t carried = (uint8_t)RTE_MIN(credits->owed, (uint32_t)UINT8_MAX);

	credits->held -= credits->spends;
	credits->owed -= carried;
	return carried;
}

#endif
