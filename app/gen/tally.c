/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/tally.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#define RESULT_VERSION 1

static const struct {
	const char *name;
	double fraction;
} quantiles[] = {{"min", 0}, {"p50", 0.5}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};

#define QUANTILES (sizeof(quantiles) / sizeof(quantiles[0]))

uint64_t tally_errors(const struct tally *tally)
{
	uint64_t errors = 0;

	for (int status = 0; status < RPCDP_STATUS_COUNT; status++)
		errors += tally->errors[status];
	for (unsigned int cause = 0; cause < NFS_CAUSE_COUNT; cause++)
		errors += tally->nfs_errors[cause];
	return errors;
}

void tally_merge(struct tally *into, const struct tally *from)
{
	into->sent += from->sent;
	into->unsent += from->unsent;
	into->completed += from->completed;
	into->mismatches += from->mismatches;
	into->bytes += from->bytes;
	for (int status = 0; status < RPCDP_STATUS_COUNT; status++)
		into->errors[status] += from->errors[status];
	for (unsigned int cause = 0; cause < NFS_CAUSE_COUNT; cause++)
		into->nfs_errors[cause] += from->nfs_errors[cause];
	for (int mode = 0; mode <= RPCDP_SMC_RDMA; mode++)
		into->modes[mode] += from->modes[mode];
	if (from->fallback_reason != NULL)
		into->fallback_reason = from->fallback_reason;
	if (into->start == 0 || (from->start != 0 && from->start < into->start))
		into->start = from->start;
	if (from->end > into->end)
		into->end = from->end;
	histogram_merge(&into->latency, &from->latency);
}

static double seconds(const struct tally *tally)
{
	return tally->end > tally->start ? (double)(tally->end - tally->start) / RPCDP_NS_PER_S : 0;
}

static double per_second(const struct tally *tally, uint64_t amount)
{
	return seconds(tally) > 0 ? (double)amount / seconds(tally) : 0;
}

static json_t *describe_modes(const struct tally *tally)
{
	json_t *modes = json_object();

	for (int mode = 0; mode <= RPCDP_SMC_RDMA; mode++)
		if (tally->modes[mode] > 0)
			json_object_set_new(modes, rpcdp_smc_mode_name(mode),
					    json_integer(tally->modes[mode]));
	return json_pack("{so ss*}", "modes", modes, "fallback_reason", tally->fallback_reason);
}

static void print_modes(const struct tally *tally)
{
	printf("mode      ");
	for (int mode = RPCDP_SMC_RDMA; mode > 0; mode--)
		if (tally->modes[mode] > 0)
			printf("  %u on %s", tally->modes[mode], rpcdp_smc_mode_name(mode));
	if (tally->fallback_reason != NULL)
		printf(" (%s)", tally->fallback_reason);
	printf("\n");
}

static void print_json(const struct tally *tally, const struct workload *work)
{
	json_t *causes = json_object(), *latency = json_object(), *all;

	for (int status = 0; status < RPCDP_STATUS_COUNT; status++)
		if (tally->errors[status] > 0)
			json_object_set_new(causes, rpcdp_status_name(status),
					    json_integer((json_int_t)tally->errors[status]));
	for (unsigned int cause = 0; cause < NFS_CAUSE_COUNT; cause++)
		if (tally->nfs_errors[cause] > 0)
			json_object_set_new(causes, nfs_cause_name(cause),
					    json_integer((json_int_t)tally->nfs_errors[cause]));
	for (size_t i = 0; i < QUANTILES; i++)
		json_object_set_new(latency, quantiles[i].name,
				    json_integer((json_int_t)histogram_quantile(
					    &tally->latency, quantiles[i].fraction)));
	all = json_pack("{si sI sI sI sI so sI sf sf sf so}", "version", RESULT_VERSION, "sent",
			(json_int_t)tally->sent, "unsent", (json_int_t)tally->unsent, "completed",
			(json_int_t)tally->completed, "errors", (json_int_t)tally_errors(tally),
			"errors_by_cause", causes, "mismatches", (json_int_t)tally->mismatches,
			"seconds", seconds(tally), "ops_per_s", per_second(tally, tally->completed),
			"bytes_per_s", per_second(tally, tally->bytes), "latency_ns", latency);
	if (work->is_stream)
		json_object_update_new(all, describe_modes(tally));
	json_dumpf(all, stdout, JSON_REAL_PRECISION(12));
	printf("\n");
	json_decref(all);
}

