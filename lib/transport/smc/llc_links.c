/* SPDX-License-Identifier: BSD-3-Clause */

/* RFC 7609 sections 3.5.1 and 3.5.5: the server leads, and the client answers or asks it to. */

#include "transport/smc/group.h"

static bool is_response(const struct llc *message)
{
	return message->flags & LLC_RESPONSE;
}

static void settle(struct smc_group *group)
{
	group->adding = NULL;
	group_stop_timer(group, &group->link_deadline);
	if (group->state == GROUP_FORMING) {
		group->state = GROUP_READY;
		group_tell_handshakes(group);
	}
	group_stir(group);
}

static void lose_patience(struct timer *timer)
{
	struct smc_group *group = OWNER_OF(timer, struct smc_group, link_deadline);

	if (group->adding != NULL)
		link_drop(group->adding, false);
	else if (group_link_count(group) > 0)
		settle(group);
	else
		group_end(group, -ETIMEDOUT, "the peer did not confirm the link");
}

static void await_peer(struct smc_group *group)
{
	group->link_deadline.fire = lose_patience;
	group_start_timer(group, &group->link_deadline, LLC_PATIENCE_NS);
}

/* Never 0, and never that of the other link. */
static void give_number(struct smc_link *link)
{
	struct smc_group *group = link->group;

	do
		group->last_number++;
	while (group->last_number == 0 || group_numbered_link(group, group->last_number) != NULL);
	link->number = group->last_number;
}

static void confirm(struct smc_link *link, uint8_t flags)
{
	const struct smc_group *group = link->group;

	link_send(link, &(struct llc){LLC_CONFIRM_LINK, .flags = flags | LLC_PLAIN_BUFFERS,
				      .link_number = link->number, .port = link->own,
				      .link_id = link->own.number << 8 | link->number,
				      .max_links = group->max_links,
				      .max_connections =
					      group->release > 0 ? group->max_connections : 0});
}

/* Lists the next @most of our keys for the new link, and returns how many were left before. */
static unsigned int list_keys(const struct smc_link *old, struct llc *message, unsigned int most)
{
	struct smc_group *group = old->group;
	unsigned int left = 0;

	for (unsigned int i = group->next_listed; i < CONNECTIONS_MAX; i++) {
		const struct smc_buffer *buffer = group->buffers[i];

		if (buffer == NULL || buffer->keys.on[group->adding->index].handle == 0 ||
		    left++ >= most)
			continue;
		message->keys[message->key_count++] =
			(struct llc_key){buffer->keys.on[old->index].handle,
					 buffer->keys.on[group->adding->index], 0};
		group->next_listed = i + 1;
	}
	return left;
}

static void continue_keys(struct smc_link *old, uint8_t flags)
{
	struct llc message = {LLC_ADD_LINK_CONTINUATION, .flags = flags,
			      .link_number = old->group->adding->number};

	message.keys_left = (uint8_t)list_keys(old, &message, LLC_KEYS_PER_CONTINUATION);
	link_send(old, &message);
}

static void announce(struct smc_link *old, uint8_t flags)
{
	struct smc_group *group = old->group;
	struct llc message = {LLC_ADD_LINK, .flags = flags, .link_number = group->adding->number,
			      .port = group->adding->own, .is_direct = group->is_direct};

	group->adding->is_announced = true;
	if (group->version > 1)
		list_keys(old, &message, LLC_KEYS_MAX);
	link_send(old, &message);
}

static void reject(struct smc_link *old, uint8_t number)
{
	link_send(old, &(struct llc){LLC_ADD_LINK, .flags = LLC_RESPONSE | LLC_LINK_REJECTED,
				     .link_number = number});
}

