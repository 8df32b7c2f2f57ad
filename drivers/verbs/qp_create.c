/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a queue pair to the device's limits, handing it to its worker, and destroying it. */

#include "core/error.h"
#include "verbs/card_qp.h"
#include "verbs/verbs.h"

/* The part of "bulk_memory", and of the limit on locked memory, up to which grants grow. */
#define BULK_SHARE 4
#define MEMLOCK_SHARE 2

static unsigned int capabilities_of(const struct device *device)
{
	return QP_CAN_RDMA | (device->has_windows ? QP_CAN_INVALIDATE | QP_REVOKES_LATER : 0) |
	       (device->is_iwarp ? 0 : QP_RETRIES_SENDS);
}

/*
 * A listener's connections share one batch of spare receives. That needs a peer whose Send is tried
 * again, or one that ignored its credits could take a receive and break another's link.
 */
static bool may_share_receives(const struct device *device, const struct qp_setup *setup)
{
	return device->shared_pd != NULL && setup->not_ready_retries > 0 &&
	       !setup->peer_ignores_credits && device->limits.max_srq > 0 &&
	       (uint32_t)device->limits.max_srq_wr >=
		       setup->receive_depth + OWN_RECEIVE_BATCH + SHARED_RECEIVE_BATCH;
}

static struct hub_needs measure(const struct data_path *path, const struct device *device,
				struct qp_setup *setup, bool accepted)
{
	uint32_t deepest = (uint32_t)RTE_MIN(device->limits.max_qp_wr, device->limits.max_cqe / 4);

	return (struct hub_needs){
		.path = path,
		.loop = setup->place(setup),
		.message_size = setup->receive_size,
		.sends = RTE_MIN(SEND_DEPTH, deepest),
		.receives = RTE_MIN(setup->receive_depth + OWN_RECEIVE_BATCH, deepest),
		.shares_receives = accepted && may_share_receives(device, setup),
	};
}

/* No device says how much it can take inline, except by refusing more. */
static int create_queues(struct card_qp *card)
{
	struct device *device = card->device;

	for (uint32_t asked = device->inline_to_ask;; asked = rte_align32pow2(asked) / 2) {
		struct ibv_qp_init_attr_ex attributes = {
			.qp_context = card,
			.send_cq = card->hub->cq,
			.recv_cq = card->hub->cq,
			.srq = card->hub->srq,
			.cap = {.max_send_wr = card->needs.sends,
				.max_recv_wr = card->hub->srq == NULL ? card->needs.receives : 0,
				.max_send_sge = 1,
				.max_recv_sge = card->hub->srq == NULL,
				.max_inline_data = asked},
			.qp_type = IBV_QPT_RC,
			.comp_mask = IBV_QP_INIT_ATTR_PD,
			.pd = card->pd,
		};

		card->queues = card->path->create_qp(card, &attributes);
		if (card->queues != NULL) {
			device->inline_to_ask = card->max_inline = asked;
			card->number = card->queues->qp_num;
			return 0;
		}
		if (errno != EINVAL || asked == 0)
			return -errno;
	}
}

static int equip(struct card_qp *card, struct rpcdp_error *error)
{
	struct device *device = card->device;
	int result;

	if (card->first_receives + OWN_RECEIVE_BATCH > card->needs.receives)
		return error_set(
			error, -EOPNOTSUPP,
			"the queues of %s are too short: lower credits and reverse_credits",
			device_name(device));
	card->hub = hub_hold(device, &card->needs, error);
	if (card->hub == NULL)
		return error->code;
	card->pd = device->shared_pd != NULL ? device->shared_pd : ibv_alloc_pd(device->context);
	if (card->pd == NULL)
		return error_set_system(error, -errno, "cannot make a protection domain");
	buffers_init(&card->own_buffers, card->pd, card->needs.message_size);
	card->buffers = device->shared_pd != NULL ? &card->hub->buffers : &card->own_buffers;
	card->own_receives.buffers = card->buffers;
	card->receives = card->hub->srq != NULL ? &card->hub->receives : &card->own_receives;
	result = create_queues(card);
	return result < 0 ? memlock_explain(error, result, "cannot make a queue pair") : 0;
}

