# SPDX-License-Identifier: BSD-3-Clause
"""Every operation gives back the right bytes, at the lengths where the ways of sending change."""

import pytest

MIB = 1 << 20
THRESHOLD = 32768
# What a reverse ECHO has besides its data: the transport and RPC headers, and the length.
CALLBACK_MAX = THRESHOLD - 28 - 40 - 4
LAYOUTS = {
    "one-worker": ({}, {}),
    "several-workers": ({"cpus": "0,1,0"}, {"cpus": "0,1", "connections": 5}),
    "service-lcores": ({"service_cpus": "0,1"}, {"submit_from": "thread", "auth": "sys"}),
}


def verified(gen, url, op, first, last, **options):
    count = max(4, last - first + 1) * (2 if "cpus" in options else 1)
    result = gen(url, op=op, size=f"{first}-{last}", count=count, verify=True,
                 window=2 if first > MIB else 16, **options)
    return result["completed"] == count and result["mismatches"] == 0


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", ["echo", "read", "write"])
def test_data_operations(start_app, gen, listen_url, op, layout):
    server, client = LAYOUTS[layout]
    app = start_app(listen_url, **server)
    for first, last in [(0, 300), (THRESHOLD - 400, THRESHOLD + 100), (MIB + 3, MIB + 3),
                        (16 * MIB, 16 * MIB)]:
        assert verified(gen, app.url, op, first, last, **client), (first, last)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_null_and_callback(start_app, gen, listen_url, layout):
    server, client = LAYOUTS[layout]
    app = start_app(listen_url, **server)
    assert verified(gen, app.url, "null", 0, 300, **client)
    assert verified(gen, app.url, "callback", 0, 300, **client)
    assert verified(gen, app.url, "callback", CALLBACK_MAX - 300, CALLBACK_MAX, **client)
    for size in CALLBACK_MAX + 1, MIB + 3:
        result = gen(app.url, status=1, op="callback", size=size, count=10, **client)
        assert result["errors_by_cause"] == {"system_err": 10}
    assert app.telemetry()["connections_failed"] == 0


@pytest.mark.parametrize("op", ["echo", "read", "write"])
def test_the_lower_threshold_of_the_two_ends_counts(start_app, gen, listen_url, op):
    app = start_app(listen_url + "?inline_threshold=1k&remote_invalidation=off")
    assert verified(gen, app.url, op, 700, 1100)
    stats = app.telemetry()
    assert stats["rdma_read_bytes"] + stats["rdma_write_bytes"] > 0


@pytest.mark.parametrize("op", ["echo", "read", "write", "callback"])
def test_plain_tcp(start_app, gen, new_url, op):
    app = start_app(new_url("tcp"))
    for first, last in (0, 100), (65400, 65600), (16 * MIB, 16 * MIB):
        assert verified(gen, app.url, op, first, last)


def test_one_byte_too_many_fails_cleanly(start_app, gen, listen_url):
    app = start_app(listen_url)
    for op, limit, cause in [("write", "16M", "too_large"), ("write", "17M", "err_chunk"),
                             ("read", "17M", "err_chunk")]:
        result = gen(app.url, status=1, op=op, size=16 * MIB + 1, count=1, window=1,
                     set=f"max_message={limit}")
        assert result["errors_by_cause"] == {cause: 1}
