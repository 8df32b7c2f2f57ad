# SPDX-License-Identifier: BSD-3-Clause
"""SMC against Linux's AF_SMC, on rxe from a second guest.

The scenarios are those of test/smc. A connection that falls back works all the same, so both ends
tell the mode of each. RPCDP_SMC_FULL=1 echoes 100 MB, and adds the rarer cases.
"""

import itertools
import json
import os
import signal
import tempfile
from collections import namedtuple
from pathlib import Path

import pytest

from harness import SOURCE, Processes, flags, need, wait_until
from jobs import Job, check_kernel_log, names
from nfs_site import Site

pytestmark = [pytest.mark.root, pytest.mark.unsanitized]
FULL = "RPCDP_SMC_FULL" in os.environ
LARGEST = 100_000_000 if FULL else 1_000_000
PATIENCE = 900 if FULL else 120
LINUX, CARD = "198.51.100.20", "198.51.100.40"
FIRST_LINK, SECOND_LINK = "198.51.100.41", "198.51.100.42"
EID = "RPCDP-TEST"
# Linux's numbers: the diagnoses of a Decline, and the types of a link group.
PEER_DECLINED, IPSEC, NO_EID = 0x05000000, 0x03020000, 0x03030008
SINGLE, LINUX_HAS_ONE_PORT = 1, 4
ports = itertools.count(5000)
either_client = pytest.mark.parametrize("client", ["linux", "rpcdp"])


def only_in_full(test):
    test.__test__ = FULL
    return test


@pytest.fixture(scope="module")
def machines(build):
    """Linux with its SMC modules, and a guest without them, on one bridge."""
    need("qemu-system-x86_64")
    with tempfile.TemporaryDirectory(prefix="rpcdp-") as directory:
        processes = Processes(Path(directory))
        processes.run(SOURCE / "test/guest/linux-guest", "--prepare", timeout=900)
        site = Site(build, processes, Path(directory))
        try:
            linux, card = site.add_guest("linux", LINUX), site.add_guest("card", CARD)
            prepare = ". $guest_scripts/card.sh; add_card rxe; dmesg --clear; "
            for finish in [linux.start(prepare + "modprobe -a smc smc_diag"),
                           card.start(prepare + "mount -t cgroup2 none /sys/fs/cgroup")]:
                finish()
            linux.share = card.share = site.share
            yield namedtuple("Machines", "linux card site")(linux, card, site)
        finally:
            try:
                site.close()
            finally:
                processes.close()


class Pair:
    """Linux and rpcdp, of which `client` connects."""

    def __init__(self, build, machines, client):
        self.build, self.client, self.port, self.jobs = build, client, next(ports), []
        self.server = "rpcdp" if client == "linux" else "linux"
        self.machines = {"linux": machines.linux, "rpcdp": machines.card}
        self.telemetry = f"/run/{next(names)}"
        self.halves = {}

    def url(self, options=""):
        return f"smc+verbs://{self.place}?ueid={EID}{options}"

    @property
    def place(self):
        return f"{LINUX if self.server == 'linux' else CARD}:{self.port}"

    def start(self, program, *command):
        self.jobs.append(Job(self.machines[program], command, PATIENCE))
        return self.jobs[-1]

    def start_half(self, program, url, *steps):
        role = "client" if program == self.client else "server"
        self.halves[program] = self.start(
            program, "env", f"SMC_TELEMETRY={self.telemetry}",
            self.build.path / f"test/smc-{program}", role, url or self.url(), *steps)
        return self.halves[program]

    def begin(self, *steps, **urls):
        """Returns the client's job. `linux` and `rpcdp` are URLs other than the usual."""
        self.start_half(self.server, urls.get(self.server), *steps).says("ready")
        return self.start_half(self.client, urls.get(self.client), *steps)

    def finish(self, mode="rdma"):
        """Every connection must have had that mode. Returns what each end said of its first."""
        said = {}
        wait_until(lambda: any(job.read("status") for job in self.halves.values())
                   or all("passed" in job.read("out") for job in self.halves.values()),
                   "the scenarios", PATIENCE)
        assert not any(job.read("status") for job in self.halves.values())
        for program, job in self.halves.items():
            lines = [json.loads(line) for line in job.read("out").splitlines() if line[:1] == "{"]
            assert {line["mode"] for line in lines} == {mode}, str(job)
            said[program] = lines[0]
            job.stop()
        return said

    def play(self, *steps, mode="rdma", **urls):
        self.begin(*steps, **urls)
        return self.finish(mode)

    def ask(self, command):
        return json.loads(self.machines["rpcdp"].run(
            f"{self.build.ctl} --socket {self.telemetry} {command}"))

    def our_groups(self):
        return [group for worker in self.ask("/rpcdp/smc")["workers"]
                for group in worker["link_groups"]]

    def linux_groups(self):
        return json.loads(self.machines["linux"].run(f"{self.build.path}/test/smc-groups"))

    def busy_linux_groups(self):
        return [group for group in self.linux_groups() if group["connections"]]


