/* SPDX-License-Identifier: BSD-3-Clause */

/* sock.h on AF_SMC for "smc+verbs://IP:PORT?ueid=NAME", and on plain TCP for "tcp://IP:PORT". */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "netlink.h"
#include "sock.h"

struct sock {
	int fd;
};

static struct sockaddr_in address = {.sin_family = AF_INET};
static int family = AF_INET, listener = -1;

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

void node_start(const char *url)
{
	char host[INET_ADDRSTRLEN], port[6], eid[33];
	int fields = sscanf(url, "%*[^:]://%15[^:]:%5[0-9]?ueid=%32s", host, port, eid);

	if (fields < 2 || inet_pton(AF_INET, host, &address.sin_addr) != 1)
		errx(2, "%s is not an address", url);
	address.sin_port = htons(strtoul(port, NULL, 10));
	if (fields == 3) {
		family = AF_SMC;
		kernel_add_eid(eid);
	}
}

void node_idle(void)
{
	poll(NULL, 0, 50);
}

void node_stop(void)
{
}

void node_listen(void)
{
	listener = must(socket(family, SOCK_STREAM, 0), "socket");
	must(bind(listener, (struct sockaddr *)&address, sizeof(address)), "bind");
	must(listen(listener, BACKLOG), "listen");
}

static struct sock *wrap(int fd)
{
	struct sock *sock = malloc(sizeof(*sock));

	if (!sock)
		err(1, "malloc");
	sock->fd = fd;
	return sock;
}

struct sock *sock_accept(void)
{
	sock_wait(&(struct sock){listener}, POLLIN);
	return wrap(must(accept(listener, NULL, NULL), "accept"));
}

struct sock *sock_connect(void)
{
	int fd = must(socket(family, SOCK_STREAM, 0), "socket");

	must(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
	return wrap(fd);
}

void sock_describe(struct sock *sock)
{
	if (family == AF_SMC)
		kernel_describe_socket(sock->fd);
	else
		puts("{\"mode\": \"tcp\"}");
}

int sock_send(struct sock *sock, const void *data, size_t length, int flags)
{
	ssize_t result = send(sock->fd, data, length, flags | MSG_DONTWAIT | MSG_NOSIGNAL);

	return result < 0 ? -errno : (int)result;
}

int sock_receive(struct sock *sock, void *buffer, size_t size, int flags)
{
	ssize_t result = recv(sock->fd, buffer, size, flags | MSG_DONTWAIT);

	return result < 0 ? -errno : (int)result;
}

int sock_wait(struct sock *sock, int events)
{
	struct pollfd wanted = {sock->fd, (short)events, 0};
	int result;

	while ((result = poll(&wanted, 1, PATIENCE_MS)) < 0 && errno == EINTR)
		continue;
	if (must(result, "poll") == 0)
		errx(1, "waited in vain for the events %#x", events);
	return wanted.revents;
}

void sock_finish_writing(struct sock *sock)
{
	must(shutdown(sock->fd, SHUT_WR), "shutdown");
}

void sock_close(struct sock *sock)
{
	must(close(sock->fd), "close");
	free(sock);
}
