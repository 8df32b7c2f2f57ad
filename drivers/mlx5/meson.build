# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'completion_queue.c',
    'mlx5.c',
    'receive_queue.c',
    'send_queue.c',
)
