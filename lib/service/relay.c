/* SPDX-License-Identifier: BSD-3-Clause */

/* The relay: each direction of a pair ends by itself, and a reset of either side is passed on. */

#include <rpcdp/relay.h>

#include "core/error.h"
#include "service/pump.h"
#include "transport/smc/socket.h"

#define LOOP_PROBLEM "the relay would connect to itself"

enum { FRONT, BACK };

struct pair {
	struct rpcdp_smc *sockets[2];
	/* By the socket that the bytes come from. */
	bool is_over[2], is_drained[2];
	unsigned int holders;
};

static void end_pair(struct pair *pair, bool resets)
{
	const struct rpcdp_smc *back = pair->sockets[BACK];

	if (back->mode == RPCDP_SMC_UNDECIDED && back->error.code != 0)
		log_line(&back->worker->rpcdp->log, RPCDP_LOG_WARNING, "relay: no back end: %s",
			 back->error.message);
	smc_socket_close(pair->sockets[FRONT], resets);
	smc_socket_close(pair->sockets[BACK], resets);
}

/* Reading no longer tells. Until our own direction has ended too, only a reset is a hang-up. */
static bool is_reset_after_its_end(const struct pair *pair, unsigned int side)
{
	return pair->is_drained[side] && !pair->is_drained[!side] &&
	       rpcdp_smc_poll(pair->sockets[side], 0, 0) > 0;
}

static void move_both_ways(struct rpcdp_smc *socket __rte_unused, void *context)
{
	struct pair *pair = context;

	for (unsigned int from = FRONT; from <= BACK; from++) {
		struct rpcdp_smc *source = pair->sockets[from], *sink = pair->sockets[!from];
		enum pump_result result = pair->is_over[from] ? PUMP_WAITS : pump(source, sink);

		if (result == PUMP_SOURCE_FAILED || is_reset_after_its_end(pair, from)) {
			end_pair(pair, true);
			return;
		}
		/* An end cannot be passed on to a back end that is still connecting. */
		if (result == PUMP_DRAINED && sink->step == STEP_DONE)
			rpcdp_smc_shutdown(sink, SHUT_WR);
		pair->is_drained[from] |= result == PUMP_DRAINED;
		pair->is_over[from] |= result != PUMP_WAITS && sink->step == STEP_DONE;
	}
	if (pair->is_over[FRONT] && pair->is_over[BACK])
		end_pair(pair, false);
}

static void let_go(void *context)
{
	struct pair *pair = context;

	if (--pair->holders == 0)
		free(pair);
}

static void join(struct rpcdp_smc *front, struct smc_place *backend)
{
	struct pair *pair = malloc(sizeof(*pair));
	const struct rpcdp_smc_events events = {move_both_ways, let_go, pair};
	struct rpcdp_error error = {-ENOMEM, "there is no memory"};
	struct rpcdp_smc *back =
		pair != NULL ? connect_to_place(front->worker, backend, NULL, &events, &error)
			     : NULL;

	if (back == NULL) {
		log_line(&front->worker->rpcdp->log, RPCDP_LOG_WARNING, "relay: no back end: %s",
			 error.message);
		smc_socket_close(front, true);
		free(pair);
		return;
	}
	*pair = (struct pair){{front, back}, .holders = 2};
	rpcdp_smc_set(back, RPCDP_SMC_URGENT_INLINE, true);
	rpcdp_smc_set_events(front, &events);
}

static void accept_all(struct rpcdp_smc *listener, void *backend)
{
	struct rpcdp_smc *front;

	while (rpcdp_smc_accept(listener, NULL, &front, 0) == 0)
		join(front, backend);
}

static void drop_place(void *place)
{
	if (place != NULL)
		endpoint_drop(&((struct smc_place *)place)->endpoint);
}

static bool is_loopback_address(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static bool is_loopback(const char *host)
{
	struct in6_addr address;

	if (ip_address_parse(host, strlen(host), &address) == 0)
		return strcmp(host, "localhost") == 0;
	return is_loopback_address(&address);
}

static bool listens_at(const struct rpcdp_smc *listener, struct smc_name there)
{
	struct smc_name here = name_of((const struct sockaddr *)&listener->local_name);
	bool is_wildcard = IN6_IS_ADDR_UNSPECIFIED(&here.address) ||
			   (IN6_IS_ADDR_V4MAPPED(&here.address) && here.address.s6_addr32[3] == 0 &&
			    IN6_IS_ADDR_V4MAPPED(&there.address));

	return here.port == there.port && (IN6_ARE_ADDR_EQUAL(&here.address, &there.address) ||
					   (is_wildcard && is_loopback_address(&there.address)));
}

/* Two names for one place show only once they are looked up. */
static bool is_own_backend(const struct rpcdp_smc *listener, const struct smc_place *back)
{
	for (const struct addrinfo *each = back->found; each != NULL; each = each->ai_next)
		if (listens_at(listener, name_of(each->ai_addr)))
			return true;
	return false;
}

int rpcdp_relay_check(const char *url, const struct rpcdp_relay *relay, struct rpcdp_error *error)
{
	struct smc_place front = {0}, back = {0};
	const struct address *here = &front.endpoint.address, *there = &back.endpoint.address;
	struct allow_list allow;
	int result;

	settings_init(&front.endpoint.settings);
	settings_init(&back.endpoint.settings);
	if (relay->backend == NULL)
		return error_set(error, -EINVAL,
				 "the relay needs a backend, such as tcp://127.0.0.1:6379");
	if (place_parse(&front, url, error) < 0 || place_parse(&back, relay->backend, error) < 0)
		return -EINVAL;
	if (there->port == 0)
		return address_refuse(relay->backend, "a backend's port cannot be 0", error);
	if (there->port == here->port && strcmp(there->host, here->host) == 0)
		return address_refuse(relay->backend, LOOP_PROBLEM, error);
	result = allow_list_parse(&allow, relay->allow, error);
	free(allow.networks);
	if (result == 0 && allow.count == 0 && !is_loopback(here->host))
		return error_set(error, -EINVAL,
				 "%.120s: the back end will take every client for the relay, so "
				 "say who may connect: give allow a network, such as 192.0.2.0/24",
				 url);
	return result;
}

struct rpcdp_smc *rpcdp_relay_listen(struct rpcdp_worker *worker, const char *url,
				     const struct rpcdp_relay *relay, struct rpcdp_error *error)
{
	struct smc_place *front = rpcdp_relay_check(url, relay, error) == 0
					  ? place_create(worker->rpcdp, url, error)
					  : NULL;
	struct smc_place *back =
		front != NULL ? place_create(worker->rpcdp, relay->backend, error) : NULL;
	struct rpcdp_smc *listener = NULL;

	if (back != NULL && allow_list_parse(&front->endpoint.allow, relay->allow, error) == 0)
		listener = listen_at_place(worker, front, SERVICE_BACKLOG, NULL, error);
	drop_place(front);
	if (listener != NULL && is_own_backend(listener, back)) {
		rpcdp_smc_close(listener);
		listener = NULL;
		address_refuse(relay->backend, LOOP_PROBLEM, error);
	}
	if (listener == NULL) {
		drop_place(back);
		return NULL;
	}
	rpcdp_smc_set(listener, RPCDP_SMC_URGENT_INLINE, true);
	rpcdp_smc_set_events(listener, &(struct rpcdp_smc_events){accept_all, drop_place, back});
	return listener;
}
