/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/tcp_lookup.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/thread.h"

struct tcp_lookup {
	atomic_uint holders;
	int fd;
	struct address address;
	/* Publishes `found` and `error` to tcp_lookup_take(). */
	atomic_int result;
	struct addrinfo *found;
	struct rpcdp_error error;
};

static void *resolve(void *argument)
{
	struct tcp_lookup *lookup = argument;

	atomic_store(&lookup->result,
		     tcp_resolve(&lookup->address, 0, &lookup->found, &lookup->error));
	eventfd_write(lookup->fd, 1);
	tcp_lookup_drop(lookup);
	return NULL;
}

static int start_thread(struct tcp_lookup *lookup)
{
	pthread_t thread;
	int result = -thread_start(&thread, "rpcdp-resolver", resolve, lookup);
	if (result == 0)
		pthread_detach(thread);
	return result;
}

struct tcp_lookup *tcp_lookup_start(const struct address *address)
{
	struct tcp_lookup *lookup = calloc(1, sizeof(*lookup));
	int result;

	if (lookup == NULL)
		return NULL;
	atomic_init(&lookup->holders, 2);
	lookup->address = *address;
	lookup->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	result = lookup->fd < 0 ? errno : start_thread(lookup);
	if (result == 0)
		return lookup;
	if (lookup->fd >= 0)
		close(lookup->fd);
	free(lookup);
	errno = result;
	return NULL;
}

int tcp_lookup_fd(const struct tcp_lookup *lookup)
{
	return lookup->fd;
}

int tcp_lookup_take(struct tcp_lookup *lookup, struct addrinfo **found, struct rpcdp_error *error)
{
	int result = atomic_load(&lookup->result);

	*error = lookup->error;
	*found = lookup->found;
	lookup->found = NULL;
	return result;
}

void tcp_lookup_drop(struct tcp_lookup *lookup)
{
	if (atomic_fetch_sub(&lookup->holders, 1) > 1)
		return;
	if (lookup->found != NULL)
		freeaddrinfo(lookup->found);
	close(lookup->fd);
	free(lookup);
}
