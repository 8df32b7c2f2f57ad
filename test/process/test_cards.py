# SPDX-License-Identifier: BSD-3-Clause
"""The drivers for cards, where there is none: on Linux's soft devices, and on the model."""

import json
import re

import pytest

from harness import GUEST, HOST, SOURCE, need


@pytest.mark.root
def test_verbs_on_rxe_and_siw(guest_image, build, processes, sanitized):
    # Under the sanitizers the guest is slow, and what they add is the search for leaks.
    chosen = ["-k", "killed or deleting"] * sanitized
    guests = {device: processes.start(guest_image, "--timeout", "900",
                                      SOURCE / "test/guest/card-tests.sh", device, build.path,
                                      *chosen, env={"LINUX_GUEST_MEMORY": "2G"})
              for device in ("rxe", "siw")}
    rxe, siw = (guest.wait(timeout=920).stdout for guest in guests.values())
    # RDS's and SMC's tests skip where the card has only one address, and some more on siw.
    rxe = re.sub(r"^skipped .*RPCDP_TEST_CARD_ADDRESSES.*", "", rxe, flags=re.MULTILINE)
    siw = re.sub(r"^skipped (rds|smc)_.*", "", siw, flags=re.MULTILINE)
    # Each other skip names a feature that siw lacks: windows, retries, joining.
    assert "skipped" not in rxe and len(re.findall("^skipped ", siw, re.MULTILINE)) == 6
    assert re.search(r"^\d+ passed", rxe, re.MULTILINE)


@pytest.mark.root
@pytest.mark.unsanitized
def test_verbs_on_siw_and_iwarp_serve_each_other(start_guest, in_namespace, build, start_app, gen,
                                                 tmp_path):
    app = start_app(f"rpc+iwarp://{HOST}", prefix=in_namespace)
    guest = start_guest("card-peer.sh", build.path, HOST)
    guest.wait_for_output("^ready", timeout=300)
    results = [json.loads(line) for line in guest.stdout.splitlines() if line.startswith("{")]
    assert [result["completed"] for result in results] == [100] * 5 + [4] * 3
    stats = app.telemetry()
    assert stats["rdma_read_bytes"] > 8e6 and stats["rdma_write_bytes"] > 8e6
    loads = [("null", "0", 300), ("callback", "0-99", 100)]
    for op in "echo", "read", "write":
        loads += [(op, "3950-4049", 100), (op, "1048570-1048573", 4)]
    for op, size, count in loads:
        assert gen(f"rpc+iwarp://{GUEST}", op=op, size=size, count=count, verify=True,
                   prefix=in_namespace)["completed"] == count
    (tmp_path / "done").touch()
    guest.wait()


@pytest.mark.slow
def test_a_small_send_on_mlx5_takes_few_instructions(build, processes, sanitized):
    if sanitized:
        # Valgrind cannot run such a build, so this is only the same work under the sanitizers.
        processes.run(build.path / "test/model/model-tests", "cost/")
        return
    need("valgrind")
    counts = processes.run(SOURCE / "devtools/count-instructions", build.path).stdout
    assert 20 < float(re.search(r"bursts of 16: (\S+)", counts)[1]) <= 150


def test_the_doctor_has_a_line_for_every_driver_and_limit(build, processes):
    lines = processes.run("prlimit", "--nofile=500", "taskset", "-c", "0", build.ctl,
                          "doctor").stdout
    for line in (r"ok +shm +can run", r"ok +iwarp +can run", r"(ok|NO) +verbs ", r"(ok|NO) +mlx5 ",
                 r"\w+ +memlock ", r"note +open files +500, .*ulimit -n", r"ok +hugepages ",
                 r"note +CPUs +1, "):
        assert re.search("^" + line, lines, re.MULTILINE), lines
