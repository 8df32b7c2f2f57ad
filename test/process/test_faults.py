# SPDX-License-Identifier: BSD-3-Clause
"""Peers that are missing, killed or stopped, and limits that are reached."""

import signal

import pytest

from harness import wait_until


def busy(app):
    wait_until(lambda: app.telemetry()["replies_sent"] > 3, "traffic")


def emptied(app):
    wait_until(lambda: (stats := app.telemetry())["connections"] + stats["bulk_memory_used"] == 0,
               "connections and bulk memory to go", timeout=30)


def test_a_missing_server_is_named_at_once(start_app, start_gen, listen_url):
    app = start_app(listen_url).stop()
    client = start_gen(app.url).wait(1, timeout=10)
    assert "nothing listens" in client.stderr and client.stderr.count("\n") == 1


@pytest.mark.parametrize("op", ["echo", "read"])
def test_a_killed_server_ends_every_operation(start_app, start_gen, listen_url, op):
    app = start_app(listen_url)
    client = start_gen(app.url, op=op, size="4M", window=8, duration=600, verify=True)
    busy(app)
    app.kill()
    result = client.wait(1, timeout=10).json()
    assert result["errors"] >= 8 and result["mismatches"] == 0
    assert result["sent"] == result["completed"] + result["errors"]
    assert "lost the link" in client.stderr


def test_a_stopped_server_times_out(start_app, start_gen, listen_url):
    app = start_app(listen_url)
    client = start_gen(app.url, size="1M", window=4, duration=600, timeout=1)
    busy(app)
    app.send_signal(signal.SIGSTOP)
    assert client.wait(1, timeout=20).json()["errors_by_cause"]["timed_out"] > 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_memory_returns_when_a_client_fails_in_mid_transfer(start_app, start_gen, listen_url, how):
    app = start_app(listen_url, set="stall_timeout=500ms")
    client = start_gen(app.url, size="16M", window=8, duration=600)
    busy(app)
    client.send_signal(how)
    emptied(app)
    client.kill()
    assert app.stderr.count("lost the link") == 1


def test_the_server_sleeps_again_when_a_client_leaves(start_app, start_gen, gen, listen_url):
    app = start_app(listen_url)
    start_gen(app.url, count=10, linger=60)
    gen(app.url, duration="200ms")
    wait_until(lambda: app.telemetry("/rpcdp/workers")["workers"][0]["asleep"], "sleep")
    assert app.cpu_share() < 0.05


def test_a_start_after_kill_9_takes_the_same_names(start_app, gen, listen_url, run_dir):
    first = start_app(listen_url, telemetry=run_dir / "socket")
    gen(first.url, count=10)
    first.kill()
    second = start_app(first.url, telemetry=run_dir / "socket")
    assert gen(second.url, count=10)["completed"] == second.telemetry()["replies_sent"] == 10


def test_sigterm_drains_under_load(start_app, start_gen, listen_url):
    app = start_app(listen_url)
    client = start_gen(app.url, size="64k", duration=600, verify=True)
    busy(app)
    assert app.stop(timeout=10).stderr == ""
    assert client.wait(1).json()["mismatches"] == 0


def test_a_drain_has_a_deadline(start_app, start_gen, listen_url):
    app = start_app(listen_url, set="drain_timeout=300ms")
    client = start_gen(app.url, size="16M", window=8, duration=600)
    busy(app)
    client.send_signal(signal.SIGSTOP)
    assert "cut off: 1" in app.stop(timeout=10).stderr
    client.kill()


def test_connections_past_the_limit_are_refused_and_counted(start_app, start_gen, gen, listen_url):
    app = start_app(listen_url, set="max_connections=2")
    start_gen(app.url, connections=2, count=2, linger=60)
    wait_until(lambda: app.telemetry()["connections"] == 2, "two connections")
    assert "refused" in start_gen(app.url).wait(1).stderr
    assert app.telemetry()["connections_refused"] == 1


def test_too_few_descriptors_get_a_remedy_on_either_side(start_app, start_gen, gen, listen_url):
    few = ["prlimit", "--nofile=40:40"]
    app = start_app(listen_url, prefix=few)
    assert "ulimit -n" in start_gen(app.url, connections=60, prefix=few).wait(1).stderr
    start_gen(app.url, connections=60, set="handshake_timeout=1").wait(1)
    assert "ulimit -n" in app.stderr
    emptied(app)
    assert gen(app.url, count=10)["completed"] == 10
