# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: what Linux's NFS server needs in order to export.

prepare_exports() {
    modprobe nfsd
    mount -t nfsd nfsd /proc/fs/nfsd
    mount -t tmpfs tmpfs /var/lib/nfs
    mkdir /var/lib/nfs/v4recovery
    touch /var/lib/nfs/{etab,rmtab}
    # With little memory, the default is less.
    echo 1048576 > /proc/fs/nfsd/max_block_size
    rpcbind
}

# export_tmpfs DIRECTORY OPTIONS
export_tmpfs() {
    mkdir -p "$1"
    mount -t tmpfs -o mode=755 tmpfs "$1"
    exportfs -o "$2,no_subtree_check" "198.51.100.0/24:$1"
}
