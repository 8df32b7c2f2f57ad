/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/handshake_exchange.h"

#include <stdio.h>
#include <unistd.h>

#include "core/error.h"
#include "core/tcp.h"

static struct loop *loop_of(const struct exchange *exchange)
{
	return &exchange->handshake->setup->control->loop;
}

static int connect_result(int fd)
{
	int code = 0;
	socklen_t length = sizeof(code);

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &length) < 0 ? -errno : -code;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct exchange *exchange = OWNER_OF(watch, struct exchange, watch);
	struct rpcdp_error error = {0};
	struct qp *qp = NULL;
	int result;

	if (exchange->connected && events == EPOLLOUT)
		return;
	if (!exchange->connected && (events & EPOLLERR)) {
		error_set_system(&error, connect_result(watch->fd), "the connection failed");
		exchange->ended(exchange, NULL, &error);
		return;
	}
	if (!exchange->connected)
		timer_start(&loop_of(exchange)->timers, &exchange->timer,
			    exchange->connected_deadline);
	exchange->connected = true;
	result = exchange->ops->step(exchange->handshake, &qp, &error);
	if (result == -EINPROGRESS)
		return;
	if (result < 0) {
		exchange->ended(exchange, NULL, &error);
		return;
	}
	loop_unwatch(loop_of(exchange), watch);
	watch->fd = -1;
	exchange->ended(exchange, qp, NULL);
}

static void time_out(struct timer *timer)
{
	struct exchange *exchange = OWNER_OF(timer, struct exchange, timer);
	struct rpcdp_error error;

	error_set(&error, -ETIMEDOUT,
		  "the peer did not finish the handshake within handshake_timeout: it is stopped "
		  "or overloaded, or speaks another protocol");
	exchange->ended(exchange, NULL, &error);
}

struct exchange *exchange_start(struct qp_setup *setup, const struct handshake_ops *ops, int fd,
				const struct sockaddr *peer, socklen_t peer_length,
				uint64_t deadline)
{
	struct loop *loop = &setup->control->loop;
	struct exchange *exchange = calloc(1, sizeof(*exchange));
	struct handshake *handshake = calloc(1, ops->size);
	int result = -ENOMEM;

	if (exchange != NULL && handshake != NULL) {
		*handshake = (struct handshake){.setup = setup, .fd = fd};
		*exchange = (struct exchange){.ops = ops,
					      .watch = {socket_ready, fd},
					      .timer.fire = time_out,
					      .connected_deadline = deadline,
					      .handshake = handshake};
		/* A socket is writable once connected, which brings about the first step. */
		result = loop_watch(loop, &exchange->watch,
				    EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
	}
	if (result < 0) {
		free(handshake);
		free(exchange);
		close(fd);
		errno = -result;
		return NULL;
	}
	if (peer->sa_family == AF_UNIX)
		snprintf(handshake->peer_name, QP_PEER_NAME_MAX, "a local process");
	else
		tcp_name_socket(peer, peer_length, handshake->peer_name, QP_PEER_NAME_MAX);
	timer_start(&loop->timers, &exchange->timer, deadline);
	return exchange;
}

void exchange_free(struct exchange *exchange)
{
	struct loop *loop = loop_of(exchange);

	timer_stop(&loop->timers, &exchange->timer);
	if (exchange->watch.fd >= 0) {
		loop_unwatch(loop, &exchange->watch);
		if (exchange->connected && exchange->ops->abandon != NULL)
			exchange->ops->abandon(exchange->handshake);
		close(exchange->watch.fd);
	}
	free(exchange->handshake);
	free(exchange);
}
