# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: nfs3-server.sh rxe|siw [COMMAND]... exports /run/export with NFS version 3, over RDMA
# and TCP, while COMMAND runs or else until the file `done` appears. Then it lists what is left.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
# shellcheck source=test/guest/exports.sh
. "$(dirname "$0")/exports.sh"
add_card "$1"
modprobe rpcrdma
prepare_exports
export_tmpfs /run/export rw,no_root_squash,fsid=1
export_tmpfs /run/squashed rw,root_squash,fsid=2
export_tmpfs /run/read-only ro,no_root_squash,fsid=3
rpc.mountd
rpc.nfsd --rdma=20049 --no-nfs-version 4 4

echo "ready: Linux $(uname -r)"
if [ $# -gt 1 ]; then
    "${@:2}"
else
    until [ -e "done" ]; do sleep 0.2; done
fi
echo "files left: [$(ls -A /run/export)]"
echo "mounts left: [$(cat /var/lib/nfs/rmtab)]"
grep proc3 /proc/net/rpc/nfsd
