# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: card-peer.sh BUILD HOST. verbs on siw is the client of HOST's server, and then a
# server until the file `done` appears.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
add_card siw
for load in "null 0" "callback 0-99" "echo 3950-4049" "read 3950-4049" "write 3950-4049" \
    "echo 1048570-1048573" "read 1048570-1048573" "write 1048570-1048573"; do
    read -r op size <<< "$load"
    "$1/app/rpcdp-gen" "rpc+verbs://$2" --op "$op" --size "$size" --verify --window 4 --json \
        --count $((${#size} > 9 ? 4 : 100))
done
"$1/app/rpcdp-app" --listen "rpc+verbs://$address" &
until [ -e "done" ]; do sleep 0.2; done
kill $!
wait $!
