/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_MEETING_H
#define RPCDP_SMC_MEETING_H

/*
 * How two ends on one host find each other. A listener has a Unix socket that is named for its TCP
 * address. Before a client connects by TCP it announces itself there, with its TCP socket as proof,
 * so the listener knows at once whether a connection that it accepts is one of those.
 */

#include "transport/smc/socket.h"

enum verdict_kind { VERDICT_MEMORY, VERDICT_CLC, VERDICT_DECLINED, VERDICT_KINDS };

/* Both the announcement and its answer. */
struct meeting_note {
	uint32_t magic;
	/* What the client wants, and what the listener has decided. */
	uint8_t kind;
	/* Of the sender's receive buffer. */
	uint8_t shift;
	uint16_t unused;
	uint32_t diagnosis;
};

/* A listener's. */
struct meeting_point {
	struct rpcdp_smc *listener;
	/* -1 if it has none. */
	struct watch watch;
	LIST_HEAD(, visitor) visitors;
	unsigned int visitor_count;
};

void meeting_point_open(struct meeting_point *point, struct rpcdp_smc *listener);
void meeting_point_close(struct meeting_point *point);
/* The Unix socket of @socket's client, which is then the caller's, with its note; or -1. */
int meeting_point_find(struct meeting_point *point, const struct rpcdp_smc *socket,
		       struct meeting_note *note);

/* For a socket that is about to connect to @server: a Unix socket on which the verdict comes, or
 * -1. */
int meeting_announce(struct rpcdp_smc *socket, int tcp_fd, const struct addrinfo *server,
		     bool is_bound);

bool meeting_send(int fd, struct meeting_note note, int attached);
/* -EAGAIN; -ECONNRESET if the other end has gone, or makes no sense. */
int meeting_receive(int fd, struct meeting_note *note, int *attached);

#endif
