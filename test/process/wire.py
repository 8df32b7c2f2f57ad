# SPDX-License-Identifier: BSD-3-Clause
"""iWARP and RPC spelt out from the RFCs, sharing no code with rpcdp."""

import socket
import struct

PROGRAM = 0x20004450
MARKERS, CRC, REJECTED, ENHANCED = 0x80, 0x40, 0x20, 0x10
WRITE, READ_REQUEST, READ_RESPONSE, SEND, TERMINATE = 0, 1, 2, 3, 7


def words(*values):
    return struct.pack(f">{len(values)}I", *values)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def call(xid, procedure=0, args=b""):
    return words(xid, 0, 2, PROGRAM, 1, procedure, 0, 0, 0, 0) + args


def success(xid, results=b""):
    return words(xid, 1, 0, 0, 0, 0) + results


def plain_header(xid):
    return words(xid, 1, 1, 0, 0, 0, 0)


def record(data, last=True):
    return words(len(data) | last << 31) + data


def mpa_request(flags=CRC | ENHANCED, revision=2, ird=8, ord=8):
    private = struct.pack(">HH", ird, ord) if flags & ENHANCED else b""
    return b"MPA ID Req Frame" + struct.pack(">BBH", flags, revision, len(private)) + private


def send_header(sequence, offset=0, last=True, opcode=SEND, queue=0):
    return bytes([1 | last << 6, 0x40 | opcode]) + words(0, queue, sequence, offset)


def tagged_header(opcode, handle, offset):
    return struct.pack(">BBIQ", 0xC1, 0x40 | opcode, handle, offset)


def fpdu(ulpdu):
    framed = struct.pack(">H", len(ulpdu)) + ulpdu + bytes(-(2 + len(ulpdu)) % 4)
    return framed + struct.pack("<I", crc32c(framed))


class Peer:
    """A TCP connection to the address of a listener's URL."""

    def __init__(self, url):
        host, port = url.split("//")[1].rsplit(":", 1)
        self.socket = socket.create_connection((host.strip("[]"), int(port)), timeout=10)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def read(self, count):
        data = b""
        while len(data) < count:
            more = self.socket.recv(count - len(data))
            assert more, "the connection has ended"
            data += more
        return data

    def has_ended(self):
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def shake_hands(self, **request):
        """Returns the reply's flags, revision and private data."""
        self.send(mpa_request(**request))
        key, flags, revision, length = struct.unpack(">16sBBH", self.read(20))
        assert key == b"MPA ID Rep Frame"
        return flags, revision, self.read(length)

    def read_ulpdu(self, crc=True):
        head = self.read(2)
        length = int.from_bytes(head, "big")
        rest = self.read(length + -(2 + length) % 4)
        assert self.read(4) == struct.pack("<I", crc32c(head + rest) if crc else 0)
        return rest[:length]
