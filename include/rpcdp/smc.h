/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_SMC_H
#define RPCDP_RPCDP_SMC_H

/**
 * @file
 * Stream sockets that behave as TCP's do, and whose bytes go by RDMA (SMC-R) or through shared
 * memory when the peer can do that too, and otherwise by TCP. An address is that of the TCP socket,
 * and its driver says what to try: "smc+verbs://192.0.2.1:5000?ueid=NAME", "smc+shm://[::1]:5000",
 * or "tcp://192.0.2.1:5000" for nothing.
 *
 * A socket belongs to one worker. Any thread may call any function: the owner of the worker runs it
 * directly, and another thread has the worker run it. Handshakes and the peer's questions are only
 * answered while the worker polls.
 *
 * With a `timeout_ns` of 0 a function that would have to wait fails with -EAGAIN. Otherwise it
 * waits, and fails with -ETIMEDOUT, or with -EBADF if the socket is closed meanwhile. The owner
 * waits by polling the worker, so in a callback it gets -EDEADLK instead.
 */

#include <poll.h>
#include <sys/socket.h>

#include <rpcdp/worker.h>

struct rpcdp_smc;

/** Each runs on the worker, is given `context`, and may be NULL. */
struct rpcdp_smc_events {
	/** Something has changed: try what failed with -EAGAIN. As with EPOLLET, it does not
	 * repeat. */
	void (*ready)(struct rpcdp_smc *socket, void *context);
	/** The last event, from rpcdp_smc_close() or rpcdp_destroy(). */
	void (*closed)(void *context);
	void *context;
};

/**
 * Binds to @p url, where port 0 means a free one, and listens. At most @p backlog connections shake
 * hands or wait to be accepted. @p events may be NULL. Looking up a host name blocks.
 * @return NULL on failure.
 */
RPCDP_API struct rpcdp_smc *rpcdp_smc_listen(struct rpcdp_worker *worker, const char *url,
					     unsigned int backlog,
					     const struct rpcdp_smc_events *events,
					     struct rpcdp_error *error);

/** Takes a connection, which has the listener's worker and options. @p events may be NULL. */
RPCDP_API int rpcdp_smc_accept(struct rpcdp_smc *listener, const struct rpcdp_smc_events *events,
			       struct rpcdp_smc **socket, uint64_t timeout_ns);

/**
 * Starts to connect, and does not wait. @p from is NULL, or the address to bind, such as
 * "tcp://192.0.2.2:0". Sending and receiving wait for the connection, or fail with its error.
 */
RPCDP_API struct rpcdp_smc *rpcdp_smc_connect(struct rpcdp_worker *worker, const char *url,
					      const char *from,
					      const struct rpcdp_smc_events *events,
					      struct rpcdp_error *error);

/** 0 once it is connected; else what made it fail, now or later, with the cause in @p error. */
RPCDP_API int rpcdp_smc_connected(struct rpcdp_smc *socket, struct rpcdp_error *error,
				  uint64_t timeout_ns);

/**
 * Ends the connection, without waiting: what was sent still arrives, while the worker polls. With
 * unread data it is a reset, as on TCP. @p socket may be NULL.
 */
RPCDP_API void rpcdp_smc_close(struct rpcdp_smc *socket);

/** Closes it with a reset. */
RPCDP_API void rpcdp_smc_abort(struct rpcdp_smc *socket);

/** @p how is SHUT_RD, SHUT_WR or SHUT_RDWR. -ENOTCONN. */
RPCDP_API int rpcdp_smc_shutdown(struct rpcdp_smc *socket, int how);

/** Replaces the events, and has `ready` run once. */
RPCDP_API void rpcdp_smc_set_events(struct rpcdp_smc *socket,
				    const struct rpcdp_smc_events *events);

/** Has `ready` run again in a later turn, for a callback that has stopped before -EAGAIN. */
RPCDP_API void rpcdp_smc_wake(struct rpcdp_smc *socket);

/**
 * Sends what fits or, with a timeout, all, up to 1 GiB. @p flags may have MSG_MORE, and MSG_OOB to
 * make the last byte urgent. @return the bytes taken, if any; else -EPIPE or -ECONNRESET.
 */
RPCDP_API int rpcdp_smc_send(struct rpcdp_smc *socket, const void *data, size_t length, int flags,
			     uint64_t timeout_ns);
RPCDP_API int rpcdp_smc_send_vector(struct rpcdp_smc *socket, const struct iovec *pieces,
				    unsigned int count, int flags, uint64_t timeout_ns);

