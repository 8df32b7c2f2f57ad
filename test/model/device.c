/* SPDX-License-Identifier: BSD-3-Clause */

/* The device, its port, its contexts and their domains. */

#include <arpa/inet.h>

#include "parts.h"

#define MELLANOX 0x02c9
/* Each address as RoCE v1, and as RoCE v2. The rest of the table is empty. */
#define GIDS_IN_USE (2 * MODEL_ADDRESS_COUNT)
#define GID_TABLE_LENGTH 8

struct thread_domain {
	struct ibv_td td;
	struct send_register send_register;
};

struct ibv_device model_device = {.node_type = IBV_NODE_CA,
				  .transport_type = IBV_TRANSPORT_IB,
				  .name = "mlx5_model",
				  .dev_name = "uverbs_model"};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = model_alloc(2 * sizeof(struct ibv_device *));

	list[0] = model_state.removed ? NULL : &model_device;
	if (num_devices != NULL)
		*num_devices = !model_state.removed;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return device == &model_device;
}

int ibv_query_device(struct ibv_context *context UNUSED, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){
		.vendor_id = MELLANOX,
		.device_cap_flags = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.max_mr_size = UINT64_MAX,
		.max_qp = QPS_MAX,
		.max_qp_wr = QUEUE_MAX,
		.max_sge = 1,
		.max_cqe = COMPLETIONS_MAX,
		.max_mr = KEYS_MAX,
		.max_mw = KEYS_MAX,
		.max_qp_rd_atom = READS_MAX,
		.max_qp_init_rd_atom = READS_MAX,
		.max_srq = QPS_MAX,
		.max_srq_wr = QUEUE_MAX - 1,
		.max_srq_sge = 1,
		.phys_port_cnt = 1,
	};
	return model_state.removed ? EIO : 0;
}

/* The inline function that calls this passes a whole, cleared ibv_port_attr. */
int(ibv_query_port)(struct ibv_context *context UNUSED, uint8_t port_num,
		    struct _compat_ibv_port_attr *port_attr)
{
	struct ibv_port_attr *port = (struct ibv_port_attr *)port_attr;

	if (port_num != 1)
		return EINVAL;
	port->state = IBV_PORT_ACTIVE;
	port->max_mtu = IBV_MTU_4096;
	port->active_mtu = IBV_MTU_1024;
	port->gid_tbl_len = GID_TABLE_LENGTH;
	port->link_layer = IBV_LINK_LAYER_ETHERNET;
	return model_state.removed ? EIO : 0;
}

union ibv_gid model_gid_of(struct in_addr address)
{
	union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};

	memcpy(gid.raw + sizeof(gid.raw) - sizeof(address), &address, sizeof(address));
	return gid;
}

static union ibv_gid gid_at(uint32_t index)
{
	return model_gid_of((struct in_addr){htonl(ntohl(inet_addr(MODEL_ADDRESS)) + index / 2)});
}

int model_find_gid(const union ibv_gid *gid)
{
	for (int index = 1; index < GIDS_IN_USE; index += 2) {
		union ibv_gid own = gid_at((uint32_t)index);

		if (memcmp(own.raw, gid->raw, sizeof(own.raw)) == 0)
			return index;
	}
	return -1;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the library's name. */
int _ibv_query_gid_ex(struct ibv_context *context UNUSED, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	if (port_num != 1 || gid_index >= GID_TABLE_LENGTH || flags != 0 ||
	    entry_size < sizeof(*entry))
		return EINVAL;
	if (gid_index >= GIDS_IN_USE)
		return ENODATA;
	*entry = (struct ibv_gid_entry){.gid_index = gid_index,
					.port_num = port_num,
					.gid_type = gid_index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1
								       : IBV_GID_TYPE_ROCE_V2};
	entry->gid = gid_at(gid_index);
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct domain *domain = model_create(KIND_PD, sizeof(*domain));

	if (domain == NULL)
		return NULL;
	*domain = (struct domain){.pd.context = context,
				  .protection = domain,
				  .send_register = &context_of(context)->shared_register};
	model_use(domain, context_of(context));
	return &domain->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return model_destroy(pd);
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attributes)
{
	struct domain *domain;

	if (attributes->pd == NULL || attributes->comp_mask != 0)
		return refuse(EINVAL);
	domain = (struct domain *)ibv_alloc_pd(context);
	if (domain == NULL)
		return NULL;
	domain->protection = (struct domain *)attributes->pd;
	if (attributes->td != NULL)
		domain->send_register = &((struct thread_domain *)attributes->td)->send_register;
	model_use(domain, attributes->pd);
	model_use(domain, attributes->td);
	return &domain->pd;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attributes)
{
	struct thread_domain *domain;

	if (attributes->comp_mask != 0)
		return refuse(EINVAL);
	if (model_knobs.no_thread_domains)
		return refuse(ENOMEM);
	domain = model_create(KIND_TD, sizeof(*domain));
	if (domain == NULL)
		return NULL;
	domain->td.context = context;
	model_register_init(&domain->send_register, true);
	model_use(domain, context_of(context));
	return &domain->td;
}

static int dealloc_td(struct ibv_td *td)
{
	if (model_is_in_use(td))
		return EBUSY;
	LIST_REMOVE(&((struct thread_domain *)td)->send_register, in_model);
	return model_destroy(td);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct context *context = model_create(KIND_CONTEXT, sizeof(*context));

	if (context == NULL)
		return NULL;
	if (model_events_open(&context->async) < 0) {
		model_destroy(context);
		return NULL;
	}
	context->verbs = (struct verbs_context){
		.alloc_td = alloc_td,
		.dealloc_td = dealloc_td,
		.alloc_parent_domain = alloc_parent_domain,
		.sz = sizeof(context->verbs),
		.context = {.device = device,
			    .ops = {.alloc_mw = model_alloc_mw, .dealloc_mw = model_dealloc_mw},
			    .cmd_fd = -1,
			    .async_fd = context->async.fd,
			    .num_comp_vectors = 4,
			    .abi_compat = __VERBS_ABI_IS_EXTENDED}};
	model_register_init(&context->shared_register, false);
	memset(context->arm_page, UNWRITTEN, sizeof(context->arm_page));
	LIST_INSERT_HEAD(&model_state.contexts, context, in_model);
	return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct context *own = context_of(context);

	if (model_is_in_use(own))
		return fail(EBUSY);
	model_events_close(&own->async);
	LIST_REMOVE(&own->shared_register, in_model);
	LIST_REMOVE(own, in_model);
	return model_destroy(own);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct queue_pair *qp;
	struct event *oldest;

	/* A driver that waits for a queue pair to drain calls nothing else. */
	model_turn();
	oldest = model_events_take(&context_of(context)->async, NULL);
	if (oldest == NULL)
		return fail(model_state.removed ? EIO : EAGAIN);
	qp = oldest->subject;
	*event =
		(struct ibv_async_event){.element.qp = oldest->subject, .event_type = oldest->type};
	if (qp != NULL)
		qp->unacknowledged++;
	free(oldest);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event->event_type != IBV_EVENT_DEVICE_FATAL)
		((struct queue_pair *)event->element.qp)->unacknowledged--;
}

void model_remove_device(void)
{
	struct context *context;

	model_state.removed = true;
	LIST_FOREACH(context, &model_state.contexts, in_model)
		model_events_raise(&context->async, NULL, IBV_EVENT_DEVICE_FATAL);
	model_tell_ids_of_removal();
}
