/* SPDX-License-Identifier: BSD-3-Clause */

/* sock.h on Linux's AF_RDS. */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/rds.h>

#include "sock.h"

struct sock {
	int fd, timeout_ms;
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static union address local_node, remote_node;
static int transport;

static union address parse(const char *text)
{
	union address address = {.v6.sin6_family = strchr(text, ':') ? AF_INET6 : AF_INET};
	int family = address.any.sa_family;

	if (inet_pton(family, text,
		      family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr) !=
	    1)
		errx(2, "%s is no IP address", text);
	return address;
}

static socklen_t address_size(void)
{
	return local_node.any.sa_family == AF_INET ? sizeof(local_node.v4) : sizeof(local_node.v6);
}

/* Both families keep the port in the same place. */
static union address at_port(union address node, uint16_t port)
{
	node.v4.sin_port = htons(port);
	return node;
}

void node_start(const char *carrier, const char *local, const char *remote)
{
	transport = strcmp(carrier, "tcp") == 0 ? RDS_TRANS_TCP : RDS_TRANS_IB;
	local_node = parse(local);
	remote_node = parse(remote);
}

void node_stop(void)
{
}

static void set_option(struct sock *sock, int level, int name, int value)
{
	if (setsockopt(sock->fd, level, name, &value, sizeof(value)) < 0)
		err(1, "option %d of level %d", name, level);
}

struct sock *sock_open(uint16_t port)
{
	union address address = at_port(local_node, port);
	struct sock *sock = calloc(1, sizeof(*sock));

	if (!sock || (sock->fd = socket(AF_RDS, SOCK_SEQPACKET, 0)) < 0)
		err(1, "socket");
	set_option(sock, SOL_RDS, SO_RDS_TRANSPORT, transport);
	set_option(sock, SOL_SOCKET, SO_SNDBUFFORCE, 2 * DATAGRAM_MAX);
	sock_set_receive_buffer(sock, 2 * DATAGRAM_MAX);
	if (bind(sock->fd, &address.any, address_size()) < 0)
		err(1, "bind");
	return sock;
}

void sock_close(struct sock *sock)
{
	close(sock->fd);
	free(sock);
}

void sock_set_receive_buffer(struct sock *sock, int bytes)
{
	set_option(sock, SOL_SOCKET, SO_RCVBUFFORCE, bytes);
}

void sock_monitor_congestion(struct sock *sock)
{
	set_option(sock, SOL_RDS, RDS_CONG_MONITOR, 1);
}

static void attach(struct msghdr *header, int type, const void *data, size_t size)
{
	struct cmsghdr *control = (void *)((char *)header->msg_control + header->msg_controllen);

	*control = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_RDS, .cmsg_type = type};
	memcpy(CMSG_DATA(control), data, size);
	header->msg_controllen += CMSG_SPACE(size);
}

static void attach_offer(struct msghdr *header, struct region *region)
{
	struct rds_get_mr_args args = {
		.vec = {(uintptr_t)region->start, region->length},
		.cookie_addr = (uintptr_t)&region->cookie,
		.flags = RDS_RDMA_READWRITE | (region->use_once ? RDS_RDMA_USE_ONCE : 0),
	};

	attach(header, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
}

static void attach_transfer(struct msghdr *header, const struct transfer *transfer)
{
	_Static_assert(sizeof(struct iovec) == sizeof(struct rds_iovec),
		       "one stands for the other");
	struct rds_rdma_args args = {
		.cookie = transfer->cookie,
		.remote_vec.addr = transfer->offset,
		.local_vec_addr = (uintptr_t)transfer->local,
		.nr_local = transfer->local_count,
		.flags = RDS_RDMA_NOTIFY_ME | (transfer->write ? RDS_RDMA_READWRITE : 0) |
			 (transfer->fence ? RDS_RDMA_FENCE : 0),
		.user_token = transfer->token,
	};

	for (unsigned int i = 0; i < transfer->local_count; i++)
		args.remote_vec.bytes += transfer->local[i].iov_len;
	attach(header, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
}

int sock_send(struct sock *sock, const struct outgoing *message, bool wait)
{
	_Alignas(struct cmsghdr) char control[256];
	union address to = at_port(remote_node, message->port);
	struct iovec data = {(void *)message->data, message->length};
	struct msghdr header = {.msg_name = &to,
				.msg_namelen = address_size(),
				.msg_iov = &data,
				.msg_iovlen = 1,
				.msg_control = control};

	if (message->offer)
		attach_offer(&header, message->offer);
	if (message->transfer)
		attach_transfer(&header, message->transfer);
	while (sendmsg(sock->fd, &header, wait ? 0 : MSG_DONTWAIT) < 0) {
		if (!wait && (errno == EAGAIN || errno == ENOBUFS))
			return -errno;
		if (errno != EINTR)
			err(1, "sendmsg");
	}
	return 0;
}

static void read_control(const struct cmsghdr *control, struct event *event)
{
	struct rds_rdma_notify end;

	if (control->cmsg_type == RDS_CMSG_RDMA_STATUS) {
		memcpy(&end, CMSG_DATA(control), sizeof(end));
		event->kind = end.status == RDS_RDMA_SUCCESS ? TRANSFER_DONE : TRANSFER_FAILED;
		event->value = end.user_token;
		return;
	}
	if (control->cmsg_type == RDS_CMSG_CONG_UPDATE)
		event->kind = UNCONGESTED;
	memcpy(&event->value, CMSG_DATA(control), sizeof(event->value));
}

static void set_timeout(struct sock *sock, int timeout_ms)
{
	struct timeval time = {timeout_ms / 1000, timeout_ms % 1000 * 1000};

	if (timeout_ms != sock->timeout_ms &&
	    setsockopt(sock->fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)) < 0)
		err(1, "SO_RCVTIMEO");
	sock->timeout_ms = timeout_ms;
}

bool sock_next(struct sock *sock, struct event *event, int timeout_ms)
{
	static char buffer[DATAGRAM_MAX];
	/* Room for one notification, so that the others stay queued. */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct rds_rdma_notify))];
	union address from = {0}, expected;
	struct iovec data = {buffer, sizeof(buffer)};
	struct msghdr header = {&from, sizeof(from), &data, 1, control, sizeof(control), 0};
	ssize_t length;

	if (timeout_ms > 0)
		set_timeout(sock, timeout_ms);
	length = recvmsg(sock->fd, &header, timeout_ms > 0 ? 0 : MSG_DONTWAIT);
	if (length < 0 && (errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR))
		return false;
	if (length < 0)
		err(1, "recvmsg");
	*event = (struct event){DATAGRAM, 0, ntohs(from.v4.sin_port), buffer, length};
	if (CMSG_FIRSTHDR(&header))
		read_control(CMSG_FIRSTHDR(&header), event);
	expected = at_port(remote_node, event->port);
	if (event->kind == DATAGRAM && memcmp(&from.any, &expected.any, address_size()) != 0)
		errx(1, "a datagram from another node");
	return true;
}

bool sock_free_region(struct sock *sock, const struct region *region)
{
	struct rds_free_mr_args args = {.cookie = region->cookie};

	if (setsockopt(sock->fd, SOL_RDS, RDS_FREE_MR, &args, sizeof(args)) == 0)
		return true;
	if (errno != EINVAL)
		err(1, "RDS_FREE_MR");
	return false;
}
