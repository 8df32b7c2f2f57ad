/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/oncrpc.h"

enum reply_stat { MSG_ACCEPTED, MSG_DENIED };
enum reject_stat { DENIED_RPC_MISMATCH, DENIED_AUTH_ERROR };

_Static_assert(RPCDP_OK == 0 && RPCDP_SYSTEM_ERR == 5, "the first statuses are accept_stat's");

/* False if the body is missing or too long. */
static bool take_auth(struct rpcdp_xdr *xdr, uint32_t *flavor, struct rpcdp_xdr *body)
{
	const void *bytes;
	uint32_t length;

	*flavor = rpcdp_xdr_get_u32(xdr);
	bytes = rpcdp_xdr_get_opaque(xdr, &length);
	*body = rpcdp_xdr_reader(bytes, length);
	return !xdr->failed && length <= ONCRPC_AUTH_BODY_MAX;
}

static struct oncrpc_rejection auth_error(enum oncrpc_auth_stat why)
{
	return (struct oncrpc_rejection){RPCDP_AUTH_ERROR, why, 0};
}

struct oncrpc_rejection oncrpc_parse_call(struct rpcdp_xdr *xdr, struct oncrpc_call *call)
{
	struct rpcdp_xdr verifier;
	uint32_t type, verifier_flavor;

	call->xid = rpcdp_xdr_get_u32(xdr);
	type = rpcdp_xdr_get_u32(xdr);
	if (rpcdp_xdr_get_u32(xdr) != ONCRPC_VERSION && !xdr->failed)
		return (struct oncrpc_rejection){RPCDP_RPC_MISMATCH, ONCRPC_VERSION,
						 ONCRPC_VERSION};
	call->program = rpcdp_xdr_get_u32(xdr);
	call->version = rpcdp_xdr_get_u32(xdr);
	call->procedure = rpcdp_xdr_get_u32(xdr);
	if (xdr->failed || type != ONCRPC_CALL)
		return (struct oncrpc_rejection){.status = RPCDP_GARBAGE_ARGS};
	if (!take_auth(xdr, &call->flavor, &call->credential))
		return auth_error(ONCRPC_AUTH_BADCRED);
	if (call->flavor != ONCRPC_AUTH_NONE && call->flavor != ONCRPC_AUTH_SYS)
		return auth_error(ONCRPC_AUTH_REJECTEDCRED);
	if (!take_auth(xdr, &verifier_flavor, &verifier) || verifier_flavor != ONCRPC_AUTH_NONE)
		return auth_error(ONCRPC_AUTH_BADVERF);
	return (struct oncrpc_rejection){.status = RPCDP_OK};
}

/* RFC 2203 section 5: a version, what the call is for, a sequence number, and the service. */
static bool is_gss_data_in_the_clear(struct rpcdp_xdr credential)
{
	enum { GSS_DATA = 0, GSS_SERVICE_NONE = 1 };
	uint32_t purpose;

	rpcdp_xdr_get_u32(&credential);
	purpose = rpcdp_xdr_get_u32(&credential);
	rpcdp_xdr_get_u32(&credential);
	return purpose == GSS_DATA && rpcdp_xdr_get_u32(&credential) == GSS_SERVICE_NONE;
}

bool oncrpc_find_plain_arguments(struct rpcdp_xdr *xdr, struct oncrpc_call *call)
{
	struct oncrpc_rejection rejection = oncrpc_parse_call(xdr, call);
	struct rpcdp_xdr verifier;
	uint32_t flavor;

	if (rejection.status != RPCDP_AUTH_ERROR || rejection.low != ONCRPC_AUTH_REJECTEDCRED)
		return rejection.status == RPCDP_OK;
	return take_auth(xdr, &flavor, &verifier) &&
	       (call->flavor != ONCRPC_RPCSEC_GSS || is_gss_data_in_the_clear(call->credential));
}

bool oncrpc_parse_auth_sys(struct rpcdp_xdr body, struct rpcdp_auth_sys *sys)
{
	const void *machine;
	uint32_t length;

	sys->stamp = rpcdp_xdr_get_u32(&body);
	machine = rpcdp_xdr_get_opaque(&body, &length);
	sys->uid = rpcdp_xdr_get_u32(&body);
	sys->gid = rpcdp_xdr_get_u32(&body);
	sys->group_count = rpcdp_xdr_get_u32(&body);
	if (body.failed || length >= sizeof(sys->machine) ||
	    sys->group_count > RTE_DIM(sys->groups))
		return false;
	memcpy(sys->machine, machine, length);
	sys->machine[length] = '\0';
	for (uint32_t i = 0; i < sys->group_count; i++)
		sys->groups[i] = rpcdp_xdr_get_u32(&body);
	return !body.failed;
}

