# SPDX-License-Identifier: BSD-3-Clause
"""The programs that a benchmark runs: a server on one CPU, and a client on another."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WARMUP_S = 0.1
DURATION_S = 0.3
RUN_LIMIT_S = 300


@dataclass(frozen=True)
class Server:
    pid: int
    url: str
    seconds_to_ready: float


@dataclass(frozen=True)
class Machine:
    build: Path
    server_cpu: int
    client_cpu: int
    # Where each UCX is installed; "" is the system's.
    ucx_prefixes: Sequence[str]

    def line_round_trip_ns(self) -> float:
        return float(self._output(["devtools/line-round-trip", self.server_cpu, self.client_cpu]))

    def interrupted_percent(self, cpu: int) -> float:
        return float(self._output(["devtools/interruptions", cpu]))

    @contextmanager
    def server(self, driver: str, *options: object, protocol: str = "rpc") -> Iterator[Server]:
        is_named = driver == "shm" and protocol != "smc"
        place = f"bench-{os.getpid()}" if is_named else "127.0.0.1:0"
        command = self._command(["app/rpcdp-app", "--listen", f"{protocol}+{driver}://{place}",
                                 "--cpus", self.server_cpu, *options])
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
            try:
                assert app.stdout is not None
                url = app.stdout.readline().split()[1]
                yield Server(app.pid, url, time.monotonic() - started)
            finally:
                app.terminate()

    def gen_command(self, server: Server, *options: object) -> list[str]:
        return self._command(["app/rpcdp-gen", server.url, "--json", "--cpus", self.client_cpu,
                              *options])

    def gen(self, server: Server, *options: object) -> Any:
        """One short run. It fails if any operation does."""
        command = self.gen_command(server, "--warmup", WARMUP_S, "--duration", DURATION_S, *options)
        return json.loads(subprocess.check_output(command, timeout=RUN_LIMIT_S))

    def ucx(self, transport: str, request: int, reply: int, window: int) -> float:
        """Operations a second of the fastest UCX."""
        command = ["devtools/ucx-peer", request, reply, window, int(WARMUP_S * 1e9),
                   int(DURATION_S * 1e9), self.server_cpu, self.client_cpu]
        # Loopback only, whatever other interfaces the machine has.
        settings = {"UCX_TLS": transport, "UCX_NET_DEVICES": "lo", "UCX_LOG_LEVEL": "error"}
        return max(
            float(json.loads(self._output(
                command, **settings, LD_LIBRARY_PATH=prefix and f"{prefix}/lib"))["ops_per_s"])
            for prefix in self.ucx_prefixes)

    def tcp(self, op: str, size: int) -> float:
        """Operations a second on loopback TCP, busy-polled."""
        return float(self._output(["devtools/tcp-peer", op, size, int(WARMUP_S * 1e9),
                                   int(DURATION_S * 1e9), self.server_cpu, self.client_cpu]))

    def rpcgen_echo(self, url: str, calls: int) -> float:
        """Calls a second of the example in examples/rpcgen."""
        def pinned(cpu: int, side: str, *words: object) -> list[str]:
            return ["taskset", "-c", str(cpu),
                    *self._command([f"examples/rpcgen/echo-{side}", *words])]

        with subprocess.Popen(pinned(self.server_cpu, "server", url), stdout=subprocess.PIPE,
                              text=True) as server:
            try:
                assert server.stdout is not None
                bound = server.stdout.readline().split()[1]
                report = subprocess.check_output(pinned(self.client_cpu, "client", bound, calls),
                                                 text=True, timeout=RUN_LIMIT_S)
            finally:
                server.terminate()
        return float(report.split(", ")[1].split()[0])

    def _command(self, words: Sequence[object]) -> list[str]:
        return [str(self.build / str(words[0])), *map(str, words[1:])]

    def _output(self, words: Sequence[object], **environment: str) -> str:
        return subprocess.check_output(self._command(words), env={**os.environ, **environment},
                                       text=True, timeout=RUN_LIMIT_S)
