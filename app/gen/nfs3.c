/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/nfs3.h"

#define WCC_ATTR_BYTES 24
#define WRITE_VERIFIER_BYTES 8

static void get_handle(struct rpcdp_xdr *xdr, struct nfs3_handle *handle)
{
	uint32_t length;
	const void *bytes = rpcdp_xdr_get_opaque(xdr, &length);

	if (length == 0 || length > NFS3_HANDLE_MAX) {
		xdr->failed = true;
		return;
	}
	handle->length = length;
	memcpy(handle->bytes, bytes, length);
}

static void get_attributes(struct rpcdp_xdr *xdr, struct nfs3_reply *reply)
{
	rpcdp_xdr_get_fixed(xdr, 20); /* type, mode, nlink, uid, gid */
	reply->size = rpcdp_xdr_get_u64(xdr);
	rpcdp_xdr_get_fixed(xdr, 24); /* used, rdev, fsid */
	reply->fileid = rpcdp_xdr_get_u64(xdr);
	rpcdp_xdr_get_fixed(xdr, 24); /* atime, mtime, ctime */
}

static void skip_post_op_attr(struct rpcdp_xdr *xdr)
{
	struct nfs3_reply unused;

	if (rpcdp_xdr_get_bool(xdr))
		get_attributes(xdr, &unused);
}

static void get_read(struct rpcdp_result *result, struct nfs3_reply *reply)
{
	uint32_t length = 0;

	skip_post_op_attr(&result->xdr);
	reply->count = rpcdp_xdr_get_u32(&result->xdr);
	rpcdp_xdr_get_bool(&result->xdr); /* eof */
	rpcdp_result_get_direct(result, &length);
	if (length != reply->count)
		result->xdr.failed = true;
}

static void get_write(struct rpcdp_xdr *xdr, struct nfs3_reply *reply)
{
	if (rpcdp_xdr_get_bool(xdr))
		rpcdp_xdr_get_fixed(xdr, WCC_ATTR_BYTES);
	skip_post_op_attr(xdr);
	reply->count = rpcdp_xdr_get_u32(xdr);
	rpcdp_xdr_get_u32(xdr); /* committed */
	rpcdp_xdr_get_fixed(xdr, WRITE_VERIFIER_BYTES);
}

static void get_fsinfo(struct rpcdp_xdr *xdr, struct nfs3_reply *reply)
{
	skip_post_op_attr(xdr);
	reply->rtmax = rpcdp_xdr_get_u32(xdr);
	rpcdp_xdr_get_fixed(xdr, 8); /* rtpref, rtmult */
	reply->wtmax = rpcdp_xdr_get_u32(xdr);
}

bool nfs3_parse(enum nfs3_procedure procedure, struct rpcdp_result *result,
		struct nfs3_reply *reply)
{
	struct rpcdp_xdr *xdr = &result->xdr;

	*reply = (struct nfs3_reply){.status = rpcdp_xdr_get_u32(xdr)};
	if (reply->status != NFS3_OK)
		return true;
	switch (procedure) {
	case NFS3_GETATTR:
		get_attributes(xdr, reply);
		break;
	case NFS3_LOOKUP:
		get_handle(xdr, &reply->handle);
		break;
	case NFS3_READ:
		get_read(result, reply);
		break;
	case NFS3_WRITE:
		get_write(xdr, reply);
		break;
	case NFS3_CREATE:
		if (rpcdp_xdr_get_bool(xdr))
			get_handle(xdr, &reply->handle);
		break;
	case NFS3_FSINFO:
		get_fsinfo(xdr, reply);
		break;
	case NFS3_REMOVE:
		break;
	}
	return !xdr->failed;
}

bool mount_parse_mnt(struct rpcdp_xdr *xdr, struct nfs3_reply *reply)
{
	*reply = (struct nfs3_reply){.status = rpcdp_xdr_get_u32(xdr)};
	if (reply->status == NFS3_OK)
		get_handle(xdr, &reply->handle);
	return !xdr->failed;
}

bool portmap_parse_getport(struct rpcdp_xdr *xdr, uint16_t *port)
{
	uint32_t value = rpcdp_xdr_get_u32(xdr);

	*port = (uint16_t)value;
	return !xdr->failed && value <= UINT16_MAX;
}

/* Takes ".N" off the end of the first *@length bytes of @text. Negative unless N fits a byte. */
static int take_last_byte(const char *text, uint32_t *length)
{
	int value = 0;

	for (int scale = 1; *length > 0; scale *= 10) {
		char digit = text[--*length];

		if (digit == '.')
			return scale > 1 && value <= UINT8_MAX ? value : -1;
		if (digit < '0' || digit > '9' || scale > 100)
			break;
		value += (digit - '0') * scale;
	}
	return -1;
}

/* A universal address of either IP version ends with the port's two bytes. */
bool rpcbind_parse_getaddr(struct rpcdp_xdr *xdr, uint16_t *port)
{
	uint32_t length;
	const char *text = rpcdp_xdr_get_opaque(xdr, &length);
	int low, high;

	*port = 0;
	if (length == 0)
		return !xdr->failed;
	low = take_last_byte(text, &length);
	high = take_last_byte(text, &length);
	if (low < 0 || high < 0)
		return false;
	*port = (uint16_t)(high << 8 | low);
	return true;
}
