/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_HANDSHAKE_H
#define RPCDP_SMC_HANDSHAKE_H

/* From a TCP connection to a mode: what both ends share, and each end's own steps. */

#include "transport/smc/meeting.h"

struct smc_handshake {
	struct rpcdp_smc *socket;
	/* A client's: the addresses that are left, the one to bind, and its Unix socket or -1. */
	const struct addrinfo *untried;
	struct sockaddr_in6 from;
	socklen_t from_length;
	struct watch meeting;

	/* The peer has sent CLC, so a Decline is understood; and in which version. */
	uint8_t version;
	/* The peer's Proposal or Accept. */
	struct clc offer;
	/* The message that is arriving. */
	size_t received;
	uint8_t bytes[CLC_MESSAGE_MAX];
};

/* handshake.c */

int handshake_begin(struct rpcdp_smc *socket);
/* Frees what only connecting needs and, unless the socket has a mode, its buffer. */
void handshake_end(struct rpcdp_smc *socket);
void handshake_conclude(struct rpcdp_smc *socket, enum rpcdp_smc_mode mode);
/* The first says nothing to the peer, and the second sends a Decline. */
void handshake_fall_back(struct rpcdp_smc *socket, enum smc_reason reason);
void handshake_decline(struct rpcdp_smc *socket, enum smc_reason reason);
/* False, having failed the socket, if it could not. */
bool handshake_send(struct rpcdp_smc *socket, struct clc *message);
/* Takes the CLC messages that have come. */
void handshake_read(struct rpcdp_smc *socket);
void handshake_tcp_ready(struct watch *watch, uint32_t events);
/* Of the socket's own link, buffer and group. */
struct clc handshake_describe(const struct rpcdp_smc *socket, enum clc_type type,
			      bool first_contact);
/* The address for the socket's link at @index, which may be the same as the one before. */
struct in6_addr handshake_link_address(const struct rpcdp_smc *socket, unsigned int index);
/* Why it must stay on TCP whatever the peer offers, or REASON_NONE. */
enum smc_reason handshake_obstacle(const struct rpcdp_smc *socket);
/* The socket's link group or buffer has changed. */
void handshake_go_on(struct rpcdp_smc *socket);

/* clc_client.c and clc_server.c */

void client_propose(struct rpcdp_smc *socket);
void client_take_accept(struct rpcdp_smc *socket);
void client_confirm(struct rpcdp_smc *socket);
void server_take_proposal(struct rpcdp_smc *socket);
void server_accept(struct rpcdp_smc *socket);
void server_take_confirm(struct rpcdp_smc *socket, const struct clc *confirm);

#endif
