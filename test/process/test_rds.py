# SPDX-License-Identifier: BSD-3-Clause
"""RDS from the command line: rpcdp-app and rpcdp-gen on each carrier."""

import json
import re
import socket
import struct

import pytest

from harness import new_rds_node, wait_until

HEADER = struct.Struct(">QQIHHB23x")
CONGESTED_PORT = HEADER.pack(0, 0, 8192, 0, 0, 1) + (1 << 5001).to_bytes(8192, "little")


@pytest.fixture(params=["shm", "iwarp", "tcp"])
def driver(request):
    return request.param


@pytest.fixture
def node(driver):
    return new_rds_node(driver)


def nodes_of(app):
    return wait_until(lambda: (answer := app.telemetry("/rpcdp/rds"))["silent_workers"] == []
                      and answer["nodes"], "every worker's answer")


def busy(app):
    wait_until(lambda: app.telemetry()["rds_received"] > 100, "traffic")


def test_echoes_and_writes_of_every_size_are_verified(start_app, gen, node):
    app = start_app(f"{node}:4000")
    assert app.url == f"{node}:4000"
    loads = [("echo", "0-4200", 4201), ("echo", "1048570-1048576", 14),
             ("write", "8-4200", 4193), ("write", "1M", 14)]
    for op, size, count in loads:
        assert gen(app.url, op=op, size=size, count=count, verify=True)["completed"] == count
    stats = app.telemetry()
    assert stats["rds_received"] == stats["rds_sent"] == sum(load[2] for load in loads)
    assert app.stop().stderr == ""


def test_ping_prints_each_round_trip(start_app, build, processes, node):
    app = start_app(node)
    assert int(app.url.rpartition(":")[2]) >= 32768
    lines = processes.run(build.gen, node, "--op", "ping", "--count", "3").stdout
    assert re.findall(r"^(\d+): \d+\.\d us$", lines, re.MULTILINE) == ["1", "2", "3"]
    assert app.telemetry()["rds_pings_answered"] == 3


def test_silence_is_a_timeout(start_app, gen):
    node = new_rds_node("shm")
    app = start_app(f"{node}:4000?ping=off")
    for url, op in (node, "ping"), (f"{node}:4001", "echo"):
        result = gen(url, op=op, count=1, timeout="200ms", status=1)
        assert result["errors_by_cause"] == {"timed_out": 1}
    wait_until(lambda: (stats := app.telemetry())["rds_dropped_ping"]
               == stats["rds_dropped_no_socket"] == 1, "the drops to be counted")


def test_many_sockets_share_one_connection(start_app, gen, node):
    app = start_app(f"{node}:4000")
    assert gen(app.url, connections=1000, window=2, count=20000, verify=True)["completed"] == 20000
    assert app.telemetry()["rds_links_made"] == 1


def test_small_buffers_congest_both_ends_and_lose_nothing(start_app, gen, node):
    options = "?receive_buffer=8k&send_buffer=16k"
    app = start_app(f"{node}:4000{options}")
    assert gen(app.url + options, size="3k-4k", connections=4, window=2000, count=16000,
               verify=True)["completed"] == 16000


def test_nodes_are_shared_out_and_a_second_port_joins_its_node(start_app, gen, driver):
    one, other = new_rds_node(driver), new_rds_node(driver)
    app = start_app(f"{one}:4000", f"{one}:4001", f"{other}:4000", cpus="0,1")
    for url in app.urls:
        assert gen(url, count=500, connections=4, cpus="0,1", verify=True)["completed"] == 500
    nodes = nodes_of(app)
    assert {node["address"]: [each["port"] for each in node["sockets"]]
            for node in nodes} == {one: [4000, 4001], other: [4000]}
    assert {node["worker"] for node in nodes} == {0, 1}


def test_a_node_has_one_owner(start_app, build, processes, node):
    start_app(f"{node}:4000")
    second = processes.run(build.app, "--listen", f"{node}:4001", status=1)
    assert f"the node {node} is in use by another process" in second.stderr


@pytest.mark.parametrize("words, complaint", [
    ("rds+shm://x:4000 --op read", "echo, write or ping"),
    ("rds+shm://x:4000 --op write --size 7", "at least 8 bytes"),
    ("rds+shm://x:4000 --submit-from thread", "is for RPC"),
    ("rds+shm://x", "needs the server's RDS port"),
    ("rds+shm://x:1", "port 1"),
    ("rds+shm://x:4000?credits=4", "option of rpc"),
    ("rds+tcp://0.0.0.0:4000", "one address of one host"),
    ("rpc+shm://x --op ping", "is for RDS"),
])
def test_bad_usage_is_explained(build, processes, words, complaint):
    assert complaint in processes.run(build.gen, *words.split(), status=2).stderr


def test_a_datagram_that_is_too_large_fails(start_app, start_gen):
    app = start_app(f"{new_rds_node('shm')}:4000")
    assert "max_datagram" in start_gen(app.url, size="2M", count=1).wait((1, 2)).stderr


def test_a_missing_server_is_named(start_gen, node):
    assert "nothing listens" in start_gen(f"{node}:4000?reconnect_timeout=50ms").wait(1).stderr


