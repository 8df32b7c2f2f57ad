# SPDX-License-Identifier: BSD-3-Clause
"""The commands on the RDMA device at RPCDP_TEST_CARD. Both ends run on this host."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import NFS_CHUNKS_REPORT, wait_until

CARD = os.environ["RPCDP_TEST_CARD"]
# "rxe" or "siw", in a guest that runs Linux's NFS server and that the tests may take apart.
GUEST = os.environ.get("RPCDP_TEST_GUEST")
MIB = 1 << 20
in_a_guest = pytest.mark.skipif(not GUEST, reason="it needs the test guest")


@pytest.fixture
def app(start_app):
    return start_app(CARD + ":0")


def with_memlock(kib):
    """Root is exempt from the limit until it gives up the capability."""
    return ["prlimit", f"--memlock={kib * 1024}",
            *["setpriv", "--bounding-set=-ipc_lock"] * (os.geteuid() == 0)]


def kernel_objects(pid):
    """What the kernel counts as this process's, by kind."""
    def count(kind):
        listed = subprocess.check_output(["rdma", "-j", "resource", "show", kind])
        return sum(entry.get("pid") == pid for entry in json.loads(listed or "[]"))
    return {kind: count(kind) for kind in ("qp", "cq", "mr", "srq")}


def pinned_kib(process):
    return int(re.search(r"VmPin:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def under_load(app, start_gen):
    client = start_gen(app.url, size="100k", window=16, connections=2, duration=600, verify=True)
    wait_until(lambda: app.telemetry()["replies_sent"] > 20, "traffic", timeout=60)
    return client


def assert_every_operation_ended(client):
    result = client.wait(1).json()
    assert result["errors"] > 0 and result["mismatches"] == 0
    assert result["sent"] == result["completed"] + result["errors"]


def assert_holds_nothing(app, descriptors):
    wait_until(lambda: (stats := app.telemetry())["connections"] + stats["bulk_memory_used"] == 0
               and pinned_kib(app) == 0 and app.descriptors() <= descriptors,
               "connections, memory and descriptors to go", timeout=60)


def test_every_operation_gives_the_right_bytes(app, gen):
    def verified(op, first, last, **options):
        count = last - first + 1
        result = gen(app.url, op=op, size=f"{first}-{last}", count=count, verify=True, window=16,
                     limit=200, **options)
        return result["completed"] == count and result["mismatches"] == 0

    assert verified("null", 0, 300, connections=3)
    assert verified("callback", 0, 300) and verified("callback", 3900, 4096 - 72)
    for op in "echo", "read", "write":
        # Inline in the queue entry and not; around the inline threshold; in several pieces.
        for first, last in (0, 300), (3450, 4150), (5 * MIB + 1, 5 * MIB + 2):
            assert verified(op, first, last), (op, first, last)
    assert app.telemetry()["connections_failed"] == 0


def test_a_killed_server_ends_every_operation(app, start_gen):
    client = under_load(app, start_gen)
    app.kill()
    assert_every_operation_ended(client)


def test_a_killed_client_leaves_nothing_behind(app, start_gen, gen):
    descriptors = app.descriptors()
    client = under_load(app, start_gen)
    assert kernel_objects(app.pid)["qp"] == 2 and pinned_kib(app) > 0
    client.kill()
    assert_holds_nothing(app, descriptors)
    assert not any(kernel_objects(app.pid).values())
    assert gen(app.url, count=10)["completed"] == 10


def test_a_stopped_server_times_out(app, start_gen):
    client = start_gen(app.url, size="100k", window=4, duration=600, timeout=2)
    wait_until(lambda: app.telemetry()["replies_sent"] > 3, "traffic", timeout=60)
    app.send_signal(signal.SIGSTOP)
    assert client.wait(1).json()["errors_by_cause"]["timed_out"] > 0


def test_an_idle_server_sleeps_and_wakes(app, start_gen, gen):
    start_gen(app.url, count=10, linger=60)
    wait_until(lambda: app.telemetry()["replies_sent"] == 10, "traffic", timeout=60)
    wait_until(lambda: app.telemetry("/rpcdp/workers")["workers"][0]["asleep"], "sleep")
    assert gen(app.url, count=20, rate=50)["completed"] == 20


def test_a_low_memlock_limit_is_named_in_one_line(app, start_gen):
    client = start_gen(app.url, prefix=with_memlock(64)).wait(1)
    assert "64 KiB" in client.stderr and "ulimit -l" in client.stderr
    assert client.stderr.count("\n") == 1
    # Either of its two chunks would fit.
    client = start_gen(app.url, size="5M", count=2, prefix=with_memlock(8192)).wait(1)
    assert client.json()["errors_by_cause"] == {"no_memory": 2}
    assert client.stderr.count("ulimit -l") == 1


def test_transfers_take_turns_within_the_usual_memlock_limit(app, start_app, gen):
    usual = with_memlock(8192)
    assert gen(app.url, size="1M", count=12, verify=True, prefix=usual)["completed"] == 12
    limited = start_app(CARD + ":0", prefix=usual)
    assert gen(limited.url, op="write", size="12M", count=2)["completed"] == 2


def test_the_doctor_finds_the_port(build, processes):
    lines = processes.run(build.ctl, "doctor").stdout
    driver = re.search(r"\+(\w+):", CARD)[1]
    assert re.search(rf"^ok +{driver} +can run", lines, re.MULTILINE)
    assert re.search(r"^ok +\S+/\d+ .* active", lines, re.MULTILINE)


@in_a_guest
def test_addresses_of_no_use_are_explained(app, build, processes, start_gen):
    assert "nothing listens" in start_gen(CARD + ":99").wait(1).stderr
    assert "no RDMA device reaches" in start_gen("rpc+verbs://127.0.0.1").wait(1).stderr
    assert "use verbs" in start_gen(CARD.replace("verbs", "mlx5")).wait(1).stderr
    assert "is in use" in processes.run(build.app, "--listen", app.url, status=1).stderr
    port = app.url.rsplit(":")[-1]
    for host, complaint in ("0.0.0.0", "is in use"), ("localhost", "no RDMA device has"):
        assert complaint in processes.run(build.app, "--listen", f"rpc+verbs://{host}:{port}",
                                          status=1).stderr


@in_a_guest
def test_the_linux_nfs_server_answers(build, processes, gen):
    result = gen(CARD, op="null", program=100003, program_version=4, window=256, count=3000)
    assert result["completed"] == 3000
    assert "proc4 2 3000 " in Path("/proc/net/rpc/nfsd").read_text()
    report = NFS_CHUNKS_REPORT if GUEST == "rxe" else re.sub(".\n", "0\n", NFS_CHUNKS_REPORT)
    assert re.fullmatch(report, processes.run(build.path / "test/nfs-chunks", CARD).stdout)


@in_a_guest
def test_the_linux_nfs_client_is_answered(app, processes):
    host, port = app.url.split("//")[1].split(":")
    processes.run("modprobe", "nfsv4")
    mount = processes.run("busybox", "mount", "-t", "nfs4", "-o",
                          f"vers=4.1,addr={host},clientaddr={host},proto=rdma,port={port}",
                          f"{host}:/", "/mnt", status=None)
    # The test service is no NFS server, and Linux must understand it when it says so.
    assert "Protocol" in mount.stderr
    stats = app.telemetry()
    assert stats["requests_received"] == stats["requests_rejected"] > 0


@pytest.mark.skipif(GUEST != "rxe", reason="it reads the counters of the test guest's rxe")
def test_no_send_ever_lacks_a_receive(app, gen):
    counter = Path("/sys/class/infiniband/card0/ports/1/hw_counters/send_rnr_err")
    before = counter.read_text()
    assert gen(app.url, window=256, connections=3, count=6000)["completed"] == 6000
    assert gen(app.url, op="callback", window=256, count=1500)["completed"] == 1500
    assert counter.read_text() == before


@in_a_guest
def test_deleting_the_device_ends_every_operation(app, processes, start_gen):
    """The last test: there is no device afterwards."""
    descriptors = app.descriptors()
    client = under_load(app, start_gen)
    deletion = processes.start("rdma", "link", "delete", "card0")
    assert_every_operation_ended(client)
    assert_holds_nothing(app, descriptors)
    assert "card0 was removed" in client.stderr + app.stderr
    app.wait_for_output("its RDMA device is gone", "stderr")
    app.stop()
    deletion.wait()
    assert "this host has no RDMA device" in start_gen(app.url).wait(1).stderr
