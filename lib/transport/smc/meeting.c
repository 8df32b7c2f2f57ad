/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/meeting.h"

#include <stdio.h>
#include <sys/un.h>

#include "core/unix.h"

/* It changes with the notes, and with the layout of the shared memory. */
#define MEETING_MAGIC UINT32_C(0x736d6301)

struct visitor {
	struct meeting_point *point;
	struct watch watch;
	/* The client's own TCP socket, and its port; -1 until the client has spoken. */
	int proof;
	uint16_t port;
	struct meeting_note note;
	LIST_ENTRY(visitor) in_point;
};

static socklen_t unix_name(struct smc_name tcp, struct sockaddr_un *name)
{
	char host[INET6_ADDRSTRLEN];

	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	name_format(&tcp.address, host);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
			   (size_t)snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
					    "rpcdp-smc/%s/%u", host, tcp.port));
}

static int unix_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool is_welcome(int fd, const struct settings *settings)
{
	struct ucred peer;

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	       (peer.uid == geteuid() || settings->any_user);
}

bool meeting_send(int fd, struct meeting_note note, int attached)
{
	note.magic = MEETING_MAGIC;
	return unix_send(fd, &note, sizeof(note), attached);
}

int meeting_receive(int fd, struct meeting_note *note, int *attached)
{
	ssize_t got = unix_receive(fd, note, sizeof(*note), attached);

	if (got < 0 && errno == EAGAIN)
		return -EAGAIN;
	if (got == sizeof(*note) && note->magic == MEETING_MAGIC && note->kind < VERDICT_KINDS &&
	    note->shift >= CLC_SHIFT_MIN && note->shift <= rte_log2_u64(SETTINGS_STREAM_BUFFER_MAX))
		return 0;
	if (*attached >= 0)
		close(*attached);
	*attached = -1;
	return -ECONNRESET;
}

/* Returns its socket. */
static int forget(struct visitor *visitor)
{
	int fd = visitor->watch.fd;

	loop_unwatch(&visitor->point->listener->worker->loop, &visitor->watch);
	LIST_REMOVE(visitor, in_point);
	visitor->point->visitor_count--;
	if (visitor->proof >= 0)
		close(visitor->proof);
	free(visitor);
	return fd;
}

