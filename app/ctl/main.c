/* SPDX-License-Identifier: BSD-3-Clause */

/* rpcdp-ctl: sends one command to a telemetry socket, and prints the answer; or examines the host.
 */

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rpcdp/runtime.h>

#include "common/cli.h"
#include "ctl/doctor.h"

#define ANSWER_WAIT_S 5
#define ERROR_START "{\"error\":\""

static const struct cli_option options[] = {
	{"socket", "PATH", "the telemetry socket (that of your one running instance)"},
	{0},
};

static const struct cli_command command = {
	.name = "rpcdp-ctl",
	.synopsis = "[--socket PATH] COMMAND",
	.summary =
		"Asks a running instance for telemetry, and prints one line of JSON. The commands "
		"are\n/rpcdp/stats, /rpcdp/connections, /rpcdp/workers, /rpcdp/config, "
		"/rpcdp/rds\nand /rpcdp/smc; / "
		"lists them.\nThe command doctor needs no instance: it says which drivers can run "
		"on this "
		"host,\nand what to do for those that cannot.",
	.examples = "  rpcdp-ctl /rpcdp/stats\n"
		    "  rpcdp-ctl --socket /run/rpcdp.sock /rpcdp/connections\n"
		    "  rpcdp-ctl doctor",
	.options = options,
	.operand_name = "COMMAND",
};

/* A connected socket, or -1 with errno set. */
static int dial(const char *path)
{
	const struct timeval wait = {.tv_sec = ANSWER_WAIT_S};
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int fd, code;

	if (*path == '\0' || strlen(path) >= sizeof(name.sun_path))
		cli_exit(EXIT_BAD_USAGE, "a socket's path has 1 to %zu bytes",
			 sizeof(name.sun_path) - 1);
	memcpy(name.sun_path, path, strlen(path));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait));
	if (connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0)
		return fd;
	code = errno;
	close(fd);
	errno = code;
	return -1;
}

static bool is_ours(int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       peer.uid == geteuid();
}

static int dial_only_instance(void)
{
	char directory[RPCDP_SOCKET_PATH_MAX], pattern[RPCDP_SOCKET_PATH_MAX + 8];
	struct rpcdp_error error;
	static glob_t found;
	const char *first = NULL;
	int chosen = -1;

	if (rpcdp_telemetry_directory(directory, &error) < 0)
		exit(cli_report(&error));
	snprintf(pattern, sizeof(pattern), "%s/*.sock", directory);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = dial(found.gl_pathv[i]);

		if (fd < 0 || !is_ours(fd))
			continue;
		if (first != NULL)
			cli_exit(
				EXIT_BAD_USAGE,
				"several instances run; choose one with --socket, such as %s or %s",
				first, found.gl_pathv[i]);
		first = found.gl_pathv[i];
		chosen = fd;
	}
	if (chosen < 0)
		cli_exit(
			EXIT_RUN_FAILED,
			"no running instance has a socket in %s; start rpcdp-app, or give --socket",
			directory);
	return chosen;
}

static void ask(const struct cli *cli)
{
	const char *path = cli_text(cli, "socket", NULL);
	int fd = path != NULL ? dial(path) : dial_only_instance();
	static char *answer;
	size_t size = 0;
	ssize_t length;
	FILE *answers = fd >= 0 ? fdopen(fd, "r") : NULL;

	if (answers == NULL)
		cli_exit(EXIT_RUN_FAILED, "cannot reach %s: %s; is the instance running?",
			 path != NULL ? path : "the socket", strerror(errno));
	send(fd, cli->operand, strlen(cli->operand), MSG_NOSIGNAL);
	send(fd, "\n", 1, MSG_NOSIGNAL);
	length = getline(&answer, &size, answers);
	if (length <= 0 || answer[length - 1] != '\n')
		cli_exit(EXIT_RUN_FAILED, "no answer: the instance %s",
			 errno == EAGAIN ? "is stopped or overloaded"
					 : "is ending, or belongs to another user");
	fclose(answers);
	if (strncmp(answer, ERROR_START, strlen(ERROR_START)) == 0) {
		const char *message = answer + strlen(ERROR_START);

		cli_exit(EXIT_BAD_USAGE, "%.*s", (int)strcspn(message, "\""), message);
	}
	fputs(answer, stdout);
}

int main(int argc, char **argv)
{
	const struct cli *cli = cli_parse(&command, argc, argv);

	if (strcmp(cli->operand, "doctor") == 0)
		doctor_report();
	else
		ask(cli);
	return cli_finish(EXIT_DONE);
}
