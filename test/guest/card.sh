# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: `add_card rxe` or `add_card siw` makes card0, and sets $address to its address.

add_card() {
    local interface=eth0
    modprobe -a rdma_ucm "${1/rxe/rdma_rxe}"
    if [ ! -e /sys/class/net/eth0 ]; then
        interface=dummy0
        modprobe dummy numdummies=1
        ip address replace 198.51.100.2/24 dev dummy0
        ip link set dummy0 mtu 9000 up
    fi
    rdma link add card0 type "$1" netdev $interface
    # shellcheck disable=SC2034 # for the caller
    address=$(ip -o -4 address show dev $interface | grep -oP 'inet \K[0-9.]+')
}

# Linux's own, at port 20049. It answers NULL, which needs no export.
start_nfs_server() {
    modprobe -a nfsd rpcrdma
    mount -t nfsd nfsd /proc/fs/nfsd
    # Version 3 would need rpcbind.
    echo -3 > /proc/fs/nfsd/versions
    echo "rdma 20049" > /proc/fs/nfsd/portlist
    echo 2 > /proc/fs/nfsd/threads
}
