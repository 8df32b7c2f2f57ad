/* SPDX-License-Identifier: BSD-3-Clause */

/* Listening, also across the removal of the device; and accepting. */

#include "core/error.h"
#include "core/tcp.h"
#include "verbs/attempt.h"
#include "verbs/verbs.h"

#define BACKLOG 1024

struct card_listener {
	const struct data_path *path;
	struct qp_setup *setup;
	struct cards *cards;
	struct cm_handler handler;
	/* NULL while its device is away. */
	struct rdma_cm_id *id;
	struct sockaddr_storage bound;
	/* Of the device that `bound` is on; 0 for a wildcard address. */
	ino_t node;
	struct timer roll_call;
	LIST_HEAD(, arrival) arrivals;
};

struct arrival {
	struct attempt attempt;
	struct rdma_conn_param request;
	bool answered;
	LIST_ENTRY(arrival) in_listener;
};

static void forget(struct arrival *arrival)
{
	struct control *control = arrival->attempt.setup->control;

	if (!arrival->answered)
		rdma_reject(arrival->attempt.id, NULL, 0);
	timer_stop(&control->loop.timers, &arrival->attempt.deadline);
	attempt_clear(&arrival->attempt);
	LIST_REMOVE(arrival, in_listener);
	control->handshakes--;
	free(arrival);
}

static void fail(struct arrival *arrival, const char *cause)
{
	char peer[QP_PEER_NAME_MAX];

	attempt_name_peer(&arrival->attempt, peer);
	handshake_note_failure(arrival->attempt.setup, peer, cause);
	forget(arrival);
}

static void time_out(struct timer *timer)
{
	fail(OWNER_OF(timer, struct arrival, attempt.deadline),
	     "the peer did not finish the handshake within handshake_timeout");
}

static void handle_arrival(struct cm_handler *handler, const struct cm_event *event)
{
	struct arrival *arrival = OWNER_OF(handler, struct arrival, attempt.handler);
	struct qp_setup *setup = arrival->attempt.setup;
	struct qp *qp;

	if (event->type != RDMA_CM_EVENT_ESTABLISHED) {
		fail(arrival, event->type == RDMA_CM_EVENT_DEVICE_REMOVAL
				      ? "the RDMA device was removed"
				      : "the peer gave up");
		return;
	}
	qp = attempt_conclude(&arrival->attempt);
	forget(arrival);
	setup->connected(setup, qp);
}

/* The listener has its say only now, since the private data that it writes is for one answer. */
static int answer(struct arrival *arrival, struct rpcdp_error *error)
{
	struct attempt *attempt = &arrival->attempt;
	struct qp_setup *setup = attempt->setup;
	const struct qp *qp = &attempt->card->qp;
	const char *refusal =
		setup_refusal(setup, qp->peer_name, qp->private_data, qp->private_length);
	struct rdma_conn_param offer;

	if (refusal != NULL)
		return error_set(error, -ECONNREFUSED, "refused: %s", refusal);
	if (attempt_activate(attempt, error) < 0)
		return error->code;
	offer = attempt_offer(attempt, &arrival->request);
	if (rdma_accept(attempt->id, &offer) < 0)
		return error_set_system(error, -errno, "cannot accept");
	arrival->answered = true;
	return 0;
}

static void enlisted(void *owner, const struct rpcdp_error *cause)
{
	struct arrival *arrival = OWNER_OF(owner, struct arrival, attempt);
	struct rpcdp_error error;

	if (cause != NULL)
		fail(arrival, cause->message);
	else if (answer(arrival, &error) < 0)
		fail(arrival, error.message);
}

static void take_request(struct card_listener *listener, const struct cm_event *event)
{
	struct qp_setup *setup = listener->setup;
	struct arrival *arrival = malloc(sizeof(*arrival));
	struct rpcdp_error error;

	if (arrival == NULL) {
		rdma_destroy_id(event->id);
		handshake_note_failure(setup, "a peer", "there is no memory");
		return;
	}
	*arrival = (struct arrival){.attempt = {listener->path, setup, listener->cards,
						.handler = {handle_arrival}, .id = event->id,
						.deadline.fire = time_out},
				    .request = event->offer};
	event->id->context = &arrival->attempt.handler;
	LIST_INSERT_HEAD(&listener->arrivals, arrival, in_listener);
	timer_start(&setup->control->loop.timers, &arrival->attempt.deadline,
		    handshake_deadline(setup));
	if (setup->control->handshakes++ >= setup->settings->max_handshakes)
		fail(arrival, "refused: max_handshakes is reached");
	else if (attempt_build(&arrival->attempt, true, enlisted, &error) < 0)
		fail(arrival, error.message);
	else
		attempt_take_offer(&arrival->attempt, &event->offer);
}

static void close_id(struct card_listener *listener)
{
	if (listener->id != NULL)
		rdma_destroy_id(listener->id);
	listener->id = NULL;
}

static int listen_at(struct card_listener *listener, struct sockaddr *place)
{
	int code = cards_create_id(listener->cards, &listener->handler, &listener->id, NULL);

	if (code < 0)
		return code;
	if (rdma_bind_addr(listener->id, place) == 0 && rdma_listen(listener->id, BACKLOG) == 0)
		return 0;
	code = -errno;
	close_id(listener);
	return code;
}

