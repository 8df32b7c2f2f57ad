/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/tcp.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/error.h"

/* Linux's own range, which keeps clear of most services' ports. */
#define RESERVED_FIRST 665
#define RESERVED_COUNT (IPPORT_RESERVED - RESERVED_FIRST)
#define KEEPALIVE_PROBES 3
#define KEEPALIVE_SECONDS_MAX 32767

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_with_errno(int fd)
{
	int code = -errno;

	close(fd);
	return code;
}

int tcp_socket(int family, const struct settings *settings)
{
	/* A silent peer is given up after about stall_timeout: half idle, half probed. */
	uint64_t seconds =
		RTE_MIN(settings->stall_timeout / RPCDP_NS_PER_S, (uint64_t)KEEPALIVE_SECONDS_MAX);
	int idle = RTE_MAX((int)seconds / 2, 1), interval = RTE_MAX(idle / KEEPALIVE_PROBES, 1);
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) < 0)
		return close_with_errno(fd);
	return fd;
}

int tcp_bind_reserved(int fd, int family)
{
	/* From a random start, so as not to step through the ports that earlier links still hold.
	 */
	uint32_t start = arc4random_uniform(RESERVED_COUNT);

	for (uint32_t i = 0; i < RESERVED_COUNT; i++) {
		/* An IPv4 address has its port in the same place. */
		const struct sockaddr_in6 any = {
			.sin6_family = (sa_family_t)family,
			.sin6_port = htons(RESERVED_FIRST + (start + i) % RESERVED_COUNT)};

		if (bind(fd, (const struct sockaddr *)&any, sizeof(any)) == 0)
			return 0;
		if (errno != EADDRINUSE)
			break;
	}
	return -errno;
}

/* Accepted sockets inherit the options. */
static int bind_at(const struct addrinfo *place, const struct settings *settings, uint16_t *port)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} bound = {.v6 = {0}};
	socklen_t length = sizeof(bound);
	int fd = tcp_socket(place->ai_family, settings);

	if (fd < 0)
		return fd;
	if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    bind(fd, place->ai_addr, place->ai_addrlen) < 0 ||
	    getsockname(fd, &bound.any, &length) < 0)
		return close_with_errno(fd);
	*port = ntohs(place->ai_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
	return fd;
}

int tcp_explain_listen(const struct address *address, int code, struct rpcdp_error *error)
{
	char name[ADDRESS_TEXT_MAX];

	tcp_name_address(address, name, sizeof(name));
	switch (code) {
	case -EADDRINUSE:
		return error_set(error, code,
				 "%s is in use: stop its server or choose another port", name);
	case -EADDRNOTAVAIL:
		return error_set(error, code,
				 "cannot listen at %s: that is not an address of this host", name);
	case -EACCES:
		return error_set(error, code,
				 "not allowed to listen at %s: choose a port from 1024 up", name);
	default:
		return error_set_system(error, code, "cannot listen at %s", name);
	}
}

int tcp_bind(struct address *address, const struct settings *settings, struct rpcdp_error *error)
{
	struct addrinfo *found;
	int fd = tcp_resolve(address, AI_PASSIVE, &found, error);

	if (fd < 0)
		return fd;
	for (const struct addrinfo *place = found; place != NULL; place = place->ai_next) {
		fd = bind_at(place, settings, &address->port);
		/* Two servers must not share one name by taking one of its addresses each. */
		if (fd >= 0 || fd == -EADDRINUSE)
			break;
	}
	freeaddrinfo(found);
	if (fd < 0)
		return tcp_explain_listen(address, fd, error);
	address->has_port = true;
	return fd;
}

int tcp_listen(struct address *address, const struct settings *settings, struct rpcdp_error *error)
{
	int fd = tcp_bind(address, settings, error);

	if (fd >= 0 && listen(fd, INT_MAX) < 0)
		return tcp_explain_listen(address, close_with_errno(fd), error);
	return fd;
}

int tcp_resolve(const struct address *address, int flags, struct addrinfo **found,
		struct rpcdp_error *error)
{
	struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
	char port[NI_MAXSERV];
	int result;

	snprintf(port, sizeof(port), "%u", address->port);
	result = getaddrinfo(address->host, port, &hints, found);
	if (result == 0)
		return 0;
	if (result == EAI_SYSTEM && errno != 0)
		return error_set_system(error, -errno, "cannot look up \"%s\"", address->host);
	return error_set(error, -EHOSTUNREACH,
			 "cannot find the host \"%s\" (%s): check the name, or give an IP address",
			 address->host, gai_strerror(result));
}

static void join_name(const char *host, const char *port, char *text, size_t size)
{
	snprintf(text, size, strchr(host, ':') != NULL ? "[%s]:%s" : "%s:%s", host, port);
}

void tcp_name_address(const struct address *address, char *text, size_t size)
{
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", address->port);
	join_name(address->host, port, text, size);
}

void tcp_name_socket(const struct sockaddr *address, socklen_t length, char *text, size_t size)
{
	char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";

	getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	join_name(host, port, text, size);
}
