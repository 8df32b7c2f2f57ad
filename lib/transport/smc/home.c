/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/group.h"

static void drain(struct resident *resident)
{
	struct smc_home *home = OWNER_OF(resident, struct smc_home, resident);
	struct rpcdp_smc *socket;
	struct smc_group *group;

	home->draining = true;
	LIST_FOREACH(group, &home->groups, in_home)
		group_stir(group);
	TAILQ_FOREACH(socket, &home->sockets, in_home)
		if (socket->listener != NULL)
			listener_stop(socket);
}

static void free_when_empty(struct timer *timer)
{
	struct smc_home *home = OWNER_OF(timer, struct smc_home, end);

	if (!TAILQ_EMPTY(&home->sockets) || !LIST_EMPTY(&home->groups))
		return;
	ports_forget(home);
	LIST_REMOVE(&home->resident, in_worker);
	free(home);
}

static void end(struct resident *resident)
{
	struct smc_home *home = OWNER_OF(resident, struct smc_home, resident);
	struct rpcdp_smc *socket;
	struct smc_group *group;

	home->draining = true;
	TAILQ_FOREACH(socket, &home->sockets, in_home) {
		smc_socket_close(socket, false);
		socket->abandoned = true;
		smc_socket_stir(socket);
	}
	LIST_FOREACH(group, &home->groups, in_home)
		group_end(group, -ECONNABORTED, "the context was destroyed");
	timer_start(&home->worker->loop.timers, &home->end, 0);
}

struct smc_home *home_find(struct rpcdp_worker *worker)
{
	struct resident *resident;

	LIST_FOREACH(resident, &worker->residents, in_worker)
		if (resident->drain == drain)
			return OWNER_OF(resident, struct smc_home, resident);
	return NULL;
}

struct smc_home *home_get(struct rpcdp_worker *worker)
{
	struct smc_home *home = home_find(worker);

	if (home != NULL)
		return home;
	home = malloc(sizeof(*home));
	if (home == NULL)
		return NULL;
	*home = (struct smc_home){{.drain = drain, .end = end},
				  worker,
				  .draining = atomic_load(&worker->rpcdp->draining),
				  .end.fire = free_when_empty};
	arc4random_buf(home->peer_id, sizeof(home->peer_id));
	TAILQ_INIT(&home->sockets);
	LIST_INSERT_HEAD(&worker->residents, &home->resident, in_worker);
	return home;
}
