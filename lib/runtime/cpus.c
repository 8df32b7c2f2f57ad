/* SPDX-License-Identifier: BSD-3-Clause */
#include "runtime/cpus.h"

#include <ctype.h>

#include "core/error.h"

static bool take_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	*text += strspn(*text, " \t");
	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end + strspn(end, " \t");
	return *cpu < CPU_SETSIZE;
}

static bool take_range(const char **text, unsigned long *first, unsigned long *last)
{
	if (!take_cpu(text, first))
		return false;
	*last = *first;
	if (**text != '-')
		return true;
	++*text;
	return take_cpu(text, last) && *last >= *first;
}

int cpu_list_parse(const char *text, struct cpu_list *list, struct rpcdp_error *error)
{
	struct cpu_list parsed = {0};
	const char *next = text;
	unsigned long first, last;

	do {
		if (!take_range(&next, &first, &last) || (*next != ',' && *next != '\0'))
			return error_set(error, -EINVAL,
					 "\"%.64s\" is not a list of CPUs, such as 2,4-6", text);
		if (last - first >= CPU_LIST_MAX - parsed.count)
			return error_set(error, -EINVAL, "\"%.64s\" has more than %d CPUs", text,
					 CPU_LIST_MAX);
		while (first <= last)
			parsed.cpus[parsed.count++] = (uint16_t)first++;
	} while (*next++ == ',');
	*list = parsed;
	return 0;
}

int cpu_list_check(const struct cpu_list *list, struct rpcdp_error *error)
{
	cpu_set_t before, one;
	int result = 0;

	sched_getaffinity(0, sizeof(before), &before);
	for (unsigned int i = 0; i < list->count && result == 0; i++) {
		CPU_ZERO(&one);
		CPU_SET(list->cpus[i], &one);
		if (sched_setaffinity(0, sizeof(one), &one) < 0)
			result = error_set(error, -EINVAL,
					   "CPU %u does not exist, or is outside this process's "
					   "cpuset; `taskset -cp $$` lists those that it may use",
					   list->cpus[i]);
	}
	sched_setaffinity(0, sizeof(before), &before);
	return result;
}
