/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_SMC_SOCK_H
#define RPCDP_TEST_SMC_SOCK_H

/*
 * Stream sockets at one address: linux.c has them from AF_SMC, and rpcdp.c from the library. A
 * failure that no result stands for ends the program.
 */

#include <stddef.h>

#define BACKLOG 256
#define PATIENCE_MS 60000

struct sock;

void node_start(const char *url);
/* Answers the peer for a moment. */
void node_idle(void);
void node_stop(void);

void node_listen(void);
struct sock *sock_accept(void);
struct sock *sock_connect(void);
/* Prints a line of JSON: the mode, and for TCP the reason and the peer's diagnosis. */
void sock_describe(struct sock *sock);

/* These two never wait. They return a length or a negative errno. */
int sock_send(struct sock *sock, const void *data, size_t length, int flags);
int sock_receive(struct sock *sock, void *buffer, size_t size, int flags);
/* As poll(2). */
int sock_wait(struct sock *sock, int events);
void sock_finish_writing(struct sock *sock);
void sock_close(struct sock *sock);

#endif
