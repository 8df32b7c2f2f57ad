/* SPDX-License-Identifier: BSD-3-Clause */

/* nfs-memory: an NFS version 3 server for tests and benchmarks, with /export in memory. */

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "programs.h"

#define URLS_MAX 16

static const char usage[] =
	"usage: nfs-memory [OPTION]... URL...\n"
	"  --corrupt            get a byte wrong in READ's data and in GETATTR's size\n"
	"  --halve              move only half the bytes of each READ and WRITE\n"
	"  --terse              leave out optional handles and attributes\n"
	"  --fail PROC:STATUS   answer that NFS procedure with that status; both are numbers\n"
	"  --hang-up PROC       run that procedure, and then close its connection\n"
	"  --mount-port PORT    what its portmapper says of MOUNT (0, not registered)\n";

static struct rpcdp_worker *worker;
static struct quirks quirks;
static uint16_t mount_port;

static void stop(int signal_number)
{
	(void)signal_number;
	rpcdp_worker_stop(worker);
}

static bool take_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"corrupt", no_argument, NULL, 'c'},
		{"halve", no_argument, NULL, 'h'},
		{"terse", no_argument, NULL, 't'},
		{"fail", required_argument, NULL, 'f'},
		{"hang-up", required_argument, NULL, 'u'},
		{"mount-port", required_argument, NULL, 'm'},
		{0},
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		char *rest = "";
		uint32_t number = optarg != NULL ? (uint32_t)strtoul(optarg, &rest, 10) : 0;

		quirks.corrupt |= option == 'c';
		quirks.halve |= option == 'h';
		quirks.terse |= option == 't';
		if (option == 'u')
			quirks.hang_up_procedure = number;
		if (option == 'm')
			mount_port = (uint16_t)number;
		if (option == 'f') {
			if (*rest != ':')
				return false;
			quirks.failing_procedure = number;
			quirks.failing_status = (uint32_t)strtoul(rest + 1, &rest, 10);
		}
		if (option == '?' || *rest != '\0')
			return false;
	}
	return optind < argc && argc - optind <= URLS_MAX;
}

static bool serve(struct rpcdp *rpcdp, char **urls, int count, struct rpcdp_error *error)
{
	static struct rpcdp_program programs[3];
	const struct rpcdp_service service = {
		.programs = programs, .program_count = COUNT_OF(programs), .context = &quirks};
	const struct sigaction action = {.sa_handler = stop};
	struct rpcdp_listener *listeners[URLS_MAX];

	programs[0] = nfs_program();
	programs[1] = mount_program();
	programs[2] = portmap_program(mount_port);
	worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, error);
	if (worker == NULL)
		return false;
	for (int i = 0; i < count; i++) {
		listeners[i] = rpcdp_listen(rpcdp, urls[i], &service, error);
		if (listeners[i] == NULL)
			return false;
	}
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	printf("ready");
	for (int i = 0; i < count; i++)
		printf(" %s", rpcdp_listener_url(listeners[i]));
	printf("\n");
	rpcdp_worker_run(worker);
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	return true;
}

int main(int argc, char **argv)
{
	struct rpcdp_error error;
	struct rpcdp *rpcdp;
	bool served = false;

	if (!take_options(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGPIPE, SIG_IGN);
	rpcdp = rpcdp_create(NULL, &error);
	if (rpcdp != NULL) {
		served = serve(rpcdp, argv + optind, argc - optind, &error);
		rpcdp_destroy(rpcdp);
	}
	if (!served)
		fprintf(stderr, "nfs-memory: %s\n", error.message);
	return !served;
}
