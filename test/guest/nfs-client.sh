# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS client on siw tries to mount from the address given, and says how it went.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
add_card siw
modprobe -a nfsv4 rpcrdma
mount -i -t nfs4 -o "proto=rdma,port=20049,vers=4.1,addr=$1" "$1:/" /mnt || :
