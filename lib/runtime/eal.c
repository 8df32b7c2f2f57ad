/* SPDX-License-Identifier: BSD-3-Clause */
#include "runtime/eal.h"

#include <signal.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include "core/error.h"
#include "core/pages.h"

#define DEFAULTS_MAX 12
#define PAGE_ALIGNMENT (64 * KIB)

/* Each default stands unless the arguments have one of the options that overrule it. */
static const struct {
	const char *argument;
	const char *overruled_by[9];
} defaults[] = {
	{"--no-huge",
	 {"--no-huge", "-m", "--socket-mem", "--huge-dir", "--huge-unlink", "--in-memory",
	  "--legacy-mem", "--single-file-segments"}},
	{"--no-pci", {"--no-pci", "-a", "--allow", "-b", "--block"}},
	{"--no-shconf", {"--no-shconf", "--in-memory", "--proc-type", "--file-prefix"}},
	/* Nothing is kept under the prefix, so instances can share it. */
	{"--file-prefix=rpcdp", {"--file-prefix", "--proc-type"}},
	{"--no-telemetry", {"--no-telemetry", "--telemetry"}},
};

static struct rpcdp_config eal_log;
static char first_complaint[160];

/* The value of the last such option, "" if it has none, or NULL if it is not there. */
static const char *option_value(const struct rpcdp_plan *plan, const char *option)
{
	size_t length = strlen(option);
	bool is_short = option[1] != '-';
	const char *value = NULL;

	for (int i = 0; i < plan->eal_count; i++) {
		const char *rest;

		if (strncmp(plan->eal_arguments[i], option, length) != 0)
			continue;
		rest = plan->eal_arguments[i] + length;
		if (*rest == '\0')
			value = i + 1 < plan->eal_count ? plan->eal_arguments[i + 1] : "";
		else if (is_short || *rest == '=')
			value = rest + !is_short;
	}
	return value;
}

bool eal_names_lcores(const struct rpcdp_plan *plan)
{
	return option_value(plan, "-l") != NULL || option_value(plan, "-c") != NULL ||
	       option_value(plan, "--lcores") != NULL;
}

/* In "0,1@3,(2,3)@(4-5)" the CPUs are what follows an @, or stands alone. */
static int check_lcore_map(const char *map, struct rpcdp_error *error)
{
	while (*map != '\0') {
		bool grouped = *map == '(';
		size_t length = strcspn(map + grouped, grouped ? ")" : ",@");
		struct cpu_list list;
		char text[512];

		snprintf(text, sizeof(text), "%.*s", (int)length, map + grouped);
		map += grouped + length;
		map += *map == ')';
		if (*map != '@' &&
		    (cpu_list_parse(text, &list, error) < 0 || cpu_list_check(&list, error) < 0))
			return -EINVAL;
		map += *map != '\0';
	}
	return 0;
}

int eal_check_lcores(const struct rpcdp_plan *plan, struct rpcdp_error *error)
{
	const char *list = option_value(plan, "-l"), *map = option_value(plan, "--lcores");
	const char *mask = option_value(plan, "-c");
	unsigned long long bits = mask != NULL ? strtoull(mask, NULL, 16) : 0;
	struct cpu_list masked = {0};

	for (; bits != 0; bits &= bits - 1)
		masked.cpus[masked.count++] = (uint16_t)__builtin_ctzll(bits);
	if ((list != NULL && check_lcore_map(list, error) < 0) ||
	    (map != NULL && check_lcore_map(map, error) < 0))
		return -EINVAL;
	return cpu_list_check(&masked, error);
}

/* An unpinned lcore may run wherever this thread may. */
static void write_lcores(FILE *out, const struct cpu_list *list, unsigned int *lcore,
			 const cpu_set_t *anywhere)
{
	char separator = '(';

	for (unsigned int i = 0; i < list->count; i++, ++*lcore)
		fprintf(out, "%s%u@%u", *lcore > 0 ? "," : "", *lcore, list->cpus[i]);
	if (list->count > 0 || anywhere == NULL)
		return;
	fprintf(out, "%s%u@", *lcore > 0 ? "," : "", *lcore);
	++*lcore;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, anywhere)) {
			fprintf(out, "%c%d", separator, cpu);
			separator = ',';
		}
	}
	fputc(')', out);
}

