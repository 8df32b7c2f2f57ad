/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_TCP_OPTION_MAP_H
#define RPCDP_SMC_TCP_OPTION_MAP_H

/* What the eBPF program and its loader share. */

#include <linux/types.h>

/* An experimental option whose identifier is "SMCR" in EBCDIC. */
#define SMC_OPTION                                                                                 \
	{                                                                                          \
		254, 6, 0xe2, 0xd4, 0xc3, 0xd9                                                     \
	}
#define SMC_OPTION_SIZE 6

/* The map `clients` has socket cookies, with one of these. */
enum client_state { OPTION_OFFERED, OPTION_ECHOED };

/* The keys of the map `listeners`. A SYN-ACK has no socket of its own to go by. */
struct listener_key {
	__u64 namespace_cookie;
	/* IPv4 in the first word; zeros for any. */
	__u32 address[4];
	__u32 port, family;
};

#endif
