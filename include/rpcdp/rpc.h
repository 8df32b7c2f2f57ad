/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RPC_H
#define RPCDP_RPC_H

/** @file What RPC clients and servers have in common: outcomes, message parts, credentials. */

#include <rpcdp/conn.h>
#include <rpcdp/xdr.h>

/** How a call ended. */
enum rpcdp_status {
	RPCDP_OK,

	/* The responder's rejections (RFC 5531). */
	RPCDP_PROG_UNAVAIL,
	RPCDP_PROG_MISMATCH,
	RPCDP_PROC_UNAVAIL,
	RPCDP_GARBAGE_ARGS,
	RPCDP_SYSTEM_ERR,
	RPCDP_RPC_MISMATCH,
	RPCDP_AUTH_ERROR,

	/* The responder's transport errors (RFC 8166). */
	RPCDP_ERR_VERS,
	RPCDP_ERR_CHUNK,

	/** The deadline passed. The call may have run, or may yet. */
	RPCDP_TIMED_OUT,
	/** rpcdp_cancel() ended it. The call may have run, or may yet. */
	RPCDP_CANCELLED,
	/** The link broke with the call in flight. */
	RPCDP_OUTCOME_UNKNOWN,
	/** There was no link, and the call was never sent. */
	RPCDP_NOT_CONNECTED,
	/** The call passes a size limit and was never sent, or there is no memory for its results.
	 */
	RPCDP_TOO_LARGE,
	/** Memory, or a remote key, was not to be had. The call was never sent. */
	RPCDP_NO_MEMORY,
	/** The reply could not be decoded. */
	RPCDP_BAD_REPLY,
	/** The call is ill-formed, or would block its own worker. It was never sent. */
	RPCDP_BAD_CALL,

	RPCDP_STATUS_COUNT
};

/** A stable name, such as "timed_out". Any thread. */
RPCDP_API const char *rpcdp_status_name(enum rpcdp_status status);

/** What the status means, for people. Any thread. */
RPCDP_API const char *rpcdp_status_text(enum rpcdp_status status);

/** The status for a call that rpcdp_call() refused with @p code, and that you give up. Any thread.
 */
RPCDP_API enum rpcdp_status rpcdp_status_from_errno(int code);

enum rpcdp_part_kind {
	/** XDR that you encoded; it is padded to a whole word. */
	RPCDP_PART_ENCODED,
	/** The bytes of an `opaque<>`; the library adds the length and the padding. */
	RPCDP_PART_OPAQUE,
	/** The same, for an item that the program's binding makes eligible for direct placement. */
	RPCDP_PART_DIRECT,
	/** More bytes of the OPAQUE or DIRECT item before it: a vector of buffers. */
	RPCDP_PART_MORE,
	/** In a reply: no bytes, but the next Write chunk goes back unused. */
	RPCDP_PART_SKIP_CHUNK,
};

/** Arguments and results are given as an array of parts, in wire order. */
struct rpcdp_part {
	const void *data;
	uint32_t length;
	enum rpcdp_part_kind kind;
};

/** The content of an AUTH_SYS credential. The peer merely asserts it. */
struct rpcdp_auth_sys {
	uint32_t stamp;
	char machine[256];
	uint32_t uid, gid;
	uint32_t group_count;
	uint32_t groups[16];
};

/** A credential, encoded once for many calls. */
struct rpcdp_credential {
	uint32_t flavor;
	uint32_t length;
	uint8_t body[400];
};

/** Encodes @p sys. Any thread; -EINVAL for over 16 groups or an unterminated name. */
RPCDP_API int rpcdp_credential_sys(struct rpcdp_credential *credential,
				   const struct rpcdp_auth_sys *sys);

#endif
