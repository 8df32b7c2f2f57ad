/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_RDS_SOCK_H
#define RPCDP_TEST_RDS_SOCK_H

/*
 * RDS sockets that talk to one other node: linux.c has them from AF_RDS, and rpcdp.c from the
 * library. A failure that no result stands for ends the program.
 */

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define DATAGRAM_MAX (1 << 20)

struct sock;

struct region {
	void *start;
	size_t length;
	bool use_once;
	/* Set by the send that offers it. */
	uint64_t cookie;
};

/* Its end is always notified. */
struct transfer {
	uint64_t cookie, offset, token;
	struct iovec local[3];
	unsigned int local_count;
	bool write, fence;
};

struct outgoing {
	uint16_t port;
	const void *data;
	size_t length;
	/* Either may be NULL. */
	struct region *offer;
	const struct transfer *transfer;
};

enum event_kind { DATAGRAM, TRANSFER_DONE, TRANSFER_FAILED, UNCONGESTED };

struct event {
	enum event_kind kind;
	/* A datagram's cookie, a transfer's token, or a mask of ports. */
	uint64_t value;
	uint16_t port;
	/* Until the next event of any socket. */
	const void *data;
	size_t length;
};

/* The carrier is "tcp" or "verbs", and the others are IP addresses. */
void node_start(const char *carrier, const char *local, const char *remote);
void node_stop(void);

struct sock *sock_open(uint16_t port);
void sock_close(struct sock *sock);
void sock_set_receive_buffer(struct sock *sock, int bytes);
void sock_monitor_congestion(struct sock *sock);

/* @return 0; or, unless it is to wait, -EAGAIN or -ENOBUFS. */
int sock_send(struct sock *sock, const struct outgoing *message, bool wait);

/* @return false after the time-out, or a signal. */
bool sock_next(struct sock *sock, struct event *event, int timeout_ms);

/* @return whether the region was still there. */
bool sock_free_region(struct sock *sock, const struct region *region);

#endif
