/* SPDX-License-Identifier: BSD-3-Clause */

/* RDS as the connection manager sees it: greetings, and the life of a link. */

#include "transport/rds/link.h"

#include "core/error.h"
#include "core/record_qp.h"
#include "transport/rds/rdma.h"

#define READ_DEPTH 16
/* Linux grants no credits and heeds none, so a Send that finds no receive is routine. */
#define RETRY_FOR_EVER 7
#define RECEIVES 128
/* Fragments of 16 KiB, where Linux cannot be the peer and receives cost no memory. */
#define SOFT_FRAGMENT_SHIFT 2
/* Two to a system call. */
#define STREAM_PIECE (32 * KIB - RDS_HEADER_SIZE)

static const struct framing framing = {.head_size = RDS_HEADER_SIZE,
				       .length_offset = RDS_LENGTH_OFFSET};

static const struct rds_endpoint *rds_endpoint_of(const struct endpoint *endpoint)
{
	return OWNER_OF(endpoint, struct rds_endpoint, endpoint);
}

static struct rds_greeting own_greeting(const struct rds_node *node,
					const struct rds_node_id *remote)
{
	bool soft = node_driver(node)->capabilities & QP_PUSHES_BACK;

	return (struct rds_greeting){node->id, *remote, soft ? 0 : RECEIVES,
				     soft ? SOFT_FRAGMENT_SHIFT : 0};
}

static void describe(const struct endpoint *endpoint, struct qp_setup *setup)
{
	const struct rds_endpoint *own = rds_endpoint_of(endpoint);
	const struct rds_greeting greeting = own_greeting(own->node, &own->remote);

	if (endpoint->driver->uses_ports)
		setup->source = (const struct sockaddr *)&own->node->source;
	if (endpoint->driver == &record_driver) {
		setup->framing = &framing;
		setup->receive_size = RDS_HEADER_SIZE + (uint32_t)endpoint->settings.max_datagram;
		return;
	}
	setup->receive_size = RDS_HEADER_SIZE + (RDS_FRAGMENT_SIZE << greeting.fragment_shift);
	setup->first_receive_depth = setup->receive_depth = RECEIVES;
	setup->read_depth = READ_DEPTH;
	setup->not_ready_retries = RETRY_FOR_EVER;
	setup->peer_ignores_credits = true;
	/* Linux arms its receive queue for nothing else. */
	setup->solicits = true;
	setup->private_length = rds_greeting_put(setup->private_data, &greeting);
}

/* Who is at the other end, and what it offers. Returns why it will not do, or NULL. Any thread. */
static const char *identify(const struct rds_node *node, const char *peer_name,
			    const uint8_t *private_data, size_t length,
			    struct rds_greeting *greeting)
{
	const struct driver *driver = node_driver(node);
	const char *problem = NULL;
	struct in6_addr address = {0};

	peer_name_parse(peer_name, &address);
	*greeting = (struct rds_greeting){0};
	if (driver == &record_driver)
		memcpy(&greeting->source, &address, sizeof(address));
	else
		problem = rds_greeting_get(private_data, length, &node->id, greeting);
	if (problem != NULL)
		return problem;
	if (driver->uses_ports && !node_id_is(&greeting->source, address.s6_addr))
		return "it claims another address than it connects from";
	if (node_id_is(&node->id, greeting->source.bytes))
		return "it comes from this node's own address, and needs one of its own";
	return naming_fits(node, &greeting->source) ? NULL : "its address cannot be a node's";
}

static const char *answer(const struct endpoint *endpoint, struct qp_setup *setup, const char *peer,
			  const uint8_t *private_data, size_t length)
{
	const struct rds_node *node = rds_endpoint_of(endpoint)->node;
	struct rds_greeting greeting;
	const char *problem = identify(node, peer, private_data, length, &greeting);

	if (problem == NULL && endpoint->driver != &record_driver) {
		greeting = own_greeting(node, &greeting.source);
		rds_greeting_put(setup->private_data, &greeting);
	}
	return problem;
}

static void init(struct conn *conn)
{
	link_of(conn)->is_stream = conn->endpoint->driver == &record_driver;
	transmit_init(link_of(conn));
}

static void agree(struct rds_link *link, const struct rds_node *node,
		  const struct rds_greeting *theirs)
{
	const struct rds_greeting ours = own_greeting(node, &theirs->source);

	link->fragment_size =
		link->is_stream
			? STREAM_PIECE
			: RDS_FRAGMENT_SIZE << RTE_MIN(ours.fragment_shift, theirs->fragment_shift);
	link->credits = send_credits_start(theirs->credits, ours.credits);
	link->peer_acknowledges = !link->is_stream;
	link->conn.inline_send = link->conn.inline_receive =
		RDS_HEADER_SIZE + (link->is_stream ? (uint32_t)node_settings(node)->max_datagram
						   : link->fragment_size);
}

