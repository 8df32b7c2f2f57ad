# SPDX-License-Identifier: BSD-3-Clause
"""rpcdp against Linux in a guest, and under Wireshark's dissectors. Both need root."""

import re
import signal
from collections import Counter

import pytest

from harness import GUEST, HOST, NFS_CHUNKS_REPORT, need, wait_until

pytestmark = pytest.mark.root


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
    assert re.fullmatch(NFS_CHUNKS_REPORT, client.stdout), client.stdout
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
