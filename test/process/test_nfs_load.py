# SPDX-License-Identifier: BSD-3-Clause
"""rpcdp-gen's NFS operations, against nfs-memory and against Linux's server in a guest."""

import os
import re
import signal

import pytest

from harness import GUEST, App, flags, wait_until

OPS = ["nfs-getattr", "nfs-read", "nfs-write"]
GETATTR, READ, WRITE, CREATE, REMOVE, FSINFO = 1, 6, 7, 8, 12, 19
MIB = 1 << 20
TIDY = re.compile(r"mounted\ncreated (rpcdp-gen-[0-9a-f]{16})\nremoved \1 of (\d+) bytes\n"
                  r"unmounted\n")


class Server(App):
    """An nfs-memory, whose last address is TCP."""

    def options(self, op, **more):
        return {"op": op, "export": "/export", "mount": self.urls[-1], **more}

    @property
    def events(self):
        return self.stdout.partition("\n")[2]

    def removed_size(self):
        """Checks that one run has come and tidied up."""
        match = TIDY.fullmatch(self.events)
        assert match, self.events
        return int(match[2])


@pytest.fixture
def start_server(build, processes, new_url):
    def start(driver="tcp", urls=None, prefix=(), **quirks):
        return processes.start(*prefix, build.path / "test/nfs-memory", *flags(**quirks),
                               *(urls or [new_url(driver), new_url("tcp")]),
                               kind=Server).wait_ready()
    return start


def assert_one_line(process, says, status=1):
    process.wait(status)
    assert says in process.stderr and process.stderr.count("\n") == 1, process
    assert process.stdout == ""


@pytest.mark.parametrize("driver", ["shm", "iwarp", "tcp"])
@pytest.mark.parametrize("op, size, count", [
    ("nfs-getattr", 0, 5000),
    *((op, size, count) for op in OPS[1:] for size, count in [("0-5000", 5001), ("1M", 40)])])
def test_verified_load(start_server, gen, driver, op, size, count):
    server = start_server(driver)
    result = gen(server.url, **server.options(op, size=size, count=count, window=8, connections=2,
                                              verify=True))
    assert (result["completed"], result["mismatches"]) == (count, 0)
    server.removed_size()


@pytest.mark.parametrize("options", [
    {"cpus": ",".join([str(min(os.sched_getaffinity(0)))] * 2), "connections": 3},
    {"submit_from": "thread"}, {"set": "max_queued_calls=2"}, {"rate": "20k"}], ids=str)
def test_writes_in_flight_have_a_range_each(start_server, gen, options):
    server = start_server()
    result = gen(server.url, **server.options("nfs-write", size=1001, count=900, window=16,
                                              verify=True, **options))
    assert result["completed"] == 900
    assert server.removed_size() == 1001 * 16 * options.get("connections", 1)


@pytest.mark.parametrize("op, size", [("nfs-read", MIB + 4096), ("nfs-write", 64 * MIB)])
def test_the_file_is_bounded(start_server, gen, op, size):
    server = start_server()
    gen(server.url, **server.options(op, size="1M", count=200, window=50, connections=2))
    assert server.removed_size() == size


@pytest.mark.parametrize("op", OPS)
def test_optional_results_may_be_missing(start_server, gen, op):
    server = start_server(terse=True)
    assert gen(server.url, **server.options(op, count=10, verify=True))["completed"] == 10
    server.removed_size()


@pytest.mark.parametrize("op", OPS)
def test_verify_finds_one_wrong_byte(start_server, gen, op):
    server = start_server("iwarp", corrupt=True)
    options = server.options(op, size=70001, count=20)
    assert gen(server.url, status=1, verify=True, **options)["mismatches"] == 20
    server.removed_size()
    assert gen(server.url, **options)["mismatches"] == 0


@pytest.mark.parametrize("op, quirks, cause", [
    ("nfs-read", {"halve": True}, "short_read"),
    ("nfs-write", {"halve": True}, "short_write"),
    ("nfs-read", {"fail": f"{READ}:5"}, "nfs3err_io"),
    ("nfs-write", {"fail": f"{WRITE}:28"}, "nfs3err_nospc"),
    ("nfs-write", {"fail": f"{READ}:10008"}, "nfs3err_jukebox"),
    ("nfs-write", {"fail": f"{WRITE}:12345"}, "nfs3err_unknown"),
    ("nfs-read", {"fail": f"{READ}:0"}, "bad_reply"),
])
def test_errors_have_their_own_cause(start_server, gen, op, quirks, cause):
    server = start_server("iwarp", **quirks)
    result = gen(server.url, status=1, **server.options(op, size="64k", count=20, verify=True))
    assert result["errors_by_cause"] == {cause: 20}
    server.removed_size()


