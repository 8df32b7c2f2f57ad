/* SPDX-License-Identifier: BSD-3-Clause */

/* Making queue pairs, moving them through their states, and showing a driver the queues. */

#include "parts.h"

/* Every byte of it counts, so that a driver that drops one is found out. */
#define FIRST_NUMBER 0xa1b2c3U
/* libmlx5 sizes every entry as if a window's bind came before its data. */
#define ENTRY_OVERHEAD 192U
#define OWN_RECEIVES_MIN (BLOCK / SEGMENT)
#define SEQUENCE_MASK 0xffffffU

#define INIT_FIELDS (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)

static const struct transition {
	enum ibv_qp_state from, to;
	int required, optional;
} transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, INIT_FIELDS, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, INIT_FIELDS},
	{IBV_QPS_INIT, IBV_QPS_RTR,
	 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		 IBV_QP_MIN_RNR_TIMER,
	 IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
	{IBV_QPS_RTR, IBV_QPS_RTS,
	 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		 IBV_QP_MAX_QP_RD_ATOMIC,
	 IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
};

struct queue_pair *model_find_qp(uint32_t number)
{
	return number - FIRST_NUMBER < QPS_MAX ? model_state.qps[number - FIRST_NUMBER] : NULL;
}

static uint32_t largest_entry(const struct ibv_qp_cap *cap)
{
	uint32_t data = INLINE_HEADER + cap->max_inline_data;

	return (ENTRY_OVERHEAD + data + BLOCK - 1) / BLOCK * BLOCK;
}

static bool can_make(const struct ibv_qp_init_attr_ex *wanted)
{
	const struct ibv_qp_cap *cap = &wanted->cap;

	return wanted->qp_type == IBV_QPT_RC && wanted->comp_mask == IBV_QP_INIT_ATTR_PD &&
	       wanted->send_cq != NULL && wanted->recv_cq != NULL && cap->max_send_sge <= 1 &&
	       cap->max_recv_sge <= 1 &&
	       cap->max_inline_data <= ENTRY_MAX - ENTRY_OVERHEAD - INLINE_HEADER &&
	       (model_knobs.max_inline == 0 || cap->max_inline_data <= model_knobs.max_inline) &&
	       cap->max_send_wr > 0 && cap->max_send_wr <= QUEUE_MAX * BLOCK / largest_entry(cap) &&
	       cap->max_recv_wr <= QUEUE_MAX;
}

static void make_queues(struct queue_pair *qp, struct ibv_qp_cap *cap)
{
	uint32_t entry = largest_entry(cap), size = power_of_two_from(cap->max_send_wr * entry);

	qp->ring = model_alloc(size);
	qp->posted = model_alloc(size);
	qp->block_count = size / BLOCK;
	qp->max_inline = cap->max_inline_data = entry - ENTRY_OVERHEAD - INLINE_HEADER;
	cap->max_send_wr = size / entry;
	if (qp->qp.srq != NULL) {
		qp->receives = &((struct shared_queue *)qp->qp.srq)->receives;
		return;
	}
	cap->max_recv_wr = power_of_two_from(cap->max_recv_wr);
	if (cap->max_recv_wr < OWN_RECEIVES_MIN)
		cap->max_recv_wr = OWN_RECEIVES_MIN;
	qp->receives = &qp->own_receives;
	model_receives_init(qp->receives, qp->domain, cap->max_recv_wr, false,
			    &qp->records[MLX5_RCV_DBR]);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
				struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
	struct queue_pair *qp;
	uint32_t index = 0;

	if (!can_make(qp_attr))
		return refuse(EINVAL);
	if (mlx5_qp_attr == NULL ||
	    !(mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS) ||
	    !(mlx5_qp_attr->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE))
		model_fault("a card would put this queue pair's short messages in its completions");
	/* The lowest free number, so that one comes back as soon as it can. */
	while (index < QPS_MAX && model_state.qps[index] != NULL)
		index++;
	if (index == QPS_MAX)
		return refuse(ENOMEM);
	qp = model_state.qps[index] = model_create(KIND_QP, sizeof(*qp));
	if (qp == NULL)
		return NULL;
	qp->qp = (struct ibv_qp){.context = context,
				 .qp_context = qp_attr->qp_context,
				 .pd = qp_attr->pd,
				 .send_cq = qp_attr->send_cq,
				 .recv_cq = qp_attr->recv_cq,
				 .srq = qp_attr->srq,
				 .qp_num = FIRST_NUMBER + index,
				 .state = IBV_QPS_RESET,
				 .qp_type = IBV_QPT_RC};
	qp->domain = (struct domain *)qp_attr->pd;
	qp->send_register = qp->domain->send_register;
	LIST_INSERT_HEAD(&qp->send_register->qps, qp, in_register);
	make_queues(qp, &qp_attr->cap);
	model_use(qp, qp_attr->pd);
	model_use(qp, qp_attr->send_cq);
	model_use(qp, qp_attr->recv_cq);
	model_use(qp, qp_attr->srq);
	return &qp->qp;
}

/* Its completions stay, as libmlx5 leaves a queue alone once a driver has taken it over. */
int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct queue_pair *own = (struct queue_pair *)qp;

	if (own->unacknowledged > 0)
		model_fault("QP %#x was destroyed with events to acknowledge", qp->qp_num);
	/* They would open to the next queue pair with this number. */
	if (model_has_windows(own))
		model_fault("QP %#x was destroyed with windows bound to it", qp->qp_num);
	model_take_doorbells(own->send_register);
	model_events_drop(&context_of(qp->context)->async, own);
	LIST_REMOVE(own, in_register);
	model_state.qps[qp->qp_num - FIRST_NUMBER] = NULL;
	model_receives_fini(&own->own_receives);
	free(own->ring);
	free(own->posted);
	return model_destroy(own);
}

