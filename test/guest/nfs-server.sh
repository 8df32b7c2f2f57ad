# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS server on siw, until the file `done` appears. NULL needs no export.
set -eu
modprobe -a siw nfsd rpcrdma
rdma link add siw0 type siw netdev eth0
mount -t nfsd nfsd /proc/fs/nfsd
# Version 3 would need rpcbind.
echo -3 > /proc/fs/nfsd/versions
echo "rdma 20049" > /proc/fs/nfsd/portlist
echo 2 > /proc/fs/nfsd/threads
echo "ready: Linux $(uname -r)"
until [ -e "done" ]; do sleep 0.2; done
cat /proc/net/rpc/nfsd
