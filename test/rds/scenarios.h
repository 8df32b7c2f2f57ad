/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_RDS_SCENARIOS_H
#define RPCDP_TEST_RDS_SCENARIOS_H

/* What two nodes do to each other. Each half is given a socket at `base_port`. */

#include <err.h>
#include <signal.h>

#include "sock.h"

#define CHECK(condition)                                                                           \
	((condition) ? (void)0 : errx(1, "%s:%d: not so: %s", __FILE__, __LINE__, #condition))

/* For the waits of a loop that looks at the flags below. */
#define TICK_MS 100

/* The scenario may use this port and the next 15, on both nodes. */
extern uint16_t base_port;
/* From the command line, or 0. */
extern unsigned int amount;
/* Set by SIGUSR1 and by SIGTERM. */
extern volatile sig_atomic_t enough, terminated;

/* DATAGRAM_MAX bytes, which differ with the seed and do not repeat. */
const uint8_t *pattern(uint32_t seed);

void put(struct sock *sock, uint16_t port, const void *data, size_t length);

/* The next event, which must be of this kind. */
struct event expect(struct sock *sock, enum event_kind kind);

/* The next event must be this datagram. */
void expect_datagram(struct sock *sock, uint16_t port, const void *data, size_t length);

void echo_server(struct sock *sock);
void echo_client(struct sock *sock);
void sockets_client(struct sock *sock);
void rate_client(struct sock *sock);
void congestion_server(struct sock *sock);
void congestion_client(struct sock *sock);
void rdma_server(struct sock *sock);
void rdma_client(struct sock *sock);
void stream_server(struct sock *sock);
void stream_client(struct sock *sock);

#endif
