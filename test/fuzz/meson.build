# SPDX-License-Identifier: BSD-3-Clause
fuzz_targets = [
    'config', 'link', 'mpa', 'nfs', 'nfs_load', 'oncrpc', 'rds', 'rds_node', 'rpcrdma', 'smc',
    'text',
]
fuzzed_app_sources = {'nfs_load': files('../../app/gen/nfs3.c')}

# Without libFuzzer they are only compiled, which keeps them in step with the code.
foreach name : fuzz_targets
    build_target('fuzz-' + name, name + '.c', fuzzed_app_sources.get(name, []),
        target_type: get_option('fuzz') ? 'executable' : 'static_library',
        include_directories: [test_includes, include_directories('../../app')],
        dependencies: rpcdp_internals,
        link_args: '-fsanitize=fuzzer',
    )
endforeach
