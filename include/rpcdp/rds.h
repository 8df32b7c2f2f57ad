/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPCDP_RDS_H
#define RPCDP_RPCDP_RDS_H

/**
 * @file
 * Reliable Datagram Sockets, as Linux's AF_RDS has them: each datagram arrives once and in order,
 * across broken connections. A socket is a port of a *node*, which is an IP address or, on shm, a
 * name. A node belongs to one worker, and has one connection to each node that it talks to.
 *
 * Any thread may call any function. The owner of the worker runs it directly; another thread has
 * the worker run it, and waits for that, so the worker must be polling.
 *
 * With a `timeout_ns` of 0 a function that would have to wait fails with -EAGAIN or -ENOBUFS.
 * Otherwise it waits, and fails with -ETIMEDOUT, or with -EBADF if the socket is closed meanwhile.
 * The owner waits by polling the worker, so in a callback it gets -EDEADLK instead. For another
 * thread the time counts from when the worker takes the call. No signal interrupts a wait.
 */

#include <sys/uio.h>

#include <rpcdp/worker.h>

struct rpcdp_rds;

struct rpcdp_rds_address {
	/** An IPv6 address, an IPv4 one mapped into IPv6, or a name that is padded with zeros. */
	uint8_t node[16];
	/** In host order. Port 0 answers every datagram with an empty one. */
	uint16_t port;
};

struct rpcdp_rds_message {
	const void *data;
	/** The datagram's whole length. */
	uint32_t length;
	/** Where it comes from; or, for rpcdp_rds_send_burst(), where it goes. */
	struct rpcdp_rds_address address;
	/** Of a region that the sender offers, or 0. rpcdp_rds_send_burst() ignores this and the
	 * next. */
	uint64_t cookie;
	/** Its number on the connection; 0 within a node. */
	uint64_t sequence;
};

enum rpcdp_rds_notice {
	/** The RDMA operation whose token is `value` has been done, and its datagram has arrived.
	 */
	RPCDP_RDS_RDMA_DONE,
	/** The link broke before its end, as a bad cookie makes it do. It is done wholly, partly or
	 * not.
	 */
	RPCDP_RDS_RDMA_DROPPED,
	/** rpcdp_rds_cancel() ended it before it began. */
	RPCDP_RDS_RDMA_CANCELLED,
	/** The link broke, and the region whose cookie is `value` went with it. */
	RPCDP_RDS_REGION_LOST,
	/** Congestion has ended on ports that refused a send. Port p is bit p % 64 of `value`. */
	RPCDP_RDS_UNCONGESTED,
};

struct rpcdp_rds_notification {
	enum rpcdp_rds_notice notice;
	uint64_t value;
};

/** Each runs on the node's worker, is given `context`, and may be NULL. */
struct rpcdp_rds_events {
	/**
	 * Datagrams, lent until it returns; on shm their sender can still change them.
	 * @return how many of the first it has dealt with. The rest wait in the socket's queue, and
	 * so do later ones, until rpcdp_rds_resume() or until the queue has been emptied.
	 */
	unsigned int (*receive)(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
				unsigned int count, void *context);
	/** Takes the place of rpcdp_rds_notifications(), and runs ahead of `receive`. */
	void (*notify)(struct rpcdp_rds *socket, const struct rpcdp_rds_notification *notification,
		       void *context);
	/** Something that failed with -EAGAIN or -ENOBUFS, apart from receiving, is worth a retry.
	 */
	void (*writable)(struct rpcdp_rds *socket, void *context);
	/**
	 * This node has something for @p peer, and cannot reach it. It keeps trying until what is
	 * queued is cancelled, and says so again after each "reconnect_timeout".
	 */
	void (*unreachable)(struct rpcdp_rds *socket, const struct rpcdp_rds_address *peer,
			    const struct rpcdp_error *cause, void *context);
	/** The last event: the socket is gone, and none of your memory is in use. */
	void (*closed)(void *context);
	void *context;
};

/**
 * Makes a socket at @p url, such as "rds+tcp://192.0.2.1:4000" or "rds+shm://demo:4000"; with no
 * port, or 0, at a free one. The node's first socket takes its address, and listens there.
 * @p events may be NULL. Looking up a host name blocks.
 * @return NULL on failure: -EADDRINUSE if the port is taken, or if another process or worker has
 * the node.
 */