/* @units has four entries, each a thousand times the one before. */
static void print_scaled(double value, const char *const *units)
{
	unsigned int unit = 0;

	for (; value >= 999.5 && unit < 3; unit++)
		value /= 1000;
	printf(value < 999.5 ? "%.3g %s" : "%.0f %s", value, units[unit]);
}

static void print_text(const struct tally *tally, const struct workload *work)
{
	static const char *const rates[] = {"ops/s", "k ops/s", "M ops/s", "G ops/s"};
	static const char *const speeds[] = {"B/s", "kB/s", "MB/s", "GB/s"};
	static const char *const times[] = {"ns", "us", "ms", "s"};

	printf("load        %s of %" PRIu32, op_names[work->op], work->size_min);
	if (work->size_max != work->size_min)
		printf(" to %" PRIu32, work->size_max);
	printf(" bytes, %" PRIu32 " in flight on %" PRIu32 " %s%s\nthroughput  ", work->window,
	       work->connections, work->is_rds ? "socket" : "connection",
	       work->connections > 1 ? "s" : "");
	print_scaled(per_second(tally, tally->completed), rates);
	printf(", ");
	print_scaled(per_second(tally, tally->bytes), speeds);
	printf("\nlatency   %s", tally->completed == 0 ? "  none" : "");
	for (size_t i = 0; i < QUANTILES && tally->completed > 0; i++) {
		printf("  %s ", quantiles[i].name);
		print_scaled((double)histogram_quantile(&tally->latency, quantiles[i].fraction),
			     times);
	}
	printf("\noperations  %" PRIu64 " completed in %.3g s, %" PRIu64 " errors, %" PRIu64
	       " mismatches, %" PRIu64 " unsent\n",
	       tally->completed, seconds(tally), tally_errors(tally), tally->mismatches,
	       tally->unsent);
	if (work->is_stream)
		print_modes(tally);
}

static const char *explain(enum rpcdp_status status, const struct workload *work)
{
	static const char *const for_rds[RPCDP_STATUS_COUNT] = {
		[RPCDP_TIMED_OUT] =
			"no answer came within --timeout: is a socket bound to that port?",
		[RPCDP_NOT_CONNECTED] = "the server's node was out of reach for reconnect_timeout",
		[RPCDP_TOO_LARGE] =
			"--size is above max_datagram, which both ends would have to raise",
	};

	if (work->is_stream && status == RPCDP_NOT_CONNECTED)
		return "the connection ended before the answer had come";
	return work->is_rds && for_rds[status] != NULL ? for_rds[status]
						       : rpcdp_status_text(status);
}

void tally_report(const struct tally *tally, const struct workload *work)
{
	if (work->json)
		print_json(tally, work);
	else
		print_text(tally, work);
	fflush(stdout);
	for (int status = 0; status < RPCDP_STATUS_COUNT; status++)
		if (tally->errors[status] > 0)
			cli_say("%" PRIu64 " failed as %s: %s", tally->errors[status],
				rpcdp_status_name(status), explain(status, work));
	for (unsigned int cause = 0; cause < NFS_CAUSE_COUNT; cause++)
		if (tally->nfs_errors[cause] > 0)
			cli_say("%" PRIu64 " failed as %s: %s", tally->nfs_errors[cause],
				nfs_cause_name(cause), nfs_cause_text(cause));
	if (tally->mismatches > 0)
		cli_say("%" PRIu64 " replies had the wrong data", tally->mismatches);
	if (tally->errors[RPCDP_SYSTEM_ERR] > 0 && work->op == RPCDP_TEST_CALLBACK)
		cli_say("a callback's data and 72 bytes of headers must fit inline_threshold");
}
