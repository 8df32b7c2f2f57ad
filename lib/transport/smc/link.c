/* SPDX-License-Identifier: BSD-3-Clause */

/* A link's queue pair: made and joined on the control loop, and then a connection of the worker's.
 */

#include "core/record_qp.h"
#include "transport/smc/group.h"

#define RECEIVES 64
#define RETRY_FOR_EVER 7
/* An MTU of this many bytes, doubled as often as its code says. */
#define MTU_UNIT 128U
#define LAST_MOMENT_NS (250 * RPCDP_NS_PER_MS)

struct carrier {
	struct conn conn;
	struct smc_link *link;
};

struct known_port {
	const struct driver *driver;
	struct in6_addr address;
	struct smc_port port;
	SLIST_ENTRY(known_port) in_home;
};

static struct smc_link *link_of(const struct conn *conn)
{
	return ((const struct carrier *)conn)->link;
}

static struct loop *loop_of(struct qp_setup *setup)
{
	return &OWNER_OF(setup, struct smc_link, setup)->worker->loop;
}

static void mail_outcome(struct qp_setup *setup, struct qp *joined)
{
	struct smc_link *link = OWNER_OF(setup, struct smc_link, setup);

	link->joined = joined;
	link->is_mailed = true;
	loop_post(&link->worker->loop, &link->mail);
}

static void mail_failure(struct qp_setup *setup, const struct rpcdp_error *error)
{
	log_line(setup->control->log, RPCDP_LOG_WARNING, "no SMC link: %s", error->message);
	mail_outcome(setup, NULL);
}

static void prepare_on_control(void *argument)
{
	struct smc_link *link = argument;
	struct qp_identity own;
	struct rpcdp_error error;

	if (link->place->endpoint.driver->prepare(&link->setup, &own, &link->qp, &error) < 0) {
		link->qp = NULL;
		log_line(link->setup.control->log, RPCDP_LOG_WARNING, "no SMC link: %s",
			 error.message);
		return;
	}
	link->own = (struct smc_port){
		.mtu = (uint8_t)rte_log2_u32(own.mtu / MTU_UNIT), own.number, own.first_sequence};
	memcpy(link->own.gid, own.gid, sizeof(own.gid));
	memcpy(link->own.mac, own.mac, sizeof(own.mac));
}

static void join_on_control(void *argument)
{
	struct smc_link *link = argument;
	struct qp_identity peer = {.mtu = (uint16_t)(MTU_UNIT << link->peer.mtu),
				   link->peer.number,
				   link->peer.first_sequence};
	struct rpcdp_error error;

	memcpy(peer.gid, link->peer.gid, sizeof(peer.gid));
	memcpy(peer.mac, link->peer.mac, sizeof(peer.mac));
	if (link->place->endpoint.driver->join(&link->setup, &peer, &error) < 0)
		mail_failure(&link->setup, &error);
}

static void cancel_on_control(void *argument)
{
	struct smc_link *link = argument;

	if (link->is_mailed)
		return;
	link->setup.cancel(&link->setup);
	mail_outcome(&link->setup, NULL);
}

/* A queue pair that has no home closes by mail, so this comes again behind that. */
static void take_mail(struct mail *mail)
{
	struct smc_link *link = OWNER_OF(mail, struct smc_link, mail);
	struct qp *joined = link->joined;
	rpcdp_conn_t handle;

	link->joined = NULL;
	if (joined == NULL) {
		timer_stop(&link->worker->loop.timers, &link->last_moment);
		if (link->group != NULL)
			group_lose_link(link->group, link);
		endpoint_drop(&link->place->endpoint);
		free(link);
	} else if (!link->is_dropped && conn_create(link->worker, &link->place->endpoint, joined,
						    NULL, &handle, NULL) == 0) {
		link->conn = handle.slot->conn;
		((struct carrier *)link->conn)->link = link;
	} else {
		joined->ops->close(joined);
		loop_post(&link->worker->loop, mail);
	}
}

static void close_now(struct timer *timer)
{
	struct smc_link *link = OWNER_OF(timer, struct smc_link, last_moment);

	if (link->conn != NULL && link->qp != NULL)
		conn_break(link->conn, -ESHUTDOWN, "the link was deleted");
	else if (link->conn != NULL)
		conn_end(link->conn, CONN_FLUSHING);
}

static struct smc_link *prepare(struct rpcdp_worker *worker, struct smc_place *place,
				const struct in6_addr *address)
{
	struct smc_link *link = malloc(sizeof(*link));

	if (link == NULL)
		return NULL;
	*link = (struct smc_link){.last_moment.fire = close_now,
				  .worker = worker,
				  .place = place,
				  .address = place->endpoint.address,
				  .setup = endpoint_setup(&place->endpoint),
				  .mail.deliver = take_mail};
	name_format(address, link->address.host);
	link->setup.address = &link->address;
	context_call_control(worker->rpcdp, prepare_on_control, link);
	if (link->qp == NULL) {
		free(link);
		return NULL;
	}
	endpoint_hold(&place->endpoint);
	return link;
}

