/* SPDX-License-Identifier: BSD-3-Clause */
#include <sys/un.h>
#include <unistd.h>

#include "core/error.h"
#include "core/handshake_exchange.h"
#include "core/resolver.h"

#define BACKLOG_RETRY_NS (10 * RPCDP_NS_PER_MS)

struct dialler {
	struct qp_setup *setup;
	const struct handshake_ops *ops;
	uint64_t deadline;
	/* The peer as the user wrote it. */
	char name[ADDRESS_TEXT_MAX];
	/* Starts the next attempt. */
	struct timer timer;

	struct resolver resolver;
	/* A Unix socket is dialled as a list of one. */
	struct addrinfo local;
	struct sockaddr_un local_address;

	const struct addrinfo *untried;
	struct exchange *exchange;
};

static struct loop *loop_of(const struct dialler *dialler)
{
	return &dialler->setup->control->loop;
}

static void cancel_dial(struct qp_setup *setup)
{
	struct dialler *dialler = setup->driver_state;

	if (dialler == NULL)
		return;
	timer_stop(&loop_of(dialler)->timers, &dialler->timer);
	resolver_fini(&dialler->resolver);
	if (dialler->exchange != NULL)
		exchange_free(dialler->exchange);
	free(dialler);
	setup->driver_state = NULL;
}

static void fail(struct dialler *dialler, const struct rpcdp_error *error)
{
	struct qp_setup *setup = dialler->setup;

	cancel_dial(setup);
	setup->failed(setup, error);
}

static void connect_failed(struct dialler *dialler, int code)
{
	struct loop *loop = loop_of(dialler);
	struct rpcdp_error error;

	if (dialler->untried != NULL) {
		timer_start(&loop->timers, &dialler->timer, loop->now);
		return;
	}
	if (dialler->setup->settings->reserved_port && (code == -EACCES || code == -EADDRINUSE))
		error_set(&error, code, "cannot connect to %s from a reserved port: %s",
			  dialler->name,
			  code == -EACCES ? "that needs root or CAP_NET_BIND_SERVICE"
					  : "all 359 are in use");
	else
		dial_explain(dialler->name, code, &error);
	fail(dialler, &error);
}

static void exchange_ended(struct exchange *exchange, struct qp *qp,
			   const struct rpcdp_error *cause)
{
	struct dialler *dialler = exchange->owner;
	struct qp_setup *setup = dialler->setup;
	struct rpcdp_error error;

	if (qp != NULL) {
		cancel_dial(setup);
		setup->connected(setup, qp);
	} else if (exchange->connected) {
		error_set(&error, cause->code, "cannot connect to %s: %s", dialler->name,
			  cause->message);
		fail(dialler, &error);
	} else {
		dialler->exchange = NULL;
		exchange_free(exchange);
		connect_failed(dialler, cause->code);
	}
}

/* A free local port that is dialled often enough becomes the dialler's own, and TCP connects. */
static bool is_own_address(int fd, const struct addrinfo *place)
{
	struct sockaddr_storage own;
	socklen_t length = sizeof(own);

	return getsockname(fd, (struct sockaddr *)&own, &length) == 0 &&
	       length == place->ai_addrlen && memcmp(&own, place->ai_addr, length) == 0;
}

static int bind_source(const struct qp_setup *setup, int fd, const struct addrinfo *place)
{
	if (setup->source != NULL)
		return bind(fd, setup->source, place->ai_addrlen);
	return setup->settings->reserved_port ? tcp_bind_reserved(fd, place->ai_family) : 0;
}

static int start_connecting(const struct dialler *dialler, const struct addrinfo *place)
{
	int fd, code;

	if (place->ai_family == AF_UNIX) {
		fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		fd = fd < 0 ? -errno : fd;
	} else {
		fd = tcp_socket(place->ai_family, dialler->setup->settings);
	}
	if (fd < 0)
		return fd;
	if ((place->ai_family != AF_UNIX && bind_source(dialler->setup, fd, place) < 0) ||
	    (connect(fd, place->ai_addr, place->ai_addrlen) < 0 && errno != EINPROGRESS))
		code = -errno;
	else if (is_own_address(fd, place))
		code = -ECONNREFUSED;
	else
		return fd;
	close(fd);
	return code;
}

