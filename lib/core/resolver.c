/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/resolver.h"

#include "core/error.h"

static void stop(struct resolver *resolver)
{
	struct loop *loop = &resolver->setup->control->loop;

	timer_stop(&loop->timers, &resolver->timer);
	if (resolver->lookup == NULL)
		return;
	loop_unwatch(loop, &resolver->watch);
	tcp_lookup_drop(resolver->lookup);
	resolver->lookup = NULL;
}

static void answered(struct watch *watch, uint32_t events __rte_unused)
{
	struct resolver *resolver = OWNER_OF(watch, struct resolver, watch);
	struct rpcdp_error error;
	int result = tcp_lookup_take(resolver->lookup, &resolver->found, &error);

	stop(resolver);
	resolver->ended(resolver, result < 0 ? &error : NULL);
}

static void time_is_up(struct timer *timer)
{
	struct resolver *resolver = OWNER_OF(timer, struct resolver, timer);
	struct rpcdp_error error;

	error_set(&error, -ETIMEDOUT,
		  "the name \"%s\" did not resolve within handshake_timeout: check the name "
		  "service, or give an IP address",
		  resolver->setup->address->host);
	stop(resolver);
	resolver->ended(resolver, resolver->found == NULL ? &error : NULL);
}

int resolver_start(struct resolver *resolver, const struct qp_setup *setup,
		   struct rpcdp_error *error)
{
	struct loop *loop = &setup->control->loop;
	int result;

	resolver->setup = setup;
	resolver->timer.fire = time_is_up;
	/* An IP address needs no thread. */
	if (tcp_resolve(setup->address, AI_NUMERICHOST, &resolver->found, NULL) == 0) {
		timer_start(&loop->timers, &resolver->timer, loop->now);
		return 0;
	}
	timer_start(&loop->timers, &resolver->timer, handshake_deadline(setup));
	resolver->lookup = tcp_lookup_start(setup->address);
	result = -errno;
	if (resolver->lookup != NULL) {
		resolver->watch = (struct watch){answered, tcp_lookup_fd(resolver->lookup)};
		result = loop_watch(loop, &resolver->watch, EPOLLIN);
	}
	if (result < 0)
		error_set_system(error, result, "cannot look up \"%s\"", setup->address->host);
	return result;
}

void resolver_fini(struct resolver *resolver)
{
	if (resolver->setup != NULL)
		stop(resolver);
	if (resolver->found != NULL)
		freeaddrinfo(resolver->found);
	resolver->found = NULL;
}
