# SPDX-License-Identifier: BSD-3-Clause
"""Overload, crowds and long runs. Speed is the benchmarks' business; these look for collapse."""

import time

import pytest

from harness import wait_until

MIB = 1 << 20
pytestmark = pytest.mark.slow


def peak_while(process, measure):
    peak = 0
    while process.running():
        peak = max(peak, measure())
        time.sleep(0.02)
    return peak


def test_at_twice_its_capacity_the_server_holds(start_app, start_gen, gen, listen_url, sanitized):
    app = start_app(listen_url)
    load = {"size": "4k", "connections": 8, "window": 1024, "duration": 2}
    capacity = gen(app.url, **load)["ops_per_s"]
    before = app.peak_rss()
    # A server that keeps up had less of the machine when it was measured.
    for _ in range(5):
        result = gen(app.url, rate=int(2 * capacity), **load)
        assert result["errors"] == 0
        if result["unsent"] > 0:
            break
        capacity = result["ops_per_s"]
    assert result["unsent"] > 0
    assert result["ops_per_s"] > capacity / 5
    assert sanitized or app.peak_rss() < before + 16 * MIB


@pytest.mark.parametrize("op", ["echo", "write"])
@pytest.mark.parametrize("driver", ["shm", "iwarp", "tcp"])
def test_200_clients_of_16_mib_fit_256_mib(start_app, start_gen, listen_url, op, sanitized):
    app = start_app(listen_url, set="bulk_memory=256MiB")
    before = app.rss()
    client = start_gen(app.url, op=op, size="16M", connections=200, window=1, count=400,
                       timeout=120)
    used = peak_while(client, lambda: app.telemetry()["bulk_memory_used"])
    assert client.wait().json()["completed"] == 400
    assert 0 < used <= 256 * MIB
    assert sanitized or app.peak_rss() - before <= 256 * MIB


def test_5000_clients_reconnect_at_once(start_app, start_gen, listen_url):
    first = start_app(listen_url)
    client = start_gen(first.url, connections=5000, window=1, duration=600, reconnect=True,
                       verify=True, timeout=60, set="reconnect_timeout=60")
    wait_until(lambda: first.telemetry()["replies_sent"] > 20_000, "traffic", timeout=60)
    first.kill()
    second = start_app(first.url)
    wait_until(lambda: second.telemetry()["connections_accepted"] == 5000, "the crowd", timeout=60)
    assert client.stop().json()["errors"] == 0


def test_10000_short_connections_leave_nothing_behind(start_app, start_gen, gen, listen_url,
                                                      sanitized):
    def crowd():
        gen(app.url, connections=1000, window=1, count=1000)
        wait_until(lambda: app.telemetry()["connections"] == 1, "the crowd to leave")

    app = start_app(listen_url)
    steady = start_gen(app.url, rate="1k", duration=600, timeout=5)
    crowd()
    descriptors, resident = app.descriptors(), app.rss()
    for _ in range(9):
        crowd()
    wait_until(lambda: app.descriptors() <= descriptors, "descriptors to be closed")
    wait_until(lambda: sanitized or app.rss() < resident + 4 * MIB, "memory to return")
    assert steady.stop().json()["errors"] == 0


def test_keys_and_buffers_are_recycled(start_app, gen, listen_url, sanitized):
    app = start_app(listen_url + "?inline_threshold=1k")
    gen(app.url, size="2k", count="20k")
    resident = app.rss()
    assert gen(app.url, size="2k", count="300k", verify=True, limit=120)["completed"] == 300_000
    assert sanitized or app.rss() < resident + 2 * MIB


def test_small_calls_go_on_beside_bulk(start_app, start_gen, gen, listen_url):
    app = start_app(listen_url)
    start_gen(app.url, size="16M", window=8, duration=600, timeout=60)
    wait_until(lambda: app.telemetry()["replies_sent"] > 1, "bulk traffic")
    assert gen(app.url, window=1, count=300, timeout=2)["completed"] == 300


def test_two_instances_run_side_by_side(start_app, start_gen, new_url, driver):
    clients = [start_gen(start_app(new_url(driver)).url, count="200k", verify=True)
               for _ in range(2)]
    assert [client.wait().json()["completed"] for client in clients] == [200_000] * 2


def test_client_and_server_share_one_cpu(start_app, gen, listen_url):
    one_cpu = ["taskset", "-c", "0"]
    app = start_app(listen_url, prefix=one_cpu)
    # Were each call to wait for a time slice, this would take minutes.
    assert gen(app.url, window=1, count="100k", prefix=one_cpu, limit=30)["completed"] == 100_000
