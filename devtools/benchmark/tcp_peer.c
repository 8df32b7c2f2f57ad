/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The yardstick for streams: prints the operations a second of two processes that busy-poll a
 * loopback TCP connection. An echo has one in flight; writes are not answered at all.
 */

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper.h"

static char *bytes;
static size_t size;

/* False once the other end has closed. */
static bool move_all(int fd, bool sends)
{
	for (size_t done = 0; done < size;) {
		ssize_t moved =
			sends ? send(fd, bytes + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL)
			      : recv(fd, bytes + done, size - done, MSG_DONTWAIT);

		if (moved > 0)
			done += (size_t)moved;
		else if (moved == 0 || errno != EAGAIN)
			return false;
	}
	return true;
}

static int tcp_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
		err(1, "cannot make a socket");
	return fd;
}

static double rate_over(int fd, bool echoes, uint64_t duration)
{
	uint64_t start = now_ns(), count = 0;

	for (; now_ns() - start < duration; count++)
		if (!move_all(fd, true) || (echoes && !move_all(fd, false)))
			errx(1, "the server has gone");
	return (double)count * 1e9 / (double)(now_ns() - start);
}

int main(int argc, char **argv)
{
	struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int listener = tcp_socket(), fd;
	bool echoes;

	if (argc != 7)
		errx(2,
		     "usage: tcp-peer echo|write SIZE WARMUP_NS DURATION_NS SERVER_CPU CLIENT_CPU");
	echoes = strcmp(argv[1], "echo") == 0;
	size = number(argv[2]);
	bytes = malloc(size);
	if (bytes == NULL || bind(listener, (struct sockaddr *)&name, sizeof(name)) < 0 ||
	    listen(listener, 1) < 0 ||
	    getsockname(listener, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) < 0)
		err(1, "cannot listen");
	memset(bytes, 1, size);
	if (fork() == 0) {
		pin_to(number(argv[5]));
		fd = accept(listener, NULL, NULL);
		while (move_all(fd, false) && (!echoes || move_all(fd, true)))
			continue;
		return 0;
	}
	pin_to(number(argv[6]));
	fd = tcp_socket();
	if (connect(fd, (struct sockaddr *)&name, sizeof(name)) < 0)
		err(1, "cannot connect");
	rate_over(fd, echoes, number(argv[3]));
	printf("%.0f\n", rate_over(fd, echoes, number(argv[4])));
	close(fd);
	wait(NULL);
	return 0;
}
