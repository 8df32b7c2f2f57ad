# SPDX-License-Identifier: BSD-3-Clause
"""The gateway beside HAProxy. Each has one CPU, and the client and the back end share the other."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .programs import RUN_LIMIT_S, Machine, Server

DURATION_S = 1.0
HAPROXY_CONFIG = """
global
    nbthread 1
listen nfs
    mode tcp
    bind fd@{descriptor}
    timeout client 60s
    timeout connect 5s
    timeout server 60s
    server backend {backend}
"""


@contextmanager
def pinned(cpu: int, *command: object, descriptors: tuple[int, ...] = ()
           ) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(["taskset", "-c", str(cpu), *map(str, command)], text=True,
                          stdout=subprocess.PIPE, pass_fds=descriptors) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def haproxy(machine: Machine, backend: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            tempfile.NamedTemporaryFile("w") as config:
        config.write(HAPROXY_CONFIG.format(descriptor=listener.fileno(),
                                           backend=backend.split("//")[1]))
        config.flush()
        with pinned(machine.server_cpu, "/usr/sbin/haproxy", "-db", "-f", config.name,
                    descriptors=(listener.fileno(),)) as process:
            time.sleep(0.3)
            yield Server(process.pid, f"rpc+tcp://127.0.0.1:{listener.getsockname()[1]}", 0)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def operations_per_cpu_second(machine: Machine, proxy: Server, *options: object) -> float:
    before = cpu_seconds(proxy.pid)
    result = subprocess.check_output(machine.gen_command(proxy, "--duration", DURATION_S, *options),
                                     timeout=RUN_LIMIT_S)
    return float(json.loads(result)["completed"] / (cpu_seconds(proxy.pid) - before))


def against_haproxy(op: str, size: int, window: int) -> Callable[[Machine], tuple[float, float]]:
    def measure(machine: Machine) -> tuple[float, float]:
        with pinned(machine.client_cpu, machine.build / "test/nfs-memory",
                    "rpc+tcp://127.0.0.1:0") as server:
            assert server.stdout is not None
            backend = server.stdout.readline().split()[1]
            load = ["--op", op, "--window", window,
                    *(["--program", 100003, "--program-version", 3] if op == "null" else
                      ["--size", size, "--export", "/export", "--mount", backend])]
            with machine.server("iwarp", "--service", "gateway", "--backend", backend,
                                "--allow", "127.0.0.1") as gateway:
                ours = operations_per_cpu_second(machine, gateway, *load)
            with haproxy(machine, backend) as proxy:
                return ours, operations_per_cpu_second(machine, proxy, *load)
    return measure
