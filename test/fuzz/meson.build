# SPDX-License-Identifier: BSD-3-Clause
fuzz_targets = ['config', 'link', 'mpa', 'nfs', 'oncrpc', 'rpcrdma', 'text']

# Without libFuzzer they are only compiled, which keeps them in step with the code.
foreach name : fuzz_targets
    build_target('fuzz-' + name, name + '.c',
        target_type: get_option('fuzz') ? 'executable' : 'static_library',
        include_directories: test_includes,
        dependencies: rpcdp_internals,
        link_args: '-fsanitize=fuzzer',
    )
endforeach
