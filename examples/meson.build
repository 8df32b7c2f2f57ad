# SPDX-License-Identifier: BSD-3-Clause
foreach name : ['client', 'datagrams', 'server', 'stream']
    executable(name, name + '.c', dependencies: [rpcdp, threads])
endforeach
if tirpc.found()
    subdir('rpcgen')
endif
