/* SPDX-License-Identifier: BSD-3-Clause */

/* The telemetry socket on the control loop: a command on each line, and a line of JSON back. */

#include <ctype.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "runtime/telemetry_path.h"
#include "runtime/telemetry_report.h"

#define REQUEST_MAX (64 * KIB)
/* A new client beyond these pushes the oldest out. */
#define CLIENTS_MAX 64
#define RETRY_ACCEPT_NS (100 * RPCDP_NS_PER_MS)

struct client {
	struct telemetry *telemetry;
	struct watch watch;
	TAILQ_ENTRY(client) in_telemetry;
	char *answer;
	size_t answer_length, answer_sent;
	bool leaves_after_answer;
	size_t received;
	char request[REQUEST_MAX + 1];
};

struct telemetry {
	struct rpcdp *rpcdp;
	struct watch watch;
	struct timer retry;
	struct job on_destroy;
	TAILQ_HEAD(, client) clients;
	unsigned int client_count;
	char path[RPCDP_SOCKET_PATH_MAX];
};

struct start {
	struct rpcdp *rpcdp;
	const char *path;
	struct rpcdp_error *error;
	int result;
};

static void drop_client(struct client *client)
{
	struct telemetry *telemetry = client->telemetry;

	loop_unwatch(&telemetry->rpcdp->control.loop, &client->watch);
	close(client->watch.fd);
	TAILQ_REMOVE(&telemetry->clients, client, in_telemetry);
	telemetry->client_count--;
	free(client->answer);
	free(client);
}

/* Each of these steps is false when the client is to go. */

static bool set_answer(struct client *client, char *line)
{
	if (line == NULL)
		return false;
	client->answer = line;
	client->answer_sent = 0;
	client->answer_length = strlen(line) + 1;
	line[client->answer_length - 1] = '\n';
	return true;
}

static bool answer_line(struct client *client, size_t length)
{
	size_t taken = RTE_MIN(length + 1, client->received);
	char *line;

	while (length > 0 && isspace((unsigned char)client->request[length - 1]))
		length--;
	client->request[length] = '\0';
	line = telemetry_answer(client->telemetry->rpcdp,
				client->request + strspn(client->request, " \t"));
	client->received -= taken;
	memmove(client->request, client->request + taken, client->received);
	return set_answer(client, line);
}

static bool send_answer(struct client *client)
{
	ssize_t sent = send(client->watch.fd, client->answer + client->answer_sent,
			    client->answer_length - client->answer_sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN;
	client->answer_sent += (size_t)sent;
	if (client->answer_sent < client->answer_length)
		return true;
	free(client->answer);
	client->answer = NULL;
	return !client->leaves_after_answer;
}

static bool receive_request(struct client *client)
{
	ssize_t got;

	if (client->received == sizeof(client->request)) {
		client->leaves_after_answer = true;
		return set_answer(client, strdup("{\"error\":\"a request has at most 64 KiB\"}"));
	}
	got = recv(client->watch.fd, client->request + client->received,
		   sizeof(client->request) - client->received, 0);
	if (got < 0)
		return errno == EAGAIN;
	client->received += (size_t)got;
	/* The last command needs no newline. */
	return got > 0 || (client->received > 0 && answer_line(client, client->received));
}

/* One step for each event, so that a busy client does not hold up the loop. */
static void serve_client(struct watch *watch, uint32_t events __rte_unused)
{
	struct client *client = OWNER_OF(watch, struct client, watch);
	const char *newline = memchr(client->request, '\n', client->received);
	bool stays, has_work;

	if (client->answer != NULL)
		stays = send_answer(client);
	else if (newline != NULL)
		stays = answer_line(client, (size_t)(newline - client->request));
	else
		stays = receive_request(client);
	has_work = client->answer != NULL || client->received == sizeof(client->request) ||
		   memchr(client->request, '\n', client->received) != NULL;
	if (!stays || loop_watch(&client->telemetry->rpcdp->control.loop, watch,
				 has_work ? EPOLLOUT : EPOLLIN) < 0)
		drop_client(client);
}

static bool is_welcome(const struct rpcdp *rpcdp, int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0 || rpcdp->settings.any_user);
}

static void accept_client(struct watch *watch, uint32_t events __rte_unused)
{
	struct telemetry *telemetry = OWNER_OF(watch, struct telemetry, watch);
	struct loop *loop = &telemetry->rpcdp->control.loop;
	int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct client *client;

	if (fd < 0) {
		loop_unwatch(loop, watch);
		timer_start(&loop->timers, &telemetry->retry, loop->now + RETRY_ACCEPT_NS);
		return;
	}
	client = is_welcome(telemetry->rpcdp, fd) ? calloc(1, sizeof(*client)) : NULL;
	if (client == NULL) {
		close(fd);
		return;
	}
	if (telemetry->client_count == CLIENTS_MAX)
		drop_client(TAILQ_FIRST(&telemetry->clients));
	client->telemetry = telemetry;
	client->watch = (struct watch){serve_client, fd};
	TAILQ_INSERT_TAIL(&telemetry->clients, client, in_telemetry);
	telemetry->client_count++;
	serve_client(&client->watch, EPOLLIN);
}

static void accept_again(struct timer *timer)
{
	struct telemetry *telemetry = OWNER_OF(timer, struct telemetry, retry);
	struct loop *loop = &telemetry->rpcdp->control.loop;

	if (loop_watch(loop, &telemetry->watch, EPOLLIN) < 0)
		timer_start(&loop->timers, timer, loop->now + RETRY_ACCEPT_NS);
}

static void stop(struct job *job)
{
	struct telemetry *telemetry = OWNER_OF(job, struct telemetry, on_destroy);
	struct loop *loop = &telemetry->rpcdp->control.loop;

	for (struct client *client = TAILQ_FIRST(&telemetry->clients), *next; client != NULL;
	     client = next) {
		next = TAILQ_NEXT(client, in_telemetry);
		drop_client(client);
	}
	timer_stop(&loop->timers, &telemetry->retry);
	loop_unwatch(loop, &telemetry->watch);
	unlink(telemetry->path);
	close(telemetry->watch.fd);
	free(telemetry);
}

static int open_telemetry(struct rpcdp *rpcdp, const char *path, struct rpcdp_error *error)
{
	struct telemetry *telemetry;
	int fd;

	if (rpcdp->on_destroy != NULL)
		return error_set(error, -EALREADY, "telemetry is being served already");
	telemetry = calloc(1, sizeof(*telemetry));
	if (telemetry == NULL)
		return error_set_system(error, -ENOMEM, "cannot serve telemetry");
	fd = telemetry_socket_open(path, telemetry->path, error);
	if (fd < 0) {
		free(telemetry);
		return fd;
	}
	chmod(telemetry->path, rpcdp->settings.any_user ? DEFFILEMODE : S_IRUSR | S_IWUSR);
	telemetry->rpcdp = rpcdp;
	telemetry->watch = (struct watch){accept_client, fd};
	telemetry->retry.fire = accept_again;
	telemetry->on_destroy.run = stop;
	TAILQ_INIT(&telemetry->clients);
	rpcdp->on_destroy = &telemetry->on_destroy;
	accept_again(&telemetry->retry);
	return 0;
}

static void start_on_control(void *argument)
{
	struct start *start = argument;

	start->result = open_telemetry(start->rpcdp, start->path, start->error);
}

int rpcdp_telemetry_start(struct rpcdp *rpcdp, const char *path, struct rpcdp_error *error)
{
	struct start start = {rpcdp, path, error, 0};

	context_call_control(rpcdp, start_on_control, &start);
	return start.result;
}
