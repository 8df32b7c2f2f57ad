# SPDX-License-Identifier: BSD-3-Clause
cunit = dependency('cunit', required: get_option('tests'))
if not cunit.found()
    subdir_done()
endif
test_includes = include_directories('.')

subdir('unit')
if mlx5.found()
    subdir('model')
endif
subdir('fuzz')

executable('nfs-chunks', 'guest/nfs_chunks.c', dependencies: rpcdp_internals)
executable('nfs-memory', 'nfs/files.c', 'nfs/main.c', 'nfs/mount_program.c', 'nfs/nfs_program.c',
    dependencies: rpcdp,
)

rds_scenarios = files('rds/congestion.c', 'rds/echo.c', 'rds/main.c', 'rds/rdma.c', 'rds/stream.c')
executable('rds-linux', 'rds/linux.c', rds_scenarios)
executable('rds-rpcdp', 'rds/rpcdp.c', rds_scenarios, dependencies: rpcdp)

executable('smc-groups', 'smc/groups.c', 'smc/netlink.c')
executable('smc-linux', 'smc/linux.c', 'smc/netlink.c', 'smc/scenarios.c')
executable('smc-rpcdp', 'smc/rpcdp.c', 'smc/scenarios.c', dependencies: rpcdp)

if tirpc.found()
    foreach name : ['client', 'server']
        executable('tirpc-' + name, 'tirpc' / name + '.c',
            dependencies: [rpcdp, tirpc, plain_tcp, threads],
        )
    endforeach
endif

# The tests build these outside the tree; this is for the linters.
foreach name : ['client', 'server']
    executable('block-' + name, 'block' / name + '.c', dependencies: [rpcdp, threads])
endforeach
