/* SPDX-License-Identifier: BSD-3-Clause */

/* How a client finds the export: the portmapper (RFC 1833) and MOUNT (RFC 1813 appendix I). */

#include <netinet/in.h>
#include <stdio.h>

#include "files.h"
#include "programs.h"

#define EXPORT "/export"

enum { PORTMAP_PROGRAM = 100000, PORTMAP_VERSION = 2, GETPORT = 3 };
enum { MOUNT_PROGRAM = 100005, MOUNT_VERSION = 3, MNT = 1, UMNT = 3 };
enum { MNT3_OK = 0, MNT3ERR_NOENT = 2, FLAVOR_SYS = 1 };

static uint16_t mount_port;

static void answer(struct rpcdp_request *request, const struct rpcdp_xdr *args, const void *results,
		   size_t length)
{
	const struct rpcdp_part part = {results, (uint32_t)length, RPCDP_PART_ENCODED};

	if (args->failed)
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
	else
		rpcdp_reply(request, &part, length > 0);
}

static bool names_export(struct rpcdp_xdr *args)
{
	uint32_t length;
	const void *path = rpcdp_xdr_get_opaque(args, &length);

	return length == strlen(EXPORT) && memcmp(path, EXPORT, length) == 0;
}

static void serve_mnt(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	uint8_t memory[32];
	struct rpcdp_xdr_writer results = rpcdp_xdr_writer_on(memory, sizeof(memory));
	bool exported = names_export(args);

	(void)context;
	rpcdp_xdr_put_u32(&results, exported ? MNT3_OK : MNT3ERR_NOENT);
	if (exported) {
		put_handle(&results, ROOT_FILEID);
		rpcdp_xdr_put_u32(&results, 1);
		rpcdp_xdr_put_u32(&results, FLAVOR_SYS);
		puts("mounted");
	}
	answer(request, args, memory, results.length);
}

static void serve_umnt(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	(void)context;
	if (names_export(args))
		puts("unmounted");
	answer(request, args, NULL, 0);
}

static void serve_getport(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	uint32_t program = rpcdp_xdr_get_u32(args), version = rpcdp_xdr_get_u32(args);
	bool known = rpcdp_xdr_get_u32(args) == IPPROTO_TCP && program == MOUNT_PROGRAM &&
		     version == MOUNT_VERSION;
	uint32_t port = rpcdp_xdr_word(known ? mount_port : 0);

	(void)context;
	rpcdp_xdr_get_u32(args);
	answer(request, args, &port, sizeof(port));
}

struct rpcdp_program mount_program(void)
{
	static const struct rpcdp_procedure procedures[] = {
		[MNT] = {.handler = serve_mnt}, [UMNT] = {.handler = serve_umnt}};

	return (struct rpcdp_program){MOUNT_PROGRAM, MOUNT_VERSION, procedures,
				      COUNT_OF(procedures), true};
}

struct rpcdp_program portmap_program(uint16_t port)
{
	static const struct rpcdp_procedure procedures[] = {[GETPORT] = {.handler = serve_getport}};

	mount_port = port;
	return (struct rpcdp_program){PORTMAP_PROGRAM, PORTMAP_VERSION, procedures,
				      COUNT_OF(procedures), false};
}
