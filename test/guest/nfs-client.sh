# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS client on siw tries to mount from the address given, and says how it went.
set -eu
modprobe -a siw nfsv4 rpcrdma
rdma link add siw0 type siw netdev eth0
mount -i -t nfs4 -o "proto=rdma,port=20049,vers=4.1,addr=$1" "$1:/" /mnt || :
