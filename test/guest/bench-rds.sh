# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: bench-rds.sh BUILD PAIRS has rpcdp and Linux in turn echo datagrams over a veth pair,
# and prints a line for each pair: the window, and the two rates.
set -eu -o pipefail
build=$1 client=198.51.100.101 server=198.51.100.102
for side in client server; do ip netns add $side; done
ip -n client link add veth0 type veth peer veth0 netns server
for side in client server; do
    ip -n $side address add "${!side}/24" dev veth0
    ip -n $side link set veth0 up
    ip -n $side link set lo up
done

serve() {
    : > /run/server
    ip netns exec server "$@" > /run/server &
    until grep -q ^ready /run/server; do kill -0 $! && sleep 0.1; done
}

load() {
    rates+=("$(ip netns exec client "$@" | grep -oP '"ops_per_s": \K[0-9]+')")
    kill $!
    wait $!
}

for _ in $(seq "$2"); do
    rates=()
    serve "$build/app/rpcdp-app" --listen rds+tcp://$server:4000
    load "$build/app/rpcdp-gen" rds+tcp://$server:4000 --op echo --size 32 --window 64 \
        --warmup 1 --duration 2 --json
    # While it is loaded, it has the TCP port in every namespace.
    modprobe rds_tcp
    serve "$build/test/rds-linux" echo-server tcp $server $client 4000
    load "$build/test/rds-linux" rate-client tcp $client $server 4000 2
    rmmod rds_tcp
    echo "64 ${rates[*]}"
done
