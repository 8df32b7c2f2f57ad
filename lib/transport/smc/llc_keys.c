/* SPDX-License-Identifier: BSD-3-Clause */

/* RFC 7609 section 3.5.5.2. A buffer stays exposed until the peer has agreed to forget its keys. */

#include "transport/smc/group.h"
#include "transport/smc/handshake.h"

static void enqueue(struct smc_buffer *buffer)
{
	if (!buffer->is_queued && buffer != buffer->group->asking) {
		buffer->is_queued = true;
		TAILQ_INSERT_TAIL(&buffer->group->key_queue, buffer, in_queue);
	}
	group_stir(buffer->group);
}

void buffer_confirm(struct smc_buffer *buffer)
{
	if (buffer->link == NULL)
		buffer->link = group_active_link(buffer->group, buffer->token & 1);
	enqueue(buffer);
}

void buffer_retire(struct smc_buffer *buffer)
{
	buffer->link = NULL;
	enqueue(buffer);
}

static void conclude(struct smc_group *group, bool is_agreed)
{
	struct smc_buffer *buffer = group->asking;

	group->asking = NULL;
	group_stop_timer(group, &group->key_deadline);
	group_stir(group);
	if (buffer->key_state == KEY_DELETING)
		buffer->key_state = KEY_DELETED;
	else
		buffer->key_state = is_agreed ? KEY_CONFIRMED : KEY_REFUSED;
	if (buffer->socket != NULL)
		handshake_go_on(buffer->socket);
	else if (buffer->flights == 0)
		enqueue(buffer);
}

static void lose_patience(struct timer *timer)
{
	conclude(OWNER_OF(timer, struct smc_group, key_deadline), false);
}

/* A card binds a key in the order of its link's work, so it is valid once this has landed. */
static void follow_key(struct smc_buffer *buffer, struct smc_link *link)
{
	const struct llc test = {.type = LLC_TEST_LINK, .version = buffer->group->version};
	struct smc_flight *flight = flight_create(link, buffer, LLC_HEAD_MAX);

	if (flight != NULL)
		flight_send(flight, llc_put(flight->message, &test));
}

static void ask(struct smc_buffer *buffer, struct smc_link *link)
{
	struct smc_group *group = buffer->group;
	struct smc_link *other = group->links[!link->index];
	bool confirms = buffer->key_state == KEY_NEW;
	struct llc request = {.type = confirms ? LLC_CONFIRM_KEY : LLC_DELETE_KEY};

	group->asking = buffer;
	buffer->key_state = confirms ? KEY_CONFIRMING : KEY_DELETING;
	if (confirms &&
	    (!buffer_expose(buffer, link) || (other != NULL && !buffer_expose(buffer, other)))) {
		conclude(group, false);
		return;
	}
	request.keys[request.key_count++].key = buffer->keys.on[link->index];
	if (confirms && other != NULL) {
		request.keys[request.key_count++] =
			(struct llc_key){0, buffer->keys.on[other->index], other->number};
		follow_key(buffer, other);
	}
	link_send(link, &request);
	group->key_deadline.fire = lose_patience;
	group_start_timer(group, &group->key_deadline,
			  group->place->endpoint.settings.handshake_timeout);
}

static bool has_steady_links(const struct smc_group *group)
{
	for (unsigned int i = 0; i < LINKS_MAX; i++)
		if (group->links[i] != NULL && !link_is_active(group->links[i]))
			return false;
	return group->state == GROUP_READY;
}

/* The answer could overtake a Write on the other link, which would then meet a dead key. */
static void answer_deletion(struct smc_group *group)
{
	if (group->owed_answer.type == 0)
		return;
	FOR_EACH_BUFFER(buffer, group)
	if (buffer->peer_has_withdrawn && buffer->flights > 0)
		return;
	if (link_is_active(group->links[group->owed_on]))
		link_send(group->links[group->owed_on], &group->owed_answer);
	group->owed_answer.type = 0;
}

void keys_go_on(struct smc_group *group)
{
	struct smc_buffer *buffer;

	answer_deletion(group);

	while (group->asking == NULL && has_steady_links(group) &&
	       (buffer = TAILQ_FIRST(&group->key_queue)) != NULL) {
		struct smc_link *link = group_active_link(group, 0);

		TAILQ_REMOVE(&group->key_queue, buffer, in_queue);
		buffer->is_queued = false;
		if (buffer->socket == NULL &&
		    (buffer->key_state == KEY_DELETED || buffer->keys.on[link->index].handle == 0))
			buffer_free(buffer);
		else
			ask(buffer, link);
	}
}

