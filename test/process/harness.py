# SPDX-License-Identifier: BSD-3-Clause
"""Runs the built programs for a test: each for a bounded time, and none past the test's end."""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
URL = re.compile(r"\b[\w+]+://[^\s,]+")
HOST, GUEST = "198.51.100.1", "198.51.100.2"
# What nfs-chunks prints. Whether Linux invalidates a key of a call with several is its own affair.
NFS_CHUNKS_REPORT = """\
Read chunk: ok, long calls 0, invalidations 1
Read chunk of three segments: ok, long calls 0, invalidations .
long call: ok, long calls 1, invalidations 1
long call with a Read chunk: ok, long calls 1, invalidations .
Write chunk: ok, long calls 0, invalidations 1
Reply chunk: ok, long calls 0, invalidations 1
too large for Linux: err_chunk, long calls 1, invalidations .
"""


def wait_until(condition, what, timeout=10.0):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s in vain for {what}")
        time.sleep(0.01)
    return value


def unavailable(reason):
    """Skips a test for want of root or a tool. CI must have both, so there it fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI skips nothing", pytrace=False)
    pytest.skip(reason)


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            unavailable(f"{tool} is not installed")


def flags(**options):
    """flags(size=32, verify=True, set=["a=1", "b=2"]) as command-line arguments."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is True:
                words.append(flag)
            elif item is not False and item is not None:
                words += [flag, str(item)]
    return words


def new_loopback_address():
    """One that no other run is likely to use, so that all its ports are free."""
    return "127." + ".".join(str(1 + secrets.randbelow(n)) for n in (127, 254, 254))


def new_rds_node(driver):
    """A node's address with no port, which no other run is likely to use."""
    if driver == "shm":
        return f"rds+shm://test-{secrets.token_hex(5)}"
    return f"rds+{driver}://{new_loopback_address()}"


def build_directory():
    path = Path(os.environ.get("RPCDP_BUILD", SOURCE / "build"))
    if not (path / "build.ninja").exists():
        pytest.exit(f"{path} is not a build directory: set RPCDP_BUILD, or run devtools/check", 2)
    return path


class Build:
    """A meson build directory."""

    def __init__(self, path):
        self.path = Path(path).resolve()
        self.app = self.path / "app/rpcdp-app"
        self.gen = self.path / "app/rpcdp-gen"
        self.ctl = self.path / "app/rpcdp-ctl"
        options = json.loads((self.path / "meson-info/intro-buildoptions.json").read_text())
        self.options = {option["name"]: option["value"] for option in options}
        self.sanitized = self.options["b_sanitize"] != "none"


class Process:
    """A child whose output goes to files, so that it never blocks on a pipe."""

    def __init__(self, command, log_stem, env=None, stop_signal=signal.SIGTERM, **popen):
        self.command = [str(word) for word in command]
        self.stop_signal = stop_signal
        self.judged = False
        self._stdout = log_stem.with_suffix(".out")
        self._stderr = log_stem.with_suffix(".err")
        popen.setdefault("stdin", subprocess.DEVNULL)
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            # The signal ends it even if pytest itself is killed.
            self.popen = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command],
                stdout=stdout, stderr=stderr, env={**os.environ, **(env or {})}, **popen)
        self.pid = self.popen.pid

    def __str__(self):
        return (f"$ {shlex.join(self.command)}\n--- status: {self.popen.poll()}\n"
                f"--- stdout:\n{self.stdout[-4000:]}\n--- stderr:\n{self.stderr[-12000:]}")

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def returncode(self):
        return self.popen.poll()

    def running(self):
        return self.popen.poll() is None

    def send_signal(self, number):
        self.popen.send_signal(number)

    def wait(self, status=0, timeout=60.0):
        """Waits for the end, which must come with `status`: a number, several, or None for any."""
        self.judged = True
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            self.popen.wait()
            pytest.fail(f"still running after {timeout} s\n{self}", pytrace=False)
        if SANITIZER_REPORT.search(self.stderr):
            pytest.fail(f"a sanitizer reported\n{self}", pytrace=False)
        wanted = (status,) if isinstance(status, int) else status
        if wanted is not None and self.returncode not in wanted:
            pytest.fail(f"expected exit status {status}\n{self}", pytrace=False)
        return self

    def stop(self, status=0, timeout=30.0):
        """Asks for an orderly end, and waits for it."""
        self.send_signal(signal.SIGCONT)
        self.send_signal(self.stop_signal)
        return self.wait(status, timeout)

    def kill(self):
        self.popen.kill()
        return self.wait(-signal.SIGKILL)

    def wait_for_output(self, pattern, stream="stdout", timeout=20.0):
        """Returns the first match of `pattern`, in which ^ and $ are the ends of a line."""
        deadline = time.monotonic() + timeout
        while True:
            hopeless = not self.running() or time.monotonic() > deadline
            if match := re.search(pattern, getattr(self, stream), re.MULTILINE):
                return match
            if hopeless:
                pytest.fail(f"{pattern!r} never appeared on {stream}\n{self}", pytrace=False)
            time.sleep(0.005)

    def json(self):
        return json.loads(self.stdout)

    def rss(self):
        """Resident bytes, shared pages included."""
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    def peak_rss(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status).group(1)) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self):
        """CPU time of the threads that are alive."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def cpu_share(self, seconds=1.0):
        """The part of one CPU that it uses over the next `seconds`."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds


class App(Process):
    """An rpcdp-app. `urls` are its listeners as bound, and `url` is the first."""

    telemetry_path = None
    urls = ()

    def wait_ready(self):
        self.urls = URL.findall(self.wait_for_output(r"^ready.*\n").group())
        return self

    @property
    def url(self):
        return self.urls[0]

    def telemetry(self, command="/rpcdp/stats"):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(10)
            connection.connect(str(self.telemetry_path))
            connection.sendall(command.encode() + b"\n")
            with connection.makefile() as answers:
                return json.loads(answers.readline())


class Processes:
    """The processes of one test."""

    def __init__(self, directory):
        self.directory = directory
        self.started = []

    def start(self, *command, kind=Process, env=None, **popen):
        """Starts a command. Unless the test waits for it, it must stop with status 0 at the end."""
        env = {"XDG_RUNTIME_DIR": str(self.directory), **(env or {})}
        process = kind(command, self.directory / f"process-{len(self.started)}", env, **popen)
        self.started.append(process)
        return process

    def run(self, *command, status=0, timeout=60.0, **popen):
        """Runs a command to its end."""
        return self.start(*command, **popen).wait(status, timeout)

    def close(self):
        try:
            for process in reversed(self.started):
                if not process.judged:
                    process.stop()
        finally:
            for process in self.started:
                process.popen.kill()
                process.popen.wait()
