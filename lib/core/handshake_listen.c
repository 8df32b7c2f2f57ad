/* SPDX-License-Identifier: BSD-3-Clause */
#include <unistd.h>

#include "core/error.h"
#include "core/handshake_exchange.h"
#include "core/tcp.h"

#define ACCEPTS_PER_TURN 32
/* Nothing announces a free descriptor or another listener's finished handshake: look again. */
#define PAUSE_NS (20 * RPCDP_NS_PER_MS)

struct acceptor {
	struct qp_setup *setup;
	const struct handshake_ops *ops;
	struct watch watch;
	/* Runs while accepting is paused. */
	struct timer pause;
	/* A shortage has been logged, and the backlog has not been empty since. */
	bool starved;
	LIST_HEAD(, exchange) exchanges;
};

static void pause_accepting(struct acceptor *acceptor)
{
	struct loop *loop = &acceptor->setup->control->loop;

	loop_unwatch(loop, &acceptor->watch);
	timer_start(&loop->timers, &acceptor->pause, loop->now + PAUSE_NS);
}

static void resume_accepting(struct timer *timer)
{
	struct acceptor *acceptor = OWNER_OF(timer, struct acceptor, pause);
	struct loop *loop = &acceptor->setup->control->loop;

	if (loop_watch(loop, &acceptor->watch, EPOLLIN) < 0)
		timer_start(&loop->timers, timer, loop->now + PAUSE_NS);
	else
		timer_stop(&loop->timers, timer);
}

static void forget(struct acceptor *acceptor, struct exchange *exchange)
{
	LIST_REMOVE(exchange, in_owner);
	acceptor->setup->control->handshakes--;
	exchange_free(exchange);
}

static void exchange_ended(struct exchange *exchange, struct qp *qp,
			   const struct rpcdp_error *error)
{
	struct acceptor *acceptor = exchange->owner;
	struct qp_setup *setup = acceptor->setup;

	if (qp == NULL)
		handshake_note_failure(setup, exchange->handshake->peer_name, error->message);
	forget(acceptor, exchange);
	if (acceptor->pause.running)
		resume_accepting(&acceptor->pause);
	if (qp != NULL)
		setup->connected(setup, qp);
}

static int accept_one(struct acceptor *acceptor)
{
	struct qp_setup *setup = acceptor->setup;
	struct sockaddr_storage peer = {0};
	socklen_t length = sizeof(peer);
	struct exchange *exchange;
	int fd = accept4(acceptor->watch.fd, (struct sockaddr *)&peer, &length,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return -errno;
	exchange = exchange_start(setup, acceptor->ops, fd, (struct sockaddr *)&peer, length,
				  handshake_deadline(setup));
	if (exchange == NULL)
		return -errno;
	exchange->ended = exchange_ended;
	exchange->owner = acceptor;
	LIST_INSERT_HEAD(&acceptor->exchanges, exchange, in_owner);
	setup->control->handshakes++;
	return 0;
}

static void starve(struct acceptor *acceptor, int code)
{
	char address[ADDRESS_TEXT_MAX];
	struct rpcdp_error error;

	pause_accepting(acceptor);
	if (acceptor->starved)
		return;
	acceptor->starved = true;
	address_format(acceptor->setup->address, address);
	error_set_system(&error, code, "%s: new connections must wait", address);
	log_line(acceptor->setup->control->log, RPCDP_LOG_ERROR, "%s", error.message);
}

static void accept_some(struct watch *watch, uint32_t events __rte_unused)
{
	struct acceptor *acceptor = OWNER_OF(watch, struct acceptor, watch);
	const struct qp_setup *setup = acceptor->setup;

	for (unsigned int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int result;

		if (setup->control->handshakes >= setup->settings->max_handshakes) {
			pause_accepting(acceptor);
			return;
		}
		result = accept_one(acceptor);
		if (result == -EAGAIN) {
			acceptor->starved = false;
			return;
		}
		if (result < 0 && result != -ECONNABORTED && result != -EINTR) {
			starve(acceptor, result);
			return;
		}
	}
}

static void cancel_listening(struct qp_setup *setup)
{
	struct acceptor *acceptor = setup->driver_state;
	struct loop *loop = &setup->control->loop;

	if (acceptor == NULL)
		return;
	for (struct exchange *exchange = LIST_FIRST(&acceptor->exchanges), *next; exchange != NULL;
	     exchange = next) {
		next = LIST_NEXT(exchange, in_owner);
		forget(acceptor, exchange);
	}
	if (!acceptor->pause.running)
		loop_unwatch(loop, &acceptor->watch);
	timer_stop(&loop->timers, &acceptor->pause);
	close(acceptor->watch.fd);
	free(acceptor);
	setup->driver_state = NULL;
}

int handshake_listen(struct qp_setup *setup, int fd, const struct handshake_ops *ops,
		     struct rpcdp_error *error)
{
	struct acceptor *acceptor = malloc(sizeof(*acceptor));
	int result = -ENOMEM;

	if (acceptor != NULL) {
		*acceptor = (struct acceptor){.setup = setup,
					      .ops = ops,
					      .watch = {accept_some, fd},
					      .pause.fire = resume_accepting};
		result = loop_watch(&setup->control->loop, &acceptor->watch, EPOLLIN);
	}
	if (result < 0) {
		free(acceptor);
		close(fd);
		return error_set_system(error, result, "cannot listen");
	}
	setup->driver_state = acceptor;
	setup->cancel = cancel_listening;
	return 0;
}

int handshake_listen_tcp(struct qp_setup *setup, const struct handshake_ops *ops,
			 struct rpcdp_error *error)
{
	int fd = tcp_listen(setup->address, setup->settings, error);

	return fd < 0 ? fd : handshake_listen(setup, fd, ops, error);
}
