# SPDX-License-Identifier: BSD-3-Clause
# libbpf loads the program from the library's own image.
libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('bpf'))
clang = find_program('clang', required: get_option('bpf'), native: true)
if libbpf.found() and clang.found()
    multiarch = run_command(cc.cmd_array(), '-dumpmachine', check: true).stdout().strip()
    bpf_object = custom_target(
        input: 'tcp_option.c',
        output: 'tcp_option.bpf',
        depend_files: files('../tcp_option_map.h'),
        command: [
            clang, '--target=bpf', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
            '-idirafter', '/usr/include' / multiarch.replace('-pc-', '-'),
            '-c', '@INPUT@', '-o', '@OUTPUT@',
        ],
    )
    # A header rather than .incbin, which the compiler would not list as a dependency.
    bpf_bytes = custom_target(
        input: bpf_object,
        output: 'tcp_option_bytes.h',
        command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
        capture: true,
    )
    sources += bpf_bytes
    card_libraries += libbpf
    driver_flags += '-DRPCDP_BPF_OBJECT="@0@"'.format(bpf_bytes.full_path())
endif
