/* SPDX-License-Identifier: BSD-3-Clause */

/* A link without the connection manager, from identities that were exchanged elsewhere. */

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netpacket/packet.h>

#include "core/error.h"
#include "core/tcp.h"
#include "verbs/attempt.h"
#include "verbs/verbs.h"

#define SEQUENCE_MASK 0xffffff
#define HOP_LIMIT 64
/* 4.096 us times two to this power: half a second, as Linux's connection manager has on RoCE. */
#define ACK_TIMEOUT 17
/* The payload of IBV_MTU_256 is twice this, and each further value doubles it. */
#define MTU_UNIT 128

struct joiner {
	struct qp_setup *setup;
	struct card_qp *card;
	uint8_t port, gid_index;
	struct qp_identity local, peer;
};

static void cancel(struct qp_setup *setup)
{
	struct joiner *joiner = setup->driver_state;

	if (joiner == NULL)
		return;
	if (joiner->card != NULL) {
		joiner->card->on_enlisted = NULL;
		card_qp_close(&joiner->card->qp);
	}
	free(joiner);
	setup->driver_state = NULL;
}

static void find_mac(uint32_t interface, uint8_t mac[6])
{
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return;
	for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
		const struct sockaddr_ll *link = (const void *)one->ifa_addr;

		if (link != NULL && link->sll_family == AF_PACKET &&
		    link->sll_ifindex == (int)interface)
			memcpy(mac, link->sll_addr, 6);
	}
	freeifaddrs(all);
}

/* Finds @gid in the port's table, as RoCE v2 if it is there in that form. */
static int describe_port(struct joiner *joiner, const union ibv_gid *gid)
{
	struct ibv_context *context = joiner->card->device->context;
	struct ibv_gid_entry entry, best = {.gid_index = UINT32_MAX};
	struct ibv_port_attr port;
	int result = -ibv_query_port(context, joiner->port, &port);

	if (result < 0)
		return result;
	for (uint32_t i = 0; i < (uint32_t)port.gid_tbl_len && i <= UINT8_MAX; i++)
		if (ibv_query_gid_ex(context, joiner->port, i, &entry, 0) == 0 &&
		    memcmp(entry.gid.raw, gid->raw, sizeof(gid->raw)) == 0 &&
		    (best.gid_index == UINT32_MAX || entry.gid_type == IBV_GID_TYPE_ROCE_V2))
			best = entry;
	if (best.gid_index == UINT32_MAX)
		return -EADDRNOTAVAIL;
	joiner->gid_index = (uint8_t)best.gid_index;
	joiner->local = (struct qp_identity){.lid = port.lid,
					     .mtu = (uint16_t)(MTU_UNIT << port.active_mtu),
					     .number = joiner->card->number,
					     .first_sequence = arc4random() & SEQUENCE_MASK};
	memcpy(joiner->local.gid, gid->raw, sizeof(gid->raw));
	find_mac(best.ndev_ifindex, joiner->local.mac);
	return 0;
}

static int build(struct joiner *joiner, const struct data_path *path, struct cards *cards,
		 struct rdma_cm_id *bound, struct rpcdp_error *error)
{
	struct ibv_qp_attr first = {.qp_state = IBV_QPS_INIT,
				    .qp_access_flags =
					    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
				    .port_num = bound->port_num};
	int result;

	if (bound->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return error_set(error, -EOPNOTSUPP,
				 "%s is an iWARP device, and this needs RoCE or InfiniBand",
				 bound->verbs->device->name);
	joiner->port = bound->port_num;
	joiner->card =
		card_qp_create(path, cards, bound->verbs->device, joiner->setup, false, error);
	if (joiner->card == NULL)
		return -ENODEV;
	result = describe_port(joiner, &bound->route.addr.addr.ibaddr.sgid);
	if (result == 0)
		result = -ibv_modify_qp(joiner->card->queues, &first,
					IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX |
						IBV_QP_PORT);
	return result < 0 ? error_set_system(error, result, "cannot set up the queue pair") : 0;
}

/* The connection manager knows best which device and GID an address of ours belongs to. */
static int build_at_address(struct joiner *joiner, const struct data_path *path,
			    struct cards *cards, struct rpcdp_error *error)
{
	struct address any_port = *joiner->setup->address;
	struct addrinfo *found;
	struct rdma_cm_id *id;
	int result;

