# SPDX-License-Identifier: BSD-3-Clause
public_includes = include_directories('.')
install_subdir('rpcdp',
    install_dir: get_option('includedir'),
    exclude_files: tirpc.found() ? [] : ['tirpc.h'],
)
