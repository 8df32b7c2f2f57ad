/* SPDX-License-Identifier: BSD-3-Clause */

/* Dialling: the name, the address, the route, the queue pair, and then the request. */

#include "core/error.h"
#include "core/resolver.h"
#include "verbs/attempt.h"
#include "verbs/verbs.h"

/* InfiniBand's reason for a rejection when no service has the port. */
#define REJECTED_UNKNOWN_SERVICE 8

/* Linux can miss a prompt answer to its ARP request, and then looks again only after this long. */
#define ADDRESS_WAIT_MS 200

struct card_dialler {
	struct attempt attempt;
	struct resolver resolver;
	const struct addrinfo *untried;
	/* One of the addresses may yet answer, so the list is worth another round. */
	bool try_again;
	/* The peer as the user wrote it. */
	char name[ADDRESS_TEXT_MAX];
};

static void cancel(struct qp_setup *setup)
{
	struct card_dialler *dialler = setup->driver_state;

	if (dialler == NULL)
		return;
	timer_stop(&setup->control->loop.timers, &dialler->attempt.deadline);
	resolver_fini(&dialler->resolver);
	attempt_clear(&dialler->attempt);
	cards_drop(dialler->attempt.cards);
	free(dialler);
	setup->driver_state = NULL;
}

static void fail(struct card_dialler *dialler, const struct rpcdp_error *error)
{
	struct qp_setup *setup = dialler->attempt.setup;
	struct rpcdp_error copy = *error;

	cancel(setup);
	setup->failed(setup, &copy);
}

static int explain_unreachable(const struct card_dialler *dialler, int code,
			       struct rpcdp_error *error)
{
	if (code == -EMFILE || code == -ENOMEM)
		return dial_explain(dialler->name, code, error);
	if (card_check_ports(dialler->attempt.path, error) < 0)
		return error->code;
	return error_set(error, -EHOSTUNREACH,
			 "no RDMA device reaches %s: use the address of the peer's RDMA interface, "
			 "not loopback; `rpcdp-ctl doctor` lists the ports here",
			 dialler->name);
}

static int milliseconds_left(const struct attempt *attempt)
{
	uint64_t now = attempt->setup->control->loop.now, due = attempt->deadline.due;

	return (int)RTE_MIN((due > now ? due - now : 0) / RPCDP_NS_PER_MS + 1, (uint64_t)INT32_MAX);
}

static const struct addrinfo *next_address(struct card_dialler *dialler)
{
	const struct addrinfo *place = dialler->untried;

	if (place == NULL && dialler->try_again) {
		place = dialler->resolver.found;
		dialler->try_again = false;
	}
	dialler->untried = place != NULL ? place->ai_next : NULL;
	return place;
}

/* @code is why the address before it failed. */
static int try_next_address(struct card_dialler *dialler, int code, struct rpcdp_error *error)
{
	struct attempt *attempt = &dialler->attempt;

	dialler->try_again |= code == -ETIMEDOUT;
	for (const struct addrinfo *place; (place = next_address(dialler)) != NULL; code = -errno) {
		attempt_clear(attempt);
		if (cards_create_id(attempt->cards, &attempt->handler, &attempt->id, error) < 0)
			return error->code;
		if (rdma_resolve_addr(attempt->id, (struct sockaddr *)attempt->setup->source,
				      place->ai_addr, ADDRESS_WAIT_MS) == 0)
			return 0;
	}
	return explain_unreachable(dialler, code, error);
}

static void resolved(struct resolver *resolver, const struct rpcdp_error *cause)
{
	struct card_dialler *dialler = OWNER_OF(resolver, struct card_dialler, resolver);
	struct rpcdp_error error;

	dialler->untried = resolver->found;
	if (cause != NULL)
		fail(dialler, cause);
	else if (try_next_address(dialler, 0, &error) < 0)
		fail(dialler, &error);
}

static void send_request(void *owner, const struct rpcdp_error *cause)
{
	struct card_dialler *dialler = OWNER_OF(owner, struct card_dialler, attempt);
	struct rdma_conn_param offer = attempt_offer(&dialler->attempt, NULL);
	struct rpcdp_error error;

	if (cause != NULL) {
		fail(dialler, cause);
	} else if (rdma_connect(dialler->attempt.id, &offer) < 0) {
		dial_explain(dialler->name, -errno, &error);
		fail(dialler, &error);
	}
}