/* False if it has been forgotten. After its note, anything more is its end. */
static bool hear(struct visitor *visitor)
{
	struct sockaddr_storage address = {0};
	int proof, result = meeting_receive(visitor->watch.fd, &visitor->note, &proof);

	if (result == -EAGAIN)
		return true;
	if (proof >= 0)
		getsockname(proof, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	if (visitor->proof >= 0 ||
	    (address.ss_family != AF_INET && address.ss_family != AF_INET6)) {
		if (proof >= 0)
			close(proof);
		close(forget(visitor));
		return false;
	}
	visitor->proof = proof;
	visitor->port = name_of((struct sockaddr *)&address).port;
	return true;
}

static void visitor_ready(struct watch *watch, uint32_t events __rte_unused)
{
	hear(OWNER_OF(watch, struct visitor, watch));
}

static void admit_all(struct watch *watch, uint32_t events __rte_unused)
{
	struct meeting_point *point = OWNER_OF(watch, struct meeting_point, watch);
	const struct settings *settings = socket_settings(point->listener);

	for (int fd; (fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
		struct visitor *visitor =
			point->visitor_count < settings->max_connections && is_welcome(fd, settings)
				? malloc(sizeof(*visitor))
				: NULL;

		if (visitor != NULL)
			*visitor = (struct visitor){
				.point = point, .watch = {visitor_ready, fd}, .proof = -1};
		if (visitor == NULL ||
		    loop_watch(&point->listener->worker->loop, &visitor->watch, EPOLLIN) < 0) {
			free(visitor);
			close(fd);
			continue;
		}
		LIST_INSERT_HEAD(&point->visitors, visitor, in_point);
		point->visitor_count++;
	}
}

void meeting_point_open(struct meeting_point *point, struct rpcdp_smc *listener)
{
	struct sockaddr_un name;
	socklen_t length = unix_name(name_of((struct sockaddr *)&listener->local_name), &name);
	int fd = unix_socket();

	*point = (struct meeting_point){.listener = listener, .watch = {admit_all, fd}};
	if (fd >= 0 && bind(fd, (struct sockaddr *)&name, length) == 0 &&
	    listen(fd, SOMAXCONN) == 0 &&
	    loop_watch(&listener->worker->loop, &point->watch, EPOLLIN | EPOLLET) == 0)
		return;
	log_line(&listener->worker->rpcdp->log, RPCDP_LOG_WARNING,
		 "%s: clients on this host will use TCP: cannot take the Unix name @%s: %s",
		 listener_url(listener), name.sun_path + 1, strerror(errno));
	if (fd >= 0)
		close(fd);
	point->watch.fd = -1;
}

void meeting_point_close(struct meeting_point *point)
{
	if (point->watch.fd < 0)
		return;
	for (struct visitor *visitor = LIST_FIRST(&point->visitors), *next; visitor != NULL;
	     visitor = next) {
		next = LIST_NEXT(visitor, in_point);
		close(forget(visitor));
	}
	loop_unwatch(&point->listener->worker->loop, &point->watch);
	close(point->watch.fd);
	point->watch.fd = -1;
}

static bool is_same_name(const struct sockaddr_storage *one, const struct sockaddr_storage *other)
{
	struct smc_name first = name_of((const struct sockaddr *)one),
			second = name_of((const struct sockaddr *)other);

	return first.port == second.port && IN6_ARE_ADDR_EQUAL(&first.address, &second.address);
}

/* Only the very socket at the other end will do: anyone can bind one that looks like it. */
static bool is_other_end(int proof, const struct rpcdp_smc *socket)
{
	struct sockaddr_storage own = {0}, peer = {0};
	uint64_t namespaces[2] = {0};
	int protocol = 0;

	getsockopt(proof, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
	getsockopt(proof, SOL_SOCKET, SO_NETNS_COOKIE, &namespaces[0],
		   &(socklen_t){sizeof(uint64_t)});
	getsockopt(socket->tcp.fd, SOL_SOCKET, SO_NETNS_COOKIE, &namespaces[1],
		   &(socklen_t){sizeof(uint64_t)});
	getsockname(proof, (struct sockaddr *)&own, &(socklen_t){sizeof(own)});
	getpeername(proof, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
	return protocol == IPPROTO_TCP && namespaces[0] == namespaces[1] &&
	       is_same_name(&own, &socket->remote_name) && is_same_name(&peer, &socket->local_name);
}

int meeting_point_find(struct meeting_point *point, const struct rpcdp_smc *socket,
		       struct meeting_note *note)
{
	uint16_t port = name_of((const struct sockaddr *)&socket->remote_name).port;

	if (point->watch.fd < 0)
		return -1;
	admit_all(&point->watch, 0);
	for (struct visitor *visitor = LIST_FIRST(&point->visitors), *next; visitor != NULL;
	     visitor = next) {
		next = LIST_NEXT(visitor, in_point);
		if ((visitor->proof >= 0 || hear(visitor)) && visitor->port == port &&
		    is_other_end(visitor->proof, socket)) {
			*note = visitor->note;
			return forget(visitor);
		}
	}
	return -1;
}

/* Only an address of this host can be bound. */
static bool bind_at(int fd, const struct addrinfo *server)
{
	struct sockaddr_in6 any_port = {0};

	memcpy(&any_port, server->ai_addr, server->ai_addrlen);
	any_port.sin6_port = 0;
	return bind(fd, (struct sockaddr *)&any_port, server->ai_addrlen) == 0;
}

static bool is_on_this_host(const struct addrinfo *server)
{
	int probe = socket(server->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool is_local = probe >= 0 && bind_at(probe, server);

	if (probe >= 0)
		close(probe);
	return is_local;
}

/* The listener is at that very address, or at one of the two wildcards. */
static bool call_on(int fd, const struct addrinfo *server)
{
	struct smc_name exact = name_of(server->ai_addr);
	const struct smc_name names[] = {
		exact, {{.s6_addr = {[10] = 0xff, [11] = 0xff}}, exact.port}, {.port = exact.port}};

	for (size_t i = 0; i < RTE_DIM(names); i++) {
		struct sockaddr_un name;
		socklen_t length = unix_name(names[i], &name);

		if ((i != 1 || IN6_IS_ADDR_V4MAPPED(&exact.address)) &&
		    connect(fd, (struct sockaddr *)&name, length) == 0)
			return true;
	}
	return false;
}

int meeting_announce(struct rpcdp_smc *socket, int tcp_fd, const struct addrinfo *server,
		     bool is_bound)
{
	const struct meeting_note note = {
		.kind = place_uses_rdma(socket->place) ? VERDICT_CLC : VERDICT_MEMORY,
		.shift = place_buffer_shift(socket->place, socket->receive_buffer)};
	int fd = unix_socket();

	if (fd < 0)
		return -1;
	if (call_on(fd, server) && is_on_this_host(server)) {
		if (!is_welcome(fd, socket_settings(socket)))
			socket->reason = REASON_other_user;
		else if ((is_bound || bind_at(tcp_fd, server)) && meeting_send(fd, note, tcp_fd))
			return fd;
	}
	close(fd);
	return -1;
}
