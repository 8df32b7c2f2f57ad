/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading completion entries, and asking for an event. */

#include "mlx5/queues.h"

/* The two words of the queue's record, and the width of the count in each. */
#define RECORD_CONSUMED 0
#define RECORD_ARMED 1
#define COUNT_MASK 0xffffffU
#define EVENT_NUMBER_SHIFT 28

/* NULL if the card has not written it yet. */
static inline const struct mlx5_cqe64 *next_entry(const struct direct_hub *direct)
{
	const struct mlx5dv_cq *cq = &direct->cq;
	size_t index = direct->consumed & (cq->cqe_cnt - 1);
	/* Of a 128-byte entry it is the second half. */
	const struct mlx5_cqe64 *entry =
		(const struct mlx5_cqe64 *)(const void *)((const uint8_t *)cq->buf +
							  (index + 1) * cq->cqe_size) -
		1;
	uint8_t last_byte = *(const volatile uint8_t *)&entry->op_own;

	/* The card flips the owner bit with each lap. Before the first, the opcode is invalid. */
	if (last_byte >> 4 == MLX5_CQE_INVALID ||
	    (last_byte & MLX5_CQE_OWNER_MASK) != ((direct->consumed & cq->cqe_cnt) != 0))
		return NULL;
	/* That byte is written last, and must be read first. */
	rte_io_rmb();
	return entry;
}

static enum ibv_wc_status status_of(const struct mlx5_cqe64 *entry)
{
	static const struct {
		uint8_t syndrome;
		enum ibv_wc_status status;
	} faults[] = {
		{MLX5_CQE_SYNDROME_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR},
		{MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, IBV_WC_LOC_LEN_ERR},
		{MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, IBV_WC_LOC_QP_OP_ERR},
		{MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, IBV_WC_LOC_PROT_ERR},
		{MLX5_CQE_SYNDROME_MW_BIND_ERR, IBV_WC_MW_BIND_ERR},
		{MLX5_CQE_SYNDROME_BAD_RESP_ERR, IBV_WC_BAD_RESP_ERR},
		{MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR},
		{MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, IBV_WC_REM_INV_REQ_ERR},
		{MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR},
		{MLX5_CQE_SYNDROME_REMOTE_OP_ERR, IBV_WC_REM_OP_ERR},
		{MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, IBV_WC_RETRY_EXC_ERR},
		{MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR},
		{MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, IBV_WC_REM_ABORT_ERR},
	};

	for (size_t i = 0; i < RTE_DIM(faults); i++)
		if (faults[i].syndrome ==
		    ((const struct mlx5_err_cqe *)(const void *)entry)->syndrome)
			return faults[i].status;
	return IBV_WC_GENERAL_ERR;
}

static inline void take_sent(struct card_qp *card, const struct mlx5_cqe64 *entry,
			     enum ibv_wc_status status)
{
	uint8_t low_byte;

	if (card == NULL)
		return;
	low_byte = direct_qp_of(card)
			   ->request_at[rte_be_to_cpu_16(entry->wqe_counter) % BLOCKS_IN_FLIGHT];
	hub_sent(card, card->completed + (uint8_t)(low_byte - card->completed), status);
}

/* Also for a queue pair that has gone: libmlx5 purges nothing from a queue that we have taken. */
static inline void take_received(struct direct_hub *direct, struct card_qp *card,
				 const struct mlx5_cqe64 *entry, uint32_t invalidated,
				 enum ibv_wc_status status)
{
	struct message_buffer *buffer = NULL;

	if (direct->hub.srq != NULL)
		buffer = direct_take_shared(direct, rte_be_to_cpu_16(entry->wqe_counter));
	hub_received(&direct->hub, card, buffer, rte_be_to_cpu_32(entry->byte_cnt), invalidated,
		     status);
}

static inline void take(struct direct_hub *direct, const struct mlx5_cqe64 *entry)
{
	struct card_qp *card =
		hub_member(&direct->hub, rte_be_to_cpu_32(entry->sop_drop_qpn) & QP_NUMBER_MASK);

	switch (entry->op_own >> 4) {
	case MLX5_CQE_RESP_SEND:
	case MLX5_CQE_RESP_SEND_IMM:
		take_received(direct, card, entry, 0, IBV_WC_SUCCESS);
		break;
	case MLX5_CQE_RESP_SEND_INV:
		take_received(direct, card, entry, rte_be_to_cpu_32(entry->imm_inval_pkey),
			      IBV_WC_SUCCESS);
		break;
	case MLX5_CQE_RESP_WR_IMM:
		take_received(direct, card, entry, 0, IBV_WC_REM_INV_REQ_ERR);
		break;
	case MLX5_CQE_RESP_ERR:
		take_received(direct, card, entry, 0, status_of(entry));
		break;
	case MLX5_CQE_REQ:
		take_sent(card, entry, IBV_WC_SUCCESS);
		break;
	case MLX5_CQE_REQ_ERR:
		take_sent(card, entry, status_of(entry));
		break;
	default:
		device_fail(direct->hub.device, "gave a completion that cannot be read");
	}
}

unsigned int direct_reap(struct hub *hub)
{
	struct direct_hub *direct = direct_hub_of(hub);
	const struct mlx5_cqe64 *entry;
	unsigned int count = 0;

	for (; count < HUB_BURST && (entry = next_entry(direct)) != NULL; count++) {
		take(direct, entry);
		direct->consumed++;
	}
	if (count == 0)
		return 0;
	/* The card may write over the entries as soon as it sees the record: read them first. */
	rte_io_rmb();
	*(volatile rte_be32_t *)&direct->cq.dbrec[RECORD_CONSUMED] =
		rte_cpu_to_be_32(direct->consumed & COUNT_MASK);
	return count;
}

void direct_arm(struct hub *hub)
{
	struct direct_hub *direct = direct_hub_of(hub);
	uint32_t request = (direct->events & 3) << EVENT_NUMBER_SHIFT | MLX5_CQ_DB_REQ_NOT |
			   (direct->consumed & COUNT_MASK);

	*(volatile rte_be32_t *)&direct->cq.dbrec[RECORD_ARMED] = rte_cpu_to_be_32(request);
	/* As for a send doorbell: the record first, and then out of the CPU at once. */
	rte_wmb();
	*(volatile rte_be64_t *)(void *)((uint8_t *)direct->cq.cq_uar + MLX5_CQ_DOORBELL) =
		rte_cpu_to_be_64((uint64_t)request << 32 | direct->cq.cqn);
	rte_wmb();
}

void direct_woken(struct hub *hub)
{
	direct_hub_of(hub)->events++;
}
