# SPDX-License-Identifier: BSD-3-Clause
"""Commands that run side by side on the machines of a Site."""

import itertools
import json
import shlex
import signal

from harness import wait_until
from nfs_site import Guest

names = (f"job-{number}" for number in itertools.count())


class Job:
    """A command on a machine, whose output goes to the shared directory."""

    def __init__(self, machine, command, patience=120):
        self.machine, self.command = machine, shlex.join(map(str, command))
        self.patience = patience
        self.stem = machine.share / next(names)
        stem = shlex.quote(str(self.stem))
        # On this host it must end even if pytest is killed.
        guard = "" if isinstance(machine, Guest) else "setpriv --pdeathsig KILL"
        self.finish = machine.start(f"""{guard} {self.command} > {stem}.out 2>&1 &
            echo $! > {stem}.pid
            status=0; wait $! || status=$?; echo $status > {stem}.status""")

    def __str__(self):
        return f"$ {self.command}\n--- status: {self.read('status')}\n{self.read('out')[-4000:]}"

    def read(self, suffix):
        path = self.stem.with_suffix("." + suffix)
        return path.read_text(errors="replace") if path.exists() else ""

    def says(self, word):
        def said():
            return any(line.startswith(word) for line in self.read("out").splitlines())
        wait_until(lambda: said() or self.read("status"), f"{word!r} from {self.command}",
                   self.patience)
        assert said(), str(self)
        return self

    def send_signal(self, number):
        pid = int(wait_until(lambda: self.read("pid"), self.command, self.patience))
        self.machine.run(f"kill -{int(number)} {pid} || :")

    def wait(self, status=0):
        self.finish(timeout=self.patience)
        assert int(self.read("status")) == status, str(self)
        return self

    def stop(self):
        self.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.send_signal(signal.SIGKILL)
        return self.wait(128 + signal.SIGKILL)

    def json(self):
        return json.loads(next(line for line in self.read("out").splitlines() if line[:1] == "{"))

    def close(self):
        if not self.read("status"):
            self.send_signal(signal.SIGKILL)
        self.finish()
        # Pytest shows this if the test has failed.
        print(self)


def check_kernel_log(guest):
    """Shows what Linux has logged since the last time, which must be no fault of its own."""
    log = guest.run("dmesg --read-clear")
    print(*[line for line in log.splitlines() if "rejected, dropping" not in line][-40:], sep="\n")
    assert not any(sign in log for sign in ("BUG:", "Oops", "WARNING: CPU"))
