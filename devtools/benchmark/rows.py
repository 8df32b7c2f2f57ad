# SPDX-License-Identifier: BSD-3-Clause
"""The comparisons. Each measures rpcdp and its yardstick, one straight after the other."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from .gateway import against_haproxy
from .programs import Machine

MIB = 1 << 20
Pair = tuple[float, float]


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    yardstick: str
    measure: Callable[[Machine], Pair]
    # The ratio to reach when the CPUs are close, and when they are far.
    must: tuple[float, float]
    unit: str = "M/s"
    scale: float = 1e-6
    lower_is_better: bool = False


def against_ucx(driver: str, op: str, size: int, window: int,
                protocol: str = "rpc") -> Callable[[Machine], Pair]:
    request, reply = {"echo": (size, size), "write": (size, 8), "read": (8, size)}[op]

    def measure(machine: Machine) -> Pair:
        with machine.server(driver, protocol=protocol) as server:
            ours = machine.gen(server, "--op", op, "--size", size, "--window", window)
        theirs = machine.ucx("sm,self" if driver == "shm" else "tcp", request, reply, window)
        return ours["ops_per_s"], theirs
    return measure


def against_tcp(op: str, size: int, window: int) -> Callable[[Machine], Pair]:
    def measure(machine: Machine) -> Pair:
        with machine.server("shm", protocol="smc") as server:
            ours = machine.gen(server, "--op", op, "--size", size, "--window", window)
        assert ours["modes"] == {"shm": 1}
        return ours["ops_per_s"], machine.tcp(op, size)
    return measure


def against_plain_echo(*options: object, service_lcore: bool = False) -> Callable[[Machine], Pair]:
    def measure(machine: Machine) -> Pair:
        with machine.server("shm") as server:
            plain = machine.gen(server)
        service = ["--service-cpus", machine.server_cpu] if service_lcore else []
        with machine.server("shm", *service) as server:
            return machine.gen(server, *options)["ops_per_s"], plain["ops_per_s"]
    return measure


def tail_at_half_rate(machine: Machine) -> Pair:
    with machine.server("shm") as server:
        rate = int(machine.gen(server)["ops_per_s"] / 2)
        latency = machine.gen(server, "--rate", rate)["latency_ns"]
    return latency["p99"], latency["p50"]


def rpcgen_against_tcp(machine: Machine) -> Pair:
    return (machine.rpcgen_echo(f"rpc+shm://bench-{os.getpid()}", 300_000),
            machine.rpcgen_echo("tcp://127.0.0.1:0", 6000))


def bulk(driver: str, op: str, must: float) -> Row:
    return Row(f"{driver}-{op}", f"{driver}, 1 MiB {op}, 4 in flight", "UCX",
               against_ucx(driver, op, MIB, 4), (must, must), "GB/s", MIB * 1e-9)


ECHO = "shm-echo"
ROWS = [
    Row(ECHO, "shm, 32 B echo, 64 in flight", "UCX", against_ucx("shm", "echo", 32, 64), (1.2, 2)),
    Row("shm-lone", "shm, 32 B echo, 1 in flight", "UCX", against_ucx("shm", "echo", 32, 1),
        (0.5, 0.5)),
    Row("shm-4k", "shm, 4 KiB echo, 16 in flight", "UCX", against_ucx("shm", "echo", 4096, 16),
        (1, 1)),
    bulk("shm", "write", 1.5),
    bulk("shm", "read", 1.5),
    Row("service", "handler on a service lcore, same CPU", ECHO,
        against_plain_echo(service_lcore=True), (0.1, 0.1)),
    Row("thread", "called from another thread, same CPU", ECHO,
        against_plain_echo("--submit-from", "thread"), (0.1, 0.1)),
    Row("tail", "shm, p99 at half the top rate", "its median", tail_at_half_rate, (5, 5), "us",
        1e-3, lower_is_better=True),
    Row("iwarp-echo", "iwarp, 32 B echo, 64 in flight", "UCX", against_ucx("iwarp", "echo", 32, 64),
        (10, 10)),
    Row("iwarp-lone", "iwarp, 32 B echo, 1 in flight", "UCX", against_ucx("iwarp", "echo", 32, 1),
        (0.9, 0.9), "k/s", 1e-3),
    bulk("iwarp", "write", 0.7),
    bulk("iwarp", "read", 0.7),
    Row("rpcgen", "an rpcgen program on shm, 32 B echo", "libtirpc on TCP", rpcgen_against_tcp,
        (20, 20), "k/s", 1e-3),
    Row("gateway-null", "gateway, NULL, 64 in flight, for each CPU second", "HAProxy",
        against_haproxy("null", 0, 64), (1, 1)),
    Row("gateway-lone", "gateway, NULL, 1 in flight, for each CPU second", "HAProxy",
        against_haproxy("null", 0, 1), (1, 1), "k/s", 1e-3),
    Row("gateway-read", "gateway, 1 MiB READ, 4 in flight, for each CPU second", "HAProxy",
        against_haproxy("nfs-read", MIB, 4), (0.6, 0.6), "GB/s", MIB * 1e-9),
    Row("rds-echo", "RDS on shm, 32 B echo, 64 in flight", "UCX",
        against_ucx("shm", "echo", 32, 64, "rds"), (1, 1)),
    Row("smc-echo", "SMC on shm, 64 B echo, 1 in flight", "TCP", against_tcp("echo", 64, 1),
        (10, 10)),
    Row("smc-write", "SMC on shm, 64 KiB writes", "TCP", against_tcp("write", 65536, 64), (2, 2),
        "GB/s", 65536e-9),
    Row("idle", "one busy connection beside 5,000 idle", ECHO,
        against_plain_echo("--idle-connections", 5000), (0.8, 0.8)),
    Row("many", "1,000 busy connections, 1 in flight each", ECHO,
        against_plain_echo("--connections", 1000, "--window", 1), (0.1, 0.1)),
]
