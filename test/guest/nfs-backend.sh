# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS server on TCP alone. /run/export takes only reserved ports, as exports do
# by default. `nfs-backend.sh again` starts the server after `rpc.nfsd 0`.
set -eu
if [ "${1:-}" != again ]; then
    modprobe nfsd
    mkdir -p /run/export
    mount -t tmpfs tmpfs /run/export
    mount -t nfsd nfsd /proc/fs/nfsd
    mount -t tmpfs tmpfs /var/lib/nfs
    mkdir /var/lib/nfs/v4recovery
    touch /var/lib/nfs/{etab,rmtab}
    echo 1048576 > /proc/fs/nfsd/max_block_size
    rpcbind
    exportfs -o rw,no_root_squash,no_subtree_check,fsid=0 198.51.100.0/24:/run/export
    rpc.mountd
fi
rpc.nfsd --grace-time 10 --lease-time 10 4
[ "${1:-}" = again ] || echo Y | tee /proc/fs/nfsd/v4_end_grace > /proc/fs/lockd/nlm_end_grace