static void init(struct card_qp *card, struct qp_setup *setup)
{
	card->qp = (struct qp){.ops = &card_qp_ops,
			       .lane_head = sizeof(uint32_t),
			       .burst = QP_BURST_MAX,
			       .fd = -1,
			       .capabilities = capabilities_of(card->device),
			       .home.loop = card->needs.loop};
	card->send_depth = card->needs.sends;
	card->solicits = setup->solicits;
	card->first_receives = setup->first_receive_depth;
	card->keepalive_ns = setup->settings->stall_timeout / 2;
	card->receive_bytes_max =
		RTE_MIN(setup->settings->bulk_memory / BULK_SHARE, memlock_limit() / MEMLOCK_SHARE);
	card->own_receives = (struct receive_queue){.batch = OWN_RECEIVE_BATCH,
						    .message_size = setup->receive_size,
						    .path = card->path,
						    .owner = card};
	atomic_init(&card->holders, 1);
	STAILQ_INIT(&card->own_receives.in_order);
	STAILQ_INIT(&card->lanes);
	STAILQ_INIT(&card->inbox);
	STAILQ_INIT(&card->lent);
	STAILQ_INIT(&card->ordered);
	STAILQ_INIT(&card->unordered);
	STAILQ_INIT(&card->done);
	keys_init(&card->keys);
	card_qp_init_timers(card);
}

struct card_qp *card_qp_create(const struct data_path *path, struct cards *cards,
			       struct ibv_device *which, struct qp_setup *setup, bool accepted,
			       struct rpcdp_error *error)
{
	struct device *device;
	struct card_qp *card;

	if (card_check_device(path, which, error) < 0)
		return NULL;
	device = device_hold(cards, which, error);
	if (device == NULL)
		return NULL;
	card = calloc(1, path->qp_size);
	if (card == NULL) {
		device_drop(device);
		error_set_system(error, -ENOMEM, "cannot make a queue pair");
		return NULL;
	}
	card->path = path;
	card->device = device;
	card->needs = measure(path, device, setup, accepted);
	init(card, setup);
	/* RFC 5044 section 7.1.2: on iWARP the initiator speaks first. */
	card->qp.must_stay_silent = accepted && device->is_iwarp;
	pthread_mutex_lock(&device->lock);
	LIST_INSERT_HEAD(&device->qps, card, in_device);
	pthread_mutex_unlock(&device->lock);
	if (equip(card, error) == 0)
		return card;
	card_qp_destroy(card);
	return NULL;
}

static void report_enlisted(struct mail *mail)
{
	struct card_qp *card = OWNER_OF(mail, struct card_qp, enlist_mail);

	if (card->on_enlisted != NULL)
		card->on_enlisted(card->owner,
				  card->enlist_error.code != 0 ? &card->enlist_error : NULL);
}

static void enlist_on_worker(struct mail *mail)
{
	struct card_qp *card = OWNER_OF(mail, struct card_qp, enlist_mail);
	int result = hub_enter(card->hub, card);

	card->enlisted = result == 0;
	if (result == 0) {
		card_qp_set_expected(card, card->first_receives);
		result = receive_queue_top_up(card->receives);
	}
	if (result < 0)
		memlock_explain(&card->enlist_error, result, "cannot post a connection's receives");
	/* Some clients send all that they have after reconnecting, and iWARP gives no second try.
	 */
	else if (card->qp.must_stay_silent)
		card->qp.ops->expect(&card->qp, card->needs.receives - OWN_RECEIVE_BATCH);
	mail->deliver = report_enlisted;
	loop_post(control_loop(card), mail);
}

void card_qp_enlist(struct card_qp *card,
		    void (*done)(void *owner, const struct rpcdp_error *error), void *owner)
{
	card->on_enlisted = done;
	card->owner = owner;
	card->enlist_mail.deliver = enlist_on_worker;
	loop_post(card->needs.loop, &card->enlist_mail);
}

void card_qp_drop(struct card_qp *card)
{
	if (atomic_fetch_sub(&card->holders, 1) == 1)
		free(card);
}

void card_qp_destroy(struct card_qp *card)
{
	struct device *device = card->device;

	pthread_mutex_lock(&device->lock);
	LIST_REMOVE(card, in_device);
	pthread_mutex_unlock(&device->lock);
	if (card->queues != NULL)
		ibv_destroy_qp(card->queues);
	/* This tells the peer, if nothing has yet. */
	if (card->id != NULL)
		rdma_destroy_id(card->id);
	buffers_fini(&card->own_buffers);
	if (card->pd != NULL && card->pd != device->shared_pd)
		ibv_dealloc_pd(card->pd);
	if (card->hub != NULL)
		hub_drop(card->hub, &card->needs);
	card_qp_drop(card);
	device_drop(device);
}
