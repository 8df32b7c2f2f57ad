# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: bench-client.sh BUILD SERVER PAIRS loads both of bench-server.sh's servers in turn,
# and prints a line for each pair: the window, and the two rates.
set -eu
# shellcheck source=test/guest/card.sh
. "$(dirname "$0")/card.sh"
add_card rxe
gen=$1/app/rpcdp-gen
rate() {
    "$gen" --op null --duration 2 --json "$@" | grep -oP '"ops_per_s": \K[0-9]+'
}
until [ -s listening ]; do sleep 0.2; done
for window in 64 1; do
    for _ in $(seq "$3"); do
        ours=$(rate "rpc+verbs://$2:20050" --window $window)
        theirs=$(rate "rpc+verbs://$2" --window $window --program 100003 --program-version 4)
        echo "$window $ours $theirs"
    done
done
