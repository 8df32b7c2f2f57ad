# SPDX-License-Identifier: BSD-3-Clause
app_common = declare_dependency(
    link_with: static_library('app-common', 'common/cli.c', 'common/launch.c',
        include_directories: public_includes,
    ),
    include_directories: include_directories('.'),
    dependencies: rpcdp,
)

# Relative, so that the commands find the library under any prefix, also once it is moved.
app_rpath = '$ORIGIN'
foreach level : get_option('bindir').split('/')
    app_rpath = app_rpath / '..'
endforeach
app_rpath = app_rpath / get_option('libdir')
