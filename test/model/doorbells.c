/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Send doorbells. A card sees each write to a register; the model sees only what is left at its
 * next turn. So it reads the doorbell records, and requires that the register could be the result
 * of ringing for exactly those entries.
 */

#include "parts.h"

/* A doorbell is the start of the last entry posted. A BlueFlame copy goes on to that entry's end.
 */
#define DOORBELL 8U

void model_register_init(struct send_register *send_register, bool dedicated)
{
	memset(send_register->halves, UNWRITTEN, sizeof(send_register->halves));
	send_register->dedicated = dedicated;
	LIST_INSERT_HEAD(&model_state.registers, send_register, in_model);
}

#define FOR_EACH_NEW_ENTRY(at, qp)                                                                 \
	for (uint16_t at = (qp)->rung; (at) != (qp)->seen; (at) += model_blocks_at(qp, at))

/* Returns the number of new entries. */
static unsigned int read_record(struct queue_pair *qp)
{
	uint32_t record = be32toh(qp->records[MLX5_SND_DBR]);
	unsigned int entries = 0;

	if (record == qp->seen)
		return 0;
	if (record > UINT16_MAX || (uint16_t)(record - qp->reported) > qp->block_count ||
	    (uint16_t)(record - qp->seen) > qp->block_count) {
		model_fault("QP %#x: the record went from %u to %u, with completions up to %u",
			    qp->qp.qp_num, qp->seen, record, qp->reported);
		return 0;
	}
	if (qp->qp.state != IBV_QPS_RTS && qp->qp.state != IBV_QPS_ERR)
		model_fault("QP %#x was given work before it was ready to send", qp->qp.qp_num);
	for (; qp->seen != record; qp->seen++) {
		uint32_t offset = qp->seen % qp->block_count * BLOCK;

		memcpy(qp->posted + offset, qp->ring + offset, BLOCK);
	}
	FOR_EACH_NEW_ENTRY(at, qp)
	entries++;
	return entries;
}

static bool is_written(const uint8_t *half)
{
	return !is_all(half, REGISTER_HALF, UNWRITTEN);
}

static bool has_copy(const uint8_t *half)
{
	return !is_all(half + DOORBELL, REGISTER_HALF - DOORBELL, UNWRITTEN);
}

/* Whether bytes @from to @to of @half, which lie in one block, are those of some new entry. */
static bool is_from_new_entry(const struct send_register *send_register, const uint8_t *half,
			      uint32_t from, uint32_t to)
{
	const struct queue_pair *qp;

	LIST_FOREACH(qp, &send_register->qps, in_register) {
		FOR_EACH_NEW_ENTRY(at, qp)
		{
			const uint8_t *block =
				model_posted_block(qp, (uint16_t)(at + from / BLOCK));

			if (from / BLOCK < model_blocks_at(qp, at) &&
			    memcmp(half + from, block + from % BLOCK, to - from) == 0)
				return true;
		}
	}
	return false;
}

/* Each piece may be left from a different write. */
static const char *check_remains(const struct send_register *send_register, const uint8_t *half)
{
	if (!is_from_new_entry(send_register, half, 0, DOORBELL))
		return "a doorbell is not the start of an entry that a record has just covered";
	if (has_copy(half) && !send_register->dedicated)
		return "a BlueFlame copy went to a register that other threads may write";
	for (uint32_t from = DOORBELL, to = BLOCK; to <= REGISTER_HALF; from = to, to += BLOCK)
		if (!is_all(half + from, to - from, UNWRITTEN) &&
		    !is_from_new_entry(send_register, half, from, to))
			return "a BlueFlame copy differs from the send queue";
	return NULL;
}

/* For a half that has had one write, about the entry at @at. */
static const char *check_copy(const struct queue_pair *qp, uint16_t at, const uint8_t *half)
{
	uint32_t blocks = model_blocks_at(qp, at);

	/* libmlx5 only rings for these. */
	if (model_posted_block(qp, at)[DOORBELL - 1] == 1)
		return "a BlueFlame copy is of an entry that has only a control segment";
	if (blocks * BLOCK > REGISTER_HALF)
		return "a BlueFlame copy is of an entry that does not fit";
	for (uint32_t i = 0; i < blocks; i++)
		if (memcmp(half + i * BLOCK, model_posted_block(qp, (uint16_t)(at + i)), BLOCK) !=
		    0)
			return "a BlueFlame copy is not of the whole entry";
	model_counters.blueflame_copies++;
	return NULL;
}

/* @written counts the halves with a doorbell, and @entries the register's new entries. */
static const char *check_rung(const struct queue_pair *qp, unsigned int written,
			      unsigned int entries)
{
	const struct send_register *send_register = qp->send_register;
	bool named = false;
	uint16_t last = qp->rung;

	FOR_EACH_NEW_ENTRY(at, qp)
	last = at;
	for (unsigned int i = 0; i < 2; i++) {
		const uint8_t *half = send_register->halves[i];

		named |= load(half + 4, 3) == qp->qp.qp_num;
		if (memcmp(half, model_posted_block(qp, last), DOORBELL) != 0)
			continue;
		if (has_copy(half) && written == 1 && entries > 1)
			return "a BlueFlame copy stands for several entries, or its half was used "
			       "twice";
		return has_copy(half) && entries == written ? check_copy(qp, last, half) : NULL;
	}
	/* The halves take turns, so only two later doorbells hide one on a dedicated register. */
	if (named || written < (send_register->dedicated ? 2 : 1))
		return "a record has advanced, and its last entry has had no doorbell";
	return NULL;
}

static const char *check_turns(struct send_register *send_register, unsigned int written)
{
	int half = is_written(send_register->halves[1]), expected = send_register->next_half;

	if (!send_register->dedicated || written == 0)
		return NULL;
	send_register->next_half = written == 1 ? !half : -1;
	return written == 1 && expected == !half ? "the halves of a register do not take turns"
						 : NULL;
}

void model_take_doorbells(struct send_register *send_register)
{
	unsigned int entries = 0, written = 0;
	const char *flaw = NULL;
	struct queue_pair *qp;

	if (model_state.removed)
		return;
	LIST_FOREACH(qp, &send_register->qps, in_register)
		entries += read_record(qp);
	for (unsigned int i = 0; i < 2 && flaw == NULL; i++) {
		if (!is_written(send_register->halves[i]))
			continue;
		written++;
		flaw = check_remains(send_register, send_register->halves[i]);
	}
	if (flaw == NULL)
		flaw = check_turns(send_register, written);
	LIST_FOREACH(qp, &send_register->qps, in_register) {
		if (flaw == NULL && qp->rung != qp->seen)
			flaw = check_rung(qp, written, entries);
		qp->rung = qp->seen;
	}
	if (flaw != NULL)
		model_fault("%s", flaw);
	if (written > 0)
		memset(send_register->halves, UNWRITTEN, sizeof(send_register->halves));
}
