/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/mount.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/errand.h"
#include "gen/nfs_cause.h"

#define URL_MAX 1024
#define NAME_MOUNT "name the MOUNT service with --mount rpc+tcp://HOST:PORT"

/* Both addresses have passed rpcdp_address_check(). */
static void locate(struct mount *mount)
{
	const char *given = mount->work->mount_url;
	const char *host = strstr(given != NULL ? given : mount->work->url, "://") + strlen("://");
	size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":/?");
	const char *question = given != NULL ? strchr(given, '?') : NULL;

	snprintf(mount->host, sizeof(mount->host), "%.*s", (int)length, host);
	mount->options = question != NULL ? question + 1 : "";
	if (given != NULL && host[length] == ':')
		mount->port = (uint16_t)strtoul(host + length + 1, NULL, 10);
}

static enum rpcdp_status call_portmapper(struct errand *errand, uint32_t version,
					 uint32_t procedure, const struct rpcdp_xdr_writer *args)
{
	const struct rpcdp_part part = {args->start, (uint32_t)args->length, RPCDP_PART_ENCODED};

	return errand_call(errand, (struct rpcdp_call){.program = PORTMAP_PROGRAM,
						       .version = version,
						       .procedure = procedure,
						       .args = &part,
						       .arg_count = 1});
}

/* Version 3 answers for the IP version that it is asked over; version 2 knows only IPv4. */
static enum rpcdp_status ask_for_port(struct errand *errand, uint16_t *port)
{
	uint8_t memory[32];
	struct rpcdp_xdr_writer args = rpcdp_xdr_writer_on(memory, sizeof(memory)), old_args;
	enum rpcdp_status status;

	rpcdp_xdr_put_u32(&args, MOUNT_PROGRAM);
	rpcdp_xdr_put_u32(&args, MOUNT_VERSION);
	old_args = args;
	rpcdp_xdr_put_opaque(&args, "tcp", 3);
	rpcdp_xdr_put_opaque(&args, "", 0); /* address */
	rpcdp_xdr_put_opaque(&args, "", 0); /* owner */
	status = call_portmapper(errand, RPCBIND_VERSION, RPCBIND_GETADDR, &args);
	if (status == RPCDP_OK)
		return rpcbind_parse_getaddr(&errand->result.xdr, port) ? status : RPCDP_BAD_REPLY;
	if (status != RPCDP_PROG_MISMATCH)
		return status;
	rpcdp_xdr_put_u32(&old_args, IPPROTO_TCP);
	rpcdp_xdr_put_u32(&old_args, 0); /* port */
	status = call_portmapper(errand, PORTMAP_VERSION, PORTMAP_GETPORT, &old_args);
	if (status == RPCDP_OK && !portmap_parse_getport(&errand->result.xdr, port))
		return RPCDP_BAD_REPLY;
	return status;
}

static bool find_port(struct mount *mount)
{
	struct rpcdp_error error;
	struct errand errand;
	enum rpcdp_status status;
	char url[URL_MAX];

	snprintf(url, sizeof(url), "rpc+tcp://%s:%d", mount->host, PORTMAP_PORT);
	if (errand_open(&errand, mount->work, url, &error) < 0) {
		cli_say("no portmapper; start rpcbind there, or " NAME_MOUNT " (%s)",
			error.message);
		return false;
	}
	status = ask_for_port(&errand, &mount->port);
	errand_close(&errand);
	if (status != RPCDP_OK)
		cli_say("the portmapper on %s failed: %s; " NAME_MOUNT, mount->host,
			rpcdp_status_text(status));
	else if (mount->port == 0)
		cli_say("the portmapper on %s knows no MOUNT version 3 on TCP: start mountd "
			"there, or " NAME_MOUNT,
			mount->host);
	return status == RPCDP_OK && mount->port != 0;
}

static int dial_from(const struct mount *mount, bool reserved_port, struct errand *errand,
		     struct rpcdp_error *error)
{
	char url[URL_MAX];

	snprintf(url, sizeof(url), "rpc+tcp://%s:%u?%s%s", mount->host, mount->port,
		 reserved_port ? "reserved_port=on&" : "", mount->options);
	return errand_open(errand, mount->work, url, error);
}

/* Root may lack the capability or a free reserved port, and the server may not care. */
static int dial(const struct mount *mount, struct errand *errand, struct rpcdp_error *error)
{
	bool is_root = geteuid() == 0;
	int result = dial_from(mount, is_root, errand, error);

	if (is_root && (result == -EACCES || result == -EADDRINUSE))
		return dial_from(mount, false, errand, error);
	return result;
}

static enum rpcdp_status call_with_path(struct errand *errand, uint32_t procedure)
{
	const struct workload *work = errand->work;
	const struct rpcdp_part path = {work->export, (uint32_t)strlen(work->export),
					RPCDP_PART_OPAQUE};

	return errand_call(errand, (struct rpcdp_call){.program = MOUNT_PROGRAM,
						       .version = MOUNT_VERSION,
						       .procedure = procedure,
						       .args = &path,
						       .arg_count = 1,
						       .credential = work->credential});
}

static const char *remedy_for(uint32_t status)
{
	if (status == NFS3ERR_NOENT || status == NFS3ERR_NOTDIR)
		return "; give --export a directory that `showmount -e` lists";
	if (status != NFS3ERR_ACCES && status != NFS3ERR_PERM)
		return "";
	/* Linux says the same of a path that it does not export. */
	return geteuid() == 0 ? "; check with `showmount -e` that it is exported to this host"
			      : "; check with `showmount -e` that it is exported to this host, "
				"and run as root or export it with `insecure`";
}

bool mount_export(struct mount *mount, const struct workload *work)
{
	struct nfs3_reply reply = {0};
	struct rpcdp_error error;
	struct errand errand;
	enum rpcdp_status status;

	*mount = (struct mount){.work = work};
	locate(mount);
	if (mount->port == 0 && !find_port(mount))
		return false;
	if (dial(mount, &errand, &error) < 0) {
		cli_say("no MOUNT service: %s", error.message);
		return false;
	}
	status = call_with_path(&errand, MOUNT_MNT);
	if (status == RPCDP_OK && !mount_parse_mnt(&errand.result.xdr, &reply))
		status = RPCDP_BAD_REPLY;
	errand_close(&errand);
	if (status != RPCDP_OK)
		cli_say("cannot mount %s from %s:%u: %s; %s", work->export, mount->host,
			mount->port, rpcdp_status_text(status),
			status == RPCDP_AUTH_ERROR ? "run as root, with --auth sys" : NAME_MOUNT);
	else if (reply.status != NFS3_OK)
		cli_say("cannot mount %s from %s: %s%s", work->export, mount->host,
			nfs_cause_text(nfs_cause_of(reply.status)), remedy_for(reply.status));
	mount->root = reply.handle;
	mount->mounted = status == RPCDP_OK && reply.status == NFS3_OK;
	return mount->mounted;
}

/* The list is only advisory, so a failure is of no account. */
void mount_release(struct mount *mount)
{
	struct rpcdp_error error;
	struct errand errand;

	if (mount->mounted && dial(mount, &errand, &error) == 0) {
		call_with_path(&errand, MOUNT_UMNT);
		errand_close(&errand);
	}
	mount->mounted = false;
}
