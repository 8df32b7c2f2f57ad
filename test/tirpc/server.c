/* SPDX-License-Identifier: BSD-3-Clause */

/* Serves probe.h at each address given, until the procedure EXIT. */

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

#include <rpc/svc_auth.h>

#define TRANSPORTS_MAX 4

static u_int notes;

static enum auth_stat check_expiring(struct svc_req *request, struct rpc_msg *call)
{
	const struct opaque_auth *credential = &request->rq_cred;

	_svcauth_none(request, call);
	return credential->oa_length > 0 && credential->oa_base[0] == FRESH ? AUTH_OK
									    : AUTH_REJECTEDCRED;
}

static void describe(const struct svc_req *request, SVCXPRT *transport)
{
	const struct sockaddr_in *caller = svc_getrpccaller(transport)->buf;
	const struct authunix_parms *sys = request->rq_clntcred;
	char text[512];
	int length = sprintf(text, "version %u from %s", request->rq_vers,
			     caller->sin_family == AF_INET ? inet_ntoa(caller->sin_addr) : "here");

	if (request->rq_cred.oa_flavor == AUTH_SYS)
		length += sprintf(text + length, " as %u:%u on %s, with %u groups", sys->aup_uid,
				  sys->aup_gid, sys->aup_machname, sys->aup_len);
	svc_sendreply(transport, XDR_MESSAGE,
		      &(struct message){ntohs(caller->sin_port), (u_int)length + 1, text});
}

static void reply(SVCXPRT *transport, struct message results)
{
	if (!svc_sendreply(transport, XDR_MESSAGE, &results))
		svcerr_systemerr(transport);
}

static void fill(SVCXPRT *transport, u_int length)
{
	char *bytes = calloc(1, length);

	reply(transport, (struct message){0, length, bytes});
	free(bytes);
}

static void run(struct svc_req *request, SVCXPRT *transport, struct message arguments)
{
	switch (request->rq_proc) {
	case SLOW_ECHO:
		usleep(arguments.number * 1000);
		/* fall through */
	case ECHO:
		reply(transport, arguments);
		break;
	case FILL:
		fill(transport, arguments.number);
		break;
	case NOTE:
		notes += arguments.number == notes;
		break;
	case TAKE_COUNT:
		reply(transport, (struct message){.number = notes});
		notes = 0;
		break;
	case DESCRIBE:
		describe(request, transport);
		break;
	case FAIL:
		svcerr_systemerr(transport);
		break;
	case WANT_STRONGER_AUTH:
		svcerr_weakauth(transport);
		break;
	case DIE:
		raise(SIGKILL);
		break;
	case EXIT:
		reply(transport, arguments);
		svc_exit();
		break;
	default:
		svcerr_noproc(transport);
	}
}

static void dispatch(struct svc_req *request, SVCXPRT *transport)
{
	struct message arguments = {0};

	if (svc_getargs(transport, XDR_MESSAGE, &arguments))
		run(request, transport, arguments);
	else
		svcerr_decode(transport);
	svc_freeargs(transport, XDR_MESSAGE, &arguments);
}

/* As a daemon does, but the parent stays to pass the exit status on. */
static void continue_in_child(void)
{
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		alarm(60);
		return;
	}
	waitpid(child, &status, 0);
	_exit(status != 0);
}

int main(int argc, char **argv)
{
	SVCXPRT *transports[TRANSPORTS_MAX];
	struct rpcdp_error error;
	int count = 0;

	signal(SIGPIPE, SIG_IGN);
	svc_auth_reg(FLAVOR_EXPIRING, check_expiring);
	for (; count < argc - 1 && count < TRANSPORTS_MAX; count++) {
		const char *url = argv[count + 1];
		SVCXPRT *transport = is_plain_tcp(url) ? plain_tcp_svc_create(url, &error)
						       : rpcdp_svc_create(url, &error);

		if (transport == NULL) {
			fprintf(stderr, "%s\n", error.message);
			return 1;
		}
		svc_register(transport, PROBE_PROGRAM, PROBE_VERSION_LOW, dispatch, 0);
		svc_register(transport, PROBE_PROGRAM, PROBE_VERSION_HIGH, dispatch, 0);
		announce(url, transport);
		transports[count] = transport;
	}
	if (getenv("PROBE_FORK") != NULL)
		continue_in_child();
	svc_run();
	while (count > 0) {
		count--;
		svc_destroy(transports[count]);
	}
	return 0;
}
