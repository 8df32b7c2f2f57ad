# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'body.c',
    'clc.c',
    'ddp.c',
    'llc.c',
    'mpa.c',
    'nfs.c',
    'nfs4_shapes.c',
    'oncrpc.c',
    'parts.c',
    'rds.c',
    'reassembly.c',
    'rpcrdma.c',
    'shape.c',
)
