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
        "rpcrdma": headers,
        "text": [b"4.5 KiB", b"2,4-6", b"rpc+iwarp://[::1]:20049?credits=4&crc=off"],
    }


for target, inputs in seeds().items():
    directory = Path(sys.argv[1], target)
    directory.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(inputs):
        (directory / f"seed-{index}").write_bytes(content)
