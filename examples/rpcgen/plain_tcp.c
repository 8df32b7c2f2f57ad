/* SPDX-License-Identifier: BSD-3-Clause */
#include "plain_tcp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCHEME "tcp://"

bool is_plain_tcp(const char *url)
{
	return strncmp(url, SCHEME, strlen(SCHEME)) == 0;
}

static bool parse(const char *url, struct sockaddr_in *address)
{
	char host[INET_ADDRSTRLEN], port[sizeof("65535")];

	errno = EINVAL;
	if (sscanf(url, SCHEME "%15[0-9.]:%5[0-9]", host, port) != 2)
		return false;
	*address = (struct sockaddr_in){.sin_family = AF_INET,
					.sin_port = htons((uint16_t)strtoul(port, NULL, 10))};
	return inet_pton(AF_INET, host, &address->sin_addr) == 1;
}

static void explain(const char *url, struct rpcdp_error *error)
{
	error->code = -errno;
	snprintf(error->message, sizeof(error->message), "%s: %s", url, strerror(errno));
}

CLIENT *plain_tcp_clnt_create(const char *url, rpcprog_t program, rpcvers_t version,
			      struct rpcdp_error *error)
{
	struct sockaddr_in address;
	CLIENT *client = NULL;
	int fd = RPC_ANYSOCK;

	if (parse(url, &address))
		client = clnttcp_create(&address, program, version, &fd, 0, 0);
	if (client == NULL)
		explain(url, error);
	return client;
}

SVCXPRT *plain_tcp_svc_create(const char *url, struct rpcdp_error *error)
{
	struct sockaddr_in address;
	SVCXPRT *transport = NULL;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd >= 0 && parse(url, &address) &&
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		transport = svctcp_create(fd, 0, 0);
	if (transport != NULL)
		return transport;
	explain(url, error);
	if (fd >= 0)
		close(fd);
	return NULL;
}

void announce(const char *url, const SVCXPRT *transport)
{
	const struct sockaddr_in *bound = transport->xp_ltaddr.buf;

	if (is_plain_tcp(url))
		printf("ready " SCHEME "%s:%u\n", inet_ntoa(bound->sin_addr),
		       ntohs(bound->sin_port));
	else
		printf("ready %s\n", rpcdp_svc_url(transport));
	fflush(stdout);
}