struct smc_link *link_create(struct smc_group *group, uint8_t index)
{
	struct smc_link *link =
		prepare(group->home->worker, group->place, &group->addresses[index]);

	if (link == NULL)
		return NULL;
	link->group = group;
	link->index = index;
	group->links[index] = link;
	return link;
}

void link_join(struct smc_link *link, const struct smc_port *peer)
{
	link->peer = *peer;
	link->qp = NULL;
	context_call_control(link->worker->rpcdp, join_on_control, link);
}

void link_drop(struct smc_link *link, bool is_patient)
{
	struct loop *loop = &link->worker->loop;

	if (link->is_dropped)
		return;
	link->is_dropped = true;
	if (link->conn == NULL) {
		link->qp = NULL;
		context_call_control(link->worker->rpcdp, cancel_on_control, link);
	} else if (is_patient && !LIST_EMPTY(&link->flights)) {
		timer_start(&loop->timers, &link->last_moment, loop_time(loop) + LAST_MOMENT_NS);
	} else {
		close_now(&link->last_moment);
	}
}

/* Only a queue pair can tell which port has an address. */
int port_look_up(struct rpcdp_smc *socket, struct in6_addr address, struct smc_port *port)
{
	const struct driver *driver = socket->place->endpoint.driver;
	struct known_port *known;
	struct smc_link *probe;

	SLIST_FOREACH(known, &socket->home->ports, in_home) {
		if (known->driver == driver && IN6_ARE_ADDR_EQUAL(&known->address, &address)) {
			*port = known->port;
			return 0;
		}
	}
	probe = prepare(socket->worker, socket->place, &address);
	if (probe == NULL)
		return -ENODEV;
	*port = probe->own;
	link_drop(probe, false);
	known = malloc(sizeof(*known));
	if (known != NULL) {
		*known = (struct known_port){driver, address, *port, {0}};
		SLIST_INSERT_HEAD(&socket->home->ports, known, in_home);
	}
	return 0;
}

void ports_forget(struct smc_home *home)
{
	for (struct known_port *known; (known = SLIST_FIRST(&home->ports)) != NULL; free(known))
		SLIST_REMOVE_HEAD(&home->ports, in_home);
}

static void describe(const struct endpoint *endpoint __rte_unused, struct qp_setup *setup)
{
	setup->receive_size = LLC_MESSAGE_MAX;
	setup->first_receive_depth = setup->receive_depth = RECEIVES;
	setup->read_depth = 1;
	setup->not_ready_retries = RETRY_FOR_EVER;
	setup->peer_ignores_credits = true;
	setup->solicits = true;
	setup->place = loop_of;
	setup->connected = mail_outcome;
	setup->failed = mail_failure;
}

static void do_nothing(struct conn *conn __rte_unused)
{
}

static void link_up(struct conn *conn)
{
	link_of(conn)->qp = conn->qp;
	links_take_joined(link_of(conn));
}

static void receive(struct conn *conn, const struct qp_event *events, unsigned int count)
{
	link_receive(link_of(conn), events, count);
}

static void farewell(struct conn *conn)
{
	links_say_farewell(link_of(conn));
}

static void give_up(struct conn *conn)
{
	struct smc_link *link = link_of(conn);

	link->qp = NULL;
	link->conn = NULL;
	link->is_dropped = true;
	link_abandon_flights(link);
	loop_post(&link->worker->loop, &link->mail);
}

static unsigned int activity(const struct conn *conn)
{
	const struct smc_link *link = link_of(conn);

	return link->is_dropped ? 0
				: (link->group->buffer_count > 0 ? CONN_BUSY : 0) |
					  (LIST_EMPTY(&link->flights) ? 0 : CONN_TRANSFERRING);
}

static void report(const struct conn *conn __rte_unused, struct conn_report *gauges __rte_unused)
{
}

/* A link is never dialled again, so give_up() follows link_down() at once. */
const struct transport smc_transport = {
	.protocol = "smc",
	.needs_port = true,
	.stream_driver = &record_driver,
	.conn_size = sizeof(struct carrier),
	.describe = describe,
	.init = do_nothing,
	.link_up = link_up,
	.receive = receive,
	.farewell = farewell,
	.link_down = do_nothing,
	.give_up = give_up,
	.activity = activity,
	.report = report,
	.trim = do_nothing,
};
