# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures of the process tests. RPCDP_BUILD names the build directory; the default is build/.

    def test_echo(start_app, gen, listen_url):
        app = start_app(listen_url)
        assert gen(app.url, op="echo", count=1000, verify=True)["completed"] == 1000

Keyword arguments become flags. `prefix` is a command to run the program under, such as
["taskset", "-c", "0"]. A sanitizer's report or an unexpected exit status fails the test.
"""

import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (GUEST, HOST, SOURCE, App, Build, Processes, build_directory, flags, need,
                     unavailable)

# Those under card/ need an RDMA device; see devtools/try-card.
collect_ignore = [] if "RPCDP_TEST_CARD" in os.environ else ["card"]
os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")


@pytest.fixture(scope="session")
def build():
    return Build(build_directory())


@pytest.fixture(scope="session")
def installed(build):
    """The prefix of an installation that any user can reach."""
    with tempfile.TemporaryDirectory(prefix="rpcdp-installed-") as directory:
        os.chmod(directory, 0o755)
        subprocess.run(["meson", "install", "-C", build.path, "--no-rebuild", "--quiet",
                        "--destdir", directory], check=True)
        yield Path(directory + build.options["prefix"])


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        unavailable("this needs root")


@pytest.fixture(scope="session")
def sanitized(build):
    """Whether figures for memory and CPU time say more of the sanitizer than of the product."""
    return build.sanitized


@pytest.fixture
def run_dir():
    """The processes' XDG_RUNTIME_DIR. Unlike tmp_path, it is short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="rpcdp-") as directory:
        yield Path(directory)


@pytest.fixture
def processes(run_dir):
    processes = Processes(run_dir)
    yield processes
    processes.close()


@pytest.fixture
def new_url():
    """new_url("shm"), "iwarp" or "tcp": an address that nothing else listens on."""
    def make(driver="shm"):
        place = f"test-{secrets.token_hex(6)}" if driver == "shm" else "127.0.0.1:0"
        return f"rpc+{driver}://{place}"
    return make


@pytest.fixture(params=["shm", "iwarp"])
def driver(request):
    return request.param


@pytest.fixture
def listen_url(new_url, driver):
    """Runs the test once for each driver."""
    return new_url(driver)


@pytest.fixture
def start_app(build, processes, run_dir):
    """start_app(*urls, args=[...], **flags): an App that is ready."""
    def start(*urls, args=(), prefix=(), env=None, **options):
        options.setdefault("telemetry", run_dir / f"telemetry-{len(processes.started)}")
        command = [*prefix, build.app, *args, *flags(listen=list(urls), **options)]
        app = processes.start(*command, kind=App, env=env)
        app.telemetry_path = options["telemetry"]
        return app.wait_ready()
    return start


@pytest.fixture
def start_gen(build, processes):
    """start_gen(url, **flags): a Process; finish it with .wait(status).json()."""
    def start(url, *args, prefix=(), env=None, **options):
        return processes.start(*prefix, build.gen, url, *args, *flags(json=True, **options),
                               env=env)
    return start


@pytest.fixture
def gen(start_gen):
    """gen(url, status=0, limit=60, **flags): the generator's result, within `limit` seconds."""
    def run(url, *args, status=0, limit=60.0, **options):
        result = start_gen(url, *args, **options).wait(status, limit).json()
        assert result["sent"] == result["completed"] + result["errors"]
        return result
    return run


@pytest.fixture
def in_namespace():
    """The prefix that runs a command in a new network namespace."""
    name = f"rpcdp-{secrets.token_hex(4)}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "del", name], check=True)


@pytest.fixture
def guest_image(processes):
    """The command that boots a guest. Its first run downloads the kernel, outside any namespace."""
    need("qemu-system-x86_64")
    command = SOURCE / "test/guest/linux-guest"
    processes.run(command, "--prepare", timeout=900)
    return command


@pytest.fixture
def start_guest(guest_image, in_namespace, processes, tmp_path):
    """start_guest(script, *arguments): a guest at GUEST, in whose namespace this host is HOST."""
    for line in "tuntap add tap0 mode tap", f"addr add {HOST}/24 dev tap0", "link set tap0 up":
        processes.run(*in_namespace, "ip", *line.split())

    def start(script, *arguments):
        return processes.start(*in_namespace, guest_image, "--tap", "tap0",
                               "--addr", f"{GUEST}/24", "--share", tmp_path,
                               SOURCE / "test/guest" / script, *arguments)
    return start
