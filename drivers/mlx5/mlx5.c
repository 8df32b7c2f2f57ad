/* SPDX-License-Identifier: BSD-3-Clause */

/* The mlx5 driver: taking over the queues that libmlx5 makes. */

#include "mlx5/mlx5.h"

#include "mlx5/queues.h"
#include "verbs/verbs.h"

/* The list's length is not given, and libmlx5 keeps some entries out of it. */
static int adopt_shared_queue(struct direct_hub *direct)
{
	const struct mlx5dv_srq *srq = &direct->srq;
	uint32_t highest = srq->tail;

	for (uint32_t index = srq->head; index != srq->tail;
	     index = rte_be_to_cpu_16(shared_entry(srq, index)->next_wqe_index))
		highest = RTE_MAX(highest, index);
	direct->buffer_of_entry = calloc(highest + 1, sizeof(struct message_buffer *));
	return direct->buffer_of_entry != NULL ? 0 : -ENOMEM;
}

/* The card has a limited number of these. Without one there is no BlueFlame. */
static void claim_register(struct direct_hub *direct)
{
	const struct device *device = direct->hub.device;
	struct ibv_parent_domain_init_attr parent = {.pd = device->shared_pd};

	if (parent.pd == NULL)
		return;
	parent.td = direct->thread_domain =
		ibv_alloc_td(device->context, &(struct ibv_td_init_attr){0});
	if (parent.td != NULL)
		direct->parent_domain = ibv_alloc_parent_domain(device->context, &parent);
}

static int open_hub(struct hub *hub)
{
	struct direct_hub *direct = direct_hub_of(hub);
	struct mlx5dv_obj objects = {.cq = {hub->cq, &direct->cq}, .srq = {hub->srq, &direct->srq}};
	int result =
		-mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ | (hub->srq != NULL ? MLX5DV_OBJ_SRQ : 0));

	claim_register(direct);
	return result == 0 && hub->srq != NULL ? adopt_shared_queue(direct) : result;
}

static void close_hub(struct hub *hub)
{
	struct direct_hub *direct = direct_hub_of(hub);

	if (direct->parent_domain != NULL)
		ibv_dealloc_pd(direct->parent_domain);
	if (direct->thread_domain != NULL)
		ibv_dealloc_td(direct->thread_domain);
	free(direct->buffer_of_entry);
}

static struct ibv_qp *create_qp(struct card_qp *card, struct ibv_qp_init_attr_ex *attributes)
{
	/* Else the card puts short messages in their completions, and not in their buffers. */
	struct mlx5dv_qp_init_attr own = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
					  .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
	struct direct_qp *direct = direct_qp_of(card);
	struct ibv_pd *parent_domain = direct_hub_of(card->hub)->parent_domain;
	struct mlx5dv_obj objects = {.qp.out = &direct->queues};
	int result;

	direct->send_flags = rte_cpu_to_be_32(card->solicits ? MLX5_WQE_CTRL_SOLICITED : 0);
	if (parent_domain != NULL)
		attributes->pd = parent_domain;
	objects.qp.in = mlx5dv_create_qp(card->device->context, attributes, &own);
	if (objects.qp.in == NULL)
		return NULL;
	result = mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP);
	if (result != 0) {
		ibv_destroy_qp(objects.qp.in);
		errno = result;
		return NULL;
	}
	/* A register that other threads write takes only the doorbell, which is one store. */
	if (parent_domain == NULL)
		direct->queues.bf.size = 0;
	card->send_depth = RTE_MIN(card->send_depth, direct->queues.sq.wqe_cnt / ENTRY_BLOCKS_MAX);
	return objects.qp.in;
}

static const struct data_path direct_path = {
	.name = "mlx5",
	.hub_size = sizeof(struct direct_hub),
	.qp_size = sizeof(struct direct_qp),
	.drives = mlx5dv_is_supported,
	.other_devices_only = "no RDMA device here is a ConnectX-4 or later: use verbs",
	.open_hub = open_hub,
	.close_hub = close_hub,
	.create_qp = create_qp,
	.post_sends = direct_post_sends,
	.post_receives = direct_post_receives,
	.reap = direct_reap,
	.arm = direct_arm,
	.woken = direct_woken,
};

static void diagnose(const struct diagnosis *diagnosis)
{
	card_diagnose(&direct_path, diagnosis);
}

static int listen_on(struct qp_setup *setup, struct rpcdp_error *error)
{
	return card_listen(&direct_path, setup, error);
}

static int dial(struct qp_setup *setup, struct rpcdp_error *error)
{
	return card_dial(&direct_path, setup, error);
}

static int prepare(struct qp_setup *setup, struct qp_identity *local, struct qp **qp,
		   struct rpcdp_error *error)
{
	return card_prepare(&direct_path, setup, local, qp, error);
}

const struct driver mlx5_driver = {
	.name = "mlx5",
	.capabilities = CARD_CAPABILITIES,
	.inline_threshold = CARD_INLINE_THRESHOLD,
	.uses_ports = true,
	.diagnose = diagnose,
	.listen = listen_on,
	.dial = dial,
	.prepare = prepare,
	.join = card_join,
};
