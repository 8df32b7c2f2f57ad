# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'gateway.c',
    'gateway_forward.c',
    'nfs_reply.c',
    'relay.c',
    'test_rds.c',
    'test_read.c',
    'test_service.c',
    'test_smc.c',
)
