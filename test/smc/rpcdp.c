/* SPDX-License-Identifier: BSD-3-Clause */

/* sock.h on the library. SMC_TELEMETRY, if it is set, is the path for a telemetry socket. */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rpcdp/rpcdp.h>
#include <rpcdp/smc.h>

#include "sock.h"

#define PATIENCE_NS (PATIENCE_MS * RPCDP_NS_PER_MS)

static struct rpcdp *rpcdp;
static struct rpcdp_worker *worker;
static struct rpcdp_smc *listener;
static const char *address;
static struct rpcdp_error error;

static struct rpcdp_smc *smc(struct sock *sock)
{
	return (struct rpcdp_smc *)sock;
}

static int must(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
	return result;
}

static void log_line(enum rpcdp_log_level level, const char *line, void *context)
{
	(void)level;
	(void)context;
	warnx("%s", line);
}

void node_start(const char *url)
{
	struct rpcdp_config *config = rpcdp_config_create();
	const char *telemetry = getenv("SMC_TELEMETRY");

	address = url;
	rpcdp_config_set_log(config, RPCDP_LOG_INFO, log_line, NULL);
	rpcdp = rpcdp_create(config, &error);
	rpcdp_config_destroy(config);
	worker = rpcdp ? rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error) : NULL;
	if (!worker || (telemetry && rpcdp_telemetry_start(rpcdp, telemetry, &error) < 0))
		errx(1, "%s", error.message);
}

void node_idle(void)
{
	rpcdp_worker_wait(worker, 50 * RPCDP_NS_PER_MS);
}

void node_stop(void)
{
	rpcdp_destroy(rpcdp);
}

void node_listen(void)
{
	listener = rpcdp_smc_listen(worker, address, BACKLOG, NULL, &error);
	if (!listener)
		errx(1, "%s", error.message);
}

struct sock *sock_accept(void)
{
	struct rpcdp_smc *socket;

	must(rpcdp_smc_accept(listener, NULL, &socket, PATIENCE_NS), "accept");
	return (struct sock *)socket;
}

struct sock *sock_connect(void)
{
	struct rpcdp_smc *socket = rpcdp_smc_connect(worker, address, NULL, NULL, &error);

	if (!socket || rpcdp_smc_connected(socket, &error, PATIENCE_NS) < 0)
		errx(1, "%s", error.message);
	return (struct sock *)socket;
}

void sock_describe(struct sock *sock)
{
	struct rpcdp_smc_info info;

	must(rpcdp_smc_info(smc(sock), &info), "info");
	printf("{\"mode\": \"%s\", \"reason\": \"%s\", \"diagnosis\": %u}\n",
	       rpcdp_smc_mode_name(info.mode), info.fallback_reason ? info.fallback_reason : "",
	       info.peer_diagnosis);
}

int sock_send(struct sock *sock, const void *data, size_t length, int flags)
{
	return rpcdp_smc_send(smc(sock), data, length, flags, 0);
}

int sock_receive(struct sock *sock, void *buffer, size_t size, int flags)
{
	return rpcdp_smc_receive(smc(sock), buffer, size, flags, 0);
}

int sock_wait(struct sock *sock, int events)
{
	return must(rpcdp_smc_poll(smc(sock), events, PATIENCE_NS), "poll");
}

void sock_finish_writing(struct sock *sock)
{
	must(rpcdp_smc_shutdown(smc(sock), SHUT_WR), "shutdown");
}

void sock_close(struct sock *sock)
{
	rpcdp_smc_close(smc(sock));
}
