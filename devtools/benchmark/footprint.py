# SPDX-License-Identifier: BSD-3-Clause
"""The server's memory, idle CPU time and start-up time."""

import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .programs import Machine, Server

IDLE_CONNECTIONS = 1000
SETTLE_S = 7.0


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float
    unit: str


def resident_kib(server: Server) -> float:
    pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1024


def cpu_percent(server: Server, seconds: float = 2.0) -> float:
    def used_ns() -> int:
        threads = Path(f"/proc/{server.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads)

    before = used_ns()
    time.sleep(seconds)
    return (used_ns() - before) / 1e7 / seconds


def with_idle_connections(machine: Machine, driver: str) -> Iterator[Figure]:
    with machine.server(driver) as server:
        before = resident_kib(server)
        command = machine.gen_command(server, "--connections", IDLE_CONNECTIONS, "--size", "16k",
                                      "--window", 4, "--duration", 1, "--linger", 60)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            time.sleep(SETTLE_S)
            each = (resident_kib(server) - before) / IDLE_CONNECTIONS
            idle = cpu_percent(server)
            client.terminate()
    yield Figure(f"resident for each idle {driver} connection", each, 64, "KiB")
    yield Figure(f"CPU with {IDLE_CONNECTIONS:,} idle {driver} connections", idle, 1, "%")


def measure(machine: Machine) -> Iterator[Figure]:
    with machine.server("shm") as server:
        yield Figure("time to ready", server.seconds_to_ready, 0.5, "s")
        yield Figure("resident at start", resident_kib(server) / 1024, 64, "MiB")
        yield Figure("CPU with no connections", cpu_percent(server), 1, "%")
        residents = []
        for count in "1M", "100M":
            subprocess.check_output(machine.gen_command(server, "--count", count))
            time.sleep(1)
            residents.append(resident_kib(server))
        # A few pages come and go with the allocator.
        yield Figure("growth over 100 million calls", residents[1] - residents[0], 64, "KiB")
    for driver in "shm", "iwarp":
        yield from with_idle_connections(machine, driver)
