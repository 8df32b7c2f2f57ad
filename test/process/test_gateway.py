# SPDX-License-Identifier: BSD-3-Clause
"""The gateway as rpcdp-app runs it, before a server on this host."""

import json
import signal

import pytest

from harness import App, wait_until

NULL = {"op": "null", "program": 100003, "program_version": 3}
BACKEND = "rpc+tcp://127.0.0.1:2049"


@pytest.fixture
def backend(build, processes):
    return processes.start(build.path / "test/nfs-memory", "rpc+tcp://127.0.0.1:0",
                           kind=App).wait_ready()


@pytest.fixture
def start_gateway(start_app, listen_url, backend):
    def start(allow="127.0.0.1", **options):
        return start_app(listen_url, service="gateway", backend=backend.url, allow=allow, **options)
    return start


@pytest.mark.parametrize("op", ["nfs-read", "nfs-write"])
def test_data_crosses_at_every_kind_of_size(start_gateway, backend, gen, op):
    gateway = start_gateway(cpus="0,1")
    for size, count in ("1-200", 200), ("32500-32800", 301), ("65400-65600", 201), ("1048575", 20):
        assert gen(gateway.url, op=op, size=size, count=count, window=8, connections=2, verify=True,
                   export="/export", mount=backend.url)["completed"] == count
    stats = gateway.telemetry()
    assert stats["gateway_calls"] > 700 and stats["gateway_backend_ns"] > 0
    assert stats["gateway_own_ns"] > 0 and stats["gateway_unparsed_replies"] == 0


def test_a_stopped_back_end_holds_clients_back_within_bulk_memory(start_gateway, backend,
                                                                  start_gen):
    gateway = start_gateway(set="bulk_memory=16M")
    client = start_gen(gateway.url, op="nfs-write", size="1M", window=64, duration=600, timeout=60,
                       export="/export", mount=backend.url)
    wait_until(lambda: gateway.telemetry()["gateway_calls"] > 100, "traffic")
    backend.send_signal(signal.SIGSTOP)
    wait_until(lambda: gateway.cpu_share(0.2) < 0.05, "the gateway to rest")
    stats = gateway.telemetry()
    assert stats["requests_waited"] > 0 and 0 < stats["bulk_memory_used"] <= 8 << 20
    backend.send_signal(signal.SIGCONT)
    wait_until(lambda: gateway.telemetry()["gateway_calls"] > stats["gateway_calls"] + 100, "more")
    client.send_signal(signal.SIGINT)
    assert client.wait().json()["errors"] == 0


def test_either_end_takes_the_other_with_it(start_gateway, backend, start_gen):
    gateway = start_gateway()
    for victim in "client", "backend":
        client = start_gen(gateway.url, duration=600, **NULL)
        wait_until(lambda: gateway.telemetry()["connections"] == 2, "both connections")
        (client if victim == "client" else backend).kill()
        wait_until(lambda: gateway.telemetry()["connections"] == 0, "both to close")
    client.wait(1)
    start_gen(gateway.url, **NULL).wait(1)
    gateway.wait_for_output("no back end: nothing listens", "stderr")


@pytest.mark.parametrize("driver", ["iwarp"])
def test_a_client_outside_allow_is_refused_and_counted(start_gateway, start_gen, driver):
    gateway = start_gateway(allow=["127.0.0.2/31", "::/0"])
    start_gen(gateway.url, **NULL).wait(1)
    stats = gateway.telemetry()
    assert stats["connections_denied"] == 1 and stats["connections_accepted"] == 0
    assert "no network of allow" in gateway.stderr


@pytest.mark.parametrize("arguments, complaint", [
    (["--service", "gateway"], "needs a backend"),
    (["--service", "gateway", "--backend", BACKEND], "give allow a network"),
    (["--service", "gateway", "--backend", "rpc+shm://x", "--allow", "::1"], "is on TCP"),
    (["--service", "gateway", "--backend", BACKEND, "--allow", "10.0.0.1/8"], "past its prefix"),
    (["--service", "gateway", "--backend", BACKEND, "--allow", "::1", "--listen", BACKEND],
     "listens on RDMA"),
    (["--allow", "::1"], "need --service gateway")])
def test_an_unsafe_or_senseless_gateway_does_not_start(build, processes, arguments, complaint):
    assert complaint in processes.run(build.app, "--listen", "rpc+iwarp://127.0.0.1:0", *arguments,
                                      status=2).stderr


def test_a_file_gives_each_listener_its_own_service(start_app, backend, gen, run_dir):
    file = run_dir / "gateway.json"
    file.write_text(json.dumps({"version": 1, "listeners": [
        {"url": "rpc+iwarp://127.0.0.1:0", "service": "gateway", "backend": backend.url,
         "allow": "127.0.0.0/8"},
        {"url": "rpc+iwarp://127.0.0.1:0"}]}))
    app = start_app(config=file)
    assert gen(app.urls[0], count=10, **NULL)["completed"] == 10
    assert gen(app.urls[1], count=10)["completed"] == 10
    assert app.telemetry()["gateway_calls"] == 10
