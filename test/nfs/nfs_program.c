/* SPDX-License-Identifier: BSD-3-Clause */

/* The procedures of NFS version 3 (RFC 1813) that a load needs. */

#include <inttypes.h>
#include <stdio.h>

#include "files.h"
#include "programs.h"

#define VERSION 3
#define TRANSFER_MAX (UINT32_C(1) << 20)
#define HEADER_MAX 256
/* From this size on, READ's data is not worth copying into the results. */
#define LEND_MIN 16384

enum { GETATTR = 1, LOOKUP = 3, READ = 6, WRITE = 7, CREATE = 8, REMOVE = 12, FSINFO = 19 };
enum { OK = 0, NOENT = 2, EXIST = 17, INVAL = 22, FBIG = 27, NOSPC = 28, STALE = 70 };
enum { NOTSUPP = 10004 };
enum { REGULAR = 1, DIRECTORY = 2, GUARDED = 1, FILE_SYNC = 2 };

struct call {
	const struct quirks *quirks;
	struct rpcdp_xdr *args;
	/* What the handle names; NULL for the directory. */
	struct file *file;
	struct rpcdp_xdr_writer results;
	/* Bytes of the file that follow the results. */
	struct rpcdp_part lent;
};

void put_handle(struct rpcdp_xdr_writer *results, uint64_t fileid)
{
	rpcdp_xdr_put_u32(results, sizeof(fileid));
	rpcdp_xdr_put_u64(results, fileid);
}

static void put_zeros(struct call *call, unsigned int words)
{
	while (words-- > 0)
		rpcdp_xdr_put_u32(&call->results, 0);
}

static void put_attributes(struct call *call, const struct file *file)
{
	uint64_t size = file != NULL ? file->size : 0;

	rpcdp_xdr_put_u32(&call->results, file != NULL ? REGULAR : DIRECTORY);
	rpcdp_xdr_put_u32(&call->results, file != NULL ? 0666 : 0777);
	rpcdp_xdr_put_u32(&call->results, 1); /* nlink */
	put_zeros(call, 2);		      /* uid, gid */
	rpcdp_xdr_put_u64(&call->results, size ^ call->quirks->corrupt);
	rpcdp_xdr_put_u64(&call->results, size);
	put_zeros(call, 4); /* rdev, fsid */
	rpcdp_xdr_put_u64(&call->results, file != NULL ? file->fileid : ROOT_FILEID);
	put_zeros(call, 6); /* times */
}

static void put_post_op_attr(struct call *call, const struct file *file)
{
	rpcdp_xdr_put_u32(&call->results, !call->quirks->terse);
	if (!call->quirks->terse)
		put_attributes(call, file);
}

static void put_wcc_data(struct call *call, const struct file *file)
{
	rpcdp_xdr_put_u32(&call->results, false);
	put_post_op_attr(call, file);
}

static bool get_name(struct call *call, char name[FILE_NAME_MAX + 1])
{
	uint32_t length;
	const void *bytes = rpcdp_xdr_get_opaque(call->args, &length);

	if (length == 0 || length > FILE_NAME_MAX)
		return false;
	memcpy(name, bytes, length);
	name[length] = '\0';
	return true;
}

static uint32_t allowed(const struct call *call, uint32_t count)
{
	count = count < TRANSFER_MAX ? count : TRANSFER_MAX;
	return call->quirks->halve ? (count + 1) / 2 : count;
}

/* Each of these returns the status, and after OK has appended the rest of the results. */

static uint32_t do_getattr(struct call *call)
{
	put_attributes(call, call->file);
	return OK;
}

static uint32_t do_lookup(struct call *call)
{
	char name[FILE_NAME_MAX + 1];
	const struct file *file = get_name(call, name) ? file_named(name) : NULL;

	if (file == NULL)
		return NOENT;
	put_handle(&call->results, file->fileid);
	put_post_op_attr(call, file);
	put_post_op_attr(call, NULL);
	return OK;
}

static uint32_t do_read(struct call *call)
{
	const struct file *file = call->file;
	struct rpcdp_xdr_writer *results = &call->results;
	uint64_t offset = rpcdp_xdr_get_u64(call->args);
	uint32_t count = allowed(call, rpcdp_xdr_get_u32(call->args));

	offset = offset < file->size ? offset : file->size;
	count = count < file->size - offset ? count : (uint32_t)(file->size - offset);
	put_post_op_attr(call, file);
	rpcdp_xdr_put_u32(results, count);
	rpcdp_xdr_put_u32(results, offset + count == file->size);
	if (count >= LEND_MIN && !call->quirks->corrupt) {
		call->lent = (struct rpcdp_part){file->bytes + offset, count, RPCDP_PART_DIRECT};
		return OK;
	}
	rpcdp_xdr_put_opaque(results, file->bytes + offset, count);
	if (call->quirks->corrupt && count > 0)
		results->start[results->length - rpcdp_xdr_padded(count) + count - 1] ^= 1;
	return OK;
}

static uint32_t do_write(struct call *call)
{
	struct file *file = call->file;
	uint64_t offset = rpcdp_xdr_get_u64(call->args);
	uint32_t count = rpcdp_xdr_get_u32(call->args), stable = rpcdp_xdr_get_u32(call->args);
	uint32_t length;
	const void *data = rpcdp_xdr_get_opaque(call->args, &length);

	if (data == NULL || length != count || stable > FILE_SYNC)
		return INVAL;
	count = allowed(call, count);
	if (offset > FILE_BYTES_MAX - count)
		return FBIG;
	memcpy(file->bytes + offset, data, count);
	if (count > 0 && offset + count > file->size)
		file->size = offset + count;
	put_wcc_data(call, file);
	rpcdp_xdr_put_u32(&call->results, count);
	rpcdp_xdr_put_u32(&call->results, FILE_SYNC);
	put_zeros(call, 2); /* verifier */
	return OK;
}

