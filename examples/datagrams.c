/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two RDS nodes in one program: one thread sends, and another echoes. With no arguments they meet
 * on shared memory; try also  rds+tcp://127.0.0.1:4000.
 *
 *     cc datagrams.c $(pkg-config --cflags --libs rpcdp) -pthread
 */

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
	fprintf(stderr, "datagrams: %s\n", why);
	exit(1);
}

/*
 * What cannot be sent yet stays in the socket's queue, until `writable` resumes it. So one client
 * that stops reading holds up the rest: with many, keep the answers for each apart.
 */
static unsigned int echo(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			 unsigned int count, void *context)
{
	int sent = rpcdp_rds_send_burst(socket, messages, count, 0);

	(void)context;
	return sent > 0 ? (unsigned int)sent : 0;
}

static void writable(struct rpcdp_rds *socket, void *context)
{
	(void)context;
	rpcdp_rds_resume(socket);
}

/* The library would keep a dead client's answers for ever. */
static void unreachable(struct rpcdp_rds *socket, const struct rpcdp_rds_address *peer,
			const struct rpcdp_error *cause, void *context)
{
	(void)cause;
	(void)context;
	rpcdp_rds_cancel(socket, peer);
}

static void *run(void *worker)
{
	rpcdp_worker_run(worker);
	return NULL;
}

/* This thread owns the client's worker, so each call that waits polls it. */
static void talk(struct rpcdp_rds *client)
{
	static const char *const words[] = {"once", "and", "in order"};
	char answer[64], from[RPCDP_RDS_URL_MAX];
	struct rpcdp_rds_message about;
	int result;

	for (size_t i = 0; i < 3; i++) {
		result = rpcdp_rds_send(client, NULL, words[i], strlen(words[i]), PATIENCE);
		check(result == 0, strerror(-result));
	}
	for (size_t i = 0; i < 3; i++) {
		result = rpcdp_rds_receive(client, answer, sizeof(answer), &about, PATIENCE);
		check(result >= 0, strerror(-result));
		printf("%s says: %.*s\n", rpcdp_rds_address_format(client, &about.address, from),
		       result, answer);
	}
}

int main(int argc, char **argv)
{
	const char *url = argc > 1 ? argv[1] : "rds+shm://example:4000";
	const struct rpcdp_rds_events events = {
		.receive = echo, .writable = writable, .unreachable = unreachable};
	struct rpcdp_worker *server_worker, *client_worker;
	struct rpcdp_error error;
	struct rpcdp_rds *client;
	struct rpcdp *rpcdp = rpcdp_create(NULL, &error);
	pthread_t thread;

	check(rpcdp != NULL, error.message);
	server_worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error);
	client_worker = rpcdp_worker_create(rpcdp, RPCDP_WORKER_IO, &error);
	check(server_worker != NULL && client_worker != NULL, error.message);

	check(rpcdp_rds_bind(server_worker, url, &events, &error) != NULL, error.message);
	rpcdp_worker_disown(server_worker);
	check(pthread_create(&thread, NULL, run, server_worker) == 0, "cannot start a thread");

	client = rpcdp_rds_connect(client_worker, url, NULL, &error);
	check(client != NULL, error.message);
	check(rpcdp_rds_remote(client)->port != 0, "the address needs a port, such as :4000");
	talk(client);
	rpcdp_rds_close(client);

	rpcdp_worker_stop(server_worker);
	pthread_join(thread, NULL);
	rpcdp_destroy(rpcdp);
	return 0;
}
