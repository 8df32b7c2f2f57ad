# SPDX-License-Identifier: BSD-3-Clause
"""RDS against Linux's AF_RDS: on TCP from this host, and on rxe from a second guest.

The scenarios are those of test/rds. RPCDP_RDS_CUTS=100 cuts each connection that many times, prints
what arrived, and measures Linux against itself too.
"""

import itertools
import json
import os
import signal
import tempfile
from collections import namedtuple
from pathlib import Path

import pytest

from harness import SOURCE, Processes, flags, need
from jobs import Job, check_kernel_log, names
from nfs_site import Site

pytestmark = [pytest.mark.root, pytest.mark.unsanitized]
MEASURING = "RPCDP_RDS_CUTS" in os.environ
CUTS = int(os.environ.get("RPCDP_RDS_CUTS", 4))
PATIENCE = 120 + 3 * CUTS
LINUX, CARD = "198.51.100.20", "198.51.100.40"
LINUX6, CARD6 = "2001:db8::20", "2001:db8::40"
# On TCP the lower address makes the connection, so this host has some on each side of Linux's.
LOWER, HIGHER, LOWER6, HIGHER6 = "198.51.100.10", "198.51.100.30", "2001:db8::10", "2001:db8::30"
UNUSED = {"lower": "198.51.100.11", "higher": "198.51.100.31"}
# Linux keeps datagrams for a node that has gone, so no two tests share a port.
ports = itertools.count(4000, 16)


class Host:
    """A namespace on this host, which runs scripts as a Guest does."""

    def __init__(self, site):
        self.processes = site.processes
        self.inside = site.add_host("host", LOWER)
        site.ip(*(f"address add {address}/24 dev eth0" for address in (HIGHER, *UNUSED.values())),
                *(f"address add {address}/64 dev eth0 nodad" for address in (LOWER6, HIGHER6)),
                inside=self.inside)

    def start(self, script):
        process = self.processes.start(*self.inside, "bash", "-euc", script)
        return lambda timeout=60: process.wait(timeout=timeout).stdout

    def run(self, script):
        return self.start(script)()


@pytest.fixture(scope="module")
def machines(build):
    """Linux with its RDS modules, a guest without them, and this host, on one bridge."""
    need("qemu-system-x86_64", "ss")
    with tempfile.TemporaryDirectory(prefix="rpcdp-") as directory:
        processes = Processes(Path(directory))
        processes.run(SOURCE / "test/guest/linux-guest", "--prepare", timeout=900)
        site = Site(build, processes, Path(directory))
        try:
            linux, card = site.add_guest("linux", LINUX), site.add_guest("card", CARD)
            host = Host(site)
            prepare = "ip address add {}/64 dev eth0 nodad; . $guest_scripts/card.sh; add_card rxe"
            for finish in [linux.start(prepare.format(LINUX6) + "; modprobe -a rds_tcp rds_rdma"),
                           card.start(prepare.format(CARD6))]:
                finish()
            linux.share = card.share = host.share = site.share
            yield namedtuple("Machines", "linux card host")(linux, card, host)
        finally:
            try:
                site.close()
            finally:
                processes.close()


class End:
    """One of the two nodes of a test. Its `program` is "linux" or "rpcdp"."""

    def __init__(self, pair, machine, program, address, remote):
        self.pair, self.machine, self.program = pair, machine, program
        self.address, self.remote = address, remote
        self.telemetry = f"{machine.share if isinstance(machine, Host) else '/run'}/{next(names)}"

    def start(self, *command):
        self.pair.jobs.append(Job(self.machine, command, PATIENCE))
        return self.pair.jobs[-1]

    def play(self, half, amount=0):
        return self.start("env", f"RDS_TELEMETRY={self.telemetry}",
                          self.pair.build.path / f"test/rds-{self.program}", half,
                          self.pair.carrier, self.address, self.remote, self.pair.port, amount)

    def url(self, address):
        node = f"[{address}]" if ":" in address else address
        return f"rds+{self.pair.carrier}://{node}:{self.pair.port}"

    def start_app(self):
        return self.start(self.pair.build.app, "--listen", self.url(self.address),
                          "--telemetry", self.telemetry).says("ready")

    def start_gen(self, **options):
        return self.start(self.pair.build.gen, f"{self.url(self.remote)}?local={self.address}",
                          *flags(json=True, timeout=60, **options))

    def gen(self, count, **options):
        result = self.start_gen(count=count, **options).wait().json()
        assert (result["completed"], result["mismatches"]) == (count, 0)

    def stats(self):
        return json.loads(self.machine.run(
            f"{self.pair.build.ctl} --socket {self.telemetry} /rpcdp/stats"))


class Pair:
    """`linux`, and `ours`."""

    def __init__(self, build, machines, carrier, address, program):
        self.build, self.carrier, self.port, self.jobs = build, carrier, next(ports), []
        theirs = LINUX6 if ":" in address else LINUX
        machine = machines.card if address in (CARD, CARD6) else machines.host
        self.linux = End(self, machines.linux, "linux", theirs, address)
        self.ours = End(self, machine, program, address, theirs)

    def roles(self, client):
        """The client's end and the server's."""
        return (self.linux, self.ours) if client == "linux" else (self.ours, self.linux)

    def play(self, scenario, client):
        client, server = self.roles(client)
        serving = server.play(f"{scenario}-server").says("ready")
        client.play(f"{scenario}-client").says("passed").stop()
        serving.stop()

    def close(self):
        for job in self.jobs:
            job.close()