	any_port.port = 0;
	result = tcp_resolve(&any_port, AI_NUMERICHOST, &found, error);
	if (result < 0)
		return result;
	result = cards_create_id(cards, NULL, &id, error);
	if (result == 0) {
		if (rdma_bind_addr(id, found->ai_addr) < 0 || id->verbs == NULL)
			result = error_set(error, -ENODEV, "no RDMA device has the address %s",
					   any_port.host);
		else
			result = build(joiner, path, cards, id, error);
		rdma_destroy_id(id);
	}
	freeaddrinfo(found);
	return result;
}

int card_prepare(const struct data_path *path, struct qp_setup *setup, struct qp_identity *local,
		 struct qp **qp, struct rpcdp_error *error)
{
	struct joiner *joiner;
	struct cards *cards;
	int result = card_check_host(path, error);

	if (result < 0)
		return result;
	joiner = calloc(1, sizeof(*joiner));
	if (joiner == NULL)
		return error_set_system(error, -ENOMEM, "cannot make a queue pair");
	joiner->setup = setup;
	setup->driver_state = joiner;
	setup->cancel = cancel;
	cards = cards_hold(setup->control, error);
	result = cards != NULL ? build_at_address(joiner, path, cards, error) : -ENODEV;
	if (cards != NULL)
		cards_drop(cards);
	if (result < 0) {
		cancel(setup);
		return result;
	}
	*local = joiner->local;
	*qp = &joiner->card->qp;
	return 0;
}

static int activate(const struct joiner *joiner)
{
	struct card_qp *card = joiner->card;
	const struct ibv_device_attr *limits = &card->device->limits;
	unsigned int depth =
		RTE_MIN(joiner->setup->read_depth,
			(unsigned int)RTE_MIN(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom));
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)rte_log2_u32(
			RTE_MIN(joiner->local.mtu, joiner->peer.mtu) / MTU_UNIT),
		.rq_psn = joiner->peer.first_sequence,
		.sq_psn = joiner->local.first_sequence,
		.dest_qp_num = joiner->peer.number,
		.ah_attr = {.grh = {.sgid_index = joiner->gid_index, .hop_limit = HOP_LIMIT},
			    .dlid = joiner->peer.lid,
			    .is_global = 1,
			    .port_num = joiner->port},
		.max_rd_atomic = (uint8_t)depth,
		.max_dest_rd_atomic = (uint8_t)depth,
		.min_rnr_timer = RNR_TIMER_640_US,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = TRANSPORT_RETRIES,
		.rnr_retry = (uint8_t)joiner->setup->not_ready_retries,
	};
	int result;

	card->qp.read_depth = depth;
	memcpy(attributes.ah_attr.grh.dgid.raw, joiner->peer.gid, sizeof(joiner->peer.gid));
	result = -ibv_modify_qp(card->queues, &attributes,
				IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					IBV_QP_MIN_RNR_TIMER);
	if (result < 0)
		return result;
	attributes.qp_state = IBV_QPS_RTS;
	return -ibv_modify_qp(card->queues, &attributes,
			      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

static void enlisted(void *owner, const struct rpcdp_error *cause)
{
	struct joiner *joiner = owner;
	struct qp_setup *setup = joiner->setup;
	struct qp *qp = &joiner->card->qp;
	struct rpcdp_error error = cause != NULL ? *cause : (struct rpcdp_error){0};
	int result = cause != NULL ? 0 : activate(joiner);

	if (result < 0)
		error_set_system(&error, result, "cannot join the queue pair at %s", qp->peer_name);
	if (error.code == 0)
		joiner->card = NULL;
	cancel(setup);
	if (error.code == 0)
		setup->connected(setup, qp);
	else
		setup->failed(setup, &error);
}

int card_join(struct qp_setup *setup, const struct qp_identity *peer, struct rpcdp_error *error)
{
	struct joiner *joiner = setup->driver_state;

	if (peer->mtu < MTU_UNIT << IBV_MTU_256 || !rte_is_power_of_2(peer->mtu)) {
		cancel(setup);
		return error_set(error, -EPROTO, "the peer's MTU, %u, is not one of RDMA's",
				 peer->mtu);
	}
	joiner->peer = *peer;
	inet_ntop(AF_INET6, peer->gid, joiner->card->qp.peer_name, QP_PEER_NAME_MAX);
	card_qp_enlist(joiner->card, enlisted, joiner);
	return 0;
}
