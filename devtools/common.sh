# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What the scripts here share. It moves to the top of the tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

may_install=yes
# shellcheck disable=SC2034 # the scripts use it
build_packages=(gcc libc6-dev meson ninja-build pkg-config libdpdk-dev libjansson-dev libisal-dev
    libibverbs-dev librdmacm-dev libtirpc-dev rpcsvc-proto libbpf-dev clang)

# shellcheck disable=SC2034
guest_packages=(iproute2 qemu-system-x86 busybox-static cpio kmod xz-utils make libelf1)

say() {
    echo "${0##*/}: $*" >&2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

need_packages() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ ! "$may_install" ]; then
        say "going on without these Debian packages: ${missing[*]}"
        return 0
    fi
    say "installing, with sudo unless you are root: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
    [ ! -d /run/systemd/system ] || stop_servers_of "${missing[@]}"
}

# Debian starts a server as it installs it. The tests start their own, away from the network.
stop_servers_of() {
    local package
    for package; do
        case $package in
        haproxy | nfs-ganesha | redis-server) as_root systemctl disable --now "$package" ;;
        nfs-kernel-server) as_root systemctl disable --now nfs-server ;;
        rpcbind) as_root systemctl disable --now rpcbind.socket rpcbind ;;
        esac
    done
}

# build DIRECTORY [MESON OPTION]...: says nothing unless it fails.
build() {
    local directory=$1 option options=() log
    shift
    for option; do
        [ "$option" != --reconfigure ] || [ -e "$directory/build.ninja" ] || continue
        options+=("$option")
    done
    if ! log=$({ meson setup "$directory" "${options[@]}" && ninja -C "$directory"; } 2>&1); then
        echo "$log" >&2
        return 1
    fi
}