static int take_reply(struct card_dialler *dialler, const struct cm_event *event,
		      struct rpcdp_error *error)
{
	struct attempt *attempt = &dialler->attempt;
	struct qp_setup *setup = attempt->setup;
	struct rdma_conn_param reply = event->offer;
	struct qp *qp;

	/* The kernel has established an iWARP link, and its drivers differ on which depth is whose.
	 */
	if (attempt->card->device->is_iwarp)
		reply.initiator_depth = RTE_MIN(reply.initiator_depth, reply.responder_resources);
	attempt_take_offer(attempt, &reply);
	if (event->type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		if (attempt_activate(attempt, error) < 0)
			return error->code;
		if (rdma_establish(attempt->id) < 0)
			return dial_explain(dialler->name, -errno, error);
	}
	qp = attempt_conclude(attempt);
	cancel(setup);
	setup->connected(setup, qp);
	return 0;
}

static int explain_rejection(const struct card_dialler *dialler, int status,
			     struct rpcdp_error *error)
{
	if (status == REJECTED_UNKNOWN_SERVICE || status == -ECONNREFUSED)
		return dial_explain(dialler->name, -ECONNREFUSED, error);
	return error_set(error, -ECONNREFUSED,
			 "cannot connect to %s: the peer refused the connection: it may be full or "
			 "not serve this address, and "
			 "its log may say",
			 dialler->name);
}

static int step(struct card_dialler *dialler, const struct cm_event *event,
		struct rpcdp_error *error)
{
	struct attempt *attempt = &dialler->attempt;

	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(attempt->id, milliseconds_left(attempt)) == 0
			       ? 0
			       : try_next_address(dialler, -errno, error);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return try_next_address(dialler, event->status, error);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return attempt_build(attempt, false, send_request, error);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
	case RDMA_CM_EVENT_ESTABLISHED:
		return take_reply(dialler, event, error);
	case RDMA_CM_EVENT_REJECTED:
		return explain_rejection(dialler, event->status, error);
	case RDMA_CM_EVENT_UNREACHABLE:
		return dial_explain(dialler->name, -ETIMEDOUT, error);
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return error_set(error, -ENODEV,
				 "cannot connect to %s: the RDMA device was removed",
				 dialler->name);
	default:
		return dial_explain(dialler->name, event->status < 0 ? event->status : -ECONNRESET,
				    error);
	}
}

static void handle(struct cm_handler *handler, const struct cm_event *event)
{
	struct card_dialler *dialler = OWNER_OF(handler, struct card_dialler, attempt.handler);
	struct rpcdp_error error;

	if (step(dialler, event, &error) < 0)
		fail(dialler, &error);
}

static void time_out(struct timer *timer)
{
	struct card_dialler *dialler = OWNER_OF(timer, struct card_dialler, attempt.deadline);
	struct rpcdp_error error;

	if (card_check_ports(dialler->attempt.path, &error) == 0)
		dial_explain(dialler->name, -ETIMEDOUT, &error);
	fail(dialler, &error);
}

int card_dial(const struct data_path *path, struct qp_setup *setup, struct rpcdp_error *error)
{
	struct card_dialler *dialler;
	struct cards *cards;
	int result = card_check_host(path, error);

	if (result < 0)
		return result;
	cards = cards_hold(setup->control, error);
	if (cards == NULL)
		return -ENODEV;
	dialler = malloc(sizeof(*dialler));
	if (dialler == NULL) {
		cards_drop(cards);
		return error_set_system(error, -ENOMEM, "cannot dial");
	}
	*dialler = (struct card_dialler){
		.attempt = {path, setup, cards, .handler = {handle}, .deadline.fire = time_out},
		.resolver.ended = resolved};
	tcp_name_address(setup->address, dialler->name, sizeof(dialler->name));
	setup->driver_state = dialler;
	setup->cancel = cancel;
	/* Just after the resolver's own, whose message says more. */
	timer_start(&setup->control->loop.timers, &dialler->attempt.deadline,
		    handshake_deadline(setup) + 1);
	result = resolver_start(&dialler->resolver, setup, error);
	if (result < 0)
		cancel(setup);
	return result;
}
