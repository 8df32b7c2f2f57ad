/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_ADDRESS_H
#define RPCDP_CORE_ADDRESS_H

/* PROTOCOL+DRIVER://HOST[:PORT][?option=value&...] */

#include "core/settings.h"

#define ADDRESS_TEXT_MAX 320

struct address {
	/* In lower case. Without "+DRIVER" the driver is shm. */
	char protocol[8], driver[8];
	/* A name, or an IP address without brackets. */
	char host[256];
	bool has_port;
	uint16_t port;
	/* Options that are text: our own RDS node or SMC ports, and SMC's user EID. */
	char local[128], ueid[128];
	/* For RDS: what `port` has become. */
	enum { PORT_AS_WRITTEN, PORT_OF_CARRIER, PORT_OF_DEFAULT_CARRIER } port_kind;
};

/*
 * Splits @url. Whether protocol and driver exist is for the caller to say, so the options come in
 * a second step. Both fail with -EINVAL and a message that quotes @url.
 */
int address_parse(const char *url, struct address *address, struct rpcdp_error *error);
int address_apply_options(const char *url, struct address *address, struct settings *settings,
			  struct rpcdp_error *error);

/* Fails with -EINVAL and a message that quotes @url. */
int address_refuse(const char *url, const char *why, struct rpcdp_error *error);

/* The address without its options. */
void address_format(const struct address *address, char text[ADDRESS_TEXT_MAX]);

#endif
