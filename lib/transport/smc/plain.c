/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection that has fallen back: each call is its TCP socket's. */

#include <limits.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "core/error.h"
#include "transport/smc/socket.h"

#define PIECES_AT_ONCE 64

/* TCP has nothing to lend, so borrowed bytes are received into this ring. It is kept only while in
 * use. */
struct smc_staging {
	uint64_t released, lent, end;
	uint8_t bytes[];
};

#define STAGING_BLOCK POOL_BLOCK_MAX
#define STAGING_ROOM (STAGING_BLOCK - sizeof(struct smc_staging))

static void set_option(const struct rpcdp_smc *socket, int level, int name, uint64_t value)
{
	int number = (int)RTE_MIN(value, (uint64_t)INT_MAX);

	setsockopt(socket->tcp.fd, level, name, &number, sizeof(number));
}

void plain_apply_options(struct rpcdp_smc *socket)
{
	set_option(socket, IPPROTO_TCP, TCP_CORK, socket->corked);
	set_option(socket, SOL_SOCKET, SO_OOBINLINE, socket->flow.urgent_inline);
	if (socket->send_buffer != 0)
		set_option(socket, SOL_SOCKET, SO_SNDBUF, socket->send_buffer);
}

/* The kernel reports a reset once, and we from then on. */
static int note_failure(struct rpcdp_smc *socket, int code)
{
	struct rpcdp_error cause;

	if (code != -EAGAIN && code != -EPIPE && code != -EINVAL && code != -EFAULT)
		socket_fail(socket, error_set_system(&cause, code, "the connection broke"),
			    cause.message);
	return socket->error.code != 0 && code != -EINVAL ? socket->error.code : code;
}

static void tcp_ready(struct watch *watch, uint32_t events)
{
	struct rpcdp_smc *socket = OWNER_OF(watch, struct rpcdp_smc, tcp);
	int code = 0;

	if (events & EPOLLERR)
		getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
	socket->was_reset_after_end |= code == EPIPE;
	if (code != 0)
		note_failure(socket, -code);
	socket_wake(socket);
}

void plain_start(struct rpcdp_smc *socket)
{
	socket->tcp.ready = tcp_ready;
	socket->staging = NULL;
	if (socket->corked || socket->flow.urgent_inline || socket->send_buffer != 0)
		plain_apply_options(socket);
	if (socket->receive_buffer != 0)
		set_option(socket, SOL_SOCKET, SO_RCVBUF, socket->receive_buffer);
}

/* The pieces that are left, or the first of them. */
static struct msghdr rest_of(const struct transfer *transfer, struct iovec rest[PIECES_AT_ONCE],
			     size_t *length)
{
	size_t skipped = transfer->done, left = transfer->length - transfer->done, count = 0;

	for (unsigned int i = 0; i < transfer->count && count < PIECES_AT_ONCE && left > 0; i++) {
		const struct iovec *piece = &transfer->pieces[i];

		if (skipped >= piece->iov_len) {
			skipped -= piece->iov_len;
			continue;
		}
		rest[count] = (struct iovec){(uint8_t *)piece->iov_base + skipped,
					     RTE_MIN(piece->iov_len - skipped, left)};
		left -= rest[count++].iov_len;
		skipped = 0;
	}
	*length = transfer->length - transfer->done - left;
	return (struct msghdr){.msg_iov = rest, .msg_iovlen = count};
}

int plain_send(struct rpcdp_smc *socket, struct transfer *transfer)
{
	struct iovec rest[PIECES_AT_ONCE];
	struct transfer part = *transfer;
	int flags = transfer->flags;
	struct msghdr message;
	size_t length;
	ssize_t sent;

	/* Of a short write the kernel would make another byte urgent, so that one goes alone. */
	if ((flags & MSG_OOB) && part.length - part.done > 1) {
		part.length--;
		flags = MSG_MORE;
	}
	message = rest_of(&part, rest, &length);
	sent = sendmsg(socket->tcp.fd, &message, flags | MSG_NOSIGNAL);
	if (sent < 0)
		return note_failure(socket, -errno);
	transfer->done += (size_t)sent;
	return (int)sent;
}

static void drop_staging(struct rpcdp_smc *socket)
{
	if (socket->staging != NULL)
		pool_free(&socket->worker->pool, socket->staging, STAGING_BLOCK);
	socket->staging = NULL;
}

/* How many of the bytes from @start to @end lie in one piece, at most @most. */
static size_t staging_span(uint64_t start, uint64_t end, size_t most)
{
	return RTE_MIN(RTE_MIN(end - start, STAGING_ROOM - start % STAGING_ROOM), most);
}

static int receive_staged(struct rpcdp_smc *socket, struct transfer *transfer,
			  struct msghdr *message)
{
	struct smc_staging *staging = socket->staging;
	struct iovec *piece = message->msg_iov, *last = piece + message->msg_iovlen;
	uint64_t at = staging->lent;
	size_t length;

