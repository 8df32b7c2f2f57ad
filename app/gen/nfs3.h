/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_GEN_NFS3_H
#define RPCDP_GEN_NFS3_H

/* What the generator needs of NFS version 3, MOUNT (RFC 1813) and the portmapper (RFC 1833). */

#include <rpcdp/rpc_client.h>

#define NFS3_VERSION 3
#define NFS3_HANDLE_MAX 64
#define MOUNT_PROGRAM 100005
#define MOUNT_VERSION 3
#define MOUNT_PATH_MAX 1024
#define PORTMAP_PROGRAM 100000
#define PORTMAP_VERSION 2
#define RPCBIND_VERSION 3
#define PORTMAP_PORT 111

enum nfs3_procedure {
	NFS3_GETATTR = 1,
	NFS3_LOOKUP = 3,
	NFS3_READ = 6,
	NFS3_WRITE = 7,
	NFS3_CREATE = 8,
	NFS3_REMOVE = 12,
	NFS3_FSINFO = 19,
};

enum { MOUNT_MNT = 1, MOUNT_UMNT = 3 };
enum { PORTMAP_GETPORT = 3, RPCBIND_GETADDR = 3 };
enum { NFS3_UNSTABLE = 0, NFS3_FILE_SYNC = 2 };
enum { NFS3_GUARDED = 1 };

/* MOUNT's statuses are a subset of these. */
enum nfs3_status {
	NFS3_OK = 0,
	NFS3ERR_PERM = 1,
	NFS3ERR_NOENT = 2,
	NFS3ERR_ACCES = 13,
	NFS3ERR_NOTDIR = 20,
	NFS3ERR_NOSPC = 28,
	NFS3ERR_ROFS = 30,
	NFS3ERR_DQUOT = 69,
};

struct nfs3_handle {
	uint32_t length;
	uint8_t bytes[NFS3_HANDLE_MAX];
};

/* Each procedure fills the fields that it has, and only after NFS3_OK. */
struct nfs3_reply {
	uint32_t status;
	/* READ and WRITE: the bytes moved. READ's are in the call's sink. */
	uint32_t count;
	/* GETATTR. */
	uint64_t fileid, size;
	/* FSINFO. */
	uint32_t rtmax, wtmax;
	/* MNT, LOOKUP and CREATE, which may leave it empty. */
	struct nfs3_handle handle;
};

/* These return false for results that are ill-formed. */
bool nfs3_parse(enum nfs3_procedure procedure, struct rpcdp_result *result,
		struct nfs3_reply *reply);
bool mount_parse_mnt(struct rpcdp_xdr *xdr, struct nfs3_reply *reply);
/* The port is 0 for a program that is not registered. */
bool portmap_parse_getport(struct rpcdp_xdr *xdr, uint16_t *port);
bool rpcbind_parse_getaddr(struct rpcdp_xdr *xdr, uint16_t *port);

#endif
