# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'connect.c',
    'iwarp_qp.c',
    'receive.c',
    'transmit.c',
)
