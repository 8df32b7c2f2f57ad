/* SPDX-License-Identifier: BSD-3-Clause */

/* A link group's life: forming, being found again, losing a link, and ending. */

#include "transport/smc/group.h"

#include "transport/smc/handshake.h"
#include "transport/smc/host.h"

#define CONNECTIONS_MIN 16
/* The server ends an idle group, so that it never offers one that the client has just ended. */
#define SERVER_IDLE_NS (60 * RPCDP_NS_PER_S)
#define CLIENT_IDLE_NS (610 * RPCDP_NS_PER_S)
#define CATCH_UP_POLLS 8

bool limits_are_valid(const struct clc *message)
{
	return message->max_connections >= CONNECTIONS_MIN && message->max_links >= 1 &&
	       message->max_links <= LINKS_MAX;
}

unsigned int group_link_count(const struct smc_group *group)
{
	return (unsigned int)link_is_active(group->links[0]) + link_is_active(group->links[1]);
}

struct smc_link *group_active_link(const struct smc_group *group, unsigned int index)
{
	for (unsigned int i = index; i < index + LINKS_MAX; i++)
		if (link_is_active(group->links[i % LINKS_MAX]))
			return group->links[i % LINKS_MAX];
	return NULL;
}

struct smc_link *group_numbered_link(const struct smc_group *group, uint8_t number)
{
	for (unsigned int i = 0; i < LINKS_MAX; i++)
		if (group->links[i] != NULL && group->links[i]->number == number)
			return group->links[i];
	return NULL;
}

void group_catch_up(struct smc_group *group)
{
	for (unsigned int i = 0; i < LINKS_MAX * CATCH_UP_POLLS; i++) {
		struct smc_link *link = group->links[i % LINKS_MAX];

		if (link != NULL && link->qp != NULL && link->conn != NULL && !link->is_receiving)
			link->conn->poller.poll(&link->conn->poller);
	}
}

void group_stir(struct smc_group *group)
{
	timer_start(&group->home->worker->loop.timers, &group->stir, 0);
}

void group_tell_handshakes(struct smc_group *group)
{
	FOR_EACH_BUFFER(buffer, group)
	if (buffer->socket != NULL && buffer->socket->step != STEP_DONE)
		handshake_go_on(buffer->socket);
}

static void free_when_unused(struct smc_group *group)
{
	if (group->links[0] != NULL || group->links[1] != NULL)
		return;
	FOR_EACH_BUFFER(buffer, group)
	if (buffer->socket == NULL)
		buffer_free(buffer);
	if (group->buffer_count > 0)
		return;
	group_stop_timer(group, &group->stir);
	LIST_REMOVE(group, in_home);
	endpoint_drop(&group->place->endpoint);
	free(group);
}

static void run_stir(struct timer *timer)
{
	struct smc_group *group = OWNER_OF(timer, struct smc_group, stir);

	if (group->state == GROUP_ENDED) {
		free_when_unused(group);
		return;
	}
	keys_go_on(group);
	if (group->buffer_count == 0 && group->state != GROUP_ENDED)
		group_start_timer(group, &group->idle,
				  group->home->draining ? 0
				  : group->is_server	? SERVER_IDLE_NS
							: CLIENT_IDLE_NS);
}

static void end_if_idle(struct timer *timer)
{
	struct smc_group *group = OWNER_OF(timer, struct smc_group, idle);

	if (group->buffer_count == 0)
		group_end(group, -ESHUTDOWN, "the link group was idle");
}

static void cut_off(struct smc_buffer *buffer, int code, const char *cause)
{
	struct rpcdp_smc *socket = buffer->socket;

	buffer->link = NULL;
	if (socket == NULL)
		return;
	if (socket->step != STEP_DONE)
		handshake_go_on(socket);
	else if (!(socket->flow.peer_state & FLOW_ENDED))
		socket_fail(socket, code, cause);
	smc_socket_stir(socket);
}

void group_end(struct smc_group *group, int code, const char *cause)
{
	if (group->state == GROUP_ENDED)
		return;
	group->state = GROUP_ENDED;
	group_stop_timer(group, &group->idle);
	group_stop_timer(group, &group->link_deadline);
	group_stop_timer(group, &group->key_deadline);
	FOR_EACH_BUFFER(buffer, group)
	cut_off(buffer, code, cause);
	for (unsigned int i = 0; i < LINKS_MAX; i++) {
		if (group->links[i] == NULL)
			continue;
		links_say_farewell(group->links[i]);
		link_drop(group->links[i], true);
	}
	group_stir(group);
}

void group_lose_link(struct smc_group *group, struct smc_link *link)
{
	struct smc_link *other;

	group->links[link->index] = NULL;
	group_stir(group);
	other = group_active_link(group, 0);
	if (link->is_confirmed && group->state != GROUP_ENDED)
		gauge_add(&link->worker->counters.smc_links_lost, 1);
	if (other == NULL || group->state == GROUP_ENDED) {
		group_end(group, -ECONNRESET, "the last RDMA link to the peer broke");
		return;
	}
	keys_lose_link(group, link->index);
	FOR_EACH_BUFFER(buffer, group)
	{
		if (buffer->link != link)
			continue;
		if (buffer->socket != NULL && buffer->socket->step == STEP_DONE &&
		    buffer->peer_keys.on[other->index].handle != 0)
			remote_fail_over(buffer, other);
		else
			cut_off(buffer, -ECONNRESET, "the connection's RDMA link broke");
	}
	links_take_loss(other, link);
}