@pytest.mark.parametrize("quirks, options, says, creates", [
    ({}, {"export": "/other"}, "showmount -e", False),
    ({}, {"auth": "none"}, "--auth sys", False),
    ({}, {"size": MIB + 1}, "reads at most 1048576", False),
    ({}, {"size": MIB + 1, "op": "nfs-write"}, "writes at most 1048576", False),
    ({"fail": f"{FSINFO}:1"}, {}, "reserved_port=on", False),
    ({"fail": f"{CREATE}:13"}, {}, "may write to", False),
    ({"fail": f"{CREATE}:30"}, {}, "`rw`", False),
    # A REMOVE would hang up, and add a line.
    ({"fail": f"{CREATE}:17", "hang_up": REMOVE}, {}, "the file exists", False),
    ({"hang_up": CREATE}, {}, "cannot create", True),
    ({"fail": f"{GETATTR}:70"}, {}, "cannot examine", True),
    ({"fail": f"{WRITE}:28"}, {}, "make room", True),
])
def test_a_failed_set_up_gets_one_line(start_server, start_gen, quirks, options, says, creates):
    server = start_server(**quirks)
    assert_one_line(start_gen(server.url, **{**server.options("nfs-read"), **options}), says)
    if creates:
        server.removed_size()
    else:
        assert server.events in ("", "mounted\nunmounted\n")


@pytest.mark.parametrize("line, says", [
    ("--op nfs-read", "--export"),
    ("--export /x", "--op nfs-getattr"),
    ("--op nfs-read --export /x", "--mount"),
    ("--op nfs-read --export /x --mount rpc+shm://x", "rpc+tcp://HOST"),
    ("--op nfs-read --export /x --program 7", "--program"),
    ("--op nfs-read --export /x --mount MOUNT --size 65M", "64MiB"),
    ("--op nfs-write --export /x --mount MOUNT --size 1M --window 65 --verify", "--window"),
])
def test_a_mistake_gets_status_2(start_server, start_gen, line, says):
    server = start_server("shm")
    words = line.replace("MOUNT", server.urls[-1]).split()
    assert_one_line(start_gen(server.url, *words), says, status=2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file(start_server, start_gen, number):
    server = start_server()
    idle = server.rss()
    load = start_gen(server.url, **server.options("nfs-write", size="1M", duration=60, verify=True))
    wait_until(lambda: server.rss() > idle + 32 * MIB, "the file to grow")
    load.send_signal(number)
    assert load.wait(timeout=20).json()["completed"] > 0
    server.removed_size()


def test_a_lost_link_leaves_no_file(start_server, gen, driver):
    server = start_server(driver, hang_up=READ)
    gen(server.url, status=1, limit=20, **server.options("nfs-read", duration=60))
    server.removed_size()


def test_a_file_that_the_server_keeps_is_named(start_server, start_gen):
    server = start_server(fail=f"{REMOVE}:13")
    load = start_gen(server.url, **server.options("nfs-read", count=5)).wait(1)
    name = server.wait_for_output(r"^created (\S+)\nunmounted")[1]
    assert load.json()["completed"] == 5 and f"/export/{name} is left" in load.stderr


def test_a_file_on_a_dead_server_is_named(start_server, start_gen):
    server = start_server()
    load = start_gen(server.url, **server.options("nfs-read", duration=60))
    name = server.wait_for_output(r"^created (\S+)\n")[1]
    server.kill()
    assert f"/export/{name} is left" in load.wait(1, timeout=20).stderr


@pytest.mark.root
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_the_portmapper_is_asked(in_namespace, start_server, start_gen, gen, host):
    url = f"rpc+tcp://{host}:2049"
    options = {"op": "nfs-read", "export": "/export", "count": 5, "prefix": in_namespace}
    server = start_server(urls=[url], prefix=in_namespace)
    assert_one_line(start_gen(url, **options), "start rpcbind")
    portmapper = start_server(urls=[f"rpc+tcp://{host}:111"], prefix=in_namespace)
    assert_one_line(start_gen(url, **options), "start mountd")
    portmapper.stop()
    start_server(urls=[f"rpc+tcp://{host}:111"], prefix=in_namespace, mount_port=2049)
    assert gen(url, mount=f"rpc+tcp://{host}", **options)["completed"] == 5
    server.removed_size()


@pytest.mark.root
def test_the_linux_nfs_server_passes_verification(start_guest, in_namespace, gen, start_gen,
                                                  tmp_path):
    guest = start_guest("nfs3-server.sh", "siw")
    guest.wait_for_output("^ready", timeout=600)
    iwarp, tcp = f"rpc+iwarp://{GUEST}", f"rpc+tcp://{GUEST}:2049"
    loads = [("nfs-getattr", 0, 100),
             *((op, size, count) for op in OPS[1:]
               for size, count in [("1-64", 64), ("70001-70004", 8), ("1M", 4)])]
    for url in iwarp, tcp + "?reserved_port=on":
        for op, size, count in loads:
            result = gen(url, op=op, export="/run/export", size=size, count=count, window=4,
                         verify=True, timeout=60, prefix=in_namespace)
            assert (result["completed"], result["mismatches"]) == (count, 0)
    for url, export, says in [(iwarp, "/run/missing", "showmount -e"),
                              (iwarp, "/run/squashed", "no_root_squash"),
                              (iwarp, "/run/read-only", "`rw`"),
                              (tcp, "/run/export", "reserved_port=on")]:
        assert_one_line(start_gen(url, op="nfs-read", export=export, prefix=in_namespace), says)
    (tmp_path / "done").touch()
    report = guest.wait().stdout
    assert "files left: []" in report and "mounts left: []" in report
    # The kernel's own count: one READ for each read, and one for each write.
    calls = re.search(r"^proc3 22 (.*)", report, re.MULTILINE)[1].split()
    assert int(calls[READ]) == 2 * sum(count for op, _, count in loads if op != "nfs-getattr")
