# SPDX-License-Identifier: BSD-3-Clause
"""Runs each CUnit test in a process of its own."""

import subprocess

from harness import build_directory


def pytest_generate_tests(metafunc):
    program = build_directory() / "test/unit/unit-tests"
    metafunc.parametrize("name", subprocess.check_output([program, "--list"], text=True).split())


def test_unit(build, processes, name):
    processes.run(build.path / "test/unit/unit-tests", name, timeout=120)
