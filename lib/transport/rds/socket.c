/* SPDX-License-Identifier: BSD-3-Clause */

/* A socket's life once it is bound: its events, its descriptor, its options and its end. */

#include "transport/rds/socket.h"

#include <unistd.h>

#include "transport/rds/cancel.h"
#include "transport/rds/rdma.h"
#include "transport/rds/send.h"

struct option {
	enum rpcdp_rds_option name;
	uint64_t value;
};

void socket_stir(struct rpcdp_rds *socket)
{
	/* Once in a turn, or two sockets of one node could keep the worker to themselves. */
	if (!socket->stir.running)
		timer_start(&socket->worker->loop.timers, &socket->stir, socket->last_stir + 1);
}

void socket_update_fd(struct rpcdp_rds *socket)
{
	beacon_set(&socket->beacon, socket->queued_count > 0 || socket_has_notifications(socket) ||
					    socket->fd_owes_writable);
}

static void stop_being_blocked(struct rpcdp_rds *socket)
{
	if (!socket->is_blocked)
		return;
	TAILQ_REMOVE(&socket->node->blocked, socket, in_blocked);
	socket->node->blocked_count--;
	socket->is_blocked = false;
}

static void destroy(struct rpcdp_rds *socket)
{
	struct rds_node *node = socket->node;

	inbox_clear(socket);
	notices_clear(socket);
	if (socket->events.closed != NULL)
		socket->events.closed(socket->events.context);
	stop_being_blocked(socket);
	node_stop_timer(node, &socket->stir);
	beacon_close(&socket->beacon);
	TAILQ_REMOVE(&node->sockets, socket, in_node);
	worker_trim_soon(socket->worker);
	node_leave(node);
	errands_abandon(&socket->errands);
	free(socket);
}

static void run_stir(struct timer *timer)
{
	struct rpcdp_rds *socket = OWNER_OF(timer, struct rpcdp_rds, stir);

	socket->last_stir = socket->worker->loop.now;
	notices_offer(socket);
	inbox_offer(socket);
	errands_retry(&socket->errands, &socket->closed);
	socket_update_fd(socket);
	if (socket->closed && socket->op_count == 0)
		destroy(socket);
}

void socket_init(struct rpcdp_rds *socket, struct rds_node *node, uint16_t port)
{
	socket->node = node;
	socket->worker = node->worker;
	memcpy(socket->local.node, &node->id, sizeof(socket->local.node));
	socket->local.port = port;
	socket->stir.fire = run_stir;
	STAILQ_INIT(&socket->inbox);
	STAILQ_INIT(&socket->notices);
	TAILQ_INIT(&socket->errands);
	TAILQ_INSERT_TAIL(&node->sockets, socket, in_node);
	node->ports[port] = socket;
}

int socket_block(struct rpcdp_rds *socket, int code)
{
	if (!socket->is_blocked) {
		TAILQ_INSERT_TAIL(&socket->node->blocked, socket, in_blocked);
		socket->node->blocked_count++;
		socket->is_blocked = true;
	}
	return code;
}

void node_unblock(struct rds_node *node)
{
	if (node->blocked_count > 0)
		timer_start(&node->worker->loop.timers, &node->unblock, 0);
}

void sockets_unblock(struct timer *timer)
{
	struct rds_node *node = OWNER_OF(timer, struct rds_node, unblock);
	struct rpcdp_rds *socket = TAILQ_FIRST(&node->blocked);

	if (socket == NULL)
		return;
	/* The first may take all the room, so each is first in its turn. */
	stop_being_blocked(socket);
	socket_block(socket, 0);
	for (unsigned int left = node->blocked_count;
	     left > 0 && (socket = TAILQ_FIRST(&node->blocked)) != NULL; left--) {
		stop_being_blocked(socket);
		errands_retry(&socket->errands, &socket->closed);
		socket->fd_owes_writable = socket->beacon.is_open;
		socket_update_fd(socket);
		if (!socket->closed && socket->events.writable != NULL)
			socket->events.writable(socket, socket->events.context);
	}
}

void socket_close(struct rpcdp_rds *socket)
{
	if (socket->closed)
		return;
	socket->closed = true;
	socket->node->ports[socket->local.port] = NULL;
	inbox_update_congestion(socket);
	regions_free_all(socket);
	cancel_ops(socket);
	socket_stir(socket);
}

static int close_and_wait(struct rpcdp_rds *socket, void *arguments __rte_unused)
{
	socket_close(socket);
	return -EAGAIN;
}

void rpcdp_rds_close(struct rpcdp_rds *socket)
{
	if (socket == NULL)
		return;
	send_linger(socket);
	rds_run(socket, close_and_wait, NULL, RPCDP_FOREVER);
}

const struct rpcdp_rds_address *rpcdp_rds_local(const struct rpcdp_rds *socket)
{
	return &socket->local;
}

const struct rpcdp_rds_address *rpcdp_rds_remote(const struct rpcdp_rds *socket)
{
	return socket->has_remote ? &socket->remote : NULL;
}

static int set_option(struct rpcdp_rds *socket, void *arguments)
{
	const struct option *option = arguments;

	if (option->name == RPCDP_RDS_RECEIVE_BUFFER && option->value >= 2) {
		socket->receive_buffer = option->value;
		inbox_update_congestion(socket);
	} else if (option->name == RPCDP_RDS_CONGESTION_MONITOR) {
		socket->monitors = option->value != 0;
		socket->monitored *= socket->monitors;
	} else {
		return -EINVAL;
	}
	return 0;
}

int rpcdp_rds_set(struct rpcdp_rds *socket, enum rpcdp_rds_option option, uint64_t value)
{
	return rds_run(socket, set_option, &(struct option){option, value}, 0);
}

static int open_fd(struct rpcdp_rds *socket, void *arguments __rte_unused)
{
	int fd = beacon_open(&socket->beacon);

	socket_update_fd(socket);
	return fd;
}

int rpcdp_rds_fd(struct rpcdp_rds *socket)
{
	return rds_run(socket, open_fd, NULL, 0);
}
