/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_RUNTIME_TELEMETRY_PATH_H
#define RPCDP_RUNTIME_TELEMETRY_PATH_H

/* A Unix socket in the file system that only this user can reach. */

#include <rpcdp/runtime.h>

/* A listening socket, or a negative errno. @path is NULL for the default; @bound gets the path. */
int telemetry_socket_open(const char *path, char bound[RPCDP_SOCKET_PATH_MAX],
			  struct rpcdp_error *error);

#endif