@pytest.fixture
def pair(build, machines, client):
    pair = Pair(build, machines, client)
    yield pair
    for job in pair.jobs:
        job.close()
    check_kernel_log(machines.linux)


@either_client
def test_echo(pair):
    pair.play(*(f"echo={size}" for size in (1, 65535, 65537, LARGEST)))


@either_client
def test_urgent_bytes(pair):
    # Linux never gets past an urgent byte that has no unread one before it, so it is sent none.
    lone = "client-urges=0" if pair.client == "linux" else "server-urges=0"
    pair.play("client-urges=2", "server-urges=9000", lone)


@either_client
def test_half_close(pair):
    pair.play("half-close=1", "half-close=300000")


@either_client
def test_a_reset_ends_only_its_own_connection(pair):
    pair.play("reset=100", "echo=1000")


@either_client
def test_a_hundred_connections_share_a_link_group(pair):
    client = pair.begin("crowd=100").says("holding")
    assert pair.busy_linux_groups() == [{"connections": 100, "type": SINGLE, "release": 1}]
    [ours] = pair.our_groups()
    assert (ours["connections"], len(ours["links"])) == (100, 1)
    client.send_signal(signal.SIGUSR1)
    pair.finish()


@either_client
def test_different_eids_fall_back(pair):
    said = pair.play("echo=300000", mode="tcp", rpcdp=pair.url().replace(EID, "OTHER"))
    if pair.client == "linux":
        assert said["rpcdp"]["reason"] == "eid_mismatch"
        assert (said["linux"]["reason"], said["linux"]["diagnosis"]) == (PEER_DECLINED, NO_EID)
    else:
        assert said["rpcdp"]["reason"] == "peer_declined"
        assert said["rpcdp"]["diagnosis"] == said["linux"]["reason"] != 0


@either_client
def test_a_plain_peer_gets_plain_tcp(pair):
    said = pair.play("echo=300000", mode="tcp", linux=f"tcp://{pair.place}")
    assert said["rpcdp"]["reason"] == "peer_not_smc"


@only_in_full
@either_client
def test_an_ipsec_policy_keeps_the_connection_on_tcp(pair, machines):
    # An optional template lets the segments pass with no security association.
    selector = (f"src {CARD} dst {LINUX} proto tcp "
                f"{'sport' if pair.client == 'linux' else 'dport'} {pair.port} dir out")
    machines.card.run(f"ip xfrm policy add {selector} tmpl proto esp mode transport level use")
    said = pair.play("echo=1000", mode="tcp")
    assert (said["rpcdp"]["reason"], said["linux"]["diagnosis"]) == ("ipsec", IPSEC)


@only_in_full
@either_client
def test_release_0(pair):
    client = pair.begin("crowd=2", rpcdp=pair.url("&smc_release=0")).says("holding")
    assert pair.busy_linux_groups() == [{"connections": 2, "type": SINGLE, "release": 0}]
    client.send_signal(signal.SIGUSR1)
    pair.finish()


@pytest.mark.parametrize("client", ["linux"])
def test_the_app_serves_linux(pair, build):
    app = pair.start("rpcdp", build.app, "--listen", pair.url(), "--telemetry", "off").says("ready")
    pair.start_half("linux", None, "echo=300000")
    pair.finish()
    app.stop()


@pytest.mark.parametrize("client", ["rpcdp"])
def test_linux_serves_the_generator(pair, build):
    pair.start_half("linux", None, "echo=0").says("ready")
    result = pair.start("rpcdp", build.gen, pair.url(), *flags(
        json=True, verify=True, timeout=60, count=30, size="1-20000")).wait().json()
    assert (result["completed"], result["mismatches"], result["modes"]) == (30, 0, {"rdma": 1})
    pair.finish()