/* The question may have gone with the link, so a confirmation fails, and a deletion is asked again.
 */
void keys_lose_link(struct smc_group *group, unsigned int index)
{
	struct smc_buffer *asking = group->asking;

	for (unsigned int i = 0; i < CONNECTIONS_MAX; i++)
		group->peer_keys[i].on[index].handle = 0;
	FOR_EACH_BUFFER(buffer, group)
	buffer->keys.on[index].handle = buffer->peer_keys.on[index].handle = 0;
	if (asking != NULL && index == 0) {
		asking->key_state = KEY_CONFIRMING;
		conclude(group, false);
	}
}

static struct key_set *find(struct smc_link *link, uint32_t handle)
{
	for (struct key_set *set = link->group->peer_keys;
	     set < link->group->peer_keys + CONNECTIONS_MAX; set++)
		if (set->on[link->index].handle == handle)
			return set;
	return NULL;
}

struct key_set *keys_remember(struct smc_link *link, struct smc_key key)
{
	struct key_set *set = find(link, key.handle);

	if (set == NULL && (set = find(link, 0)) != NULL)
		*set = (struct key_set){0};
	if (set != NULL)
		set->on[link->index] = key;
	return set;
}

void keys_take_pairs(struct smc_link *link, const struct llc *message)
{
	struct smc_group *group = link->group;

	for (const struct llc_key *pair = message->keys; pair < message->keys + message->key_count;
	     pair++) {
		struct key_set *set = pair->known != 0 ? find(link, pair->known) : NULL;

		if (set == NULL)
			continue;
		set->on[group->adding->index] = pair->key;
		FOR_EACH_BUFFER(buffer, group)
		if (buffer->peer_keys.on[link->index].handle == pair->known)
			buffer->peer_keys.on[group->adding->index] = pair->key;
	}
}

static void take_new_keys(struct smc_link *link, struct llc *request)
{
	struct key_set *set = keys_remember(link, request->keys[0].key);

	for (unsigned int i = 1; i < request->key_count && set != NULL; i++) {
		const struct smc_link *other =
			group_numbered_link(link->group, request->keys[i].link_number);

		if (other != NULL)
			set->on[other->index] = request->keys[i].key;
	}
	request->flags = LLC_RESPONSE | (set != NULL ? 0 : LLC_KEY_REFUSED);
	link_send(link, request);
}

static void forget_keys(struct smc_link *link, struct llc *request)
{
	request->key_faults = 0;
	for (unsigned int i = 0; i < request->key_count; i++) {
		uint32_t handle = request->keys[i].key.handle;
		struct key_set *set = handle != 0 ? find(link, handle) : NULL;

		if (set == NULL) {
			/* Version 1 has a bit for each, and version 2 a count. */
			request->key_faults += request->version == 1 ? 0x80 >> i : 1;
			continue;
		}
		*set = (struct key_set){0};
		FOR_EACH_BUFFER(buffer, link->group)
		buffer->peer_has_withdrawn |= buffer->peer_keys.on[link->index].handle == handle;
	}
	request->flags = LLC_RESPONSE | (request->key_faults != 0 ? LLC_KEY_REFUSED : 0);
	link->group->owed_answer = *request;
	link->group->owed_on = link->index;
	answer_deletion(link->group);
}

static bool answers(const struct llc *response, const struct smc_buffer *buffer,
		    const struct smc_link *link)
{
	if (response->type == LLC_DELETE_KEY)
		return buffer->key_state == KEY_DELETING;
	return buffer->key_state == KEY_CONFIRMING &&
	       response->keys[0].key.handle == buffer->keys.on[link->index].handle;
}

void keys_take_message(struct smc_link *link, struct llc *message)
{
	struct smc_group *group = link->group;

	if (!(message->flags & LLC_RESPONSE))
		(message->type == LLC_CONFIRM_KEY ? take_new_keys : forget_keys)(link, message);
	else if (group->asking != NULL && answers(message, group->asking, link))
		conclude(group, !(message->flags & LLC_KEY_REFUSED));
}