static uint32_t do_create(struct call *call)
{
	char name[FILE_NAME_MAX + 1];
	const struct file *file;

	if (!get_name(call, name))
		return INVAL;
	if (rpcdp_xdr_get_u32(call->args) != GUARDED)
		return NOTSUPP;
	if (file_named(name) != NULL)
		return EXIST;
	file = file_create(name);
	if (file == NULL)
		return NOSPC;
	printf("created %s\n", name);
	rpcdp_xdr_put_u32(&call->results, !call->quirks->terse);
	if (!call->quirks->terse)
		put_handle(&call->results, file->fileid);
	put_post_op_attr(call, file);
	put_wcc_data(call, NULL);
	return OK;
}

static uint32_t do_remove(struct call *call)
{
	char name[FILE_NAME_MAX + 1];
	struct file *file = get_name(call, name) ? file_named(name) : NULL;

	if (file == NULL)
		return NOENT;
	printf("removed %s of %" PRIu64 " bytes\n", name, file->size);
	file_remove(file);
	put_wcc_data(call, NULL);
	return OK;
}

static uint32_t do_fsinfo(struct call *call)
{
	/* The most, the preferred and the multiple for READ and for WRITE; READDIR's preferred. */
	static const uint32_t sizes[] = {
		TRANSFER_MAX, TRANSFER_MAX, 1, TRANSFER_MAX, TRANSFER_MAX, 1, 4096};

	put_post_op_attr(call, NULL);
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		rpcdp_xdr_put_u32(&call->results, sizes[i]);
	rpcdp_xdr_put_u64(&call->results, FILE_BYTES_MAX);
	rpcdp_xdr_put_u32(&call->results, 1); /* time_delta's seconds */
	put_zeros(call, 2);		      /* its nanoseconds, properties */
	return OK;
}

static const struct {
	uint32_t (*run)(struct call *call);
	bool takes_file, takes_directory;
	/* The optional attributes that follow an error status. */
	unsigned int error_attributes;
} operations[] = {
	[GETATTR] = {do_getattr, true, true, 0}, [LOOKUP] = {do_lookup, false, true, 1},
	[READ] = {do_read, true, false, 1},	 [WRITE] = {do_write, true, false, 2},
	[CREATE] = {do_create, false, true, 2},	 [REMOVE] = {do_remove, false, true, 2},
	[FSINFO] = {do_fsinfo, true, true, 1},
};

static uint32_t run(struct call *call, uint32_t procedure)
{
	uint32_t length;
	const void *bytes = rpcdp_xdr_get_opaque(call->args, &length);
	struct rpcdp_xdr handle = rpcdp_xdr_reader(bytes, length);
	uint64_t fileid = rpcdp_xdr_get_u64(&handle);

	if (procedure == call->quirks->failing_procedure)
		return call->quirks->failing_status;
	call->file = file_numbered(fileid);
	if (call->file == NULL && fileid != ROOT_FILEID)
		return STALE;
	if (call->file != NULL ? !operations[procedure].takes_file
			       : !operations[procedure].takes_directory)
		return INVAL;
	return operations[procedure].run(call);
}

/* Nothing holds a WRITE back meanwhile: clients must not write what they are still reading. */
static void reply_from_file(struct rpcdp_request *request, const struct call *call)
{
	const struct rpcdp_part parts[] = {
		{call->results.start, (uint32_t)call->results.length, RPCDP_PART_ENCODED},
		call->lent};

	call->file->holders++;
	rpcdp_reply_lent(request, parts, COUNT_OF(parts), file_release, call->file);
}

static void serve(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context)
{
	static uint8_t memory[HEADER_MAX + TRANSFER_MAX];
	struct call call = {.quirks = context,
			    .args = args,
			    .results = rpcdp_xdr_writer_on(memory, sizeof(memory))};
	uint32_t procedure = rpcdp_request_procedure(request), status;

	rpcdp_xdr_put_u32(&call.results, OK);
	status = run(&call, procedure);
	if (status != OK) {
		call.results.length = 0;
		rpcdp_xdr_put_u32(&call.results, status);
		put_zeros(&call, operations[procedure].error_attributes);
	}
	if (procedure == call.quirks->hang_up_procedure) {
		/* The procedure has run, but the client never gets its results. */
		rpcdp_conn_close(rpcdp_request_conn(request));
		rpcdp_reject(request, RPCDP_SYSTEM_ERR);
	} else if (args->failed) {
		rpcdp_reject(request, RPCDP_GARBAGE_ARGS);
	} else if (call.lent.data != NULL) {
		reply_from_file(request, &call);
	} else {
		rpcdp_nfs_reply(request, VERSION, memory, (uint32_t)call.results.length, NULL,
				NULL);
	}
}

struct rpcdp_program nfs_program(void)
{
	static struct rpcdp_procedure procedures[COUNT_OF(operations)];

	for (uint32_t i = 0; i < COUNT_OF(operations); i++)
		if (operations[i].run != NULL)
			procedures[i] = (struct rpcdp_procedure){
				serve, rpcdp_nfs_eligible_argument(VERSION, i)};
	return (struct rpcdp_program){RPCDP_NFS_PROGRAM, VERSION, procedures, COUNT_OF(procedures),
				      true};
}
