# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'connect.c',
    'doorbell.c',
    'peer_heap.c',
    'receive.c',
    'ring.c',
    'shm_qp.c',
    'transmit.c',
)
