/* SPDX-License-Identifier: BSD-3-Clause */
#include <rpcdp/rpc.h>

#include "core/util.h"

static const struct {
	const char *name, *text;
} statuses[RPCDP_STATUS_COUNT + 1] = {
	[RPCDP_OK] = {"ok", "success"},
	[RPCDP_PROG_UNAVAIL] = {"prog_unavail", "the server does not have this program"},
	[RPCDP_PROG_MISMATCH] = {"prog_mismatch",
				 "the server does not have this version of the program"},
	[RPCDP_PROC_UNAVAIL] = {"proc_unavail", "the program does not have this procedure"},
	[RPCDP_GARBAGE_ARGS] = {"garbage_args", "the server could not decode the arguments"},
	[RPCDP_SYSTEM_ERR] = {"system_err", "the server failed while running the call"},
	[RPCDP_RPC_MISMATCH] = {"rpc_mismatch", "the server does not speak RPC version 2"},
	[RPCDP_AUTH_ERROR] = {"auth_error", "the server refused the credential"},
	[RPCDP_ERR_VERS] = {"err_vers", "the server does not speak RPC-over-RDMA version 1"},
	[RPCDP_ERR_CHUNK] = {"err_chunk", "the server refused the chunks, or the call or its reply "
					  "is too large for them or for its max_message"},
	[RPCDP_TIMED_OUT] = {"timed_out", "no reply came before the deadline"},
	[RPCDP_CANCELLED] = {"cancelled", "the call was cancelled"},
	[RPCDP_OUTCOME_UNKNOWN] = {"outcome_unknown",
				   "the link broke with the call in flight; it may have run"},
	[RPCDP_NOT_CONNECTED] = {"not_connected", "there was no link, and the call was not sent"},
	[RPCDP_TOO_LARGE] = {"too_large", "the call or its results pass max_message or, in the "
					  "reverse direction, inline_threshold"},
	[RPCDP_NO_MEMORY] = {"no_memory", "there was no memory, and the call was not sent"},
	[RPCDP_BAD_REPLY] = {"bad_reply", "the reply could not be decoded"},
	[RPCDP_BAD_CALL] = {"bad_call", "the call is ill-formed, or would block its own worker"},
	[RPCDP_STATUS_COUNT] = {"unknown", "not a status"},
};

const char *rpcdp_status_name(enum rpcdp_status status)
{
	return statuses[RTE_MIN((unsigned int)status, (unsigned int)RPCDP_STATUS_COUNT)].name;
}

const char *rpcdp_status_text(enum rpcdp_status status)
{
	return statuses[RTE_MIN((unsigned int)status, (unsigned int)RPCDP_STATUS_COUNT)].text;
}

enum rpcdp_status rpcdp_status_from_errno(int code)
{
	switch (code) {
	case 0:
		return RPCDP_OK;
	case -EAGAIN:
		return RPCDP_TIMED_OUT;
	case -ENOTCONN:
		return RPCDP_NOT_CONNECTED;
	case -EMSGSIZE:
		return RPCDP_TOO_LARGE;
	case -ENOMEM:
		return RPCDP_NO_MEMORY;
	default:
		return RPCDP_BAD_CALL;
	}
}
