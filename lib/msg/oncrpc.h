/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MSG_ONCRPC_H
#define RPCDP_MSG_ONCRPC_H

/* The call and reply headers of ONC RPC (RFC 5531), and AUTH_SYS. */

#include <rpcdp/rpc_client.h>

#include "msg/words.h"

#define ONCRPC_VERSION 2
/* The XID and the direction. */
#define ONCRPC_PREFIX_SIZE 8
/* With AUTH_NONE. */
#define ONCRPC_CALL_MIN 40
#define ONCRPC_SUCCESS_SIZE 24
#define ONCRPC_REJECTION_MAX 32
#define ONCRPC_AUTH_BODY_MAX 400

enum oncrpc_type { ONCRPC_CALL, ONCRPC_REPLY };
enum oncrpc_flavor { ONCRPC_AUTH_NONE, ONCRPC_AUTH_SYS, ONCRPC_RPCSEC_GSS = 6 };
enum oncrpc_auth_stat {
	ONCRPC_AUTH_BADCRED = 1,
	ONCRPC_AUTH_REJECTEDCRED = 2,
	ONCRPC_AUTH_BADVERF = 3,
	ONCRPC_AUTH_TOOWEAK = 5,
};

struct oncrpc_call {
	uint32_t xid, program, version, procedure;
	uint32_t flavor;
	struct rpcdp_xdr credential;
};

/* Why a call is refused. The numbers are those of `struct rpcdp_result`; `low` is an auth_stat. */
struct oncrpc_rejection {
	enum rpcdp_status status;
	uint32_t low, high;
};

/* Reads a call's header, leaving @xdr at the arguments. The status is RPCDP_OK if it is sound. */
struct oncrpc_rejection oncrpc_parse_call(struct rpcdp_xdr *xdr, struct oncrpc_call *call);
/* The same for any flavor. False if it is unsound, or if RPCSEC_GSS has wrapped the arguments. */
bool oncrpc_find_plain_arguments(struct rpcdp_xdr *xdr, struct oncrpc_call *call);
bool oncrpc_parse_auth_sys(struct rpcdp_xdr body, struct rpcdp_auth_sys *sys);

/* Sets the status of @result, with its numbers or its results. */
void oncrpc_parse_reply(struct rpcdp_xdr message, uint32_t xid, struct rpcdp_result *result);

/* Writes at most ONCRPC_REJECTION_MAX bytes. Every writer here returns the end. */
uint8_t *oncrpc_put_rejection(uint8_t *to, uint32_t xid, const struct oncrpc_rejection *rejection);

static inline uint32_t oncrpc_call_size(const struct rpcdp_call *call)
{
	return ONCRPC_CALL_MIN + (call->credential != NULL
					  ? (uint32_t)rpcdp_xdr_padded(call->credential->length)
					  : 0);
}

uint8_t *oncrpc_put_credential(uint8_t *to, const struct rpcdp_credential *credential);

static inline uint8_t *oncrpc_put_call(uint8_t *to, uint32_t xid, const struct rpcdp_call *call,
				       const struct rpcdp_credential *credential)
{
	to = put_be64(to, word_pair(xid, ONCRPC_CALL));
	to = put_be64(to, word_pair(ONCRPC_VERSION, call->program));
	to = put_be64(to, word_pair(call->version, call->procedure));
	to = credential != NULL ? oncrpc_put_credential(to, credential)
				: put_be64(to, ONCRPC_AUTH_NONE);
	return put_be64(to, ONCRPC_AUTH_NONE);
}

static inline uint8_t *oncrpc_put_success(uint8_t *to, uint32_t xid)
{
	return put_be64(put_be64(put_be64(to, word_pair(xid, ONCRPC_REPLY)), 0), 0);
}

/* The usual headers, recognised at a glance. They need ONCRPC_SUCCESS_SIZE and ONCRPC_CALL_MIN. */

static inline bool oncrpc_is_plain_success(const uint8_t *from, uint32_t xid)
{
	return ((get_be64(from) ^ word_pair(xid, ONCRPC_REPLY)) | get_be64(from + 8) |
		get_be64(from + 16)) == 0;
}

static inline bool oncrpc_get_plain_call(const uint8_t *from, uint32_t xid,
					 struct oncrpc_call *call)
{
	uint64_t program = get_be64(from + 8), procedure = get_be64(from + 16);

	call->program = (uint32_t)program;
	call->version = (uint32_t)(procedure >> 32);
	call->procedure = (uint32_t)procedure;
	return ((get_be64(from) ^ word_pair(xid, ONCRPC_CALL)) |
		((program >> 32) ^ ONCRPC_VERSION) | get_be64(from + 24) | get_be64(from + 32)) ==
	       0;
}

#endif
