/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory of a connection on RDMA: its own ring, which it exposes, and the mirror of the peer's.
 */

#include "transport/smc/group.h"

#define TOKEN_INDEX_BITS 8

bool buffer_is_usable(const struct clc *message)
{
	return message->index > 0 && message->key.handle != 0 &&
	       message->shift <= rte_log2_u64(SETTINGS_STREAM_BUFFER_MAX) &&
	       message->port.mtu >= 1 && message->port.mtu <= SMC_MTU_MAX;
}

static struct buffer *get_ring(struct rpcdp_worker *worker, struct budget *budget, uint8_t shift)
{
	struct buffer *ring = buffer_get(&worker->pool, (size_t)1 << shift);

	if (ring == NULL || budget_take(budget, ring->size))
		return ring;
	buffer_put(&worker->pool, ring);
	return NULL;
}

static void put_ring(struct rpcdp_worker *worker, struct budget *budget, struct buffer *ring)
{
	if (ring != NULL)
		budget_give(budget, ring->size);
	buffer_put(&worker->pool, ring);
}

enum smc_reason buffer_create(struct rpcdp_smc *socket, struct smc_group *group)
{
	struct smc_buffer *buffer =
		group->buffer_count < CONNECTIONS_MAX ? calloc(1, sizeof(*buffer)) : NULL;
	uint32_t index = 0;

	if (buffer == NULL)
		return REASON_no_memory;
	socket->flow.in_shift = place_buffer_shift(socket->place, socket->receive_buffer);
	buffer->in = get_ring(socket->worker, &socket->worker->rpcdp->receive_budget,
			      socket->flow.in_shift);
	if (buffer->in == NULL) {
		free(buffer);
		return REASON_no_memory;
	}
	while (group->buffers[index] != NULL)
		index++;
	group->buffers[index] = buffer;
	group->buffer_count++;
	buffer->group = group;
	buffer->socket = socket;
	/* So that a late message does not reach the next connection in that place. */
	buffer->token = (arc4random() | 1) << TOKEN_INDEX_BITS | index;
	/* A peer could report bytes that it never wrote, and have another's sent back. */
	socket->in = memset(buffer->in->data, 0, flow_in_size(&socket->flow));
	socket->buffer = buffer;
	socket->path = &remote_path;
	return REASON_NONE;
}

bool buffer_expose(struct smc_buffer *buffer, struct smc_link *link)
{
	struct qp_key key;

	if (link->qp->ops->expose(link->qp, buffer->in->data, (uint32_t)buffer->in->size,
				  QP_REMOTE_WRITE | QP_LASTING, &key) < 0)
		return false;
	buffer->keys.on[link->index] = (struct smc_key){key.handle, key.offset};
	return true;
}

enum smc_reason buffer_take_peer(struct smc_buffer *buffer, const struct clc *message)
{
	struct rpcdp_smc *socket = buffer->socket;
	const struct key_set *keys = keys_remember(buffer->link, message->key);

	if (keys != NULL)
		buffer->out = get_ring(socket->worker, &socket->worker->rpcdp->send_budget,
				       message->shift);
	if (keys == NULL || buffer->out == NULL)
		return REASON_no_memory;
	buffer->peer_keys = *keys;
	buffer->peer_offset = (uint64_t)(message->index - 1) << message->shift;
	buffer->peer_token = message->token;
	socket->flow.out_shift = message->shift;
	socket->out = buffer->out->data;
	return REASON_NONE;
}

void buffer_free(struct smc_buffer *buffer)
{
	struct smc_group *group = buffer->group;
	struct rpcdp_worker *worker = group->home->worker;

	for (unsigned int i = 0; i < LINKS_MAX; i++)
		if (group->links[i] != NULL && buffer->keys.on[i].handle != 0)
			group->links[i]->qp->ops->release(group->links[i]->qp,
							  buffer->keys.on[i].handle);
	if (buffer->is_queued)
		TAILQ_REMOVE(&group->key_queue, buffer, in_queue);
	put_ring(worker, &worker->rpcdp->receive_budget, buffer->in);
	put_ring(worker, &worker->rpcdp->send_budget, buffer->out);
	group->buffers[(uint8_t)buffer->token] = NULL;
	group->buffer_count--;
	worker_trim_soon(worker);
	free(buffer);
}
