# SPDX-License-Identifier: BSD-3-Clause
sources = files('registry.c')
subdir('shm')
subdir('iwarp')

card_libraries = []
driver_flags = []
ibverbs = dependency('libibverbs', version: '>= 1.14', required: get_option('verbs'))
rdmacm = dependency('librdmacm', required: get_option('verbs'))
has_verbs = ibverbs.found() and rdmacm.found()
if has_verbs
    subdir('verbs')
    card_libraries += [ibverbs, rdmacm]
    driver_flags += '-DRPCDP_HAS_VERBS'
endif
mlx5 = dependency('libmlx5', required: get_option('mlx5').require(has_verbs))
if mlx5.found()
    subdir('mlx5')
    card_libraries += mlx5
    driver_flags += '-DRPCDP_HAS_MLX5'
endif
