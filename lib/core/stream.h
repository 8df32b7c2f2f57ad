/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_STREAM_H
#define RPCDP_CORE_STREAM_H

/*
 * The TCP byte stream under a queue pair. It holds a block for each direction only while bytes are
 * in it, so an idle connection costs no buffer. Failures go to the queue pair's `error`.
 */

#include <sys/uio.h>

#include "core/qp.h"

#define STREAM_BLOCK POOL_BLOCK_MAX

struct stream {
	struct qp *qp;

	/* Received, and not yet taken from `start` to `end`. */
	uint8_t *received;
	uint32_t start, end;
	/* The last receive found nothing; or found the end, with `end_code` saying why. */
	bool drained;
	/* The last receive left the socket empty, so anything new will show in `fd_events`. */
	bool emptied, end_announced;
	int end_code;

	/* The lane lies in this block. */
	uint8_t *outgoing;
	/* What the socket would not take: it goes before anything else. */
	struct buffer *unsent;
	size_t unsent_start, unsent_end;
	bool shutdown_wanted, shut_down;
	/* What the socket has taken. */
	uint64_t written;
	/* Why sending failed, which is told once all that arrived has been received. */
	int send_code;
};

/* Gives @qp the socket. */
void stream_init(struct stream *stream, struct qp *qp, int fd, const char *peer_name);
void stream_fini(struct stream *stream);

static inline uint32_t stream_available(const struct stream *stream)
{
	return stream->end - stream->start;
}

/*
 * One system call that fills @direct first, and then adds at most @most bytes to those available,
 * which it may move. Returns how many went to @direct; `drained` tells if nothing came.
 */
size_t stream_receive(struct stream *stream, void *direct, size_t direct_length, uint32_t most);

/* Gives the receive block back if it is empty. */
void stream_release_received(struct stream *stream);

/* If the peer's bytes have ended, sets and returns the error; @between_messages makes it orderly.
 */
int stream_check_end(struct stream *stream, bool between_messages);

/* Opens an empty lane of a whole block. False without memory, or while bytes are unsent. */
bool stream_open_lane(struct stream *stream);
void stream_close_lane(struct stream *stream);

/* Takes all the bytes: those that the socket has no room for are copied, to be sent later. */
void stream_send(struct stream *stream, struct iovec *pieces, unsigned int count);

/* Sends what was left unsent, if the socket may have room again. True when nothing is. */
bool stream_push(struct stream *stream);

/* Whether the socket has nothing to give, nor room for what waits: both will show as events. */
bool stream_is_quiet(const struct stream *stream);

#endif
