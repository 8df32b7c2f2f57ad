/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/scratch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/errand.h"
#include "gen/mount.h"
#include "gen/nfs_cause.h"
#include "gen/op.h"

#define FILL_BYTES_MAX (UINT32_C(32) << 10)
#define REMOVE_PATIENCE_NS (3 * RPCDP_NS_PER_S)
#define REMOVE_PAUSE_US 100000

static struct {
	struct mount mount;
	char name[32];
	atomic_bool may_exist;
	struct scratch_file file;
} scratch;

/* How a call ended. The reply counts only after RPCDP_OK. */
struct answer {
	enum rpcdp_status status;
	struct nfs3_reply reply;
};

static bool is_ok(const struct answer *answer)
{
	return answer->status == RPCDP_OK && answer->reply.status == NFS3_OK;
}

static const char *text_of(const struct answer *answer)
{
	if (answer->status == RPCDP_OUTCOME_UNKNOWN)
		return "the server closed the link: check the address and, for a gateway, its log";
	return answer->status != RPCDP_OK ? rpcdp_status_text(answer->status)
					  : nfs_cause_text(nfs_cause_of(answer->reply.status));
}

static const char *remedy_for(const struct workload *work, const struct answer *answer)
{
	if (answer->status == RPCDP_PROG_UNAVAIL || answer->status == RPCDP_PROG_MISMATCH)
		return "; give the address of a server of NFS version 3";
	if (answer->status != RPCDP_OK && answer->status != RPCDP_AUTH_ERROR)
		return "";
	if (answer->reply.status == NFS3ERR_ROFS)
		return "; export it with `rw`";
	if (answer->reply.status == NFS3ERR_NOSPC || answer->reply.status == NFS3ERR_DQUOT)
		return "; make room there";
	if (answer->status == RPCDP_OK && answer->reply.status != NFS3ERR_PERM &&
	    answer->reply.status != NFS3ERR_ACCES)
		return "";
	if (work->credential == NULL)
		return "; use --auth sys";
	if (answer->reply.status != NFS3ERR_ACCES)
		return "; export it with `sec=sys` and `insecure`, or as root add "
		       "?reserved_port=on to the rpc+tcp address that reaches the server";
	return geteuid() == 0 ? "; root is probably squashed: export it with `no_root_squash`, or "
				"name a directory that anyone may write to"
			      : "; name a directory that this user may write to";
}

static bool succeeded(const struct errand *errand, const struct answer *answer, const char *doing)
{
	if (!is_ok(answer))
		cli_say("cannot %s %s: %s%s", doing, errand->work->export, text_of(answer),
			remedy_for(errand->work, answer));
	return is_ok(answer);
}

/* Every call's arguments start with a handle; at most two parts follow it. */
static struct answer ask(struct errand *errand, enum nfs3_procedure procedure,
			 const struct nfs3_handle *handle, const struct rpcdp_part *rest,
			 unsigned int rest_count)
{
	struct rpcdp_part args[3] = {{handle->bytes, handle->length, RPCDP_PART_OPAQUE}};
	struct answer answer = {0};

	for (unsigned int i = 0; i < rest_count; i++)
		args[i + 1] = rest[i];
	answer.status = errand_call(errand, (struct rpcdp_call){
						    .program = RPCDP_NFS_PROGRAM,
						    .version = NFS3_VERSION,
						    .procedure = procedure,
						    .args = args,
						    .arg_count = rest_count + 1,
						    .credential = errand->work->credential,
					    });
	if (answer.status == RPCDP_OK && !nfs3_parse(procedure, &errand->result, &answer.reply))
		answer.status = RPCDP_BAD_REPLY;
	return answer;
}

static struct rpcdp_part name_part(void)
{
	return (struct rpcdp_part){scratch.name, (uint32_t)strlen(scratch.name), RPCDP_PART_OPAQUE};
}

static bool size_fits(const struct workload *work, uint32_t most, const char *verb)
{
	if (work->size_max > most)
		cli_say("the server %s at most %" PRIu32 " bytes at a time: lower --size", verb,
			most);
	return work->size_max <= most;
}

static bool check_limits(struct errand *errand, uint32_t *wtmax)
{
	const struct workload *work = errand->work;
	struct answer answer = ask(errand, NFS3_FSINFO, &scratch.mount.root, NULL, 0);

	*wtmax = answer.reply.wtmax;
	return succeeded(errand, &answer, "use") &&
	       (work->op != OP_NFS_WRITE || size_fits(work, *wtmax, "writes")) &&
	       (!op_needs_sink(work) || size_fits(work, answer.reply.rtmax, "reads"));
}

