/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CONN_H
#define RPCDP_CONN_H

/** @file What connections of every protocol have in common. */

#include <rpcdp/worker.h>

struct rpcdp_listener;

/**
 * A handle, passed by value. It may outlive its connection, though not the context: functions then
 * fail with -ENOTCONN or do nothing. A zeroed handle behaves as a closed one.
 */
typedef struct rpcdp_conn {
	struct rpcdp_conn_slot *slot;
	uint64_t generation;
} rpcdp_conn_t;

/** Each runs on the connection's worker, is given the connection's context, and may be NULL. */
struct rpcdp_conn_events {
	/** The link is up: once on a server, and after every reconnect on a client. */
	void (*opened)(rpcdp_conn_t conn, void *context);
	/** A client's link broke, and it is dialling again. */
	void (*lost)(rpcdp_conn_t conn, const struct rpcdp_error *cause, void *context);
	/** The last event, after every call has ended. @p cause is NULL for an orderly close. */
	void (*closed)(rpcdp_conn_t conn, const struct rpcdp_error *cause, void *context);
	/** Something that failed with -EAGAIN is worth trying again. */
	void (*writable)(rpcdp_conn_t conn, void *context);
	/** Nothing has moved for a second or two: a good time to free caches. */
	void (*idle)(rpcdp_conn_t conn, void *context);
};

struct rpcdp_conn_info {
	/** The other end, for people. */
	char peer[64];
	/** The largest messages, headers included, that travel without chunks. */
	uint32_t inline_send, inline_receive;
	/** Whether memory from rpcdp_conn_alloc() saves a copy on this driver. */
	bool shares_memory;
};

/** Checks an address and its options without touching the network. Any thread; -EINVAL. */
RPCDP_API int rpcdp_address_check(const char *url, struct rpcdp_error *error);

/** Owner only; -ENOTCONN while the link is down, -EPERM from another thread. */
RPCDP_API int rpcdp_conn_info(rpcdp_conn_t conn, struct rpcdp_conn_info *info);

/** The worker that owns, or owned, the connection. Any thread. */
RPCDP_API struct rpcdp_worker *rpcdp_conn_worker(rpcdp_conn_t conn);

/** The connection's context; NULL once it has closed, or on any thread but the owner. */
RPCDP_API void *rpcdp_conn_context(rpcdp_conn_t conn);

/** Replaces the context, which on a server starts as the service's. Owner only. */
RPCDP_API void rpcdp_conn_set_context(rpcdp_conn_t conn, void *context);

/**
 * Closes the connection in the worker's next turn: replies already given are sent, calls in flight
 * fail, and `closed` follows. Any thread.
 */
RPCDP_API void rpcdp_conn_close(rpcdp_conn_t conn);

/**
 * Zeroed, page-aligned memory that this connection sends from without a copy. The peer may be able
 * to read and change it at any time. It survives reconnects, and is freed after the `closed` event.
 * Owner only. NULL when such memory has taken an eighth of the bulk budget: use any other then.
 */
RPCDP_API void *rpcdp_conn_alloc(rpcdp_conn_t conn, size_t size);

/** Frees memory from rpcdp_conn_alloc() that no operation is using. Owner only. */
RPCDP_API void rpcdp_conn_free(rpcdp_conn_t conn, void *memory);

/** The address as bound, with the real port if 0 was asked for. Any thread. */
RPCDP_API const char *rpcdp_listener_url(const struct rpcdp_listener *listener);

/** Stops accepting, and gives up @p listener. Its connections stay open. Any thread. */
RPCDP_API void rpcdp_listener_close(struct rpcdp_listener *listener);

#endif
