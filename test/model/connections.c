/* SPDX-License-Identifier: BSD-3-Clause */

/* The connection manager, over IPv4, for queue pairs that the caller moves through their states. */

#include <arpa/inet.h>

#include "parts.h"

/* The room for private data in InfiniBand's messages, which is always what the peer gets. */
#define REQUEST_DATA 56
#define REPLY_DATA 196
#define REJECTION_DATA 148

#define REJECTED_TIMEOUT 4
#define REJECTED_UNKNOWN_SERVICE 8
#define REJECTED_BY_CONSUMER 28
#define FIRST_FREE_PORT 32768
#define ACK_TIMEOUT 17

enum stage {
	IDLE,
	BOUND,
	LISTENING,
	ADDRESS_RESOLVED,
	ROUTE_RESOLVED,
	REQUEST_SENT,
	REQUEST_RECEIVED,
	REPLY_SENT,
	REPLY_RECEIVED,
	ESTABLISHED,
	DISCONNECT_SENT,
	DISCONNECT_RECEIVED,
	ENDED,
};

struct connection {
	struct rdma_cm_id id;
	enum stage stage;
	bool owns_port;
	struct connection *peer;
	/* Until the request that made this id has been taken from the channel. */
	struct connection *listener;
	/* The peer's offer, as this end sees it. */
	struct rdma_conn_param agreed;
	uint32_t first_sequence, peer_first_sequence;
	unsigned int unacknowledged;
	LIST_ENTRY(connection) in_model;
};

struct channel {
	struct rdma_event_channel channel;
	struct event_queue queue;
};

struct notice {
	struct event queued;
	struct rdma_cm_event event;
	uint8_t private_data[REPLY_DATA];
};

/* librdmacm's own context, which here only leads to the device. */
static struct ibv_context manager_context = {.device = &model_device};

static struct event_queue *queue_of(struct rdma_event_channel *channel)
{
	return &((struct channel *)channel)->queue;
}

static struct connection *connection_of(struct rdma_cm_id *id)
{
	return (struct connection *)id;
}

static struct notice *notify(struct connection *to, enum rdma_cm_event_type type, int status)
{
	struct notice *notice = model_alloc(sizeof(*notice));

	notice->event = (struct rdma_cm_event){.id = &to->id, .event = type, .status = status};
	model_events_add(queue_of(to->id.channel), &notice->queued, to, (int)type);
	return notice;
}

