/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_TCP_OPTION_H
#define RPCDP_SMC_TCP_OPTION_H

/*
 * The TCP option by which Linux finds SMC peers (RFC 7609 appendix A.1). An eBPF program puts it on
 * the sockets that are named here. It is loaded when first needed, and needs privilege.
 */

#include "core/log.h"

/* Each is false if the option is not to be had, whose cause is logged once. */

/* For a socket that is about to connect. */
bool tcp_option_offer(int fd, struct log *log);
/* For one that is bound and about to listen: answer the option where a SYN has it. */
bool tcp_option_echo(int fd, struct log *log);
void tcp_option_stop_echoing(int fd);

/* For a connected client; and for a socket that such a listener has accepted. */
bool tcp_option_was_echoed(int fd);
bool tcp_option_was_offered(int fd);

/* Whether a SYN, from its IP header on, has the option. */
bool tcp_option_is_in(const uint8_t *syn, size_t length);

#endif