static struct in6_addr peer_address_of(const struct rpcdp_smc *socket)
{
	return name_of((const struct sockaddr *)&socket->remote_name).address;
}

/* Anyone can claim a peer's identifier, so its address counts too. */
static bool is_with(const struct smc_group *group, const struct rpcdp_smc *socket,
		    const struct clc *offer)
{
	struct in6_addr peer = peer_address_of(socket);

	return group->state != GROUP_ENDED && group->is_server != socket->dialled &&
	       group->version == offer->version &&
	       group->place->endpoint.driver == socket->place->endpoint.driver &&
	       memcmp(group->peer_id, offer->peer_id, sizeof(group->peer_id)) == 0 &&
	       IN6_ARE_ADDR_EQUAL(&group->peer_address, &peer);
}

struct smc_group *group_with_room(const struct rpcdp_smc *socket, const struct clc *proposal,
				  const uint8_t peer_gid[16])
{
	struct in6_addr own = handshake_link_address(socket, 0);
	struct smc_group *group;

	LIST_FOREACH(group, &socket->home->groups, in_home)
		if (is_with(group, socket, proposal) && group->place == socket->place &&
		    IN6_ARE_ADDR_EQUAL(&group->addresses[0], &own) &&
		    memcmp(group->peer_gid, peer_gid, sizeof(group->peer_gid)) == 0 &&
		    group->buffer_count < group->max_connections)
			break;
	return group;
}

struct smc_link *link_named_by(const struct rpcdp_smc *socket, const struct clc *accept)
{
	struct smc_group *group;

	LIST_FOREACH(group, &socket->home->groups, in_home) {
		for (unsigned int i = 0; i < LINKS_MAX && is_with(group, socket, accept); i++) {
			struct smc_link *link = group->links[i];

			if (link != NULL && link->peer.number == accept->port.number &&
			    memcmp(link->peer.gid, accept->port.gid, sizeof(link->peer.gid)) == 0)
				return link;
		}
	}
	return NULL;
}

bool groups_know_server(const struct smc_home *home, const struct clc *accept)
{
	const struct smc_group *group;

	LIST_FOREACH(group, &home->groups, in_home)
		if (group->state != GROUP_ENDED && !group->is_server &&
		    memcmp(group->peer_id, accept->peer_id, sizeof(group->peer_id)) == 0)
			break;
	return group != NULL;
}

static bool is_link_local(const uint8_t gid[16])
{
	return get_be16(gid) == 0xfe80;
}

static enum smc_reason equip(struct smc_group *group, struct rpcdp_smc *socket)
{
	struct smc_link *link = link_create(group, 0);
	enum smc_reason reason;

	if (link == NULL)
		return REASON_no_device;
	/* The one is RoCE version 1, and the other version 2. */
	if (is_link_local(link->own.gid) != is_link_local(group->peer_gid))
		return REASON_version_mismatch;
	reason = buffer_create(socket, group);
	if (reason != REASON_NONE)
		return reason;
	socket->buffer->link = link;
	socket->buffer->key_state = KEY_CONFIRMED;
	return buffer_expose(socket->buffer, link) ? REASON_NONE : REASON_no_memory;
}

enum smc_reason group_create(struct rpcdp_smc *socket, const struct clc *offer,
			     const uint8_t peer_gid[16])
{
	struct smc_group *group = malloc(sizeof(*group));
	enum smc_reason reason;

	if (group == NULL)
		return REASON_no_memory;
	*group = (struct smc_group){
		.home = socket->home,
		.place = socket->place,
		.is_server = !socket->dialled,
		.version = offer->version,
		.release = offer->release,
		.max_connections = offer->release > 0 ? offer->max_connections : CONNECTIONS_MAX,
		.max_links = offer->release > 0 ? offer->max_links : LINKS_MAX,
		.peer_address = peer_address_of(socket),
		.addresses = {handshake_link_address(socket, 0), handshake_link_address(socket, 1)},
		.stir.fire = run_stir,
		.idle.fire = end_if_idle};
	group->is_direct = group->is_server ? host_is_neighbour(&group->addresses[0], peer_gid)
					    : offer->is_direct;
	memcpy(group->peer_id, offer->peer_id, sizeof(group->peer_id));
	memcpy(group->peer_gid, peer_gid, sizeof(group->peer_gid));
	TAILQ_INIT(&group->key_queue);
	LIST_INSERT_HEAD(&socket->home->groups, group, in_home);
	endpoint_hold(&group->place->endpoint);
	reason = equip(group, socket);
	if (reason != REASON_NONE && socket->path == NULL)
		group_end(group, -ECONNABORTED, "the link group could not be formed");
	return reason;
}
