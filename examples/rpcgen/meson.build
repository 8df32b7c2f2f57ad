# SPDX-License-Identifier: BSD-3-Clause
plain_tcp = declare_dependency(sources: files('plain_tcp.c'), include_directories: '.')

rpcgen = find_program('rpcgen', required: false)
if not rpcgen.found()
    subdir_done()
endif

generated = {}
foreach name, flag : {'echo.h': '-h', 'echo_xdr.c': '-c', 'echo_clnt.c': '-l', 'echo_svc.c': '-m'}
    generated += {name: custom_target(
        input: 'echo.x',
        output: name,
        # The stubs include their header by the path that rpcgen is given.
        command: ['env', '-C', meson.current_source_dir(), rpcgen, flag, '@PLAINNAME@'],
        capture: true,
    )}
endforeach

# What rpcgen writes is not ours to warn about or to lint.
foreach side, stubs : {'client': 'echo_clnt.c', 'server': 'echo_svc.c'}
    executable('echo-' + side, side + '.c', generated['echo.h'],
        c_args: '-isystem' + meson.current_build_dir(),
        dependencies: [rpcdp, tirpc, plain_tcp],
        link_with: static_library('echo-' + side + '-stubs',
            generated['echo.h'], generated['echo_xdr.c'], generated[stubs],
            c_args: '-w',
            dependencies: tirpc,
        ),
    )
endforeach