	if (staging->released < staging->lent)
		return -EBUSY;
	for (; piece < last && at < staging->end; at += length, piece += piece->iov_len == 0) {
		length = staging_span(at, staging->end, piece->iov_len);
		memcpy(piece->iov_base, staging->bytes + at % STAGING_ROOM, length);
		*piece = (struct iovec){(uint8_t *)piece->iov_base + length,
					piece->iov_len - length};
	}
	length = at - staging->lent;
	if (!(transfer->flags & MSG_PEEK)) {
		staging->lent = at;
		plain_release(socket, length, false);
	} else if (piece < last) {
		length += (size_t)RTE_MAX(recvmsg(socket->tcp.fd, message, MSG_PEEK), 0);
	}
	transfer->done += length;
	return (int)length;
}

static int receive_from_kernel(struct rpcdp_smc *socket, struct msghdr *message, int flags)
{
	ssize_t got = recvmsg(socket->tcp.fd, message, flags);

	if (got < 0)
		return note_failure(socket, -errno);
	return got == 0 ? socket->error.code : (int)got;
}

int plain_receive(struct rpcdp_smc *socket, struct transfer *transfer)
{
	struct iovec rest[PIECES_AT_ONCE];
	size_t length;
	struct msghdr message = rest_of(transfer, rest, &length);
	int result;

	if (socket->staging != NULL && !(transfer->flags & MSG_OOB))
		return receive_staged(socket, transfer, &message);
	if (length == 0 || (transfer->done > 0 && sockatmark(socket->tcp.fd) == 1))
		return 0;
	result = receive_from_kernel(socket, &message, transfer->flags & ~MSG_WAITALL);
	transfer->done += (size_t)RTE_MAX(result, 0);
	return result;
}

static int stage_more(struct rpcdp_smc *socket, size_t most)
{
	struct smc_staging *staging = socket->staging;
	struct iovec room;
	int result;

	if (staging == NULL) {
		staging = socket->staging = pool_alloc(&socket->worker->pool, STAGING_BLOCK);
		if (staging == NULL)
			return -ENOMEM;
		*staging = (struct smc_staging){0};
	}
	room = (struct iovec){staging->bytes + staging->end % STAGING_ROOM,
			      staging_span(staging->end, staging->released + STAGING_ROOM, most)};
	result = room.iov_len > 0
			 ? receive_from_kernel(
				   socket, &(struct msghdr){.msg_iov = &room, .msg_iovlen = 1}, 0)
			 : -EAGAIN;
	staging->end += (uint32_t)RTE_MAX(result, 0);
	if (staging->end == 0)
		drop_staging(socket);
	return result;
}

int plain_borrow(struct rpcdp_smc *socket, const void **data, size_t most)
{
	struct smc_staging *staging = socket->staging;
	int result =
		staging == NULL || staging->lent == staging->end ? stage_more(socket, most) : 1;

	staging = socket->staging;
	if (result <= 0 || staging == NULL)
		return result;
	result = (int)staging_span(staging->lent, staging->end, most);
	*data = staging->bytes + staging->lent % STAGING_ROOM;
	staging->lent += (uint32_t)result;
	return result;
}

int plain_release(struct rpcdp_smc *socket, size_t length, bool rewinds)
{
	struct smc_staging *staging = socket->staging;

	if (staging == NULL || length > staging->lent - staging->released)
		return length == 0 ? 0 : -EINVAL;
	/* Someone may have met -EAGAIN because it was full, which no edge will follow. */
	if (staging->end - staging->released == STAGING_ROOM && length > 0)
		smc_socket_stir(socket);
	staging->released += length;
	if (rewinds)
		staging->lent = staging->released;
	if (staging->released == staging->end)
		drop_staging(socket);
	return 0;
}

static size_t staged_unread(const struct rpcdp_smc *socket)
{
	return socket->staging != NULL ? socket->staging->end - socket->staging->lent : 0;
}

int plain_events(const struct rpcdp_smc *socket)
{
	struct pollfd own = {.fd = socket->tcp.fd,
			     .events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP};

	poll(&own, 1, 0);
	return own.revents | (staged_unread(socket) > 0 ? POLLIN : 0) |
	       (socket->was_reset_after_end ? POLLERR : 0);
}

static size_t ask(const struct rpcdp_smc *socket, unsigned long request)
{
	int value = 0;

	ioctl(socket->tcp.fd, request, &value);
	return (size_t)value;
}

static size_t buffer_size(const struct rpcdp_smc *socket, int name)
{
	int value = 0;

	getsockopt(socket->tcp.fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
	return (size_t)value;
}

void plain_describe(const struct rpcdp_smc *socket, struct rpcdp_smc_info *info)
{
	info->readable = staged_unread(socket) + ask(socket, SIOCINQ);
	info->unsent = ask(socket, SIOCOUTQNSD);
	info->unacknowledged = ask(socket, SIOCOUTQ);
	info->receive_buffer = buffer_size(socket, SO_RCVBUF);
	info->send_buffer = buffer_size(socket, SO_SNDBUF);
	info->at_mark = staged_unread(socket) == 0 && ask(socket, SIOCATMARK) != 0;
}

void plain_close(struct rpcdp_smc *socket, bool resets)
{
	static const struct linger at_once = {.l_onoff = 1};

	if (socket->mode == RPCDP_SMC_TCP) {
		resets |= staged_unread(socket) > 0;
		drop_staging(socket);
	}
	if (resets && socket->tcp.fd >= 0)
		setsockopt(socket->tcp.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	socket_drop_tcp(socket);
}
