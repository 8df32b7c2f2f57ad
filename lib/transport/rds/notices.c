/* SPDX-License-Identifier: BSD-3-Clause */

/* Notifications. Each is made of what it tells about, so that none can fail for want of memory. */

#include "transport/rds/socket.h"

struct taking {
	struct rpcdp_rds_notification *notifications;
	unsigned int room, *left;
};

void notices_add(struct rpcdp_rds *socket, struct rds_notice *notice)
{
	STAILQ_INSERT_TAIL(&socket->notices, notice, in_socket);
	socket->notice_count++;
	socket_stir(socket);
}

static struct rpcdp_rds_notification take(struct rpcdp_rds *socket)
{
	struct rpcdp_rds_notification taken = {RPCDP_RDS_UNCONGESTED, socket->uncongested};
	struct rds_notice *notice = STAILQ_FIRST(&socket->notices);

	if (notice == NULL) {
		socket->uncongested = 0;
		return taken;
	}
	taken = notice->notification;
	STAILQ_REMOVE_HEAD(&socket->notices, in_socket);
	socket->notice_count--;
	pool_free(&socket->worker->pool, notice, notice->block_size);
	return taken;
}

void notices_offer(struct rpcdp_rds *socket)
{
	while (socket->events.notify != NULL && socket_has_notifications(socket)) {
		const struct rpcdp_rds_notification taken = take(socket);

		socket->events.notify(socket, &taken, socket->events.context);
	}
}

void notices_clear(struct rpcdp_rds *socket)
{
	while (socket_has_notifications(socket))
		take(socket);
}

static int take_some(struct rpcdp_rds *socket, void *arguments)
{
	const struct taking *taking = arguments;
	unsigned int count = 0;

	while (count < taking->room && socket_has_notifications(socket))
		taking->notifications[count++] = take(socket);
	if (taking->left != NULL)
		*taking->left = socket->notice_count + (socket->uncongested != 0);
	socket_update_fd(socket);
	return (int)count;
}

int rpcdp_rds_notifications(struct rpcdp_rds *socket, struct rpcdp_rds_notification *notifications,
			    unsigned int room, unsigned int *left)
{
	return rds_run(socket, take_some, &(struct taking){notifications, room, left}, 0);
}