/* A second link is only worth having if one end has a second port for it. */
static bool begin_adding(const struct smc_link *old, bool peer_has_other_port)
{
	struct smc_group *group = old->group;
	uint8_t index = !old->index;
	bool is_complete = true;

	if (group->max_links < LINKS_MAX || group->links[index] != NULL ||
	    (!peer_has_other_port &&
	     IN6_ARE_ADDR_EQUAL(&group->addresses[0], &group->addresses[1])))
		return false;
	group->adding = link_create(group, index);
	if (group->adding == NULL)
		return false;
	group->next_listed = 0;
	await_peer(group);
	FOR_EACH_BUFFER(buffer, group)
	if (buffer->keys.on[old->index].handle != 0)
		is_complete = is_complete && buffer_expose(buffer, group->adding);
	if (!is_complete)
		link_drop(group->adding, false);
	return is_complete;
}

static bool offer_link(struct smc_link *old)
{
	if (!begin_adding(old, !old->group->peer_has_one_port))
		return false;
	give_number(old->group->adding);
	announce(old, 0);
	return true;
}

void links_take_joined(struct smc_link *link)
{
	struct smc_group *group = link->group;
	struct smc_link *old = group_active_link(group, 0);

	if (link != group->adding && group->is_server) {
		give_number(link);
		confirm(link, 0);
		await_peer(group);
	} else if (link != group->adding) {
		group_tell_handshakes(group);
	} else if (old == NULL) {
		link_drop(link, false);
	} else if (!group->is_server) {
		announce(old, LLC_RESPONSE);
	} else if (group->version == 1) {
		continue_keys(old, 0);
	} else {
		confirm(link, 0);
	}
}

static void take_confirmation(struct smc_link *link, const struct llc *message)
{
	struct smc_group *group = link->group;

	if (is_response(message) != group->is_server || link->is_confirmed)
		return;
	if (!(message->flags & LLC_PLAIN_BUFFERS)) {
		conn_break(link->conn, -EPROTO,
			   "the peer's buffers begin with an eye catcher, which is not supported");
		return;
	}
	link->is_announced = link->is_confirmed = true;
	gauge_add(&link->worker->counters.smc_links_made, 1);
	if (!group->is_server) {
		link->number = message->link_number;
		confirm(link, LLC_RESPONSE);
	}
	if (link == group->adding || group->max_links < LINKS_MAX) {
		settle(group);
		return;
	}
	await_peer(group);
	/* A client waits for an offer, so it gets one that it will reject. */
	if (group->is_server && !offer_link(link))
		link_send(link, &(struct llc){LLC_ADD_LINK, .link_number = link->number + 1});
}

static bool is_joinable(const struct smc_port *port)
{
	return port->mtu >= 1 && port->mtu <= SMC_MTU_MAX;
}

static void take_offer(struct smc_link *old, const struct llc *offer)
{
	struct smc_group *group = old->group;

	if (is_joinable(&offer->port) && offer->link_number != old->number &&
	    begin_adding(old, memcmp(offer->port.gid, old->peer.gid, sizeof(old->peer.gid)) != 0)) {
		group->adding->number = offer->link_number;
		keys_take_pairs(old, offer);
		link_join(group->adding, &offer->port);
		return;
	}
	reject(old, offer->link_number);
	if (group->adding == NULL)
		settle(group);
}

static void take_answer(struct smc_link *old, const struct llc *answer)
{
	struct smc_link *link = old->group->adding;

	if (link == NULL) {
		settle(old->group);
	} else if (link->qp == NULL || link->conn != NULL) {
		return;
	} else if ((answer->flags & LLC_LINK_REJECTED) || !is_joinable(&answer->port)) {
		link->is_announced = false;
		link_drop(link, false);
	} else {
		keys_take_pairs(old, answer);
		link_join(link, &answer->port);
	}
}

static void take_continuation(struct smc_link *old, const struct llc *message)
{
	struct smc_group *group = old->group;
	struct smc_link *link = group->adding;

	if (link == NULL || link->qp == NULL || link->conn == NULL ||
	    is_response(message) != group->is_server)
		return;
	keys_take_pairs(old, message);
	if (!group->is_server)
		continue_keys(old, LLC_RESPONSE);
	else if (message->keys_left > message->key_count || list_keys(old, NULL, 0) > 0)
		continue_keys(old, 0);
	else
		confirm(link, 0);
}