static void say(const struct card_listener *listener, const char *what)
{
	char address[ADDRESS_TEXT_MAX];

	address_format(listener->setup->address, address);
	log_line(listener->setup->control->log, RPCDP_LOG_WARNING, "%s: %s", address, what);
}

static void lose_device(struct card_listener *listener)
{
	say(listener, "its RDMA device is gone; it will listen again when one has the address");
	close_id(listener);
}

static void call_the_roll(struct timer *timer)
{
	struct card_listener *listener = OWNER_OF(timer, struct card_listener, roll_call);
	struct loop *loop = &listener->setup->control->loop;

	timer_start(&loop->timers, timer, loop->now + ROLL_CALL_NS);
	if (listener->id != NULL) {
		if (device_node(listener->id->verbs) != listener->node)
			lose_device(listener);
	} else if (listen_at(listener, (struct sockaddr *)&listener->bound) == 0 &&
		   listener->id != NULL) {
		listener->node = device_node(listener->id->verbs);
		/* The connection manager still offers a device that is waiting to go. */
		if (listener->node == 0)
			close_id(listener);
		else
			say(listener, "listening again");
	}
}

static void handle(struct cm_handler *handler, const struct cm_event *event)
{
	struct card_listener *listener = OWNER_OF(handler, struct card_listener, handler);

	if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(listener, event);
	} else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		   event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
		lose_device(listener);
	}
}

static void cancel(struct qp_setup *setup)
{
	struct card_listener *listener = setup->driver_state;

	if (listener == NULL)
		return;
	for (struct arrival *arrival = LIST_FIRST(&listener->arrivals), *next; arrival != NULL;
	     arrival = next) {
		next = LIST_NEXT(arrival, in_listener);
		forget(arrival);
	}
	timer_stop(&setup->control->loop.timers, &listener->roll_call);
	close_id(listener);
	cards_drop(listener->cards);
	free(listener);
	setup->driver_state = NULL;
}

static bool is_loopback(const struct addrinfo *place)
{
	const struct sockaddr_in *v4 = (const void *)place->ai_addr;
	const struct sockaddr_in6 *v6 = (const void *)place->ai_addr;

	return place->ai_family == AF_INET ? ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
					   : IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static int listen_at_new(struct card_listener *listener, const struct addrinfo *place)
{
	struct sockaddr_in6 any_port = {0};
	int result = listen_at(listener, place->ai_addr);

	if (result != -EADDRNOTAVAIL)
		return result;
	/* That is also the answer when a wildcard listener and another want one port. */
	memcpy(&any_port, place->ai_addr, place->ai_addrlen);
	any_port.sin6_port = 0;
	if (listen_at(listener, (struct sockaddr *)&any_port) < 0)
		return result;
	close_id(listener);
	return -EADDRINUSE;
}

static int start_listening(struct card_listener *listener, struct rpcdp_error *error)
{
	const struct data_path *path = listener->path;
	struct address *address = listener->setup->address;
	const struct ibv_context *device;
	struct rpcdp_error ports;
	struct addrinfo *found;
	int result = tcp_resolve(address, AI_PASSIVE, &found, error);

	if (result < 0)
		return result;
	for (const struct addrinfo *place = found; place != NULL; place = place->ai_next) {
		/* The connection manager would take it for a wildcard, and so serve the network. */
		result = is_loopback(place) ? -ENODEV : listen_at_new(listener, place);
		if (result == 0 || result == -EADDRINUSE)
			break;
	}
	freeaddrinfo(found);
	if (result == -ENODEV)
		return error_set(error, result,
				 "cannot listen at %s: no RDMA device has that address; `rpcdp-ctl "
				 "doctor` lists the ports",
				 address->host);
	if (result != 0 || listener->id == NULL)
		return tcp_explain_listen(address, result, error);
	device = listener->id->verbs;
	if (device != NULL && card_check_device(path, device->device, error) < 0)
		return -ENODEV;
	if (card_check_ports(path, &ports) < 0)
		say(listener, ports.message);
	listener->bound = listener->id->route.addr.src_storage;
	address->port = ntohs(rdma_get_src_port(listener->id));
	address->has_port = true;
	if (device != NULL) {
		listener->node = device_node(device);
		call_the_roll(&listener->roll_call);
	}
	return 0;
}

int card_listen(const struct data_path *path, struct qp_setup *setup, struct rpcdp_error *error)
{
	struct card_listener *listener;
	struct cards *cards;
	int result = card_check_host(path, error);

	if (result < 0)
		return result;
	cards = cards_hold(setup->control, error);
	if (cards == NULL)
		return -ENODEV;
	listener = malloc(sizeof(*listener));
	if (listener == NULL) {
		cards_drop(cards);
		return error_set_system(error, -ENOMEM, "cannot listen");
	}
	*listener = (struct card_listener){path, setup, cards, .handler = {handle},
					   .roll_call.fire = call_the_roll};
	setup->driver_state = listener;
	setup->cancel = cancel;
	result = start_listening(listener, error);
	if (result < 0)
		cancel(setup);
	return result;
}
