/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending and receiving as a program sees them: in any mode, from any thread, and waiting. */

#include <signal.h>

#include "transport/smc/socket.h"

#define TRANSFER_MAX GIB

struct io {
	struct transfer transfer;
	/* It ends only when all is done. */
	bool insists;
};

struct loan {
	const void **data;
	size_t length;
	bool rewinds;
};

/* Why a socket that has no mode cannot move bytes. */
static int explain_undecided(const struct rpcdp_smc *socket)
{
	if (socket->error.code != 0)
		return socket->error.code;
	return socket->listener != NULL ? -ENOTCONN : -EAGAIN;
}

static inline int conclude(struct rpcdp_smc *socket, const struct io *io, int result)
{
	socket_update_beacon(socket);
	if (io->transfer.done == 0)
		return result;
	return io->insists && io->transfer.done < io->transfer.length && result == -EAGAIN
		       ? -EAGAIN
		       : (int)io->transfer.done;
}

static __rte_always_inline int send_some(struct rpcdp_smc *socket, void *arguments)
{
	struct io *io = arguments;
	int result;

	if (unlikely(socket->closed))
		return -EBADF;
	if (unlikely(socket->mode == RPCDP_SMC_UNDECIDED))
		return explain_undecided(socket);
	do
		result = socket->mode == RPCDP_SMC_TCP ? plain_send(socket, &io->transfer)
						       : rings_send(socket, &io->transfer);
	while (result > 0 && io->transfer.done < io->transfer.length);
	return conclude(socket, io, result);
}

static __rte_always_inline int receive_some(struct rpcdp_smc *socket, void *arguments)
{
	struct io *io = arguments;
	struct transfer *transfer = &io->transfer;
	int result;

	if (unlikely(socket->closed))
		return -EBADF;
	if (unlikely(socket->mode == RPCDP_SMC_UNDECIDED))
		return explain_undecided(socket);
	if (transfer->flags & MSG_PEEK)
		transfer->done = 0;
	do {
		if (socket->mode == RPCDP_SMC_TCP)
			result = plain_receive(socket, transfer);
		else
			result = unlikely(transfer->flags & MSG_OOB)
					 ? rings_receive_urgent(socket, transfer)
					 : rings_receive(socket, transfer);
	} while (io->insists && result > 0 && transfer->done < transfer->length &&
		 !(transfer->flags & MSG_PEEK));
	/* A peek starts again each time, so it waits unless no more can come. */
	if (io->insists && result > 0 && (transfer->flags & MSG_PEEK) &&
	    !(socket_events(socket) & (POLLRDHUP | POLLERR | POLLPRI)))
		result = -EAGAIN;
	return conclude(socket, io, result);
}

static __rte_always_inline int run(struct rpcdp_smc *socket, smc_attempt_fn *attempt, struct io io,
				   uint64_t timeout_ns)
{
	int result;

	for (unsigned int i = 0; i < io.transfer.count; i++)
		io.transfer.length +=
			RTE_MIN(io.transfer.pieces[i].iov_len, TRANSFER_MAX - io.transfer.length);
	io.insists &= timeout_ns != 0;
	result = smc_run(socket, attempt, &io, timeout_ns);
	return unlikely(result < 0) && io.transfer.done > 0 ? (int)io.transfer.done : result;
}

int rpcdp_smc_send_vector(struct rpcdp_smc *socket, const struct iovec *pieces, unsigned int count,
			  int flags, uint64_t timeout_ns)
{
	if (unlikely(flags & ~(MSG_MORE | MSG_OOB | MSG_NOSIGNAL)))
		return -EOPNOTSUPP;
	return run(socket, send_some, (struct io){{pieces, count, .flags = flags}, true},
		   timeout_ns);
}

int rpcdp_smc_send(struct rpcdp_smc *socket, const void *data, size_t length, int flags,
		   uint64_t timeout_ns)
{
	return rpcdp_smc_send_vector(socket, &(struct iovec){(void *)data, length}, 1, flags,
				     timeout_ns);
}

int rpcdp_smc_receive_vector(struct rpcdp_smc *socket, const struct iovec *pieces,
			     unsigned int count, int flags, uint64_t timeout_ns)
{
	if (unlikely(flags & ~(MSG_PEEK | MSG_WAITALL | MSG_OOB)))
		return -EOPNOTSUPP;
	return run(socket, receive_some,
		   (struct io){{pieces, count, .flags = flags},
			       (flags & (MSG_WAITALL | MSG_OOB)) == MSG_WAITALL},
		   (flags & MSG_OOB) ? 0 : timeout_ns);
}

