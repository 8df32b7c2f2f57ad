# SPDX-License-Identifier: BSD-3-Clause
"""Linux mounts through the gateway. RPCDP_MATRIX=full runs every combination."""

import os

import pytest

from harness import need, wait_until
from nfs_site import Site

pytestmark = [pytest.mark.root, pytest.mark.unsanitized]
VERSIONS = ["3", "4.0", "4.1", "4.2"]
FULL = os.environ.get("RPCDP_MATRIX") == "full"
# Every version meets both drivers and both servers. The restart is of the first named.
PAIRWISE = {("iwarp", "kernel"): (["3", "4.2"], "gateway"),
            ("iwarp", "ganesha"): (["4.0", "4.1"], "backend"),
            ("verbs", "kernel"): (["4.0", "4.1"], "gateway"),
            ("verbs", "ganesha"): (["3", "4.2"], None)}


@pytest.fixture
def site(guest_image, build, processes, tmp_path):
    need("ganesha.nfsd", "rpcbind", "exportfs", "mount.nfs", "fio", "setfattr")
    site = Site(build, processes, tmp_path)
    yield site
    site.close()


def check_attribute(site):
    """Its call is too long to go inline, and so is the reply that reads it."""
    site.client.run("""value=$(printf a%020000d 1)
        touch /mnt/marked && setfattr -n user.large -v $value /mnt/marked
        echo 3 > /proc/sys/vm/drop_caches
        [ "$(getfattr --absolute-names --only-values -n user.large /mnt/marked)" = $value ]""")


def check_recall(site, version):
    server, name = site.backend.guest, f"delegated-{version}"
    server.run(f"echo before > /run/export/{name}")
    holder = site.client.start(f"""exec 3< /mnt/{name}; cat <&3
        until [ -e recalled-{version} ]; do sleep 0.1; done; exec 3<&-; cat /mnt/{name}""")
    held = f"grep -q \"DELEG.*:$(stat -c %i /run/export/{name}) \" /proc/locks"
    server.run(f"timeout 20 bash -c 'until {held}; do sleep 0.1; done'")
    before = site.gateway.stats()["gateway_callbacks"]
    # Were the recall lost, this would wait for the lease to run out.
    server.run(f"timeout 8 sh -c 'echo after > /run/export/{name}'; touch recalled-{version}")
    assert holder() == "before\nafter\n"
    # Version 4.0's callbacks go straight to the client, on TCP.
    assert (site.gateway.stats()["gateway_callbacks"] > before) == (version != "4.0")


def check_restart(site, version, victim):
    name = f"survivor-{version}-{victim}"
    before = site.gateway.stats()["rdma_read_bytes"]
    writer = site.client.start(f"""head -c 12M /dev/urandom > /run/data
        dd if=/run/data of=/mnt/{name} bs=100001 oflag=direct conv=fsync status=none &
        wait $! && touch {name}
        dd if=/mnt/{name} bs=1M iflag=direct status=none | cmp - /run/data; md5sum < /run/data""")
    wait_until(lambda: site.gateway.stats()["rdma_read_bytes"] > before, "writes", timeout=60)
    if victim == "gateway":
        site.gateway.kill()
        assert not (site.share / name).exists(), "the load had ended"
        site.gateway.start()
    else:
        assert not (site.share / name).exists(), "the load had ended"
        site.backend.restart()
    assert writer() == site.backend.digest(name)


@pytest.mark.parametrize("driver, backend", PAIRWISE)
def test_linux_mounts_through_the_gateway(site, driver, backend):
    versions, victim = PAIRWISE[driver, backend]
    site.open(driver, backend)
    site.gateway.start()
    for version in VERSIONS if FULL else versions:
        connections = 4 if version in ("3", "4.1") else 1
        before = site.gateway.stats()
        site.client.run(site.mount_command(version, f",nconnect={connections}"))
        assert "proto=rdma" in site.client.run("grep ' /mnt ' /proc/mounts")
        site.client.run(f"bash $guest_scripts/nfs-workload.sh /mnt/v{version} {version}")
        # Ganesha's VFS back end has neither extended attributes nor delegations.
        if backend == "kernel" and version == "4.2":
            check_attribute(site)
        if backend == "kernel" and version != "3":
            check_recall(site, version)
        stats = site.gateway.stats()
        grown = {key: stats[key] - before[key] for key in stats if isinstance(stats[key], int)}
        assert grown["connections_accepted"] >= connections
        assert grown["rdma_read_bytes"] > 5e6 and grown["rdma_write_bytes"] > 5e6
        assert grown["gateway_unparsed_replies"] == grown["transport_errors_sent"] == 0
        assert grown["requests_rejected"] == grown["connections_failed"] == 0
        for one in ["gateway", "backend"] if FULL else [victim] * (version == versions[-1]):
            if one:
                check_restart(site, version, one)
        site.client.run("umount /mnt")


def test_refusals_are_explained(site):
    site.open("iwarp", "kernel")
    site.gateway.start(options="")
    for version in "3", "4.1":
        hints = site.gateway.process.stderr.count("?reserved_port=on")
        site.client.run(f"! timeout 20 {site.mount_command(version)}")
        assert site.gateway.process.stderr.count("?reserved_port=on") > hints
    site.gateway.kill()
    site.gateway.start(allow="203.0.113.0/24")
    site.client.run(f"! timeout -s KILL 3 {site.mount_command('4.1')}")
    stats = site.gateway.stats()
    assert stats["connections_denied"] > 0 and stats["connections_accepted"] == 0
