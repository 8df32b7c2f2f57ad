# SPDX-License-Identifier: BSD-3-Clause
"""The installed library, as programs outside the tree use it; and the layers inside."""

import re
import shlex

import pytest

from harness import SOURCE, App, new_rds_node

LAYERS = ["core", "cong", "msg", "transport", "tirpc", "runtime", "service"]


@pytest.fixture
def compile_outside(build, installed, processes, run_dir):
    def compile_one(source):
        (pc_file,) = installed.rglob("rpcdp.pc")
        flags = processes.run("pkg-config", f"--define-variable=prefix={installed}", "--cflags",
                              "--libs", pc_file).stdout
        program = run_dir / source.stem
        sanitizers = ["-fsanitize=address,undefined"] * build.sanitized
        processes.run("cc", "-O2", "-Wall", "-Wextra", "-Werror", *sanitizers, source,
                      "-o", program, *shlex.split(flags), "-pthread",
                      f"-Wl,-rpath,{pc_file.parents[1]}")
        return program
    return compile_one


@pytest.mark.parametrize("driver", ["shm", "iwarp", "tcp"])
def test_the_examples_build_and_run(compile_outside, processes, listen_url):
    client, server = (compile_outside(SOURCE / f"examples/{name}.c")
                      for name in ("client", "server"))
    app = processes.start(server, listen_url, kind=App).wait_ready()
    assert processes.run(client, app.url).stdout == "40 + 2 = 42\n"
    app.stop()
    assert "nothing listens" in processes.run(client, app.url, status=1).stderr


@pytest.mark.parametrize("driver", ["shm", "tcp"])
def test_the_datagram_example_builds_and_runs(compile_outside, processes, driver):
    url = f"{new_rds_node(driver)}:4000"
    lines = processes.run(compile_outside(SOURCE / "examples/datagrams.c"), url).stdout.splitlines()
    assert lines == [f"{url} says: {words}" for words in ("once", "and", "in order")]


def test_the_stream_example_builds_and_runs(compile_outside, processes):
    program = compile_outside(SOURCE / "examples/stream.c")
    assert processes.run(program).stdout == "on shm: HELLO, STREAM\n"
    assert processes.run(program, "tcp://127.0.0.1:0").stdout == "on tcp: HELLO, STREAM\n"
    assert "not for iWARP" in processes.run(program, "smc+iwarp://127.0.0.1:0", status=1).stderr


@pytest.mark.slow
def test_a_block_service_answers_from_its_own_threads(compile_outside, processes, listen_url):
    client, server = (compile_outside(SOURCE / f"test/block/{name}.c")
                      for name in ("client", "server"))
    app = processes.start(server, listen_url, kind=App).wait_ready()
    assert processes.run(client, app.url, timeout=240).stdout == "1000000 passed the held call\n"


def test_each_header_stands_alone_and_the_library_exports_just_them(installed, processes):
    declared = set()
    (pc_file,) = installed.rglob("rpcdp.pc")
    flags = processes.run("pkg-config", "--cflags", pc_file).stdout
    for header in (installed / "include/rpcdp").iterdir():
        processes.run("cc", "-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
                      "-I", installed / "include", *shlex.split(flags), "-xc", header)
        declared |= set(re.findall(r"^RPCDP_API[^;(]*\b(rpcdp_\w+)\(", header.read_text(), re.M))
    (library,) = installed.rglob("librpcdp.so")
    symbols = processes.run("nm", "-D", "--defined-only", library).stdout
    assert set(re.findall(r" T (\w+)", symbols)) == declared


def includes_under(directory):
    files = list((SOURCE / directory).rglob("*.[ch]"))
    assert files
    return {found for path in files for found in re.findall(r'#include "(\w+)/', path.read_text())}


def test_includes_point_down():
    for height, layer in enumerate(LAYERS):
        assert includes_under(f"lib/{layer}") <= set(LAYERS[:height + 1]), layer
    for driver in filter(lambda path: path.is_dir(), (SOURCE / "drivers").iterdir()):
        base = "verbs" if driver.name == "mlx5" else driver.name
        assert includes_under(driver) <= {"core", "msg", "cong", driver.name, base}
    assert includes_under("app") <= {"common", "ctl", "gen"}


def test_formats_and_credits_touch_no_socket_or_clock():
    for path in [*(SOURCE / "lib/msg").glob("*.[ch]"), *(SOURCE / "lib/cong").glob("*.[ch]")]:
        used = set(re.findall(r'#include [<"]((?:core/|sys/|rte_|time|unistd).*)[>"]',
                              path.read_text()))
        assert used <= {"core/util.h", "core/copy.h"}, path
