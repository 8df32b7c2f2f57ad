/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream socket, used as a blocking TCP socket would be: one thread sends a line, and another
 * sends it back in capitals. With no arguments they share memory; try also  tcp://127.0.0.1:0.
 *
 *     cc stream.c $(pkg-config --cflags --libs rpcdp) -pthread
 */

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rpcdp/rpcdp.h>

#define PATIENCE (5 * RPCDP_NS_PER_S)

static void check(bool ok, const char *why)
{
	if (ok)
		return;
	fprintf(stderr, "stream: %s\n", why);
	exit(1);
}

static int checked(int result)
{
	check(result >= 0, strerror(-result));
	return result;
}

static void *run(void *worker)
{
	rpcdp_worker_run(worker);
	return NULL;
}

static void *serve(void *listener)
{
	struct rpcdp_smc *socket;
	char text[256];
	int length;

	checked(rpcdp_smc_accept(listener, NULL, &socket, PATIENCE));
	while ((length = checked(rpcdp_smc_receive(socket, text, sizeof(text), 0, PATIENCE))) > 0) {
		for (int i = 0; i < length; i++)
			text[i] = (char)toupper((unsigned char)text[i]);
		checked(rpcdp_smc_send(socket, text, (size_t)length, 0, PATIENCE));
	}
	rpcdp_smc_close(socket);
	return NULL;
}

static void talk(struct rpcdp_worker *worker, const char *url)
{
	static const char line[] = "hello, stream";
	struct rpcdp_error error;
	struct rpcdp_smc *socket = rpcdp_smc_connect(worker, url, NULL, NULL, &error);
	struct rpcdp_smc_info info;
	char answer[64];
	int length;

	check(socket != NULL && rpcdp_smc_connected(socket, &error, PATIENCE) == 0, error.message);
	checked(rpcdp_smc_send(socket, line, strlen(line), 0, PATIENCE));
	checked(rpcdp_smc_shutdown(socket, SHUT_WR));
	length = checked(rpcdp_smc_receive(socket, answer, sizeof(answer), MSG_WAITALL, PATIENCE));
	/* Falling back is silent, so ask if it matters. */
	checked(rpcdp_smc_info(socket, &info));
	printf("on %s: %.*s\n", rpcdp_smc_mode_name(info.mode), length, answer);
	rpcdp_smc_close(socket);
}

int main(int argc, char **argv)
{
	struct rpcdp_error error;
	struct rpcdp *rpcdp = rpcdp_create(NULL, &error);
	struct rpcdp_worker *worker;
	struct rpcdp_smc *listener;
	struct rpcdp_smc_info info;
	pthread_t poller, server;

	check(rpcdp != NULL, error.message);
	worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error);
	check(worker != NULL, error.message);
	listener = rpcdp_smc_listen(worker, argc > 1 ? argv[1] : "smc+shm://127.0.0.1:0", 16, NULL,
				    &error);
	check(listener != NULL, error.message);
	checked(rpcdp_smc_info(listener, &info));

	/* With a thread of its own, the worker answers peers while the others block or compute. */
	rpcdp_worker_disown(worker);
	check(pthread_create(&poller, NULL, run, worker) == 0, "cannot start a thread");
	check(pthread_create(&server, NULL, serve, listener) == 0, "cannot start a thread");
	talk(worker, info.url);

	pthread_join(server, NULL);
	rpcdp_worker_stop(worker);
	pthread_join(poller, NULL);
	rpcdp_destroy(rpcdp);
	return 0;
}
