# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: Linux's NFS server on siw, until the file `done` appears.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
add_card siw
start_nfs_server
echo "ready: Linux $(uname -r)"
until [ -e "done" ]; do sleep 0.2; done
cat /proc/net/rpc/nfsd
