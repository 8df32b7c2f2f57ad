# SPDX-License-Identifier: BSD-3-Clause
sources = []
subdir('shm')
subdir('iwarp')
