/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/nfs_op.h"

/* READ takes the first two, with one word fewer, and GETATTR the first. */
enum { HANDLE_PART, WORDS_PART, DATA_PART };
/* The file is small, so the offset's high word stays 0. */
enum { OFFSET_WORD = 1, COUNT_WORD, STABLE_WORD, WRITE_WORDS, READ_WORDS = STABLE_WORD };

/* The largest results besides READ's data are WRITE's. */
#define RESULTS_MAX 136

static void set_procedure(struct op *op, enum nfs3_procedure procedure)
{
	op->call.procedure = procedure;
	op->call.arg_count = procedure == NFS3_GETATTR ? 1 : procedure == NFS3_READ ? 2 : 3;
	op->call.sink_count = procedure == NFS3_READ;
	op->args[WORDS_PART].length =
		sizeof(uint32_t) * (procedure == NFS3_READ ? READ_WORDS : WRITE_WORDS);
}

/* What WRITE sends, and what READ must bring. */
static void set_data(struct op *op, const uint8_t *data, uint32_t size)
{
	op->size = op->sink.size = size;
	op->words[COUNT_WORD] = rpcdp_xdr_word(size);
	op->args[DATA_PART] = (struct rpcdp_part){data, size, RPCDP_PART_DIRECT};
}

void nfs_op_init(struct op *op, const struct workload *work, const struct scratch_file *file,
		 uint64_t index, const uint8_t *source, uint8_t *sink)
{
	op->args[HANDLE_PART] =
		(struct rpcdp_part){file->handle.bytes, file->handle.length, RPCDP_PART_OPAQUE};
	op->args[WORDS_PART] = (struct rpcdp_part){op->words, 0, RPCDP_PART_ENCODED};
	op->words[STABLE_WORD] = rpcdp_xdr_word(NFS3_UNSTABLE);
	op->sink.data = sink;
	op->call = (struct rpcdp_call){
		.program = RPCDP_NFS_PROGRAM,
		.version = NFS3_VERSION,
		.repeatable = work->reconnect,
		.args = op->args,
		.sinks = &op->sink,
		.max_results = RESULTS_MAX,
		.timeout_ns = work->timeout,
		.credential = work->credential,
		.context = op,
	};
	set_data(op, source, work->size_min);
	if (work->op != OP_NFS_WRITE) {
		set_procedure(op, work->op == OP_NFS_READ ? NFS3_READ : NFS3_GETATTR);
		return;
	}
	set_procedure(op, NFS3_WRITE);
	op->words[OFFSET_WORD] =
		rpcdp_xdr_word((uint32_t)(index % workload_nfs_ranges(work)) * work->size_max);
}

void nfs_op_vary(struct op *op, const struct workload *work, const uint8_t *source, uint64_t serial)
{
	uint32_t size = work->size_min + (uint32_t)(serial % (work->size_max - work->size_min + 1));

	if (work->verify && work->op != OP_NFS_GETATTR) {
		/* Neither what the range held before nor what is still in the sink must pass. */
		op->serial =
			(uint32_t)(serial + (serial % SOURCE_SLACK == op->serial)) % SOURCE_SLACK;
		memset(op->sink.data, 0xff, size);
	}
	set_data(op, source + op->serial, size);
	if (work->op == OP_NFS_READ)
		op->words[OFFSET_WORD] = rpcdp_xdr_word(op->serial);
	else if (work->op == OP_NFS_WRITE)
		set_procedure(op, NFS3_WRITE);
}

/* The counter of what went wrong, or NULL. */
static uint64_t *failure_of(const struct op *op, struct rpcdp_result *result,
			    struct nfs3_reply *reply, struct tally *tally)
{
	if (result->status != RPCDP_OK)
		return &tally->errors[result->status];
	if (!nfs3_parse(op->call.procedure, result, reply) || reply->count > op->size)
		return &tally->errors[RPCDP_BAD_REPLY];
	if (reply->status != NFS3_OK)
		return &tally->nfs_errors[nfs_cause_of(reply->status)];
	if (reply->count < op->size)
		return &tally->nfs_errors[op->call.procedure == NFS3_READ ? NFS_SHORT_READ
									  : NFS_SHORT_WRITE];
	return NULL;
}

enum nfs_outcome nfs_op_judge(struct op *op, const struct workload *work,
			      const struct scratch_file *file, struct rpcdp_result *result,
			      struct tally *tally)
{
	struct nfs3_reply reply = {0};
	uint64_t *failures = failure_of(op, result, &reply, tally);
	bool matches;

	if (failures != NULL) {
		++*failures;
		return NFS_OP_FAILED;
	}
	if (!work->verify)
		return NFS_OP_MATCHED;
	if (op->call.procedure == NFS3_WRITE) {
		set_procedure(op, NFS3_READ);
		return NFS_OP_CONTINUES;
	}
	if (op->call.procedure == NFS3_READ)
		matches = memcmp(op->sink.data, op->args[DATA_PART].data, op->size) == 0;
	else
		matches = reply.fileid == file->fileid && reply.size == file->size;
	return matches ? NFS_OP_MATCHED : NFS_OP_MISMATCHED;
}
