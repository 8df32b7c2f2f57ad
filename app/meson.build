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

gen_sources = files(
    'gen/clients.c',
    'gen/errand.c',
    'gen/feeder.c',
    'gen/histogram.c',
    'gen/load.c',
    'gen/main.c',
    'gen/mount.c',
    'gen/nfs3.c',
    'gen/nfs_cause.c',
    'gen/nfs_op.c',
    'gen/op.c',
    'gen/rds_client.c',
    'gen/scratch.c',
    'gen/smc_client.c',
    'gen/tally.c',
    'gen/watchdog.c',
    'gen/workload.c',
)

foreach name, parts : {
    'app': [files('app/main.c'), []],
    'ctl': [files('ctl/doctor.c', 'ctl/main.c'), []],
    'gen': [gen_sources, [isal, jansson, threads]],
}
    executable('rpcdp-' + name, parts[0],
        dependencies: [app_common, parts[1]],
        install: true,
        install_rpath: app_rpath,
    )
endforeach