void model_raise(struct queue_pair *qp, enum ibv_event_type type)
{
	model_events_raise(&context_of(qp->qp.context)->async, qp, (int)type);
}

void model_stop(struct queue_pair *qp)
{
	if (qp->qp.state != IBV_QPS_ERR && qp->qp.srq != NULL)
		model_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	qp->qp.state = IBV_QPS_ERR;
}

static bool may_move(enum ibv_qp_state from, enum ibv_qp_state to, int fields)
{
	if (to == IBV_QPS_ERR)
		return from != IBV_QPS_RESET && fields == 0;
	for (size_t i = 0; i < sizeof(transitions) / sizeof(*transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to)
			return (fields & ~transitions[i].optional) == transitions[i].required;
	return false;
}

static bool are_in_range(const struct ibv_qp_attr *attr, int mask)
{
	if ((mask & IBV_QP_AV) &&
	    (!attr->ah_attr.is_global || attr->ah_attr.port_num != 1 ||
	     model_find_gid(&attr->ah_attr.grh.dgid) < 0 || attr->path_mtu < IBV_MTU_256 ||
	     attr->path_mtu > IBV_MTU_4096 || attr->max_dest_rd_atomic > READS_MAX))
		return false;
	if ((mask & IBV_QP_SQ_PSN) &&
	    (attr->max_rd_atomic > READS_MAX || attr->rnr_retry > 7 || attr->retry_cnt > 7))
		return false;
	return !(mask & IBV_QP_PORT) || attr->port_num == 1;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct queue_pair *own = (struct queue_pair *)qp;
	struct ibv_qp_attr *kept = &own->attributes;

	if (model_state.removed || (model_knobs.cannot_stop && attr->qp_state == IBV_QPS_ERR))
		return EIO;
	if (!(attr_mask & IBV_QP_STATE) ||
	    !may_move(qp->state, attr->qp_state, attr_mask & ~IBV_QP_STATE) ||
	    !are_in_range(attr, attr_mask))
		return EINVAL;
	/* What was posted before is judged by the state before. */
	model_take_doorbells(own->send_register);
	if (attr_mask & IBV_QP_ACCESS_FLAGS)
		kept->qp_access_flags = attr->qp_access_flags;
	if (attr->qp_state == IBV_QPS_RTR) {
		kept->ah_attr = attr->ah_attr;
		kept->dest_qp_num = attr->dest_qp_num;
		kept->rq_psn = attr->rq_psn & SEQUENCE_MASK;
		kept->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	} else if (attr->qp_state == IBV_QPS_RTS) {
		kept->sq_psn = attr->sq_psn & SEQUENCE_MASK;
		kept->max_rd_atomic = attr->max_rd_atomic;
		kept->rnr_retry = attr->rnr_retry;
	} else if (attr->qp_state == IBV_QPS_ERR) {
		model_stop(own);
	}
	qp->state = attr->qp_state;
	return 0;
}

int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
	if (obj_type & ~(uint64_t)(MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ))
		return EOPNOTSUPP;
	if (obj_type & MLX5DV_OBJ_QP) {
		struct queue_pair *qp = (struct queue_pair *)obj->qp.in;
		const struct receives *own = &qp->own_receives;

		*obj->qp.out = (struct mlx5dv_qp){.dbrec = qp->records,
						  .sq = {qp->ring, qp->block_count, BLOCK},
						  .rq = {own->ring, own->count, own->stride},
						  .bf = {qp->send_register->halves, REGISTER_HALF}};
	}
	if (obj_type & MLX5DV_OBJ_CQ) {
		struct completion_queue *cq = (struct completion_queue *)obj->cq.in;

		*obj->cq.out = (struct mlx5dv_cq){.buf = cq->ring,
						  .dbrec = cq->records,
						  .cqe_cnt = cq->count,
						  .cqe_size = cq->stride,
						  .cq_uar = context_of(cq->cq.context)->arm_page,
						  .cqn = cq->number};
	}
	if (obj_type & MLX5DV_OBJ_SRQ) {
		struct shared_queue *srq = (struct shared_queue *)obj->srq.in;

		*obj->srq.out = (struct mlx5dv_srq){.buf = srq->receives.ring,
						    .dbrec = &srq->record,
						    .stride = srq->receives.stride,
						    .tail = srq->tail};
	}
	return 0;
}