static void attach(struct notice *notice, const void *data, uint8_t length, uint8_t padded)
{
	if (length > 0)
		memcpy(notice->private_data, data, length);
	notice->event.param.conn.private_data = notice->private_data;
	notice->event.param.conn.private_data_len = padded;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct channel *channel = model_create(KIND_CHANNEL, sizeof(*channel));

	if (channel == NULL)
		return refuse(ENODEV);
	channel->channel.fd = model_events_open(&channel->queue);
	if (channel->channel.fd >= 0)
		return &channel->channel;
	model_destroy(channel);
	return NULL;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	if (model_is_in_use(channel))
		return;
	model_events_close(queue_of(channel));
	model_destroy(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct notice *notice = (struct notice *)model_events_take(queue_of(channel), NULL);

	if (notice == NULL)
		return fail(EAGAIN);
	*event = &notice->event;
	connection_of(notice->event.id)->listener = NULL;
	connection_of(notice->event.id)->unacknowledged++;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	connection_of(event->id)->unacknowledged--;
	free((char *)event - offsetof(struct notice, event));
	return 0;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	struct connection *own = model_create(KIND_ID, sizeof(*own));

	if (own == NULL)
		return -1;
	own->id = (struct rdma_cm_id){
		.channel = channel, .context = context, .ps = ps, .qp_type = IBV_QPT_RC};
	own->first_sequence = ++model_state.serial;
	model_use(own, channel);
	LIST_INSERT_HEAD(&model_state.ids, own, in_model);
	*id = &own->id;
	return 0;
}

/* Returns the peer, which has ended too; or NULL. */
static struct connection *end(struct connection *own)
{
	struct connection *peer = own->peer;

	own->stage = ENDED;
	own->peer = NULL;
	if (peer != NULL) {
		peer->stage = ENDED;
		peer->peer = NULL;
	}
	return peer;
}

static void send_rejection(struct connection *to, int reason, const void *data, uint8_t length)
{
	if (to != NULL)
		attach(notify(to, RDMA_CM_EVENT_REJECTED, reason), data, length, REJECTION_DATA);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	struct connection *own = connection_of(id);

	if (own->stage < REQUEST_RECEIVED || own->stage > REPLY_RECEIVED ||
	    private_data_len > REJECTION_DATA)
		return fail(EINVAL);
	send_rejection(end(own), REJECTED_BY_CONSUMER, private_data, private_data_len);
	return 0;
}

/* The first to call this hears of the end only when the other has answered in the same way. */
int rdma_disconnect(struct rdma_cm_id *id)
{
	struct connection *own = connection_of(id);

	if (own->stage < ESTABLISHED)
		return fail(EINVAL);
	if (own->stage == ESTABLISHED) {
		own->stage = DISCONNECT_SENT;
		own->peer->stage = DISCONNECT_RECEIVED;
		notify(own->peer, RDMA_CM_EVENT_DISCONNECTED, 0);
	} else if (own->stage == DISCONNECT_RECEIVED) {
		notify(end(own), RDMA_CM_EVENT_DISCONNECTED, 0);
	}
	return 0;
}

static struct connection *first_unreported(const struct connection *listener)
{
	struct connection *other;

	LIST_FOREACH(other, &model_state.ids, in_model)
		if (other->listener == listener)
			break;
	return other;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	struct connection *own = connection_of(id);
	int reason = own->stage == REQUEST_SENT ? REJECTED_TIMEOUT : REJECTED_BY_CONSUMER;

	if (own->unacknowledged > 0)
		model_fault("a connection manager id was destroyed with events to acknowledge");
	for (struct connection *arrival; (arrival = first_unreported(own)) != NULL;)
		rdma_destroy_id(&arrival->id);
	if (own->stage < ESTABLISHED)
		send_rejection(end(own), reason, NULL, 0);
	rdma_disconnect(id);
	end(own);
	model_events_drop(queue_of(id->channel), own);
	LIST_REMOVE(own, in_model);
	return model_destroy(own);
}

static bool overlaps(const struct sockaddr_in *one, const struct sockaddr_in *other)
{
	return one->sin_port == other->sin_port &&
	       (one->sin_addr.s_addr == other->sin_addr.s_addr ||
		one->sin_addr.s_addr == INADDR_ANY || other->sin_addr.s_addr == INADDR_ANY);
}

static struct connection *owner_of_port(const struct sockaddr_in *place)
{
	struct connection *other;

	LIST_FOREACH(other, &model_state.ids, in_model)
		if (other->owns_port && overlaps(&other->id.route.addr.src_sin, place))
			break;
	return other;
}

static bool is_ours(const struct sockaddr *address)
{
	in_addr_t ip = ((const struct sockaddr_in *)address)->sin_addr.s_addr;

	return address->sa_family == AF_INET &&
	       ntohl(ip) - ntohl(inet_addr(MODEL_ADDRESS)) < MODEL_ADDRESS_COUNT;
}

static void attach_device(struct rdma_cm_id *id)
{
	id->verbs = &manager_context;
	id->port_num = 1;
	if (id->route.addr.src_sin.sin_addr.s_addr == INADDR_ANY)
		id->route.addr.src_sin.sin_addr.s_addr = inet_addr(MODEL_ADDRESS);
	id->route.addr.addr.ibaddr.sgid = model_gid_of(id->route.addr.src_sin.sin_addr);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	struct connection *own = connection_of(id);
	struct sockaddr_in place = *(struct sockaddr_in *)addr;

	if (own->stage != IDLE)
		return fail(EINVAL);
	if (!is_ours(addr) && (addr->sa_family != AF_INET || place.sin_addr.s_addr != INADDR_ANY))
		return fail(ENODEV);
	if (place.sin_port != 0 && owner_of_port(&place) != NULL)
		return fail(EADDRINUSE);
	while (place.sin_port == 0 || owner_of_port(&place) != NULL)
		place.sin_port = htons((uint16_t)(FIRST_FREE_PORT | ++model_state.serial));
	id->route.addr.src_sin = place;
	if (is_ours(addr))
		attach_device(id);
	own->owns_port = true;
	own->stage = BOUND;
	return 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return id->route.addr.src_sin.sin_port;
}

static bool advance(struct rdma_cm_id *id, enum stage from, enum stage to)
{
	if (connection_of(id)->stage != from)
		return false;
	connection_of(id)->stage = to;
	return true;
}

int rdma_listen(struct rdma_cm_id *id, int backlog UNUSED)
{
	return advance(id, BOUND, LISTENING) ? 0 : fail(EINVAL);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms UNUSED)
{
	struct sockaddr_in any = {.sin_family = AF_INET};

	if (rdma_bind_addr(id, src_addr != NULL ? src_addr : (struct sockaddr *)&any) < 0)
		return -1;
	if (!is_ours(dst_addr)) {
		notify(connection_of(id), RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
		return 0;
	}
	id->route.addr.dst_sin = *(struct sockaddr_in *)dst_addr;
	attach_device(id);
	advance(id, BOUND, ADDRESS_RESOLVED);
	notify(connection_of(id), RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms UNUSED)
{
	if (!advance(id, ADDRESS_RESOLVED, ROUTE_RESOLVED))
		return fail(EINVAL);
	notify(connection_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

static bool fits(const struct rdma_conn_param *offer, uint8_t room)
{
	return offer->private_data_len <= room && offer->initiator_depth <= READS_MAX &&
	       offer->responder_resources <= READS_MAX;
}

static struct notice *send_offer(struct connection *own, const struct rdma_conn_param *offer,
				 enum rdma_cm_event_type type, uint8_t room)
{
	struct connection *peer = own->peer;
	struct notice *notice = notify(peer, type, 0);

	peer->agreed = *offer;
	peer->agreed.initiator_depth = offer->responder_resources;
	peer->agreed.responder_resources = offer->initiator_depth;
	peer->peer_first_sequence = own->first_sequence;
	notice->event.param.conn = peer->agreed;
	attach(notice, offer->private_data, offer->private_data_len, room);
	return notice;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct connection *listener = owner_of_port(&id->route.addr.dst_sin);
	struct connection *own = connection_of(id);
	struct rdma_cm_id *arrival;

	if (!fits(conn_param, REQUEST_DATA) || !advance(id, ROUTE_RESOLVED, REQUEST_SENT))
		return fail(EINVAL);
	if (listener == NULL || listener->stage != LISTENING) {
		end(own);
		send_rejection(own, REJECTED_UNKNOWN_SERVICE, NULL, 0);
		return 0;
	}
	if (rdma_create_id(listener->id.channel, &arrival, listener->id.context, id->ps) < 0)
		return -1;
	arrival->route.addr.src_sin = id->route.addr.dst_sin;
	arrival->route.addr.dst_sin = id->route.addr.src_sin;
	attach_device(arrival);
	own->peer = connection_of(arrival);
	own->peer->peer = own;
	own->peer->listener = listener;
	own->peer->stage = REQUEST_RECEIVED;
	send_offer(own, conn_param, RDMA_CM_EVENT_CONNECT_REQUEST, REQUEST_DATA)->event.listen_id =
		&listener->id;
	return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct connection *own = connection_of(id);

	if (!fits(conn_param, REPLY_DATA) || !advance(id, REQUEST_RECEIVED, REPLY_SENT))
		return fail(EINVAL);
	own->peer->stage = REPLY_RECEIVED;
	send_offer(own, conn_param, RDMA_CM_EVENT_CONNECT_RESPONSE, REPLY_DATA);
	return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
	struct connection *peer = connection_of(id)->peer;

	if (!advance(id, REPLY_RECEIVED, ESTABLISHED))
		return fail(EINVAL);
	peer->stage = ESTABLISHED;
	notify(peer, RDMA_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	const struct connection *own = connection_of(id);
	const struct rdma_conn_param *agreed = &own->agreed;
	bool has_offer = own->stage >= REQUEST_RECEIVED;
	enum ibv_qp_state state = qp_attr->qp_state;

	if (id->verbs == NULL || own->stage > ESTABLISHED || (state != IBV_QPS_INIT && !has_offer))
		return fail(EINVAL);
	*qp_attr = (struct ibv_qp_attr){.qp_state = state};
	*qp_attr_mask = IBV_QP_STATE;
	if (state == IBV_QPS_INIT) {
		*qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
		qp_attr->port_num = 1;
		qp_attr->qp_access_flags =
			(has_offer ? IBV_ACCESS_REMOTE_WRITE : 0) |
			(agreed->responder_resources > 0 ? IBV_ACCESS_REMOTE_READ : 0);
	} else if (state == IBV_QPS_RTR) {
		*qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		qp_attr->ah_attr = (struct ibv_ah_attr){.is_global = 1, .port_num = 1};
		qp_attr->ah_attr.grh.dgid = model_gid_of(id->route.addr.dst_sin.sin_addr);
		qp_attr->ah_attr.grh.sgid_index =
			(uint8_t)model_find_gid(&id->route.addr.addr.ibaddr.sgid);
		qp_attr->path_mtu = IBV_MTU_1024;
		qp_attr->dest_qp_num = agreed->qp_num;
		qp_attr->rq_psn = own->peer_first_sequence;
		qp_attr->max_dest_rd_atomic = agreed->responder_resources;
	} else {
		*qp_attr_mask |= IBV_QP_SQ_PSN | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				 IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT;
		qp_attr->sq_psn = own->first_sequence;
		qp_attr->retry_cnt = agreed->retry_count;
		qp_attr->rnr_retry = agreed->rnr_retry_count;
		qp_attr->max_rd_atomic = agreed->initiator_depth;
		qp_attr->timeout = ACK_TIMEOUT;
	}
	return 0;
}

void model_tell_ids_of_removal(void)
{
	struct connection *own;

	LIST_FOREACH(own, &model_state.ids, in_model) {
		if (own->id.verbs == NULL)
			continue;
		end(own);
		notify(own, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	}
}
