/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef PROBE_H
#define PROBE_H

/* A program with a procedure for each thing that a libtirpc server can do. */

#include "plain_tcp.h"

#define PROBE_PROGRAM 0x20000003
#define PROBE_VERSION_LOW 2
#define PROBE_VERSION_HIGH 3
#define XDR_NOTHING ((xdrproc_t)(void (*)(void))xdr_void)

/* A flavor whose server refuses every credential but FRESH. */
#define FLAVOR_EXPIRING 390077
#define FRESH 2

enum procedure {
	ECHO = 1,
	/* Returns `number` bytes. */
	FILL,
	/* ECHO, after `number` milliseconds. */
	SLOW_ECHO,
	/* Never replies. Counts the message if its `number` is the count so far. */
	NOTE,
	/* Returns the count, and resets it. */
	TAKE_COUNT,
	/* Returns the caller's credential and address as text. */
	DESCRIBE,
	FAIL,
	WANT_STRONGER_AUTH,
	/* The server is killed. */
	DIE,
	/* Replies, and calls svc_exit(). */
	EXIT,
	NO_SUCH_PROCEDURE,
};

/* The arguments and the results of every procedure. */
struct message {
	u_int number, length;
	char *bytes;
};

static inline bool_t xdr_message(XDR *xdr, struct message *message)
{
	return xdr_u_int(xdr, &message->number) &&
	       xdr_bytes(xdr, &message->bytes, &message->length, ~0U);
}

#define XDR_MESSAGE ((xdrproc_t)xdr_message)

#endif
