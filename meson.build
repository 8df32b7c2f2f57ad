# SPDX-License-Identifier: BSD-3-Clause
project('rpcdp', 'c',
    version: '0.1.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 1.0',
    default_options: ['c_std=c11', 'warning_level=2', 'optimization=2', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
    '-D_GNU_SOURCE',
    # <sys/queue.h> reads a list's head through an element's type.
    '-fno-strict-aliasing',
    '-DRPCDP_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments(
        '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-fno-plt',
        # The loops on the data path run once or twice, and vector code only lengthens them.
        '-fno-tree-vectorize',
    ),
    language: 'c',
)

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
isal = dependency('libisal')
jansson = dependency('jansson')
threads = dependency('threads')
tirpc = dependency('libtirpc', version: '>= 1.3', required: get_option('tirpc'),
    include_type: 'system',
)
maths = cc.find_library('m')

subdir('include')
subdir('drivers')
subdir('lib')
subdir('app')
subdir('examples')
subdir('devtools')
if get_option('tests').allowed()
    subdir('test')
endif
