# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'client.c',
    'client_call.c',
    'engine.c',
    'mapping.c',
    'server.c',
    'socket_address.c',
)