static char *lcores_argument(const struct rpcdp_plan *plan, const cpu_set_t *anywhere)
{
	unsigned int lcore = 0;
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (out == NULL)
		return NULL;
	fputs("--lcores=", out);
	write_lcores(out, &plan->control_cpu, &lcore, anywhere);
	write_lcores(out, &plan->cpus, &lcore, anywhere);
	write_lcores(out, &plan->service_cpus, &lcore, NULL);
	fclose(out);
	return text;
}

static ssize_t take_log_line(void *cookie __rte_unused, const char *text, size_t length)
{
	char line[256];

	snprintf(line, sizeof(line), "%.*s", (int)length, text);
	line[strcspn(line, "\n")] = '\0';
	if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR && first_complaint[0] == '\0')
		snprintf(first_complaint, sizeof(first_complaint), "%.150s", line);
	if (eal_log.log != NULL && eal_log.log_level == RPCDP_LOG_DEBUG)
		eal_log.log(RPCDP_LOG_DEBUG, line, eal_log.log_context);
	return (ssize_t)length;
}

static void *huge_get(size_t size)
{
	return rte_malloc("rpcdp", size, PAGE_ALIGNMENT);
}

static bool huge_put(void *memory)
{
	if (rte_mem_virt2memseg_list(memory) == NULL)
		return false;
	rte_free(memory);
	return true;
}

static int gather_arguments(const struct rpcdp_plan *plan, char *lcores, char **arguments)
{
	int count = 0;

	arguments[count++] = "rpcdp";
	for (size_t i = 0; i < RTE_DIM(defaults); i++) {
		const char *const *option = defaults[i].overruled_by;

		while (*option != NULL && option_value(plan, *option) == NULL)
			option++;
		if (*option == NULL)
			arguments[count++] = (char *)defaults[i].argument;
	}
	if (!eal_names_lcores(plan))
		arguments[count++] = lcores;
	for (int i = 0; i < plan->eal_count; i++)
		arguments[count++] = plan->eal_arguments[i];
	return count;
}

static int initialise(const struct rpcdp_plan *plan, int count, char **arguments,
		      struct rpcdp_error *error)
{
	static const struct page_provider hugepages = {huge_get, huge_put};
	sigset_t all, before;
	int taken;

	for (const struct driver *const *driver = drivers; *driver != NULL; driver++)
		if ((*driver)->before_eal != NULL)
			(*driver)->before_eal();
	eal_log = plan->config;
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = take_log_line}));
	/* EAL's threads inherit this, and so leave signals to the program's own. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	taken = rte_eal_init(count, arguments);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (taken < 0 && rte_errno == EALREADY)
		return error_set(error, -EALREADY, "EAL has been started in this process before");
	if (taken < 0)
		return error_set(error, plan->eal_count > 0 ? -EINVAL : -EIO,
				 "EAL did not start (%s)%s", first_complaint,
				 plan->eal_count > 0
					 ? "; check its arguments, or leave them out to "
					   "run without hugepages"
					 : "");
	if (rte_eal_has_hugepages())
		pages_set_provider(&hugepages);
	return 0;
}

int eal_start(const struct rpcdp_plan *plan, struct rpcdp_error *error)
{
	char **arguments = calloc((size_t)plan->eal_count + DEFAULTS_MAX, sizeof(*arguments));
	cpu_set_t affinity;
	char *lcores;
	int result;

	sched_getaffinity(0, sizeof(affinity), &affinity);
	lcores = lcores_argument(plan, &affinity);
	if (arguments == NULL || lcores == NULL)
		result = error_set_system(error, -ENOMEM, "cannot start EAL");
	else
		result = initialise(plan, gather_arguments(plan, lcores, arguments), arguments,
				    error);
	/* EAL has pinned this thread, and threads that the program starts would inherit that. */
	sched_setaffinity(0, sizeof(affinity), &affinity);
	free(lcores);
	free(arguments);
	return result;
}

void eal_stop(void)
{
	pages_set_provider(NULL);
	rte_eal_cleanup();
}