static void link_up(struct conn *conn)
{
	struct rds_node *node = rds_endpoint_of(conn->endpoint)->node;
	struct rds_link *link = link_of(conn);
	struct rds_peer *peer = link->peer;
	const struct qp *qp = conn->qp;
	struct rds_greeting greeting;
	const char *problem =
		identify(node, qp->peer_name, qp->private_data, qp->private_length, &greeting);

	if (node->listener == NULL) {
		link_dismiss(link);
		return;
	}
	if (problem == NULL && peer == NULL)
		peer = peer_get(node, &greeting.source);
	if (problem != NULL || peer == NULL) {
		conn_break(conn, problem != NULL ? -EPROTO : -ENOMEM,
			   problem != NULL ? problem : "there is no memory for another peer");
		return;
	}
	agree(link, node, &greeting);
	peer_link_up(peer, link);
}

/* The end of a link, and also of a dial that made none. */
static void link_down(struct conn *conn)
{
	struct rds_link *link = link_of(conn);

	transmit_stop(link);
	transmit_drop_batch(link);
	receive_drop_assembly(link);
	if (link->region_count > 0)
		regions_lose(rds_endpoint_of(conn->endpoint)->node, link);
	if (link->peer != NULL)
		peer_link_down(link->peer, link);
}

static bool is_in_use(const struct rds_link *link)
{
	return link->peer != NULL && link->peer->link == link;
}

void link_dismiss(struct rds_link *link)
{
	if (is_in_use(link) || link->conn.qp == NULL)
		conn_end(&link->conn, CONN_FLUSHING);
	else
		conn_break(&link->conn, -ESHUTDOWN, "");
	receive_drop_assembly(link);
	link->peer = NULL;
	transmit_stop(link);
}

void link_retire(struct rds_link *link)
{
	if (link->is_stream)
		record_qp_cut(link->conn.qp);
	else
		conn_break(&link->conn, -ESHUTDOWN, "the peer has made a newer connection");
}

static void farewell(struct conn *conn)
{
	link_of(conn)->ack_due = link_of(conn)->ack != 0;
	transmit_ack(link_of(conn));
}

static unsigned int activity(const struct conn *conn)
{
	const struct rds_link *link = link_of(conn);
	bool busy = is_in_use(link) &&
		    (peer_has_datagrams(link->peer) || !STAILQ_EMPTY(&link->peer->started_ops));
	/* To cut off Linux on TCP, however slow, would lose what it takes to be delivered. */
	bool transferring = conn->qp != NULL && (link->peer_acknowledges || !link->heard) &&
			    !conn->qp->receive_paused &&
			    (busy || link->batch != NULL || link->assembly != NULL);

	return (busy ? CONN_BUSY : 0) | (transferring ? CONN_TRANSFERRING : 0);
}

static void report(const struct conn *conn, struct conn_report *report)
{
	const struct send_credits *credits = &link_of(conn)->credits;

	report->credits_granted = credits->granted;
	report->credits_received = credits->held * credits->spends;
}

static void trim(struct conn *conn)
{
	struct rds_link *link = link_of(conn);

	if (is_in_use(link) && outbox_is_empty(&link->peer->outbox))
		outbox_clear(&link->peer->outbox);
}

const struct transport rds_transport = {
	.protocol = "rds",
	.stream_driver = &record_driver,
	.conn_size = sizeof(struct rds_link),
	.describe = describe,
	.answer = answer,
	.init = init,
	.link_up = link_up,
	.receive = receive_burst,
	.farewell = farewell,
	.link_down = link_down,
	.give_up = link_down,
	.activity = activity,
	.report = report,
	.trim = trim,
};

static void release_node(struct endpoint *endpoint)
{
	endpoint_drop(&rds_endpoint_of(endpoint)->node->base.endpoint);
}

struct rds_link *link_dial(struct rds_peer *peer, struct rpcdp_error *error)
{
	struct rds_endpoint *made = malloc(sizeof(*made));
	struct rds_node *node = peer->node;
	const struct endpoint *own = &node->base.endpoint;
	rpcdp_conn_t handle;
	int result;

	if (made == NULL) {
		error_set_system(error, -ENOMEM, "cannot dial");
		return NULL;
	}
	*made = (struct rds_endpoint){{.holders = 1,
				       .rpcdp = own->rpcdp,
				       .transport = own->transport,
				       .driver = own->driver,
				       .address = own->address,
				       .settings = own->settings,
				       .release = release_node},
				      node,
				      peer->id};
	endpoint_hold(&node->base.endpoint);
	/* It is the peer that is dialled again, and by either end. */
	made->endpoint.settings.reconnect = false;
	naming_aim(&made->endpoint, &peer->id);
	result = conn_create(node->worker, &made->endpoint, NULL, NULL, &handle, error);
	endpoint_drop(&made->endpoint);
	if (result < 0)
		return NULL;
	link_of(handle.slot->conn)->peer = peer;
	return link_of(handle.slot->conn);
}