int rpcdp_smc_receive(struct rpcdp_smc *socket, void *buffer, size_t size, int flags,
		      uint64_t timeout_ns)
{
	return rpcdp_smc_receive_vector(socket, &(struct iovec){buffer, size}, 1, flags,
					timeout_ns);
}

static __rte_always_inline int borrow(struct rpcdp_smc *socket, void *arguments)
{
	const struct loan *loan = arguments;
	int result;

	if (unlikely(socket->closed || loan->length == 0))
		return socket->closed ? -EBADF : -EINVAL;
	if (unlikely(socket->mode == RPCDP_SMC_UNDECIDED))
		return explain_undecided(socket);
	result = socket->mode == RPCDP_SMC_TCP ? plain_borrow(socket, loan->data, loan->length)
					       : rings_borrow(socket, loan->data, loan->length);
	socket_update_beacon(socket);
	return result;
}

int rpcdp_smc_borrow(struct rpcdp_smc *socket, const void **data, size_t most, uint64_t timeout_ns)
{
	return smc_run(socket, borrow, &(struct loan){data, most, false}, timeout_ns);
}

static __rte_always_inline int give_back(struct rpcdp_smc *socket, void *arguments)
{
	const struct loan *loan = arguments;
	int result;

	if (unlikely(socket->closed || socket->mode == RPCDP_SMC_UNDECIDED))
		return socket->closed ? -EBADF : -EINVAL;
	result = socket->mode == RPCDP_SMC_TCP ? plain_release(socket, loan->length, loan->rewinds)
					       : rings_release(socket, loan->length, loan->rewinds);
	socket_update_beacon(socket);
	return result;
}

int rpcdp_smc_release(struct rpcdp_smc *socket, size_t length)
{
	return smc_run(socket, give_back, &(struct loan){NULL, length, false}, 0);
}

int rpcdp_smc_release_and_rewind(struct rpcdp_smc *socket, size_t length)
{
	return smc_run(socket, give_back, &(struct loan){NULL, length, true}, 0);
}

/* A pipe has no MSG_NOSIGNAL, so its SIGPIPE is blocked, and then taken. */
static ssize_t write_quietly(int fd, const void *data, size_t length)
{
	sigset_t only_pipe, before;
	ssize_t result;

	sigemptyset(&only_pipe);
	sigaddset(&only_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &only_pipe, &before);
	result = write(fd, data, length);
	result = result >= 0 ? result : -errno;
	if (result < (ssize_t)length && !sigismember(&before, SIGPIPE))
		sigtimedwait(&only_pipe, NULL, &(struct timespec){0});
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

int rpcdp_smc_splice(struct rpcdp_smc *socket, int fd, size_t most, uint64_t timeout_ns)
{
	const void *data = NULL;
	/* A peek at nothing only says whether other bytes are borrowed. */
	int result = rpcdp_smc_receive(socket, NULL, 0, MSG_PEEK, 0) == -EBUSY
			     ? -EBUSY
			     : rpcdp_smc_borrow(socket, &data, most, timeout_ns);

	if (result <= 0)
		return result;
	result = (int)write_quietly(fd, data, (size_t)result);
	rpcdp_smc_release_and_rewind(socket, (size_t)RTE_MAX(result, 0));
	return result;
}

static int shut_down(struct rpcdp_smc *socket, void *arguments)
{
	int how = *(int *)arguments;

	if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
		return -EINVAL;
	if (socket->closed || socket->mode == RPCDP_SMC_UNDECIDED || socket->error.code != 0)
		return -ENOTCONN;
	smc_socket_stir(socket);
	if (socket->mode == RPCDP_SMC_TCP)
		return shutdown(socket->tcp.fd, how) == 0 ? 0 : -errno;
	socket->reading_shut |= how != SHUT_WR;
	if (how != SHUT_RD) {
		socket->flow.state |= FLOW_DONE_WRITING;
		rings_uncork(socket);
	}
	socket_update_beacon(socket);
	return 0;
}

int rpcdp_smc_shutdown(struct rpcdp_smc *socket, int how)
{
	return smc_run(socket, shut_down, &how, 0);
}