@pytest.fixture
def connect(build, machines):
    """connect(carrier, our address): a Pair."""
    pairs = []

    def make(carrier, address, program="rpcdp"):
        pairs.append(Pair(build, machines, carrier, address, program))
        return pairs[-1]
    yield make
    for pair in pairs:
        pair.close()
    check_kernel_log(machines.linux)


ROUTES = {"tcp-lower": ("tcp", LOWER), "tcp-higher": ("tcp", HIGHER), "rxe": ("verbs", CARD)}
ROUTES6 = {"tcp6-lower": ("tcp", LOWER6), "tcp6-higher": ("tcp", HIGHER6), "rxe6": ("verbs", CARD6)}
either_client = pytest.mark.parametrize("client", ["linux", "rpcdp"])


@either_client
@pytest.mark.parametrize("route", [*ROUTES, *ROUTES6])
def test_ping_and_echo(connect, route, client):
    connect(*{**ROUTES, **ROUTES6}[route]).play("echo", client)


@either_client
@pytest.mark.parametrize("route", ROUTES)
def test_congestion_and_release(connect, route, client):
    connect(*ROUTES[route]).play("congestion", client)


@either_client
def test_rdma_by_cookie(connect, client):
    connect(*ROUTES["rxe"]).play("rdma", client)


@pytest.mark.parametrize("order", UNUSED)
def test_the_multipath_probe_settles_on_one_connection(connect, order):
    pair = connect("tcp", UNUSED[order])
    app = pair.ours.start_app()
    client = pair.linux.play("sockets-client").says("passed")
    links = pair.linux.machine.run(f"ss -Htn state established dst {pair.ours.address}")
    assert len(links.splitlines()) == 1, links
    # Linux begins each connection that it keeps with a map.
    assert pair.ours.stats()["rds_maps_received"] == 1
    client.stop()
    app.stop()


@pytest.mark.parametrize("route", ROUTES)
def test_linux_is_served_across_a_restart_of_the_app(connect, route):
    pair = connect(*ROUTES[route])
    app = pair.ours.start_app()
    pair.linux.play("sockets-client").says("passed").stop()
    app.kill()
    pair.port = next(ports)
    app = pair.ours.start_app()
    pair.linux.play("echo-client").says("passed").stop()
    app.stop()


@pytest.mark.parametrize("route", ROUTES)
def test_linux_serves_one_generator_after_another(connect, route):
    """Each is a restart of the node, and Linux remembers the sequence numbers of the last."""
    pair = connect(*ROUTES[route])
    server = pair.linux.play("echo-server").says("ready")
    pair.ours.gen(400, size="4000-4199", connections=4, verify=True)
    pair.ours.gen(20, op="ping")
    pair.ours.gen(2, size="1048575-1048576", window=2, verify=True)
    server.stop()


def cut_under_load(pair, cutter, capsys):
    """Returns what each end received, and rpcdp's counters."""
    near, far = pair.roles(cutter)
    server = far.play("stream-server").says("ready")
    client = near.play("stream-client", CUTS if pair.carrier == "verbs" else 0)
    if pair.carrier == "tcp":
        near.start("bash", SOURCE / "test/guest/rds-cut.sh", near.remote, CUTS).wait()
        client.send_signal(signal.SIGUSR1)
    reports = [job.says("passed").json() for job in (client, server)]
    stats = pair.ours.stats() if pair.ours.program == "rpcdp" else {}
    stats = {key: value for key, value in stats.items() if key.startswith("rds_")}
    client.stop()
    server.stop()
    if MEASURING:
        with capsys.disabled():
            print(f"\n{pair.carrier}, cut by {near.program} at {near.address}: {reports[0]}\n"
                  f"  {far.program} at {far.address}: {reports[1]}\n ",
                  {key: value for key, value in stats.items() if value})
    assert reports[0]["cuts"] == (CUTS if pair.carrier == "verbs" else 0)
    return reports, stats


@pytest.mark.parametrize("cutter", ["linux", "rpcdp"])
@pytest.mark.parametrize("route", ROUTES)
def test_cuts_lose_nothing(connect, capsys, route, cutter):
    # A few cuts may all find nothing in flight, which proves too little.
    for _ in range(25):
        reports, stats = cut_under_load(connect(*ROUTES[route]), cutter, capsys)
        for report in reports:
            assert (report["lost"], report["doubled"], report["reordered"]) == (0, 0, 0), reports
            assert report["received"] > 32 * CUTS
        assert stats["rds_links_made"] > CUTS
        if stats["rds_retransmitted"] + stats["rds_dropped_old_sequence"] > 0:
            return
    pytest.fail("nothing was ever retransmitted")


if MEASURING:
    @pytest.mark.parametrize("cutter", ["linux", "the other"])
    def test_what_linux_loses_to_itself_on_tcp(connect, machines, capsys, cutter):
        machines.card.run("modprobe rds_tcp")
        cut_under_load(connect("tcp", CARD, "linux"), cutter, capsys)
