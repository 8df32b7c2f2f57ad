# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: bench-server.sh BUILD runs Linux's NFS server and rpcdp-app on rxe, until the file
# `done` appears.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
add_card rxe
start_nfs_server
"$1/app/rpcdp-app" --listen "rpc+verbs://$address:20050" > listening &
until [ -e "done" ]; do sleep 1; done