/**
 * Receives as recv(2) does, up to 1 GiB. @p flags may have MSG_PEEK, MSG_WAITALL and MSG_OOB.
 * @return the bytes, or 0 at the end; -ECONNRESET; -EBUSY while bytes are borrowed.
 */
RPCDP_API int rpcdp_smc_receive(struct rpcdp_smc *socket, void *buffer, size_t size, int flags,
				uint64_t timeout_ns);
RPCDP_API int rpcdp_smc_receive_vector(struct rpcdp_smc *socket, const struct iovec *pieces,
				       unsigned int count, int flags, uint64_t timeout_ns);

/**
 * Receives without a copy: @p data points to the next bytes, where they lie. Their space is held
 * until they are released or the socket is closed. A peer that breaks the rules can change them.
 * @return how many, at most @p most; otherwise as rpcdp_smc_receive().
 */
RPCDP_API int rpcdp_smc_borrow(struct rpcdp_smc *socket, const void **data, size_t most,
			       uint64_t timeout_ns);

/** Frees the oldest @p length of the borrowed bytes; -EINVAL for more than there are. */
RPCDP_API int rpcdp_smc_release(struct rpcdp_smc *socket, size_t length);

/** The same, and the rest of them are received again. */
RPCDP_API int rpcdp_smc_release_and_rewind(struct rpcdp_smc *socket, size_t length);

/**
 * Writes received bytes to @p fd from where they lie, on this thread, and takes only those that
 * were written. @return how many, at most @p most; 0 at the end; or an error of either side.
 */
RPCDP_API int rpcdp_smc_splice(struct rpcdp_smc *socket, int fd, size_t most, uint64_t timeout_ns);

/**
 * As poll(2), for POLLIN, POLLOUT, POLLPRI and POLLRDHUP; POLLERR and POLLHUP always count.
 * @return those that hold, which is never none.
 */
RPCDP_API int rpcdp_smc_poll(struct rpcdp_smc *socket, int events, uint64_t timeout_ns);

/**
 * A descriptor for epoll, which the socket owns. It is *readable* while rpcdp_smc_poll() would
 * succeed for @p events. A further call changes those, and gives the same descriptor.
 */
RPCDP_API int rpcdp_smc_fd(struct rpcdp_smc *socket, int events);

enum rpcdp_smc_option {
	/** On RDMA, small writes do not wait for the one before to complete. */
	RPCDP_SMC_NO_DELAY,
	/** Small writes wait until this is cleared, for at most 200 ms. */
	RPCDP_SMC_CORK,
	/** As SO_OOBINLINE. */
	RPCDP_SMC_URGENT_INLINE,
	/** A listener's connections wait for their first data, for at most this many nanoseconds.
	 */
	RPCDP_SMC_DEFER_ACCEPT,
	/** For a listener's later connections; -EISCONN for any other. See "stream_buffer". */
	RPCDP_SMC_RECEIVE_BUFFER,
	/** Counts only on TCP: otherwise the peer's receive buffer is all the room there is. */
	RPCDP_SMC_SEND_BUFFER,
};

RPCDP_API int rpcdp_smc_set(struct rpcdp_smc *socket, enum rpcdp_smc_option option, uint64_t value);

enum rpcdp_smc_mode { RPCDP_SMC_UNDECIDED, RPCDP_SMC_TCP, RPCDP_SMC_SHM, RPCDP_SMC_RDMA };

struct rpcdp_smc_info {
	/** Undecided for a listener, and while connecting. */
	enum rpcdp_smc_mode mode;
	/** On TCP: why, such as "peer_declined", and the code from the peer's Decline or 0. */
	const char *fallback_reason;
	uint32_t peer_diagnosis;
	/** On RDMA: the protocol's version and release, and the links that are up. */
	unsigned int version, release, links;
	struct sockaddr_storage local, remote;
	/** As SIOCINQ, SIOCOUTQNSD and SIOCOUTQ; but off TCP the last counts until the peer has
	 * read. */
	size_t readable, unsent, unacknowledged;
	size_t receive_buffer, send_buffer;
	/** As SIOCATMARK. */
	bool at_mark;
	/** A listener's address as bound. It lasts as long as the socket. */
	const char *url;
};

RPCDP_API int rpcdp_smc_info(struct rpcdp_smc *socket, struct rpcdp_smc_info *info);

/** "tcp", "shm", "rdma" or "undecided". Any thread. */
RPCDP_API const char *rpcdp_smc_mode_name(enum rpcdp_smc_mode mode);

/** Changes the setting "limit_handshakes" while running. Any thread. */
RPCDP_API void rpcdp_smc_limit_handshakes(struct rpcdp *rpcdp, bool on);

#endif
