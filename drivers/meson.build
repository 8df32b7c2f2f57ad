# SPDX-License-Identifier: BSD-3-Clause
sources = files('registry.c')
subdir('shm')
subdir('iwarp')
