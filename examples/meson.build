# SPDX-License-Identifier: BSD-3-Clause
foreach name : ['client', 'server']
    executable(name, name + '.c', dependencies: rpcdp)
endforeach
if tirpc.found()
    subdir('rpcgen')
endif
