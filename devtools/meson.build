# SPDX-License-Identifier: BSD-3-Clause
# What devtools/bench runs beside rpcdp. Nothing here is installed.
ucx = dependency('ucx', version: '>= 1.13', required: false, include_type: 'system')
if ucx.found()
    executable('ucx-peer', 'benchmark/ucx_peer.c', 'benchmark/helper.c', dependencies: ucx)
    executable('tcp-peer', 'benchmark/tcp_peer.c', 'benchmark/helper.c')
    executable('interruptions', 'benchmark/interruptions.c', 'benchmark/helper.c')
    executable('line-round-trip', 'benchmark/line_round_trip.c', 'benchmark/helper.c',
        dependencies: threads,
    )
endif
