/* SPDX-License-Identifier: BSD-3-Clause */
#include "runtime/plan.h"

#include <rpcdp/text.h>

#include "core/error.h"
#include "runtime/eal.h"

void plan_init(struct rpcdp_plan *plan)
{
	*plan = (struct rpcdp_plan){.telemetry = "off"};
	settings_init(&plan->config.settings);
}

struct rpcdp_plan *rpcdp_plan_create(void)
{
	struct rpcdp_plan *plan = malloc(sizeof(*plan));

	if (plan != NULL)
		plan_init(plan);
	return plan;
}

void plan_listeners_free(struct plan_listeners *listeners)
{
	for (unsigned int i = 0; i < listeners->count; i++) {
		const struct rpcdp_plan_listener *listener = &listeners->items[i];

		for (unsigned int j = 0; listener->allow != NULL && listener->allow[j] != NULL; j++)
			free((char *)listener->allow[j]);
		free((void *)listener->allow);
		free((char *)listener->backend);
		free((char *)listener->url);
	}
	free(listeners->items);
}

void rpcdp_plan_destroy(struct rpcdp_plan *plan)
{
	if (plan == NULL)
		return;
	for (int i = 0; i < plan->eal_count; i++)
		free(plan->eal_arguments[i]);
	free(plan->eal_arguments);
	plan_listeners_free(&plan->listeners);
	free(plan);
}

unsigned int plan_keys(const char *keys[PLAN_KEYS_MAX + 1])
{
	static const char *const own[PLAN_OWN_KEYS] = {"cpus", "service_cpus", "control_cpu",
						       "telemetry"};

	memcpy(keys, own, sizeof(own));
	return PLAN_OWN_KEYS + settings_keys(NULL, keys + PLAN_OWN_KEYS);
}

static int set_cpus(struct cpu_list *list, unsigned int most, const char *key, const char *value,
		    struct rpcdp_error *error)
{
	struct rpcdp_error cause;
	struct cpu_list parsed;

	if (cpu_list_parse(value, &parsed, &cause) < 0)
		return error_set(error, -EINVAL, "%s: %s", key, cause.message);
	if (parsed.count > most)
		return error_set(error, -EINVAL, "%s: name one CPU, not \"%.64s\"", key, value);
	*list = parsed;
	return 0;
}

static int set_telemetry(struct rpcdp_plan *plan, const char *value, struct rpcdp_error *error)
{
	size_t length = strlen(value);

	if (length == 0 || length >= sizeof(plan->telemetry))
		return error_set(error, -EINVAL,
				 "telemetry: give off, auto, or a path of at most %zu bytes",
				 sizeof(plan->telemetry) - 1);
	memcpy(plan->telemetry, value, length + 1);
	return 0;
}

int rpcdp_plan_set(struct rpcdp_plan *plan, const char *key, const char *value,
		   struct rpcdp_error *error)
{
	const char *keys[PLAN_KEYS_MAX + 1], *nearest;

	plan_keys(keys);
	nearest = rpcdp_nearest_name(key, keys);
	if (strcmp(key, nearest) != 0)
		return error_set(error, -EINVAL, "unknown key \"%.64s\"; did you mean \"%s\"?", key,
				 nearest);
	if (strcmp(key, "cpus") == 0)
		return set_cpus(&plan->cpus, CPU_LIST_MAX, key, value, error);
	if (strcmp(key, "service_cpus") == 0)
		return set_cpus(&plan->service_cpus, CPU_LIST_MAX, key, value, error);
	if (strcmp(key, "control_cpu") == 0)
		return set_cpus(&plan->control_cpu, 1, key, value, error);
	if (strcmp(key, "telemetry") == 0)
		return set_telemetry(plan, value, error);
	return rpcdp_config_set(&plan->config, key, value, error);
}

int rpcdp_plan_add_eal_arguments(struct rpcdp_plan *plan, int count, char *const *arguments)
{
	char **all = reallocarray(plan->eal_arguments, (size_t)plan->eal_count + (size_t)count + 1,
				  sizeof(*all));

	if (all == NULL)
		return -ENOMEM;
	plan->eal_arguments = all;
	for (int i = 0; i < count; i++) {
		all[plan->eal_count + i] = strdup(arguments[i]);
		if (all[plan->eal_count + i] == NULL) {
			while (i-- > 0)
				free(all[plan->eal_count + i]);
			return -ENOMEM;
		}
	}
	plan->eal_count += count;
	return 0;
}

void rpcdp_plan_set_log(struct rpcdp_plan *plan, enum rpcdp_log_level level, rpcdp_log_fn *log,
			void *context)
{
	rpcdp_config_set_log(&plan->config, level, log, context);
}

const struct rpcdp_plan_listener *rpcdp_plan_listener(const struct rpcdp_plan *plan,
						      unsigned int index)
{
	return index < plan->listeners.count ? &plan->listeners.items[index] : NULL;
}

unsigned int rpcdp_plan_worker_count(const struct rpcdp_plan *plan, enum rpcdp_worker_role role)
{
	return role == RPCDP_WORKER_SERVICE ? plan->service_cpus.count
					    : RTE_MAX(plan->cpus.count, 1U);
}

int rpcdp_plan_check(const struct rpcdp_plan *plan, struct rpcdp_error *error)
{
	const struct cpu_list *lists[] = {&plan->cpus, &plan->service_cpus, &plan->control_cpu};

	if (rpcdp_plan_worker_count(plan, RPCDP_WORKER_IO) + plan->service_cpus.count >
	    CPU_LIST_MAX)
		return error_set(error, -EINVAL, "cpus and service_cpus name more than %d workers",
				 CPU_LIST_MAX);
	for (size_t i = 0; i < RTE_DIM(lists); i++) {
		if (lists[i]->count > 0 && eal_names_lcores(plan))
			return error_set(error, -EINVAL,
					 "the CPUs are named twice: keep either EAL's -l, -c or "
					 "--lcores, or else cpus, service_cpus and control_cpu");
		if (cpu_list_check(lists[i], error) < 0)
			return -EINVAL;
	}
	return eal_check_lcores(plan, error);
}
