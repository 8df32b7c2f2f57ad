# SPDX-License-Identifier: BSD-3-Clause
"""Runs each CUnit test in a process of its own."""

import subprocess

from harness import build_directory


def pytest_generate_tests(metafunc):
    programs = [build_directory() / path
                for path in ("test/unit/unit-tests", "test/model/model-tests")]
    tests = [(program, name) for program in programs if program.exists()
             for name in subprocess.check_output([program, "--list"], text=True).split()]
    metafunc.parametrize("program, name", tests, ids=[name for _, name in tests])


def test_unit(processes, program, name):
    assert "skipped" not in processes.run(program, name, timeout=120).stdout