RPCDP_API struct rpcdp_rds *rpcdp_rds_bind(struct rpcdp_worker *worker, const char *url,
					   const struct rpcdp_rds_events *events,
					   struct rpcdp_error *error);

/**
 * Makes a socket whose default destination is @p url, at a free port of the node that the option
 * `local` names, or else of one that can reach there. Nothing is sent yet. As rpcdp_rds_bind().
 */
RPCDP_API struct rpcdp_rds *rpcdp_rds_connect(struct rpcdp_worker *worker, const char *url,
					      const struct rpcdp_rds_events *events,
					      struct rpcdp_error *error);

/**
 * Frees the port, its queue and its regions, and cancels RDMA that has not begun. Datagrams that it
 * has sent are still delivered, unless their peer stays unreachable. A node's last socket waits for
 * that, for at most "drain_timeout", and any socket for its `closed` event; but not in a callback.
 * No other call may start once this has. @p socket may be NULL.
 */
RPCDP_API void rpcdp_rds_close(struct rpcdp_rds *socket);

/** The socket's own address. It lasts as long as the socket. */
RPCDP_API const struct rpcdp_rds_address *rpcdp_rds_local(const struct rpcdp_rds *socket);

/** Its default destination likewise, or NULL. */
RPCDP_API const struct rpcdp_rds_address *rpcdp_rds_remote(const struct rpcdp_rds *socket);

#define RPCDP_RDS_URL_MAX 96

/** Reads the node and port of @p url, whose driver and carrier must be the sending socket's;
 * -EINVAL, or -EHOSTUNREACH for an unknown host. */
RPCDP_API int rpcdp_rds_address_parse(const char *url, struct rpcdp_rds_address *address,
				      struct rpcdp_error *error);

/** Writes @p address, as @p socket would reach it, to @p url, and returns that. */
RPCDP_API const char *rpcdp_rds_address_format(const struct rpcdp_rds *socket,
					       const struct rpcdp_rds_address *address,
					       char url[RPCDP_RDS_URL_MAX]);

enum rpcdp_rds_option {
	/** The port is congested from when more bytes than this are queued, until less than half.
	 */
	RPCDP_RDS_RECEIVE_BUFFER,
	/** If not 0, a send that fails with -ENOBUFS is followed by RPCDP_RDS_UNCONGESTED. */
	RPCDP_RDS_CONGESTION_MONITOR,
};

/** -EINVAL for an unknown option, or a receive buffer of less than 2 bytes. */
RPCDP_API int rpcdp_rds_set(struct rpcdp_rds *socket, enum rpcdp_rds_option option, uint64_t value);

/* Sending. Wherever @p to is NULL it means the default destination, or else -EDESTADDRREQ. */

/**
 * Copies a datagram into the queue for its node. It leaves with the worker's next turn.
 * -EAGAIN: that queue is full. -ENOBUFS: the port is congested. -EMSGSIZE: above "max_datagram".
 * -EAFNOSUPPORT: @p to is not this kind of address. -ESHUTDOWN: the context is draining.
 */
RPCDP_API int rpcdp_rds_send(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
			     const void *data, size_t length, uint64_t timeout_ns);

/** Sends each in turn, waiting only for the first. @return how many, or the first's error. */
RPCDP_API int rpcdp_rds_send_burst(struct rpcdp_rds *socket,
				   const struct rpcdp_rds_message *messages, unsigned int count,
				   uint64_t timeout_ns);

/** A transfer between your memory and a region of the peer's, which goes ahead of a datagram. */
struct rpcdp_rds_rdma {
	/** The region's, and where in it the transfer starts. */
	uint64_t cookie, offset;
	/** The memory, though not this array, is in use until the operation has ended. */
	const struct iovec *local;
	unsigned int local_count;
	/** To the region; or else from it. */
	bool write;
	/** The datagram waits until a read has ended. It never overtakes a write. */
	bool fence;
	/** Whether success is notified. Failure always is. */
	bool notify;
	uint64_t token;
};

struct rpcdp_rds_outgoing {
	const struct rpcdp_rds_address *to;
	/** The datagram, in pieces. */
	const struct iovec *pieces;
	unsigned int piece_count;
	/** Of a region of this socket's, which the datagram offers while that lasts; or 0. */
	uint64_t cookie;
	/** May be NULL. A datagram with one is never sent twice. */
	const struct rpcdp_rds_rdma *rdma;
};

