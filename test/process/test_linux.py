# SPDX-License-Identifier: BSD-3-Clause
"""rpcdp against Linux in a guest, and under Wireshark's dissectors. Both need root."""

import re
import secrets
import shutil
import signal
import subprocess
from collections import Counter

import pytest

from harness import SOURCE, unavailable, wait_until

HOST, GUEST = "198.51.100.1", "198.51.100.2"
pytestmark = pytest.mark.root


@pytest.fixture
def in_namespace():
    """The prefix that runs a command in a new network namespace."""
    name = f"rpcdp-{secrets.token_hex(4)}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "del", name], check=True)


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            unavailable(f"{tool} is not installed")


@pytest.fixture
def start_guest(in_namespace, processes, tmp_path):
    need("qemu-system-x86_64")
    # The first run downloads the kernel, which it cannot do from inside the namespace.
    processes.run(SOURCE / "test/guest/linux-guest", "--prepare", timeout=900)
    for line in "tuntap add tap0 mode tap", f"addr add {HOST}/24 dev tap0", "link set tap0 up":
        processes.run(*in_namespace, "ip", *line.split())

    def start(script, *arguments):
        return processes.start(*in_namespace, SOURCE / "test/guest/linux-guest", "--tap", "tap0",
                               "--addr", f"{GUEST}/24", "--share", tmp_path,
                               SOURCE / "test/guest" / script, *arguments)
    return start


def test_the_linux_nfs_server_answers_under_load(start_guest, in_namespace, gen, start_gen,
                                                 tmp_path):
    guest = start_guest("nfs-server.sh")
    guest.wait_for_output("^ready", timeout=600)
    url = f"rpc+iwarp://{GUEST}"
    null = {"op": "null", "program": 100003, "program_version": 4, "prefix": in_namespace}
    completed = 0
    for options in [{"window": 256}, {"connections": 4, "auth": "sys"}, {"set": "crc=off"}]:
        result = gen(url, count=5000, timeout=60, limit=200, **null, **options)
        assert result["completed"] == 5000
        completed += result["completed"]
    assert gen(url, status=1, count=3, **{**null, "program_version": 9})["errors_by_cause"] == {
        "prog_mismatch": 3}
    assert "mpa_revision=2" in start_gen(url + "?mpa_revision=1", **null).wait(1).stderr
    (tmp_path / "done").touch()
    # The kernel's own count of version 4 NULL calls.
    assert f"proc4 2 {completed} " in guest.wait().stdout


def test_the_linux_nfs_server_takes_every_kind_of_chunk(start_guest, in_namespace, build, processes,
                                                        tmp_path):
    guest = start_guest("nfs-server.sh")
    guest.wait_for_output("^ready", timeout=600)
    client = processes.run(*in_namespace, build.path / "test/nfs-chunks", f"rpc+iwarp://{GUEST}",
                           timeout=200)
    # Whether Linux invalidates a key of a call that has several is its own affair.
    assert re.fullmatch("""\
Read chunk: ok, long calls 0, invalidations 1
Read chunk of three segments: ok, long calls 0, invalidations .
long call: ok, long calls 1, invalidations 1
long call with a Read chunk: ok, long calls 1, invalidations .
Write chunk: ok, long calls 0, invalidations 1
Reply chunk: ok, long calls 0, invalidations 1
too large for Linux: err_chunk, long calls 1, invalidations .
""", client.stdout), client.stdout
    (tmp_path / "done").touch()
    guest.wait()


def test_the_linux_nfs_client_is_answered(start_guest, in_namespace, start_app):
    app = start_app(f"rpc+iwarp://{HOST}", prefix=in_namespace)
    guest = start_guest("nfs-client.sh", HOST).wait(timeout=600)
    # The test service is no NFS server, and Linux must understand it when it says so.
    assert "Protocol not supported" in guest.stdout or "Protocol family not" in guest.stdout
    stats = app.telemetry()
    assert stats["requests_received"] == stats["requests_rejected"] > 0
    assert stats["handshakes_failed"] + stats["transport_errors_sent"] == 0


def test_tshark_decodes_every_layer_with_good_crcs(in_namespace, processes, start_app, gen,
                                                   tmp_path):
    need("tcpdump", "tshark")
    capture = tmp_path / "wire.pcap"
    tcpdump = processes.start(*in_namespace, "tcpdump", "-i", "lo", "-Z", "root", "-B", "65536",
                              "-U", "-w", capture, stop_signal=signal.SIGINT)
    tcpdump.wait_for_output("listening on", "stderr")
    app = start_app("rpc+iwarp://127.0.0.1?inline_threshold=1k", prefix=in_namespace)
    for op, size in ("null", 0), ("echo", 33), ("callback", 32), ("read", 5001), ("write", 5002):
        gen(app.url, op=op, size=size, window=1, count=10, verify=True, prefix=in_namespace)

    def tshark(*arguments):
        # Heuristics go first, or a client's random port could pass for another protocol's.
        return processes.run("tshark", "-r", capture, "-o", "rpc.dissect_unknown_programs:TRUE",
                             "-o", "tcp.try_heuristic_first:TRUE", *arguments, status=None).stdout

    wait_until(lambda: tshark("-Y", "tcp.flags.fin == 1").count("\n") == 10, "the capture", 30)
    tcpdump.stop()
    text = tshark("-V")
    opcodes = Counter(tshark("-T", "fields", "-e", "iwarp_rdma.opcode").replace(",", " ").split())
    # A first reply that is slow to come gets empty Writes to prompt it.
    empty = text.count("ULPDU length: 14 bytes")
    assert {int(code, 0): count for code, count in opcodes.items()} == {
        0: 10 + empty, 1: 10, 2: 10, 3: 100, 4: 20}
    assert text.count("(Good CRC32)") == 150 + empty and "Bad CRC32" not in text
    assert text.count("ID Req frame") == text.count("ID Rep frame") == 5
    assert text.count("\nRPC over RDMA") == 120
    assert "Malformed" not in text
