/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/stream.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/error.h"

void stream_init(struct stream *stream, struct qp *qp, int fd, const char *peer_name)
{
	*stream = (struct stream){.qp = qp};
	qp->fd = fd;
	qp->fd_interest = EPOLLIN | EPOLLOUT | EPOLLRDHUP;
	qp->burst = QP_BURST_MAX;
	snprintf(qp->peer_name, sizeof(qp->peer_name), "%s", peer_name);
}

void stream_fini(struct stream *stream)
{
	stream->start = stream->end;
	stream_release_received(stream);
	stream_close_lane(stream);
	buffer_put(stream->qp->home.pool, stream->unsent);
	close(stream->qp->fd);
}

static void fail(struct stream *stream, int code)
{
	if (stream->qp->error.code == 0)
		error_set_system(&stream->qp->error, code, "the connection broke");
}

static bool make_room_to_receive(struct stream *stream)
{
	if (stream->received == NULL)
		stream->received = pool_alloc(stream->qp->home.pool, STREAM_BLOCK);
	else if (stream->start > 0)
		memmove(stream->received, stream->received + stream->start,
			stream_available(stream));
	stream->end -= stream->start;
	stream->start = 0;
	return stream->received != NULL;
}

size_t stream_receive(struct stream *stream, void *direct, size_t direct_length, uint32_t most)
{
	struct iovec pieces[2] = {{direct, direct_length}};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
	uint32_t events = stream->qp->fd_events & ~(uint32_t)EPOLLOUT;
	ssize_t got;

	stream->drained = true;
	/* A loop that spins hears sooner by asking. One that does not is about to be told. */
	if (stream->end_code != 0 ||
	    (stream->emptied && events == 0 && stream->qp->home.loop->spin_ns == 0))
		return 0;
	if (!make_room_to_receive(stream)) {
		fail(stream, -ENOMEM);
		return 0;
	}
	pieces[1] = (struct iovec){stream->received + stream->end,
				   RTE_MIN(most, STREAM_BLOCK - stream->end)};
	stream->qp->fd_events &= EPOLLOUT;
	got = direct_length > 0
		      ? recvmsg(stream->qp->fd, &message, MSG_DONTWAIT)
		      : recv(stream->qp->fd, pieces[1].iov_base, pieces[1].iov_len, MSG_DONTWAIT);
	/* An end that was announced together with the last bytes is not announced again. */
	stream->end_announced |= (events & ~(uint32_t)EPOLLIN) != 0;
	stream->emptied =
		!stream->end_announced && got < (ssize_t)(direct_length + pieces[1].iov_len);
	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			stream->end_code = got == 0 ? -ESHUTDOWN : -errno;
		return 0;
	}
	stream->drained = false;
	stream->qp->progress += (size_t)got;
	if ((size_t)got <= direct_length)
		return (size_t)got;
	stream->end += (uint32_t)((size_t)got - direct_length);
	return direct_length;
}

void stream_release_received(struct stream *stream)
{
	if (stream->received == NULL || stream_available(stream) > 0)
		return;
	pool_free(stream->qp->home.pool, stream->received, STREAM_BLOCK);
	stream->received = NULL;
	stream->start = stream->end = 0;
}

int stream_check_end(struct stream *stream, bool between_messages)
{
	struct rpcdp_error *error = &stream->qp->error;

	if (error->code != 0 || stream->end_code == 0)
		return error->code;
	if (stream->send_code != 0)
		fail(stream, stream->send_code);
	else if (stream->end_code != -ESHUTDOWN)
		fail(stream, stream->end_code);
	else if (between_messages)
		error_set(error, -ESHUTDOWN, "the peer closed the connection");
	else
		error_set(error, -ECONNRESET, "the peer closed the connection in mid-message");
	return error->code;
}

bool stream_open_lane(struct stream *stream)
{
	struct qp *qp = stream->qp;

	if (stream->unsent != NULL)
		return false;
	if (stream->outgoing == NULL)
		stream->outgoing = pool_alloc(qp->home.pool, STREAM_BLOCK);
	if (stream->outgoing == NULL)
		return false;
	qp->lane = stream->outgoing;
	qp->lane_end = stream->outgoing + STREAM_BLOCK;
	return true;
}