/**
 * As rpcdp_rds_send(). -EOPNOTSUPP for RDMA or a cookie on tcp, or within a node; -EINVAL for a
 * cookie that is not for that node.
 */
RPCDP_API int rpcdp_rds_send_message(struct rpcdp_rds *socket,
				     const struct rpcdp_rds_outgoing *message, uint64_t timeout_ns);

/** Connects to the node of @p to, unless the connection is up. Sending does so by itself. */
RPCDP_API int rpcdp_rds_reach(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
			      uint64_t timeout_ns);

/** Waits until all that any socket of this node has sent is acknowledged; -ESHUTDOWN. */
RPCDP_API int rpcdp_rds_flush(struct rpcdp_rds *socket, uint64_t timeout_ns);

/**
 * Discards what this socket has queued for @p to; for port 0, for any port of that node; for NULL,
 * for anyone. What has left already may still arrive. @return how many datagrams.
 */
RPCDP_API int rpcdp_rds_cancel(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to);

/*
 * Receiving. While there are notifications, both ways fail with -ENOMSG: take those first. Outside
 * a callback, the owner polls the worker once before it fails with -EAGAIN.
 */

/**
 * Takes datagrams without a copy, each with one reference, which is yours.
 * @return how many: at least 1, and at most @p room.
 */
RPCDP_API int rpcdp_rds_receive_burst(struct rpcdp_rds *socket,
				      const struct rpcdp_rds_message **messages, unsigned int room,
				      uint64_t timeout_ns);

/** Adds a reference to a datagram from rpcdp_rds_receive_burst(). */
RPCDP_API void rpcdp_rds_hold(const struct rpcdp_rds_message *message);

/** Drops one. The last may go after the socket has closed, but before rpcdp_destroy(). */
RPCDP_API void rpcdp_rds_release(const struct rpcdp_rds_message *message);

/**
 * Takes a datagram, and copies as much as fits. @p about may be NULL; its `length` is the true one.
 * @return the bytes copied.
 */
RPCDP_API int rpcdp_rds_receive(struct rpcdp_rds *socket, void *buffer, size_t size,
				struct rpcdp_rds_message *about, uint64_t timeout_ns);

/** The same, but the datagram stays in the queue. */
RPCDP_API int rpcdp_rds_peek(struct rpcdp_rds *socket, void *buffer, size_t size,
			     struct rpcdp_rds_message *about, uint64_t timeout_ns);

/**
 * Takes notifications, oldest first. @p left, which may be NULL, gets the number that did not fit,
 * and those stay. @return how many it took.
 */
RPCDP_API int rpcdp_rds_notifications(struct rpcdp_rds *socket,
				      struct rpcdp_rds_notification *notifications,
				      unsigned int room, unsigned int *left);

/** Has `receive` offered what waits in the queue. */
RPCDP_API void rpcdp_rds_resume(struct rpcdp_rds *socket);

/**
 * A descriptor for epoll, which the socket owns. The worker sets it, so a thread that owns the
 * worker must also sleep on rpcdp_worker_fd(). It is readable while there is a datagram or a
 * notification to take; and from when `writable` would run, until you next try to receive.
 */
RPCDP_API int rpcdp_rds_fd(struct rpcdp_rds *socket);

/* Regions. */

enum rpcdp_rds_access {
	RPCDP_RDS_PEER_READS = 1 << 0,
	RPCDP_RDS_PEER_WRITES = 1 << 1,
	/** The region is freed when the datagram that follows the peer's transfer arrives. */
	RPCDP_RDS_USE_ONCE = 1 << 2,
};

/**
 * Opens memory to the node of @p to alone, until it is freed or the link breaks. That needs the
 * link, so it may wait. -EOPNOTSUPP on tcp, on Linux's siw, and within a node.
 */
RPCDP_API int rpcdp_rds_region_create(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
				      void *start, size_t length, unsigned int access,
				      uint64_t *cookie, uint64_t timeout_ns);

/** Afterwards the peer cannot reach the memory. -ENOENT if the region is gone already. */
RPCDP_API int rpcdp_rds_region_free(struct rpcdp_rds *socket, uint64_t cookie);

#endif
