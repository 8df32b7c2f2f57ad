/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/errand.h"

#include <errno.h>
#include <stdio.h>

/* A --timeout that is meant to cut the load's operations short must not leave a file behind. */
#define LEAST_TIMEOUT_NS (10 * RPCDP_NS_PER_S)

/* The runtime has checked each of them, so a key that fails here is one of the plan's own. */
static void apply_settings(struct rpcdp_config *config, const struct cli *cli)
{
	unsigned int position = 0;
	const char *assignment;

	while ((assignment = cli_next(cli, "set", &position)) != NULL) {
		int length = (int)strcspn(assignment, "=");
		char key[64];

		snprintf(key, sizeof(key), "%.*s", length, assignment);
		rpcdp_config_set(config, key, assignment + length + 1, NULL);
	}
	rpcdp_config_set(config, "reconnect", "off", NULL);
}

int errand_open(struct errand *errand, const struct workload *work, const char *url,
		struct rpcdp_error *error)
{
	struct rpcdp_config *config = rpcdp_config_create();
	struct rpcdp_worker *worker = NULL;

	*errand = (struct errand){.work = work};
	*error = (struct rpcdp_error){-ENOMEM, "out of memory"};
	if (config == NULL)
		return error->code;
	apply_settings(config, work->cli);
	errand->rpcdp = rpcdp_create(config, error);
	rpcdp_config_destroy(config);
	if (errand->rpcdp == NULL)
		return error->code;
	worker = rpcdp_worker_create(errand->rpcdp, RPCDP_WORKER_IO, error);
	if (worker != NULL &&
	    rpcdp_connect_wait(worker, url, NULL, NULL, &errand->conn, error) == 0)
		return 0;
	rpcdp_destroy(errand->rpcdp);
	return error->code;
}

enum rpcdp_status errand_call(struct errand *errand, struct rpcdp_call call)
{
	uint64_t timeout = errand->work->timeout;

	call.timeout_ns = timeout > LEAST_TIMEOUT_NS ? timeout : LEAST_TIMEOUT_NS;
	rpcdp_result_release(&errand->result);
	return rpcdp_call_wait(errand->conn, &call, &errand->result);
}

void errand_close(struct errand *errand)
{
	rpcdp_result_release(&errand->result);
	rpcdp_destroy(errand->rpcdp);
}
