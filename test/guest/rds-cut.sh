# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# On either node: rds-cut.sh PEER COUNT resets the TCP connection of RDS to PEER, COUNT times, each
# once it is under load. It ends when the one after the last is under load too.
set -eu
link=(state established dst "$1" '( sport = :16385 or dport = :16385 )')

await_load() {
    until [[ $(ss -Htni "${link[@]}") =~ bytes_received:[0-9]{6} ]]; do sleep 0.01; done
}

for ((cuts = 0; cuts < $2; cuts++)); do
    await_load
    # It lists what it has destroyed, which on a kernel without INET_DIAG_DESTROY is nothing.
    [ -n "$(ss -HtnK "${link[@]}")" ] || { echo "ss -K destroyed nothing" && exit 1; }
done
await_load
