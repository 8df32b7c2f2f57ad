# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS server on TCP alone. /run/export takes only reserved ports, as exports do
# by default. `nfs-backend.sh again` starts the server after `rpc.nfsd 0`.
set -eu
# shellcheck source=test/guest/exports.sh
. "$(dirname "$0")/exports.sh"
if [ "${1:-}" != again ]; then
    prepare_exports
    export_tmpfs /run/export rw,no_root_squash,fsid=0
    rpc.mountd
fi
rpc.nfsd --grace-time 10 --lease-time 10 4
[ "${1:-}" = again ] || echo Y | tee /proc/fs/nfsd/v4_end_grace > /proc/fs/lockd/nlm_end_grace