/* An address that never answers must leave time for the others. */
static uint64_t attempt_deadline(const struct dialler *dialler)
{
	uint64_t now = loop_of(dialler)->now, attempts = 1;

	for (const struct addrinfo *place = dialler->untried; place != NULL; place = place->ai_next)
		attempts++;
	return dialler->deadline > now ? now + (dialler->deadline - now) / attempts : now;
}

static void attempt(struct timer *timer)
{
	struct dialler *dialler = OWNER_OF(timer, struct dialler, timer);
	const struct addrinfo *place = dialler->untried;
	struct loop *loop = loop_of(dialler);
	int fd = start_connecting(dialler, place);

	if (fd == -EAGAIN && place->ai_family == AF_UNIX) {
		if (loop->now < dialler->deadline) {
			timer_start(&loop->timers, timer, loop->now + BACKLOG_RETRY_NS);
			return;
		}
		fd = -ETIMEDOUT;
	}
	dialler->untried = place->ai_next;
	if (fd >= 0)
		dialler->exchange = exchange_start(dialler->setup, dialler->ops, fd, place->ai_addr,
						   place->ai_addrlen, attempt_deadline(dialler));
	if (dialler->exchange == NULL) {
		connect_failed(dialler, fd < 0 ? fd : -errno);
		return;
	}
	dialler->exchange->ended = exchange_ended;
	dialler->exchange->owner = dialler;
	dialler->exchange->connected_deadline = dialler->deadline;
	dialler->exchange->handshake->dialled = true;
}

static void try_addresses(struct dialler *dialler, const struct addrinfo *first)
{
	struct loop *loop = loop_of(dialler);

	dialler->untried = first;
	dialler->timer.fire = attempt;
	timer_start(&loop->timers, &dialler->timer, loop->now);
}

static void resolved(struct resolver *resolver, const struct rpcdp_error *error)
{
	struct dialler *dialler = OWNER_OF(resolver, struct dialler, resolver);

	if (error != NULL)
		fail(dialler, error);
	else
		try_addresses(dialler, resolver->found);
}

static struct dialler *dialler_create(struct qp_setup *setup, const struct handshake_ops *ops,
				      struct rpcdp_error *error)
{
	struct dialler *dialler = malloc(sizeof(*dialler));

	if (dialler == NULL) {
		error_set_system(error, -ENOMEM, "cannot dial");
		return NULL;
	}
	*dialler =
		(struct dialler){.setup = setup, .ops = ops, .deadline = handshake_deadline(setup)};
	setup->driver_state = dialler;
	setup->cancel = cancel_dial;
	return dialler;
}

int handshake_dial_unix(struct qp_setup *setup, const struct sockaddr *address, socklen_t length,
			const struct handshake_ops *ops, struct rpcdp_error *error)
{
	struct dialler *dialler = dialler_create(setup, ops, error);

	if (dialler == NULL)
		return -ENOMEM;
	address_format(setup->address, dialler->name);
	memcpy(&dialler->local_address, address, length);
	dialler->local = (struct addrinfo){.ai_family = AF_UNIX,
					   .ai_addr = (struct sockaddr *)&dialler->local_address,
					   .ai_addrlen = length};
	try_addresses(dialler, &dialler->local);
	return 0;
}

int handshake_dial_tcp(struct qp_setup *setup, const struct handshake_ops *ops,
		       struct rpcdp_error *error)
{
	struct dialler *dialler = dialler_create(setup, ops, error);
	int result;

	if (dialler == NULL)
		return -ENOMEM;
	tcp_name_address(setup->address, dialler->name, sizeof(dialler->name));
	dialler->resolver.ended = resolved;
	result = resolver_start(&dialler->resolver, setup, error);
	if (result < 0)
		cancel_dial(setup);
	return result;
}
