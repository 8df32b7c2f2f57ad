# SPDX-License-Identifier: BSD-3-Clause
cunit = dependency('cunit', required: get_option('tests'))
if not cunit.found()
    subdir_done()
endif
test_includes = include_directories('.')

subdir('unit')
subdir('fuzz')
