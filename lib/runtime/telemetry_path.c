/* SPDX-License-Identifier: BSD-3-Clause */
#include "runtime/telemetry_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/error.h"

#define SOCKET_NAME_ROOM sizeof("/2147483647.sock")

int rpcdp_telemetry_directory(char path[RPCDP_SOCKET_PATH_MAX], struct rpcdp_error *error)
{
	const char *base = secure_getenv("XDG_RUNTIME_DIR");
	int length = base != NULL && *base == '/'
			     ? snprintf(path, RPCDP_SOCKET_PATH_MAX, "%s/rpcdp", base)
			     : snprintf(path, RPCDP_SOCKET_PATH_MAX, "/tmp/rpcdp-%u", geteuid());

	if ((size_t)length + SOCKET_NAME_ROOM > RPCDP_SOCKET_PATH_MAX)
		return error_set(error, -EINVAL,
				 "XDG_RUNTIME_DIR is too long for a socket's path: name the "
				 "telemetry socket yourself");
	return 0;
}

static int default_path(char path[RPCDP_SOCKET_PATH_MAX], struct rpcdp_error *error)
{
	struct stat directory;

	if (rpcdp_telemetry_directory(path, error) < 0)
		return -EINVAL;
	if ((mkdir(path, S_IRWXU) < 0 && errno != EEXIST) || lstat(path, &directory) < 0)
		return error_set_system(error, -errno, "cannot make %s for telemetry", path);
	if (!S_ISDIR(directory.st_mode) || directory.st_uid != geteuid() ||
	    (directory.st_mode & (S_IWGRP | S_IWOTH)))
		return error_set(error, -EACCES,
				 "%s is not this user's own directory: name the telemetry socket "
				 "yourself",
				 path);
	snprintf(path + strlen(path), SOCKET_NAME_ROOM, "/%d.sock", getpid());
	return 0;
}

/* A socket that refuses connections was left by a dead process. Anything else is not ours. */
static void remove_if_stale(const struct sockaddr_un *name)
{
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat file;

	if (probe < 0)
		return;
	if (lstat(name->sun_path, &file) == 0 && S_ISSOCK(file.st_mode) &&
	    connect(probe, (const struct sockaddr *)name, sizeof(*name)) < 0 &&
	    errno == ECONNREFUSED)
		unlink(name->sun_path);
	close(probe);
}

int telemetry_socket_open(const char *path, char bound[RPCDP_SOCKET_PATH_MAX],
			  struct rpcdp_error *error)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int fd, code;

	if (path == NULL && (code = default_path(bound, error)) < 0)
		return code;
	if (path != NULL && (*path == '\0' || snprintf(bound, RPCDP_SOCKET_PATH_MAX, "%s", path) >=
						      RPCDP_SOCKET_PATH_MAX))
		return error_set(error, -EINVAL, "a socket's path has 1 to %d bytes",
				 RPCDP_SOCKET_PATH_MAX - 1);
	memcpy(name.sun_path, bound, strlen(bound));
	remove_if_stale(&name);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof(name)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	code = -errno;
	if (fd >= 0)
		close(fd);
	if (code == -EADDRINUSE)
		return error_set(error, code,
				 "cannot serve telemetry at %s: a file or a running instance is "
				 "there; choose another path",
				 bound);
	return error_set_system(error, code, "cannot serve telemetry at %s", bound);
}