class Capture:
    """What passes our guest's tap."""

    def __init__(self, site):
        need("tcpdump", "tshark")
        self.processes, self.path = site.processes, site.directory / f"{next(names)}.pcap"
        self.tcpdump = site.processes.start(*site.inside, "tcpdump", "-i", "card", "-Z", "root",
                                            "-B", "16384", "-U", "--immediate-mode",
                                            "-w", self.path)
        self.tcpdump.wait_for_output("listening on", "stderr")

    def read(self, selection, *fields):
        """A list of those fields for each frame."""
        self.tcpdump.stop()
        text = self.processes.run(
            "tshark", "-r", self.path, "--disable-protocol", "rpcordma",
            "-o", "tcp.try_heuristic_first:TRUE", "-Y", selection,
            "-T", "fields", *(word for field in fields for word in ("-e", field))).stdout
        return [line.split("\t") for line in text.splitlines()]


@either_client
def test_tshark_decodes_our_clc_and_cdc(pair, machines):
    capture = Capture(machines.site)
    pair.play("half-close=1000", "half-close=1000")
    frames = capture.read(f"ip.src == {CARD} && smc && !tcp.analysis.retransmission",
                          "_ws.malformed", "smc.proposal.eid", "smc.accept.eid", "smc.confirm.eid",
                          "smc.rmbe.ctrl.peer.prod.curs", "smc.rmbe.ctrl.peer.closed.conn")
    malformed, proposed, accepted, confirmed, cursors, closed = (
        [value.strip() for value in column if value] for column in zip(*frames))
    assert not malformed
    # The first contact, and a later one.
    both = [EID, EID]
    assert [proposed, accepted, confirmed] == (
        [[], both, []] if pair.client == "linux" else [both, [], both])
    assert f"{1000:#010x},{1000:#010x}" in cursors and "1" in closed


@pytest.mark.parametrize("client", ["linux"])
def test_only_our_sockets_have_the_option_and_only_in_answer(pair, build, machines):
    capture = Capture(machines.site)
    app = pair.start("rpcdp", build.app, "--listen", pair.url(), "--telemetry", "off").says("ready")
    other, linux = next(ports), build.path / "test/smc-linux"
    # Strangers in the app's cgroup.
    pair.start("rpcdp", linux, "server", f"tcp://{CARD}:{other}", "echo=0").says("ready")
    machines.card.run(f"! : 2> /dev/null > /dev/tcp/{LINUX}/{other}")
    for url in f"smc+verbs://{CARD}:{other}?ueid={EID}", f"tcp://{pair.place}", pair.url():
        pair.start("linux", linux, "client", url, "echo=1").says("passed")
    app.stop()
    syns = capture.read(f"ip.src == {CARD} && tcp.flags.syn == 1 && !tcp.analysis.retransmission",
                        "tcp.options")
    assert ["fe06e2d4c3d9" in options for [options] in syns] == [False, False, False, True]


@only_in_full
@pytest.mark.parametrize("client", ["linux"])
def test_failover_to_the_second_link(pair, machines):
    """As the server, Linux waits for its Sends on a deleted link to end, which rxe's may never."""
    mac = machines.card.run(f"""ip address replace {FIRST_LINK}/24 dev eth0
        ip address replace {SECOND_LINK}/24 dev eth0; cat /sys/class/net/eth0/address""")
    # Linux only links to a neighbour that it knows.
    machines.linux.run("".join(f"ip neighbour replace {address} dev eth0 lladdr {mac}"
                               for address in (FIRST_LINK, SECOND_LINK)))
    client = pair.begin("stream=100000", rpcdp=pair.url(f"&local={FIRST_LINK},{SECOND_LINK}"))
    client.says("flowing")
    wait_until(lambda: len(pair.our_groups()[0]["links"]) == 2, "the second link", PATIENCE)
    assert pair.busy_linux_groups()[0]["type"] == LINUX_HAS_ONE_PORT
    machines.card.run(f"ip xfrm policy add src {FIRST_LINK} dir out action block")
    try:
        client.send_signal(signal.SIGUSR1)
        client.says("passed")
        assert pair.ask("/rpcdp/stats")["smc_failovers"] > 0
    finally:
        machines.card.run(f"ip xfrm policy delete src {FIRST_LINK} dir out")
    pair.finish()
