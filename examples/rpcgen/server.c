/* SPDX-License-Identifier: BSD-3-Clause */

/* Serves echo.x until it is killed. Usage: echo-server [URL] */

#include <stdio.h>

#include "echo.h"
#include "plain_tcp.h"

echo_bytes *echo_1_svc(echo_bytes *bytes, struct svc_req *request)
{
	(void)request;
	return bytes;
}

int main(int argc, char **argv)
{
	const char *url = argc > 1 ? argv[1] : "rpc+shm://echo";
	struct rpcdp_error error;
	SVCXPRT *transport = is_plain_tcp(url) ? plain_tcp_svc_create(url, &error)
					       : rpcdp_svc_create(url, &error);

	if (transport == NULL) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	/* The protocol 0 leaves rpcbind out. */
	if (svc_register(transport, ECHO_PROGRAM, ECHO_VERSION, echo_program_1, 0)) {
		announce(url, transport);
		svc_run();
	}
	fprintf(stderr, "cannot serve the program\n");
	svc_destroy(transport);
	return 1;
}
