# SPDX-License-Identifier: BSD-3-Clause
sources += files(
    'test_read.c',
    'test_service.c',
)