def test_a_killed_server_ends_every_operation(start_app, start_gen, node):
    app = start_app(f"{node}:4000")
    client = start_gen(f"{app.url}?reconnect_timeout=300ms", size="0-9k", duration=600, verify=True)
    busy(app)
    app.kill()
    result = client.wait(1, timeout=20).json()
    assert result["errors_by_cause"]["not_connected"] > 0 and result["mismatches"] == 0
    assert result["sent"] == result["completed"] + result["errors"]
    start_app(app.url)


def test_the_server_forgets_a_killed_client_and_sleeps(start_app, start_gen, gen, node):
    app = start_app(f"{node}:4000?reconnect_timeout=100ms")
    client = start_gen(app.url, size="64k", window=256, duration=600)
    busy(app)
    client.kill()

    def forgotten():
        (peer,) = nodes_of(app)[0]["connections"]
        return (peer["state"], peer["queued"], peer["send_memory"]) == ("down", [], 0)

    wait_until(forgotten, "the queue to be dropped")
    wait_until(lambda: app.telemetry("/rpcdp/workers")["workers"][0]["asleep"], "sleep")
    assert app.cpu_share(0.3) < 0.05 and app.telemetry()["connections"] == 0
    assert gen(app.url, count=10)["completed"] == 10


def test_sigterm_drains_under_load(start_app, start_gen, node):
    app = start_app(f"{node}:4000")
    client = start_gen(f"{app.url}?reconnect_timeout=300ms", size="0-9k", duration=600, verify=True)
    busy(app)
    assert "cut off" not in app.stop(timeout=20).stderr
    assert client.wait(1).json()["mismatches"] == 0


def link_to(node):
    """A connection from a lower address, which the node therefore keeps."""
    host = node.rpartition("/")[2]
    return socket.create_connection((host, 16385), 10, (host.rpartition(".")[0] + ".0", 0))


def test_telemetry_lists_peers_and_what_they_have_not_acknowledged(start_app):
    node = new_rds_node("tcp")
    app = start_app(f"{node}:4000")
    with link_to(node) as link:
        own = link.getsockname()[0]
        # A checksum marks a peer that acknowledges, and this one never does.
        link.sendall(bytes(30) + b"\xff\xff" + bytes(16) + CONGESTED_PORT
                     + HEADER.pack(7, 0, 5, 5000, 4000, 0) + b"hello")
        wait_until(lambda: app.telemetry()["rds_sent"] == 1, "the echo")
        (described,) = nodes_of(app)
    (peer,) = described["connections"]
    (echo,) = [each for each in peer["queued"] if each["length"] > 0]
    assert 0 < echo.pop("sequence") < peer["next_sequence"]
    assert echo == {"length": 5, "from": app.url, "to": f"rds+tcp://{own}:5000",
                    "transmitted": True}
    assert (peer["peer"], peer["state"]) == (f"rds+tcp://{own}", "open")
    assert (peer["expected_sequence"], peer["congested_ports"]) == (8, [5001])
    assert described["sockets"][0]["port"] == 4000 and not described["sockets"][0]["congested"]


def test_the_service_gives_up_on_a_client_that_takes_no_answers(start_app, gen):
    node = new_rds_node("tcp")
    app = start_app(f"{node}:4000")
    with link_to(node) as link:
        link.sendall(CONGESTED_PORT)
        # The service keeps 64 MiB of answers.
        for sequence in range(1, 71):
            link.sendall(HEADER.pack(sequence, 0, 1 << 20, 5001, 4000, 0) + bytes(1 << 20))
        assert gen(app.url, count=10)["completed"] == 10
        wait_until(lambda: app.telemetry()["rds_dropped_undeliverable"] == 70, "the discards")
    assert ":5001 takes no answers" in app.stderr


def test_a_configuration_file_has_rds_listeners_with_options(start_app, gen, run_dir):
    node = new_rds_node("iwarp")
    path = run_dir / "rds.json"
    path.write_text(json.dumps({"version": 1, "max_datagram": "2MiB", "listeners": [
        {"url": f"{node}:4000", "options": {"carrier": 18700, "receive_buffer": "64k"}}]}))
    app = start_app(config=path)
    assert app.url == f"{node}:4000?carrier=18700"
    assert nodes_of(app)[0]["sockets"][0]["receive_buffer"] == 65536
    assert gen(f"{app.url}&max_datagram=2M", size="2M", count=4, verify=True)["completed"] == 4


@pytest.mark.root
@pytest.mark.parametrize("driver", ["iwarp", "tcp"])
def test_ipv6_joins_nodes_in_either_order(start_app, gen, processes, in_namespace, driver):
    for host in "123":
        processes.run(*in_namespace, "ip", "address", "add", f"fd00::{host}/128", "dev", "lo",
                      "nodad")
    app = start_app(f"rds+{driver}://[fd00::2]:4000", prefix=in_namespace)
    for local in "fd00::1", "fd00::3":
        assert gen(f"{app.url}?local={local}", size="16380-16390", count=200, verify=True,
                   prefix=in_namespace)["completed"] == 200
    assert {peer["peer"] for peer in nodes_of(app)[0]["connections"]} == {
        f"rds+{driver}://[fd00::{host}]" for host in "13"}
