# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'body.c',
    'ddp.c',
    'mpa.c',
    'oncrpc.c',
    'parts.c',
    'reassembly.c',
    'rpcrdma.c',
)
