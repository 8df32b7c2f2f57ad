# SPDX-License-Identifier: BSD-3-Clause
"""The iwarp and tcp listeners, as an independent peer on a plain socket sees them."""

import select
import struct
import time

import pytest

import wire
from harness import wait_until
from wire import CRC, ENHANCED, MARKERS, REJECTED, Peer, fpdu, send_header, words

NULL_CALL = wire.plain_header(7) + wire.call(7)


def answers_null(peer, crc=True):
    peer.send(fpdu(send_header(1) + NULL_CALL))
    ulpdu = peer.read_ulpdu(crc)
    return ulpdu[:18] == send_header(1) and ulpdu[18 + 28:] == wire.success(7)


@pytest.fixture
def iwarp(start_app, new_url):
    return start_app(new_url("iwarp"))


@pytest.mark.parametrize("flags, revision", [(0, 1), (CRC, 1), (0, 2), (CRC | ENHANCED, 2)])
def test_both_mpa_revisions_are_served_with_crc(iwarp, flags, revision):
    with Peer(iwarp.url) as peer:
        got_flags, got_revision, private = peer.shake_hands(flags=flags, revision=revision)
        assert (got_flags, got_revision) == (flags | CRC, revision)
        assert private[-8:] == bytes.fromhex("f6ab0e1801011f1f")
        assert not select.select([peer.socket], [], [], 0.1)[0], "the responder spoke first"
        assert answers_null(peer)


def test_crc_is_off_only_if_both_ends_say_so(start_app, new_url):
    app = start_app(new_url("iwarp") + "?crc=off")
    for flags in ENHANCED, ENHANCED | CRC:
        with Peer(app.url) as peer:
            assert peer.shake_hands(flags=flags)[0] == flags
            assert answers_null(peer, crc=bool(flags & CRC))


def test_markers_are_declined(iwarp):
    with Peer(iwarp.url) as peer:
        assert peer.shake_hands(flags=MARKERS | ENHANCED)[0] & (REJECTED | MARKERS) == REJECTED
        assert peer.has_ended()
    iwarp.wait_for_output("markers", "stderr")


@pytest.mark.parametrize("ready", [0x8000, 0x4000], ids=["write", "read"])
def test_peer_to_peer_mode_and_read_depths_are_negotiated(iwarp, ready):
    with Peer(iwarp.url) as peer:
        ird, ord = struct.unpack(">HH", peer.shake_hands(ird=0x8000 | 3, ord=ready | 5)[2][:4])
        assert ird & 0x8000 and ird & 0x3FFF >= 5 and ord == ready | 3
        if ready == 0x8000:
            peer.send(fpdu(wire.tagged_header(wire.WRITE, 1, 0)))
        else:
            peer.send(fpdu(send_header(1, opcode=wire.READ_REQUEST, queue=1) + words(9, *[0] * 6)))
            assert peer.read_ulpdu() == wire.tagged_header(wire.READ_RESPONSE, 9, 0)
        assert answers_null(peer)


def test_a_send_may_come_in_segments_and_byte_by_byte(iwarp):
    with Peer(iwarp.url) as peer:
        peer.shake_hands()
        for byte in (fpdu(send_header(1, last=False) + NULL_CALL[:21])
                     + fpdu(send_header(1, offset=21) + NULL_CALL[21:])):
            peer.send(bytes([byte]))
            time.sleep(0.001)
        assert peer.read_ulpdu()[18 + 28:] == wire.success(7)


@pytest.mark.parametrize("sent, cause", [
    (fpdu(send_header(1) + NULL_CALL)[:-1] + b"?", 0x2002),
    (fpdu(send_header(2) + NULL_CALL), 0x1203),
    (fpdu(send_header(1, offset=4) + NULL_CALL), 0x1204),
    (fpdu(send_header(1, queue=3) + NULL_CALL), 0x1201),
    (fpdu(send_header(1, opcode=9) + NULL_CALL), 0x0206),
    (b"\xff\xff" + send_header(1), 0x1205),
    (fpdu(wire.tagged_header(wire.WRITE, 5, 0) + b"data"), 0x1100),
    (fpdu(send_header(1, opcode=wire.READ_REQUEST, queue=1) + words(9, 0, 0, 4, 5, 0, 0)), 0x0100),
], ids="crc sequence offset queue opcode length write-key read-key".split())
def test_a_fault_gets_its_terminate_and_costs_only_that_connection(iwarp, gen, sent, cause):
    with Peer(iwarp.url) as peer:
        peer.shake_hands()
        peer.send(sent)
        ulpdu = peer.read_ulpdu()
        assert ulpdu[:20] == send_header(1, opcode=wire.TERMINATE, queue=2) + cause.to_bytes(2)
        assert peer.has_ended()
    closes = wait_until(lambda: iwarp.telemetry("/rpcdp/connections")["recent_closes"], "the close")
    assert closes[0]["peer"].startswith("127.0.0.1:") and "the peer sent" in closes[0]["cause"]
    assert gen(iwarp.url, count=100)["completed"] == 100


def test_silent_and_foreign_clients_are_dropped(start_app, new_url):
    app = start_app(new_url("iwarp") + "?handshake_timeout=200ms")
    with Peer(app.url) as silent, Peer(app.url) as foreign:
        foreign.send(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert foreign.has_ended() and silent.has_ended()
    assert app.telemetry()["handshakes_failed"] == 2


def test_tcp_records_may_come_in_fragments(start_app, new_url):
    data = words(100_000) + bytes(range(250)) * 400
    call = wire.call(3, 1, data)
    with Peer(start_app(new_url("tcp")).url) as peer:
        peer.send(wire.record(call[:7], False) + wire.record(b"", False)
                  + wire.record(call[7:70_000], False) + wire.record(call[70_000:]))
        reply = wire.record(wire.success(3, data))
        assert peer.read(len(reply)) == reply
        peer.send(words(0xFFFFFFFF))
        assert peer.has_ended()


def test_a_tcp_record_that_never_ends_gives_its_memory_back(start_app, gen, new_url):
    app = start_app(new_url("tcp"), set=["stall_timeout=500ms", "bulk_memory=32M"])
    with Peer(app.url) as holder, Peer(app.url) as waiter:
        for peer in holder, waiter:
            peer.send(words(0x81000000))
        assert app.cpu_share(0.4) < 0.3
        assert holder.has_ended() and waiter.has_ended()
    assert gen(app.url, size="1M", count=4)["completed"] == 4


def test_a_flood_of_tcp_calls_does_not_block_reverse_replies(start_app, gen, new_url):
    result = gen(start_app(new_url("tcp")).url + "?credits=2000", status=1, op="callback",
                 window=2000, count=2000)
    assert result["completed"] > 500 and list(result["errors_by_cause"]) == ["system_err"]


def test_ipv6_and_host_names_work(start_app, gen):
    app = start_app("rpc+iwarp://[::1]:0", "rpc+iwarp://127.0.0.1:0")
    for url in app.urls[0], app.urls[1].replace("127.0.0.1", "localhost"):
        assert gen(url, count=100, verify=True)["completed"] == 100
