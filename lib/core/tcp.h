/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_TCP_H
#define RPCDP_CORE_TCP_H

/* TCP sockets as every user here wants them, and the names of their ends. */

#include <netdb.h>

#include "core/address.h"

/* Non-blocking, with no Nagle delay, and with keepalive; or a negative errno. */
int tcp_socket(int family, const struct settings *settings);

/* Binds @fd to a port below 1024, as NFS servers want of their clients. */
int tcp_bind_reserved(int fd, int family);

/* A listening socket, or a negative errno. Fills in the port of @address. */
int tcp_listen(struct address *address, const struct settings *settings, struct rpcdp_error *error);
/* The same, but it leaves listen() to the caller. */
int tcp_bind(struct address *address, const struct settings *settings, struct rpcdp_error *error);

/* Says why nothing can listen at @address, and returns @code. */
int tcp_explain_listen(const struct address *address, int code, struct rpcdp_error *error);

/* getaddrinfo() for @address, which blocks unless @flags has AI_NUMERICHOST. */
int tcp_resolve(const struct address *address, int flags, struct addrinfo **found,
		struct rpcdp_error *error);

/* Both write "192.0.2.1:20049" or "[::1]:20049". */
void tcp_name_address(const struct address *address, char *text, size_t size);
void tcp_name_socket(const struct sockaddr *address, socklen_t length, char *text, size_t size);

#endif
