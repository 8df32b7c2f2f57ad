/* SPDX-License-Identifier: BSD-3-Clause */

/* sock.h on the library. RDS_TELEMETRY, if it is set, is the path for a telemetry socket. */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rpcdp/rds.h>
#include <rpcdp/rpcdp.h>

#include "sock.h"

static struct rpcdp *rpcdp;
static struct rpcdp_worker *worker;
static const char *scheme, *local_node;
static struct rpcdp_rds_address remote_node;
static struct rpcdp_error error;
/* The last event's. */
static const struct rpcdp_rds_message *held;

static struct rpcdp_rds *rds(struct sock *sock)
{
	return (struct rpcdp_rds *)sock;
}

static void must(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

static const char *url(const char *node, uint16_t port)
{
	static char text[RPCDP_RDS_URL_MAX];

	snprintf(text, sizeof(text), strchr(node, ':') ? "rds+%s://[%s]:%u" : "rds+%s://%s:%u",
		 scheme, node, port);
	return text;
}

static void log_line(enum rpcdp_log_level level, const char *line, void *context)
{
	(void)level;
	(void)context;
	warnx("%s", line);
}

void node_start(const char *carrier, const char *local, const char *remote)
{
	struct rpcdp_config *config = rpcdp_config_create();
	const char *telemetry = getenv("RDS_TELEMETRY");

	scheme = carrier;
	local_node = local;
	rpcdp_config_set_log(config, RPCDP_LOG_INFO, log_line, NULL);
	rpcdp = rpcdp_create(config, &error);
	rpcdp_config_destroy(config);
	worker = rpcdp ? rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error) : NULL;
	if (!worker || rpcdp_rds_address_parse(url(remote, 0), &remote_node, &error) < 0 ||
	    (telemetry && rpcdp_telemetry_start(rpcdp, telemetry, &error) < 0))
		errx(1, "%s", error.message);
}

static void release_held(void)
{
	if (held)
		rpcdp_rds_release(held);
	held = NULL;
}

void node_stop(void)
{
	release_held();
	rpcdp_destroy(rpcdp);
}

struct sock *sock_open(uint16_t port)
{
	struct rpcdp_rds *socket = rpcdp_rds_bind(worker, url(local_node, port), NULL, &error);

	if (!socket)
		errx(1, "%s", error.message);
	return (struct sock *)socket;
}

void sock_close(struct sock *sock)
{
	rpcdp_rds_close(rds(sock));
}

void sock_set_receive_buffer(struct sock *sock, int bytes)
{
	must(rpcdp_rds_set(rds(sock), RPCDP_RDS_RECEIVE_BUFFER, bytes), "receive buffer");
}

void sock_monitor_congestion(struct sock *sock)
{
	must(rpcdp_rds_set(rds(sock), RPCDP_RDS_CONGESTION_MONITOR, 1), "congestion monitor");
}

static uint64_t offer(struct sock *sock, struct region *region)
{
	unsigned int access = RPCDP_RDS_PEER_READS | RPCDP_RDS_PEER_WRITES |
			      (region->use_once ? RPCDP_RDS_USE_ONCE : 0);

	must(rpcdp_rds_region_create(rds(sock), &remote_node, region->start, region->length, access,
				     &region->cookie, RPCDP_FOREVER),
	     "region");
	return region->cookie;
}

int sock_send(struct sock *sock, const struct outgoing *message, bool wait)
{
	const struct transfer *transfer = message->transfer;
	struct rpcdp_rds_address to = remote_node;
	struct iovec data = {(void *)message->data, message->length};
	struct rpcdp_rds_outgoing outgoing = {.to = &to, .pieces = &data, .piece_count = 1};
	struct rpcdp_rds_rdma rdma;
	int result;

	to.port = message->port;
	if (message->offer)
		outgoing.cookie = offer(sock, message->offer);
	if (transfer) {
		rdma = (struct rpcdp_rds_rdma){.cookie = transfer->cookie,
					       .offset = transfer->offset,
					       .local = transfer->local,
					       .local_count = transfer->local_count,
					       .write = transfer->write,
					       .fence = transfer->fence,
					       .notify = true,
					       .token = transfer->token};
		outgoing.rdma = &rdma;
	}
	result = rpcdp_rds_send_message(rds(sock), &outgoing, wait ? RPCDP_FOREVER : 0);
	if (!wait && (result == -EAGAIN || result == -ENOBUFS))
		return result;
	must(result, "send");
	return 0;
}

static void take_notification(struct sock *sock, struct event *event)
{
	struct rpcdp_rds_notification notification;

	if (rpcdp_rds_notifications(rds(sock), &notification, 1, NULL) != 1)
		errx(1, "-ENOMSG, but no notification");
	*event = (struct event){.value = notification.value};
	if (notification.notice == RPCDP_RDS_RDMA_DONE)
		event->kind = TRANSFER_DONE;
	else if (notification.notice == RPCDP_RDS_RDMA_DROPPED)
		event->kind = TRANSFER_FAILED;
	else if (notification.notice == RPCDP_RDS_UNCONGESTED)
		event->kind = UNCONGESTED;
	else
		errx(1, "notice %d", notification.notice);
}

bool sock_next(struct sock *sock, struct event *event, int timeout_ms)
{
	int result;

	release_held();
	result = rpcdp_rds_receive_burst(rds(sock), &held, 1, timeout_ms * RPCDP_NS_PER_MS);
	if (result == -EAGAIN || result == -ETIMEDOUT)
		return false;
	if (result == -ENOMSG) {
		take_notification(sock, event);
		return true;
	}
	must(result, "receive");
	if (memcmp(held->address.node, remote_node.node, sizeof(remote_node.node)) != 0)
		errx(1, "a datagram from another node");
	*event = (struct event){DATAGRAM, held->cookie, held->address.port, held->data,
				held->length};
	return true;
}

bool sock_free_region(struct sock *sock, const struct region *region)
{
	int result = rpcdp_rds_region_free(rds(sock), region->cookie);

	if (result != -ENOENT)
		must(result, "freeing a region");
	return result == 0;
}