static bool create(struct errand *errand)
{
	/* The mode is set; owner, group, size and the two times are not. */
	const uint32_t how[8] = {rpcdp_xdr_word(NFS3_GUARDED), rpcdp_xdr_word(true),
				 rpcdp_xdr_word(0600)};
	struct rpcdp_part args[2] = {[1] = {how, sizeof(how), RPCDP_PART_ENCODED}};
	struct answer answer;

	snprintf(scratch.name, sizeof(scratch.name), "rpcdp-gen-%08" PRIx32 "%08" PRIx32,
		 arc4random(), arc4random());
	args[0] = name_part();
	answer = ask(errand, NFS3_CREATE, &scratch.mount.root, args, 2);
	/* A call that got no answer may have run. After a refusal, a file of that name is not ours.
	 */
	scratch.may_exist = answer.status != RPCDP_AUTH_ERROR && answer.reply.status == NFS3_OK;
	if (is_ok(&answer) && answer.reply.handle.length == 0)
		answer = ask(errand, NFS3_LOOKUP, &scratch.mount.root, args, 1);
	scratch.file.handle = answer.reply.handle;
	return succeeded(errand, &answer, "create a file in");
}

static bool learn_fileid(struct errand *errand)
{
	struct answer answer = ask(errand, NFS3_GETATTR, &scratch.file.handle, NULL, 0);

	scratch.file.fileid = answer.reply.fileid;
	return succeeded(errand, &answer, "examine the scratch file in");
}

/* Appends some of the @count bytes at @data. */
static bool append(struct errand *errand, const uint8_t *data, uint32_t count)
{
	const uint32_t words[] = {0, rpcdp_xdr_word((uint32_t)scratch.file.size),
				  rpcdp_xdr_word(count), rpcdp_xdr_word(NFS3_FILE_SYNC)};
	const struct rpcdp_part args[] = {{words, sizeof(words), RPCDP_PART_ENCODED},
					  {data, count, RPCDP_PART_DIRECT}};
	struct answer answer = ask(errand, NFS3_WRITE, &scratch.file.handle, args, 2);

	if (is_ok(&answer) && (answer.reply.count == 0 || answer.reply.count > count))
		answer.status = RPCDP_BAD_REPLY;
	scratch.file.size += answer.reply.count;
	return succeeded(errand, &answer, "fill the scratch file in");
}

static bool prepare(struct errand *errand, const uint8_t *source, const atomic_bool *interrupted)
{
	size_t size = errand->work->op != OP_NFS_WRITE ? op_source_size(errand->work) : 0;
	uint32_t step;

	if (!check_limits(errand, &step) || !create(errand) || !learn_fileid(errand))
		return false;
	step = step < FILL_BYTES_MAX ? step : FILL_BYTES_MAX;
	while (scratch.file.size < size && !atomic_load(interrupted)) {
		uint64_t left = size - scratch.file.size;

		if (!append(errand, source + scratch.file.size,
			    left < step ? (uint32_t)left : step))
			return false;
	}
	if (!atomic_load(interrupted))
		return true;
	cli_say("stopped while preparing the scratch file");
	return false;
}

static void remove_at_exit(void)
{
	scratch_remove();
}

const struct scratch_file *scratch_create(const struct workload *work, const uint8_t *source,
					  const atomic_bool *interrupted)
{
	struct rpcdp_error error;
	struct errand errand;
	bool ready;

	if (atexit(remove_at_exit) != 0)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	if (!mount_export(&scratch.mount, work))
		return NULL;
	if (errand_open(&errand, work, work->url, &error) < 0) {
		cli_report(&error);
		return NULL;
	}
	ready = prepare(&errand, source, interrupted);
	errand_close(&errand);
	return ready ? &scratch.file : NULL;
}

/* A server that has just dropped the load's links may need a moment before it takes another. */
static bool remove_file(const struct workload *work)
{
	const struct rpcdp_part name = name_part();
	uint64_t deadline = rpcdp_now() + REMOVE_PATIENCE_NS;
	struct rpcdp_error error;
	struct errand errand;
	const char *why;

	do {
		why = error.message;
		if (errand_open(&errand, work, work->url, &error) == 0) {
			struct answer answer =
				ask(&errand, NFS3_REMOVE, &scratch.mount.root, &name, 1);

			errand_close(&errand);
			if (is_ok(&answer) || answer.reply.status == NFS3ERR_NOENT)
				return true;
			why = text_of(&answer);
			if (answer.status == RPCDP_OK)
				break;
		}
		usleep(REMOVE_PAUSE_US);
	} while (rpcdp_now() < deadline);
	cli_say("%s/%s is left on %s, so remove it there: %s", work->export, scratch.name,
		scratch.mount.host, why);
	return false;
}

bool scratch_remove(void)
{
	bool gone = !atomic_exchange(&scratch.may_exist, false) || remove_file(scratch.mount.work);

	mount_release(&scratch.mount);
	return gone;
}
