# SPDX-License-Identifier: BSD-3-Clause
subdir('core')
subdir('msg')
subdir('transport/rpc')
subdir('transport/rds')
subdir('transport/smc')
subdir('transport/smc/bpf')
sources += files('cong/flow.c', 'transport/protocols.c')
if tirpc.found()
    subdir('tirpc')
endif
subdir('runtime')
subdir('service')

internal_includes = [public_includes, include_directories('.', '../drivers')]
libraries = [dpdk, isal, jansson, threads, maths, tirpc, card_libraries]

# Tests link this archive, to reach what the shared library hides.
internals = static_library('rpcdp-internals', sources,
    include_directories: internal_includes,
    dependencies: libraries,
    c_args: [driver_flags, cc.get_supported_arguments('-fno-semantic-interposition')],
    gnu_symbol_visibility: 'hidden',
    pic: true,
)
rpcdp_internals = declare_dependency(
    link_with: internals,
    include_directories: internal_includes,
    dependencies: libraries,
)

version_script = meson.current_source_dir() / 'rpcdp.map'
librpcdp = shared_library('rpcdp',
    link_whole: internals,
    dependencies: libraries,
    link_args: ['-Wl,--version-script=' + version_script, '-Wl,-Bsymbolic-functions'],
    link_depends: version_script,
    version: meson.project_version(),
    install: true,
)
rpcdp = declare_dependency(link_with: librpcdp, include_directories: public_includes)

import('pkgconfig').generate(
    name: 'rpcdp',
    description: 'Poll-mode data plane for RPC-over-RDMA, RDS and SMC',
    libraries: ['-L${libdir}', '-lrpcdp'],
    requires: tirpc.found() ? ['libtirpc'] : [],
)