static void tell_of_deletion(struct smc_link *link, uint8_t flags, uint8_t number, uint32_t reason)
{
	link_send(link, &(struct llc){LLC_DELETE_LINK, .flags = flags, .link_number = number,
				      .reason = reason});
}

static void take_deletion(struct smc_link *link, const struct llc *message)
{
	struct smc_group *group = link->group;
	struct smc_link *named = group_numbered_link(group, message->link_number);

	if (is_response(message)) {
		if (group->wants_link_back)
			offer_link(link);
		group->wants_link_back = false;
	} else if (message->flags & LLC_ALL_LINKS) {
		link->is_unwanted = true;
		if (group->links[!link->index] != NULL)
			group->links[!link->index]->is_unwanted = true;
		group_catch_up(group);
		group_end(group, -ECONNRESET, "the peer ended the link group");
	} else if (named != NULL) {
		group_catch_up(group);
		named->is_unwanted = true;
		link_drop(named, false);
	} else if (!group->is_server) {
		tell_of_deletion(link, LLC_RESPONSE, message->link_number, LLC_NO_SUCH_LINK);
	}
}

void links_take_loss(struct smc_link *other, const struct smc_link *lost)
{
	struct smc_group *group = other->group;

	if (lost->is_unwanted && !group->is_server)
		tell_of_deletion(other, LLC_RESPONSE, lost->number, 0);
	else if (lost->is_announced)
		tell_of_deletion(other, 0, lost->number, LLC_LOST_PATH);
	else if (!group->is_server && lost->number != 0)
		reject(other, lost->number);
	group->wants_link_back = group->is_server && lost->is_confirmed;
	if (lost == group->adding)
		settle(group);
}

static void answer_in_kind(struct smc_link *link, struct llc *message)
{
	message->flags = LLC_RESPONSE;
	link_send(link, message);
}

static void take_addition(struct smc_link *link, struct llc *message)
{
	struct smc_group *group = link->group;
	bool is_offer = message->type == LLC_ADD_LINK;

	if (is_response(message)) {
		if (is_offer && group->is_server)
			take_answer(link, message);
	} else if (group->is_server) {
		/* The client asks, so it has a further port now. */
		group->peer_has_one_port = false;
		if (!offer_link(link) && !is_offer)
			answer_in_kind(link, message);
	} else if (is_offer) {
		take_offer(link, message);
	}
}

void links_take_message(struct smc_link *link, struct llc *message)
{
	if (message->type == LLC_CONFIRM_LINK)
		take_confirmation(link, message);
	else if (message->type == LLC_TEST_LINK && !is_response(message))
		answer_in_kind(link, message);
	else if (!link->is_confirmed)
		return;
	else if (message->type == LLC_ADD_LINK || message->type == LLC_REQUEST_ADD_LINK)
		take_addition(link, message);
	else if (message->type == LLC_ADD_LINK_CONTINUATION)
		take_continuation(link, message);
	else if (message->type == LLC_DELETE_LINK)
		take_deletion(link, message);
}

/* No answer is waited for: if the peer's queue pair has gone, the Send itself fails. */
void links_test(struct smc_group *group)
{
	for (unsigned int i = 0; i < LINKS_MAX; i++)
		if (link_is_active(group->links[i]) && LIST_EMPTY(&group->links[i]->flights))
			link_send(group->links[i], &(struct llc){.type = LLC_TEST_LINK});
}

void links_say_farewell(struct smc_link *link)
{
	if (link_is_active(link) && !link->is_unwanted)
		tell_of_deletion(link, LLC_ALL_LINKS | LLC_ORDERLY, 0, LLC_PROGRAM_ENDED);
}