int rpcdp_credential_sys(struct rpcdp_credential *credential, const struct rpcdp_auth_sys *sys)
{
	struct rpcdp_xdr_writer body =
		rpcdp_xdr_writer_on(credential->body, sizeof(credential->body));
	size_t name_length = strnlen(sys->machine, sizeof(sys->machine));

	if (name_length == sizeof(sys->machine) || sys->group_count > RTE_DIM(sys->groups))
		return -EINVAL;
	rpcdp_xdr_put_u32(&body, sys->stamp);
	rpcdp_xdr_put_opaque(&body, sys->machine, (uint32_t)name_length);
	rpcdp_xdr_put_u32(&body, sys->uid);
	rpcdp_xdr_put_u32(&body, sys->gid);
	rpcdp_xdr_put_u32(&body, sys->group_count);
	for (uint32_t i = 0; i < sys->group_count; i++)
		rpcdp_xdr_put_u32(&body, sys->groups[i]);
	credential->flavor = ONCRPC_AUTH_SYS;
	credential->length = (uint32_t)body.length;
	return 0;
}

uint8_t *oncrpc_put_credential(uint8_t *to, const struct rpcdp_credential *credential)
{
	struct rpcdp_xdr_writer writer = rpcdp_xdr_writer_on(to, 8 + ONCRPC_AUTH_BODY_MAX);

	rpcdp_xdr_put_u32(&writer, credential->flavor);
	rpcdp_xdr_put_opaque(&writer, credential->body, credential->length);
	return to + writer.length;
}

static enum rpcdp_status take_reply_status(struct rpcdp_xdr *xdr)
{
	uint32_t reply_stat = rpcdp_xdr_get_u32(xdr), flavor, detail;
	struct rpcdp_xdr verifier;

	if (reply_stat == MSG_ACCEPTED && take_auth(xdr, &flavor, &verifier)) {
		detail = rpcdp_xdr_get_u32(xdr);
		return detail <= RPCDP_SYSTEM_ERR ? (enum rpcdp_status)detail : RPCDP_BAD_REPLY;
	}
	detail = rpcdp_xdr_get_u32(xdr);
	if (reply_stat != MSG_DENIED || detail > DENIED_AUTH_ERROR)
		return RPCDP_BAD_REPLY;
	return detail == DENIED_AUTH_ERROR ? RPCDP_AUTH_ERROR : RPCDP_RPC_MISMATCH;
}

void oncrpc_parse_reply(struct rpcdp_xdr message, uint32_t xid, struct rpcdp_result *result)
{
	enum rpcdp_status status = rpcdp_xdr_get_u64(&message) == word_pair(xid, ONCRPC_REPLY)
					   ? take_reply_status(&message)
					   : RPCDP_BAD_REPLY;

	if (status == RPCDP_PROG_MISMATCH || status == RPCDP_RPC_MISMATCH) {
		result->low = rpcdp_xdr_get_u32(&message);
		result->high = rpcdp_xdr_get_u32(&message);
	} else if (status == RPCDP_AUTH_ERROR) {
		result->auth_stat = rpcdp_xdr_get_u32(&message);
	}
	result->status = message.failed ? RPCDP_BAD_REPLY : status;
	result->xdr = result->status == RPCDP_OK ? message : (struct rpcdp_xdr){.failed = true};
}

uint8_t *oncrpc_put_rejection(uint8_t *to, uint32_t xid, const struct oncrpc_rejection *rejection)
{
	enum rpcdp_status status = rejection->status;

	to = put_be64(to, word_pair(xid, ONCRPC_REPLY));
	if (status == RPCDP_AUTH_ERROR)
		return put_be32(put_be64(to, word_pair(MSG_DENIED, DENIED_AUTH_ERROR)),
				rejection->low);
	if (status == RPCDP_RPC_MISMATCH)
		to = put_be64(to, word_pair(MSG_DENIED, DENIED_RPC_MISMATCH));
	else
		to = put_be32(put_be64(put_be32(to, MSG_ACCEPTED), ONCRPC_AUTH_NONE), status);
	if (status == RPCDP_RPC_MISMATCH || status == RPCDP_PROG_MISMATCH)
		to = put_be64(to, word_pair(rejection->low, rejection->high));
	return to;
}