void stream_close_lane(struct stream *stream)
{
	if (stream->outgoing != NULL)
		pool_free(stream->qp->home.pool, stream->outgoing, STREAM_BLOCK);
	stream->outgoing = stream->qp->lane = stream->qp->lane_end = NULL;
}

/* How many bytes the socket took. After a failure it takes everything, and sends nothing. */
static size_t try_send(struct stream *stream, struct iovec *pieces, unsigned int count)
{
	const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
	int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	ssize_t sent;

	stream->qp->fd_events &= ~(uint32_t)EPOLLOUT;
	sent = count == 1 ? send(stream->qp->fd, pieces->iov_base, pieces->iov_len, flags)
			  : sendmsg(stream->qp->fd, &message, flags);
	if (sent >= 0) {
		stream->qp->progress += (size_t)sent;
		stream->written += (size_t)sent;
		return (size_t)sent;
	}
	if (errno == EAGAIN)
		return 0;
	/* What the peer sent before it went, such as its reason, is still worth reading. */
	if (errno != EPIPE && errno != ECONNRESET) {
		stream->send_code = -errno;
		shutdown(stream->qp->fd, SHUT_RDWR);
	}
	return SIZE_MAX;
}

static void keep_unsent(struct stream *stream, const struct iovec *pieces, unsigned int count)
{
	size_t kept = stream->unsent_end - stream->unsent_start, length = kept;
	struct buffer *buffer;
	uint8_t *to;

	for (unsigned int i = 0; i < count; i++)
		length += pieces[i].iov_len;
	buffer = buffer_get(stream->qp->home.pool, length);
	if (buffer == NULL) {
		fail(stream, -ENOMEM);
		return;
	}
	to = buffer->data;
	if (stream->unsent != NULL)
		to = mempcpy(to, stream->unsent->data + stream->unsent_start, kept);
	for (unsigned int i = 0; i < count; i++)
		to = mempcpy(to, pieces[i].iov_base, pieces[i].iov_len);
	buffer_put(stream->qp->home.pool, stream->unsent);
	stream->unsent = buffer;
	stream->unsent_start = 0;
	stream->unsent_end = length;
}

void stream_send(struct stream *stream, struct iovec *pieces, unsigned int count)
{
	size_t sent;

	if (stream->shutdown_wanted)
		return;
	sent = stream->unsent == NULL ? try_send(stream, pieces, count) : 0;

	for (; count > 0 && sent >= pieces->iov_len; count--)
		sent -= pieces++->iov_len;
	if (count == 0)
		return;
	*pieces = (struct iovec){(uint8_t *)pieces->iov_base + sent, pieces->iov_len - sent};
	keep_unsent(stream, pieces, count);
}

bool stream_push(struct stream *stream)
{
	if (stream->unsent != NULL && (stream->qp->fd_events & (EPOLLOUT | EPOLLERR | EPOLLHUP))) {
		struct iovec rest = {stream->unsent->data + stream->unsent_start,
				     stream->unsent_end - stream->unsent_start};

		stream->unsent_start += RTE_MIN(try_send(stream, &rest, 1), rest.iov_len);
		if (stream->unsent_start == stream->unsent_end) {
			buffer_put(stream->qp->home.pool, stream->unsent);
			stream->unsent = NULL;
		}
	}
	if (stream->unsent != NULL)
		return false;
	if (unlikely(stream->shutdown_wanted && !stream->shut_down)) {
		stream->shut_down = true;
		shutdown(stream->qp->fd, SHUT_WR);
	}
	return !stream->shut_down;
}

bool stream_is_quiet(const struct stream *stream)
{
	const struct qp *qp = stream->qp;

	if (qp->error.code != 0 || (stream->unsent != NULL && (qp->fd_events & EPOLLOUT)))
		return false;
	return qp->receive_paused ||
	       (stream->drained && stream->end_code == 0 && (qp->fd_events & ~EPOLLOUT) == 0);
}
