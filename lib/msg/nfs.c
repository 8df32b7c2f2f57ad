/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/nfs.h"

#include "core/util.h"
#include "msg/nfs4_shapes.h"
#include "msg/shape.h"
#include "msg/words.h"

#define NFS_OK 0
#define NFSERR_PERM 1
#define NFSERR_ACCESS 13

enum { NFS2_READLINK = 5, NFS2_READ = 6, NFS2_WRITE = 8, NFS2_SYMLINK = 13 };
enum {
	NFS3_GETATTR = 1,
	NFS3_READLINK = 5,
	NFS3_READ = 6,
	NFS3_WRITE = 7,
	NFS3_SYMLINK = 10,
	NFS3_FSINFO = 19
};
enum { NFS4_COMPOUND = 1 };

#define NFS2_HANDLE "ss"
#define NFS2_ATTRIBUTES "ssssw"
#define NFS3_ATTRIBUTES_AFTER "(0|1sssssw)"
#define NFS3_SETTINGS "(0|1w)(0|1w)(0|1w)(0|1h)(2h|*)(2h|*)"

static bool has_item_at(struct rpcdp_xdr args, const char *shape, size_t offset)
{
	const uint8_t *wanted = args.next + offset;
	struct eligible_item item = {0};

	shape_walk(&args, shape, &item);
	return item.bytes == wanted;
}

static bool in_nfs2_write(struct rpcdp_xdr args, size_t offset)
{
	return has_item_at(args, NFS2_HANDLE "wwwE", offset);
}

static bool in_nfs2_symlink(struct rpcdp_xdr args, size_t offset)
{
	return has_item_at(args, NFS2_HANDLE "oE", offset);
}

static bool in_nfs3_write(struct rpcdp_xdr args, size_t offset)
{
	return has_item_at(args, "ohwwE", offset);
}

static bool in_nfs3_symlink(struct rpcdp_xdr args, size_t offset)
{
	return has_item_at(args, "oo" NFS3_SETTINGS "E", offset);
}

static bool in_compound(struct rpcdp_xdr args, size_t offset)
{
	const uint8_t *wanted = args.next + offset;
	struct eligible_item item = {0};

	/* The tag and the minor version. */
	shape_walk(&args, "ow", &item);
	for (uint32_t left = rpcdp_xdr_get_u32(&args);
	     left > 0 && !args.failed && args.next < wanted; left--) {
		const struct nfs4_shapes *shapes = nfs4_shapes_of(rpcdp_xdr_get_u32(&args));

		if (shapes == NULL)
			return false;
		shape_walk(&args, shapes->arguments, &item);
	}
	return item.bytes == wanted;
}

static bool is(struct nfs_procedure procedure, uint32_t version, uint32_t number)
{
	return procedure.version == version && procedure.number == number;
}

rpcdp_eligible_fn *rpcdp_nfs_eligible_argument(uint32_t version, uint32_t procedure)
{
	static const struct {
		struct nfs_procedure procedure;
		rpcdp_eligible_fn *eligible;
	} table[] = {
		{{4, NFS4_COMPOUND}, in_compound},    {{3, NFS3_WRITE}, in_nfs3_write},
		{{3, NFS3_SYMLINK}, in_nfs3_symlink}, {{2, NFS2_WRITE}, in_nfs2_write},
		{{2, NFS2_SYMLINK}, in_nfs2_symlink},
	};

	for (size_t i = 0; i < RTE_DIM(table); i++)
		if (is(table[i].procedure, version, procedure))
			return table[i].eligible;
	return NULL;
}

/* What follows NFS_OK, as far as an eligible item; NULL if there is none. */
static const char *legacy_results(struct nfs_procedure procedure)
{
	if (is(procedure, 3, NFS3_READ))
		return NFS3_ATTRIBUTES_AFTER "wwE";
	if (is(procedure, 3, NFS3_READLINK))
		return NFS3_ATTRIBUTES_AFTER "E";
	if (is(procedure, 2, NFS2_READ))
		return NFS2_ATTRIBUTES "E";
	return is(procedure, 2, NFS2_READLINK) ? "E" : NULL;
}

struct split {
	struct rpcdp_part *parts;
	unsigned int count;
	/* Where the bytes that are in no part yet begin. */
	const uint8_t *rest;
};

/* Each eligible item is the end of its operation's results. */
static void walk_results(struct split *split, struct rpcdp_xdr *results, const char *shape)
{
	struct eligible_item item = {0};

	shape_walk(results, shape, &item);
	if (item.bytes == NULL)
		return;
	/* A DIRECT part brings its own length and padding. */
	split->parts[split->count++] = (struct rpcdp_part){
		split->rest, (uint32_t)(item.bytes - sizeof(uint32_t) - split->rest),
		RPCDP_PART_ENCODED};
	split->parts[split->count++] =
		(struct rpcdp_part){item.bytes, item.length, RPCDP_PART_DIRECT};
	split->rest = results->next;
}

/* An operation that failed is the last, so the chunk of a failed READ stays empty by itself. */
static void walk_compound(struct split *split, struct rpcdp_xdr *results, uint32_t chunks)
{
	/* The status and the tag. */
	walk_results(split, results, "wo");
	for (uint32_t left = rpcdp_xdr_get_u32(results);
	     left > 0 && split->count < 2 * chunks && !results->failed; left--) {
		const struct nfs4_shapes *shapes = nfs4_shapes_of(rpcdp_xdr_get_u32(results));

		if (rpcdp_xdr_get_u32(results) != NFS_OK) {
			results->failed |= left > 1;
			return;
		}
		if (shapes == NULL || split->count == 2 * NFS_CHUNKS_MAX)
			results->failed = true;
		else
			walk_results(split, results, shapes->results);
	}
}

unsigned int nfs_split_results(struct nfs_procedure procedure, const uint8_t *start,
			       struct rpcdp_xdr results, uint32_t chunks,
			       struct rpcdp_part parts[NFS_PARTS_MAX], bool *understood)
{
	const uint8_t *end = results.next + results.left;
	const char *shape = legacy_results(procedure);
	struct split split = {parts, 0, start};

	if (chunks > 0 && is(procedure, 4, NFS4_COMPOUND))
		walk_compound(&split, &results, chunks);
	else if (chunks > 0 && shape != NULL && rpcdp_xdr_get_u32(&results) == NFS_OK)
		walk_results(&split, &results, shape);
	*understood = !results.failed;
	if (results.failed)
		split = (struct split){parts, 0, start};
	parts[split.count] =
		(struct rpcdp_part){split.rest, (uint32_t)(end - split.rest), RPCDP_PART_ENCODED};
	return split.count + 1;
}

bool nfs_denies_export(struct nfs_procedure procedure, struct rpcdp_xdr results)
{
	uint32_t status = rpcdp_xdr_get_u32(&results), opcode;

	/* No permission on a file stops these. */
	if (is(procedure, 3, NFS3_GETATTR) || is(procedure, 3, NFS3_FSINFO))
		return status == NFSERR_PERM;
	if (!is(procedure, 4, NFS4_COMPOUND) ||
	    (status != NFSERR_PERM && status != NFSERR_ACCESS) ||
	    results.left < 2 * sizeof(uint32_t))
		return false;
	/* The failed operation is the last, and these have nothing after their status. */
	opcode = get_be32(results.next + results.left - 2 * sizeof(uint32_t));
	return opcode == NFS4_PUTFH || opcode == NFS4_PUTROOTFH ||
	       ((opcode == NFS4_LOOKUP || opcode == NFS4_GETATTR) && status == NFSERR_PERM);
}
