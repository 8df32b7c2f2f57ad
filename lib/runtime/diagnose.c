/* SPDX-License-Identifier: BSD-3-Clause */

/* What the drivers say of this host, and what the runtime needs of it. */

#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "core/driver.h"

/* The process's own, besides one for each connection. */
#define DESCRIPTORS_SPARE 64
#define HUGEPAGE_POOLS "/sys/kernel/mm/hugepages/hugepages-"

static void diagnose_descriptors(const struct diagnosis *diagnosis)
{
	struct settings defaults;
	struct rlimit limit = {0};

	settings_init(&defaults);
	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_cur >= defaults.max_connections + DESCRIPTORS_SPARE)
		diagnosis_add(diagnosis, "open files", RPCDP_HEALTHY, "%ju",
			      (uintmax_t)limit.rlim_cur);
	else
		diagnosis_add(diagnosis, "open files", RPCDP_LIMITED,
			      "%ju, too few for %" PRIu64
			      " connections on shm or iwarp: raise it with `ulimit -n`",
			      (uintmax_t)limit.rlim_cur, defaults.max_connections);
}

static uint64_t free_bytes_in(const char *count_path)
{
	uint64_t page_kib = strtoull(count_path + strlen(HUGEPAGE_POOLS), NULL, 10);
	FILE *file = fopen(count_path, "re");
	char count[32] = "";

	if (file == NULL)
		return 0;
	if (fgets(count, sizeof(count), file) == NULL)
		count[0] = '\0';
	fclose(file);
	return strtoull(count, NULL, 10) * page_kib * KIB;
}

static void diagnose_hugepages(const struct diagnosis *diagnosis)
{
	glob_t pools = {0};
	uint64_t bytes = 0;

	glob(HUGEPAGE_POOLS "*/free_hugepages", 0, NULL, &pools);
	for (size_t i = 0; i < pools.gl_pathc; i++)
		bytes += free_bytes_in(pools.gl_pathv[i]);
	globfree(&pools);
	if (bytes > 0)
		diagnosis_add(diagnosis, "hugepages", RPCDP_HEALTHY,
			      "%" PRIu64 " MiB free; they are used when you give EAL's arguments",
			      bytes / MIB);
	else
		diagnosis_add(
			diagnosis, "hugepages", RPCDP_HEALTHY,
			"none free, and none needed; for some, run `sysctl vm.nr_hugepages=512`");
}

static void diagnose_cpus(const struct diagnosis *diagnosis)
{
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (CPU_COUNT(&allowed) > 1)
		diagnosis_add(diagnosis, "CPUs", RPCDP_HEALTHY, "%d", CPU_COUNT(&allowed));
	else
		diagnosis_add(
			diagnosis, "CPUs", RPCDP_LIMITED,
			"1, which a client and a server here must share: widen the cpuset, or "
			"the mask that `taskset -cp $$` shows");
}

void rpcdp_diagnose(rpcdp_finding_fn *report, void *context)
{
	const struct diagnosis diagnosis = {report, context};

	for (const struct driver *const *driver = drivers; *driver != NULL; driver++) {
		if ((*driver)->diagnose != NULL)
			(*driver)->diagnose(&diagnosis);
		else
			diagnosis_add(&diagnosis, (*driver)->name, RPCDP_HEALTHY, "can run");
	}
	for (const struct missing_driver *missing = missing_drivers; missing->name != NULL;
	     missing++)
		diagnosis_add(&diagnosis, missing->name, RPCDP_UNUSABLE,
			      "it is not in this build: %s", missing->remedy);
	diagnose_descriptors(&diagnosis);
	diagnose_hugepages(&diagnosis);
	diagnose_cpus(&diagnosis);
}
