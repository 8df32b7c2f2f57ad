# SPDX-License-Identifier: BSD-3-Clause
"""Writes a few well-formed inputs for each fuzz target into the directory given."""

import struct
import sys
from pathlib import Path

TEST = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TEST / "process"))

import wire  # noqa: E402


def shm_frame(message):
    return struct.pack("<II", len(message) + 8, len(message)) + message


def rds(sequence, data=b"", ports=(5000, 4000), flags=0, extensions=b"", length=None):
    length = len(data) if length is None else length
    return struct.pack(">QQIHHB7x16s", sequence, 0, length, *ports, flags, extensions) + data


def rds_node_seeds():
    small = [rds(1, ports=(1, 0), extensions=b"\5\0\x08\6\0\0\0\7"), rds(2, b"echo", flags=2),
             rds(2, b"again", flags=4), rds(3, ports=(5000, 0)), rds(0, ports=(0, 0)),
             rds(4, b"\xffwrite\xff\1data", extensions=b"\2\0\0\0\1\3" + wire.words(1, 2)),
             *(rds(5 + i, bytes(40), ports=(5000, 4001)) for i in range(3))]
    congested = bytes(625) + b"\1" + bytes(7566)
    streams = [small, [rds(0, congested, (0, 0), 1), *small], [rds(1, bytes(9000))]]
    sends = [small, [rds(0, congested[at:at + 4096], (0, 0), 1, length=8192) for at in (0, 4096)]
             + small, [rds(1, bytes(size), length=4100) for size in (4096, 4)]]
    return [*(b"\0" + b"".join(stream) for stream in streams),
            *(first + b"".join(struct.pack(">H", len(send)) + send for send in each)
              for first in (b"\1", b"\x11") for each in sends)]


def smc_seeds():
    mark = "SMCR".encode("cp500")

    def clc(kind, flags, body):
        return mark + struct.pack(">BHB", kind, len(body) + 12, flags) + body + mark

    def cdc(produced, consumed, flags):
        return struct.pack(">BB6xQQBxHHB13x", 0xfe, 44, produced, consumed, flags, 900, 500, 1)

    return [clc(1, 0x10, bytes(39) + b"\1" + bytes(17)),
            clc(1, 0x22, bytes(43) + b"\x1c" + bytes(28) + b"\1" + bytes(71)),
            clc(2, 0x18, bytes(56)), clc(3, 0x28, bytes(97) + b"\x21" + bytes(70)),
            clc(4, 0x10, bytes(16)),
            *(bytes([kind, 44]) + bytes(42) for kind in range(1, 10)), b"\x22" + bytes(103),
            cdc(1000, 0, 0) + cdc(1200, 500, 0x60) + cdc(1 << 32, 700, 0x80),
            b"\x45" + bytes(39) + b"\2\4\5\xb4\1\1\xfe\6" + mark]


def seeds():
    lines = (TEST / "data/linux-headers.txt").read_text().splitlines()
    headers = [bytes.fromhex(line.split()[-1]) for line in lines if not line.startswith("#")]
    calls = [wire.call(1, procedure, wire.words(4, 7)) for procedure in range(5)]
    chunks = wire.words(1, 1, 1, 0, 1, 44, 5, 8, 0, 0, 0, 1, 1, 6, 64, 0, 0, 0, 1, 1, 7, 4096, 0, 0)
    messages = [wire.plain_header(1) + call for call in calls] + [chunks + calls[1]]
    return {
        "config": [path.read_bytes() for path in (TEST.parent / "config").glob("*.json")],
        "link": [*(b"\0" + wire.fpdu(wire.send_header(1) + message) for message in messages),
                 b"\0" + wire.fpdu(wire.tagged_header(wire.WRITE, 5, 0) + b"data"),
                 *(b"\1" + wire.record(call) for call in calls),
                 *(b"\2" + shm_frame(message) for message in messages)],
        "mpa": [wire.mpa_request(), wire.mpa_request().replace(b"Req", b"Rep")],
        "nfs": [wire.words(0x04010002, 0, 0, 3, 22, 0, 25, 0, 1, 4, 7, 27, 0, 1, 0),
                wire.words(0x04010030, 0, 1, 1, 38, 1, 2, 3, 4, 0, 0, 2, 4, 7),
                wire.words(0x03060001, 0, 0, 4, 1, 4, 7), b"2001:db8::/32"],
        "nfs_load": [wire.words(0, 1, *range(21), 4, 1, 4) + b"data",
                     wire.words(0, 1, *range(6), 1, *range(21), 4, 2, 0, 0),
                     wire.words(0, 8, 0, 1, 1, 1), wire.words(0, 1, 8, 0, 2, 0, 0, 0),
                     wire.words(16) + b"127.0.0.1.78.255"],
        "oncrpc": [*calls, wire.words(1, 1, 0, 0, 0, 0),
                   wire.words(1, 0, 2, 3, 4, 5, 1, 24, 0, 0, 0, 0, 1, 0, 0, 0)],
        "rds": [rds(1, extensions=b"\5\0\1\6\0\0\0\7\1\0\0\3\1"),
                rds(2, extensions=b"\2\0\0\0\1\3" + wire.words(1, 2)),
                wire.words(0x7f000002, 0x7f000001, 0x03010003, 0, 0, 0, 128, 0),
                b"peer".ljust(16, b"\0") + b"node".ljust(16, b"\0")
                + wire.words(0x03010003, 0x20000, 0, 0, 0, 0)],
        "rds_node": rds_node_seeds(),
        "rpcrdma": headers,
        "smc": smc_seeds(),
        "text": [b"4.5 KiB", b"2,4-6", b"rpc+iwarp://[::1]:20049?credits=4&crc=off",
                 b"smc+verbs://127.0.0.1:5000?ueid=A&local=::1,::2", b"tcp://localhost:80"],
    }


for target, inputs in seeds().items():
    directory = Path(sys.argv[1], target)
    directory.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(inputs):
        (directory / f"seed-{index}").write_bytes(content)
