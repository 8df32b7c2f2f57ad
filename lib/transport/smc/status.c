/* SPDX-License-Identifier: BSD-3-Clause */

/* What a program can ask of a socket, and set on it. */

#include "core/error.h"
#include "transport/smc/group.h"

struct option {
	enum rpcdp_smc_option name;
	uint64_t value;
};

int socket_events(struct rpcdp_smc *socket)
{
	if (socket->listener != NULL)
		return (listener_has_connection(socket) ? POLLIN : 0) |
		       (socket->tcp.fd < 0 ? POLLHUP : 0);
	if (socket->mode == RPCDP_SMC_UNDECIDED)
		return socket->error.code != 0 ? POLLIN | POLLOUT | POLLERR | POLLHUP : 0;
	return (socket->mode == RPCDP_SMC_TCP ? plain_events(socket) : rings_events(socket)) |
	       (socket->error.code != 0 ? POLLERR : 0);
}

static int poll_socket(struct rpcdp_smc *socket, void *wanted)
{
	int events = socket_events(socket) & (*(int *)wanted | POLLERR | POLLHUP);

	return events != 0 ? events : -EAGAIN;
}

int rpcdp_smc_poll(struct rpcdp_smc *socket, int events, uint64_t timeout_ns)
{
	return smc_run(socket, poll_socket, &events, timeout_ns);
}

static int open_fd(struct rpcdp_smc *socket, void *events)
{
	int fd = beacon_open(&socket->beacon);

	socket->beacon_events = *(int *)events | POLLERR | POLLHUP;
	socket_update_beacon(socket);
	return fd;
}

int rpcdp_smc_fd(struct rpcdp_smc *socket, int events)
{
	return smc_run(socket, open_fd, &events, 0);
}

static int check_connected(struct rpcdp_smc *socket, void *error)
{
	if (socket->error.code != 0)
		return error_set(error, socket->error.code, "%s", socket->error.message);
	if (socket->listener != NULL)
		return error_set(error, -ENOTCONN, "a listener has no connection");
	return socket->mode != RPCDP_SMC_UNDECIDED ? 0 : -EAGAIN;
}

int rpcdp_smc_connected(struct rpcdp_smc *socket, struct rpcdp_error *error, uint64_t timeout_ns)
{
	struct rpcdp_error cause = {0};
	int result = smc_run(socket, check_connected, &cause, timeout_ns);

	return result < 0 ? error_set(error, result, "%s",
				      cause.code != 0 ? cause.message : "it is still connecting")
			  : 0;
}

static int set_option(struct rpcdp_smc *socket, void *arguments)
{
	const struct option *option = arguments;

	if (option->name == RPCDP_SMC_NO_DELAY)
		socket->no_delay = option->value != 0;
	else if (option->name == RPCDP_SMC_CORK)
		socket->corked = option->value != 0;
	else if (option->name == RPCDP_SMC_URGENT_INLINE)
		socket->flow.urgent_inline = option->value != 0;
	else if (option->name == RPCDP_SMC_SEND_BUFFER)
		socket->send_buffer = option->value;
	else if (option->name == RPCDP_SMC_RECEIVE_BUFFER && socket->listener != NULL)
		socket->receive_buffer = option->value;
	else if (option->name == RPCDP_SMC_DEFER_ACCEPT && socket->listener != NULL)
		listener_defer_accept(socket, option->value);
	else
		return option->name == RPCDP_SMC_RECEIVE_BUFFER ||
				       option->name == RPCDP_SMC_DEFER_ACCEPT
			       ? -EISCONN
			       : -EINVAL;
	/* An urgent byte that is next, and no longer inline, has to be passed. */
	if (option->name == RPCDP_SMC_URGENT_INLINE && socket->mode > RPCDP_SMC_TCP) {
		rings_release(socket, 0, false);
		smc_socket_stir(socket);
	}
	if (socket->mode == RPCDP_SMC_TCP)
		plain_apply_options(socket);
	else if (socket->mode != RPCDP_SMC_UNDECIDED && !socket->corked)
		rings_uncork(socket);
	return 0;
}

int rpcdp_smc_set(struct rpcdp_smc *socket, enum rpcdp_smc_option option, uint64_t value)
{
	return smc_run(socket, set_option, &(struct option){option, value}, 0);
}

void socket_describe(struct rpcdp_smc *socket, struct rpcdp_smc_info *info)
{
	const struct flow *flow = &socket->flow;

	*info = (struct rpcdp_smc_info){.mode = socket->mode,
					.fallback_reason = reason_name(socket->reason),
					.peer_diagnosis = socket->peer_diagnosis,
					.local = socket->local_name,
					.remote = socket->remote_name,
					.url = socket->listener != NULL ? listener_url(socket)
									: NULL};
	if (socket->mode == RPCDP_SMC_TCP)
		plain_describe(socket, info);
	if (socket->mode <= RPCDP_SMC_TCP)
		return;
	info->readable = flow_readable(flow);
	info->unsent = flow->written - flow->announced;
	info->unacknowledged = flow->written - flow->peer_consumed;
	info->receive_buffer = flow_in_size(flow);
	info->send_buffer = flow_out_size(flow);
	info->at_mark = flow_is_at_mark(flow);
	if (socket->mode == RPCDP_SMC_RDMA) {
		info->version = socket->buffer->group->version;
		info->release = socket->buffer->group->release;
		info->links = group_link_count(socket->buffer->group);
	}
}

static int describe(struct rpcdp_smc *socket, void *info)
{
	socket_describe(socket, info);
	return 0;
}

int rpcdp_smc_info(struct rpcdp_smc *socket, struct rpcdp_smc_info *info)
{
	return smc_run(socket, describe, info, 0);
}

const char *rpcdp_smc_mode_name(enum rpcdp_smc_mode mode)
{
	static const char *const names[] = {"undecided", "tcp", "shm", "rdma"};

	return (size_t)mode < RTE_DIM(names) ? names[mode] : names[0];
}

void rpcdp_smc_limit_handshakes(struct rpcdp *rpcdp, bool on)
{
	atomic_store(&rpcdp->limits_handshakes, on);
}
