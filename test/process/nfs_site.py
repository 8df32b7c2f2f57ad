# SPDX-License-Identifier: BSD-3-Clause
"""A client, a gateway and an NFS server, each with its own address on a private bridge."""

import itertools
import json
import os
import secrets
import subprocess

from harness import SOURCE, wait_until

# Emulated guests pay by the packet.
MTU = 9000
GATEWAY, CLIENT, BACKEND = "198.51.100.1", "198.51.100.2", "198.51.100.3"
MAKE_CROWD = "mkdir crowd && cd crowd && seq -f entry-with-a-long-name-%g 10000 | xargs touch"
GANESHA_CONFIG = """
NFS_CORE_PARAM {{ Protocols = 3, 4; Enable_NLM = false; Enable_RQUOTA = false; }}
NFSV4 {{ Graceless = true; RecoveryRoot = "{state}"; Only_Numeric_Owners = true; }}
NFS_KRB5 {{ Active_krb5 = false; }}
EXPORT {{
    Export_Id = 1; Path = "{export}"; Pseudo = "/export";
    Access_Type = RW; Squash = No_Root_Squash; SecType = sys;
    FSAL {{ Name = VFS; }}
}}
"""


class Guest:
    """Runs scripts under Linux, through test/guest/agent.sh."""

    def __init__(self, site, name, address):
        self.stem = site.share / name
        self.steps = itertools.count(1)
        site.ip(f"tuntap add {name} mode tap", f"link set {name} mtu {MTU} master bridge0 up")
        self.process = site.processes.start(
            *site.inside, SOURCE / "test/guest/linux-guest", "--timeout", "1500", "--tap", name,
            "--addr", f"{address}/24", "--share", site.share, SOURCE / "test/guest/agent.sh", name)

    def start(self, script):
        """Returns a function that waits for its success, and gives its output."""
        path = f"{self.stem}.{next(self.steps)}"
        with open(path + ".new", "w") as file:
            file.write(script)
        os.rename(path + ".new", path)

        def finish(timeout=300):
            wait_until(lambda: os.path.exists(path + ".status") or not self.process.running(),
                       script, timeout)
            assert self.process.running(), self.process
            with open(path + ".status") as status, open(path + ".out") as output:
                text = output.read()
                assert status.read() == "0\n", f"{script}\n{text}"
            return text
        return finish

    def run(self, script):
        return self.start(script)()

    def close(self):
        self.start("exit")
        self.process.wait()


class KernelBackend:
    path = {"3": "/run/export", "4": "/"}

    def __init__(self, site):
        self.guest = site.add_guest("backend", BACKEND)
        self.wait_ready = self.guest.start(
            f"bash $guest_scripts/nfs-backend.sh; cd /run/export; {MAKE_CROWD}")

    def restart(self):
        self.guest.run("rpc.nfsd 0; sleep 1; bash $guest_scripts/nfs-backend.sh again")

    def digest(self, name):
        return self.guest.run(f"md5sum < /run/export/{name}")


class GaneshaBackend:
    def __init__(self, site):
        self.site = site
        self.inside = site.add_host("backend", BACKEND)
        self.export = site.directory / "export"
        self.export.mkdir()
        self.path = {"3": str(self.export), "4": "/export"}
        subprocess.run(MAKE_CROWD, shell=True, cwd=self.export, check=True)
        self.config = site.directory / "ganesha.conf"
        self.config.write_text(GANESHA_CONFIG.format(export=self.export, state=site.directory))
        # A /run of its own keeps rpcbind's socket and lock apart from the host's.
        self.rpcbind = site.processes.start(
            *self.inside, "sh", "-c", "mount -t tmpfs tmpfs /run && exec rpcbind -f")
        self.rpcbind.judged = True
        wait_until(lambda: os.path.exists(f"/proc/{self.rpcbind.pid}/root/run/rpcbind.sock")
                   and self.listens(111), "rpcbind")
        self.start()

    def listens(self, port):
        return subprocess.check_output([*self.inside, "ss", "-Hltn", f"sport = {port}"])

    def start(self):
        self.server = self.site.processes.start(
            "nsenter", "--target", self.rpcbind.pid, "--net", "--mount", "ganesha.nfsd", "-F",
            "-f", self.config, "-L", "STDOUT", "-p", "/run/ganesha.pid")
        self.server.judged = True

    def wait_ready(self):
        self.server.wait_for_output("NFS SERVER INITIALIZED", timeout=60)

    def restart(self):
        self.server.kill()
        self.start()

    def digest(self, name):
        with (self.export / name).open() as file:
            return subprocess.check_output("md5sum", stdin=file, text=True)


class Gateway:
    """On iwarp it runs on this host, and on verbs in a guest, over rxe."""

    def __init__(self, site, driver):
        self.site = site
        self.listen = f"rpc+{driver}://{GATEWAY}"
        self.guest = site.add_guest("gateway", GATEWAY) if driver == "verbs" else None
        if self.guest:
            self.guest.start(". $guest_scripts/card.sh; add_card rxe; touch /run/card")
        else:
            self.inside = site.add_host("gateway", GATEWAY)
        self.socket = "/run/gateway.sock" if self.guest else site.directory / "gateway.sock"

    def start(self, options="?reserved_port=on", allow=CLIENT):
        command = [self.site.build.app, "--service", "gateway", "--listen", self.listen,
                   "--backend", f"rpc+tcp://{BACKEND}{options}", "--allow", allow,
                   "--telemetry", self.socket]
        if self.guest:
            self.guest.run(f"""until [ -e /run/card ]; do sleep 0.1; done
                {' '.join(map(str, command))} > /run/log 2>&1 & echo $! > /run/pid
                until grep -q ^ready /run/log; do kill -0 $!; sleep 0.1; done""")
        else:
            self.process = self.site.processes.start(*self.inside, *command)
            self.process.wait_for_output("^ready")

    def kill(self):
        if self.guest:
            self.guest.run("kill -9 $(< /run/pid); tail --pid $(< /run/pid) -f /dev/null")
        else:
            self.process.kill()

    def stats(self):
        command = f"{self.site.build.ctl} --socket {self.socket} /rpcdp/stats"
        return json.loads(self.guest.run(command) if self.guest
                          else self.site.processes.run(*command.split()).stdout)


class Site:
    def __init__(self, build, processes, directory):
        self.build, self.processes, self.directory = build, processes, directory
        self.share = directory / "share"
        self.share.mkdir()
        self.namespaces, self.guests = [], []
        self.inside = self.add_namespace()
        self.ip("link add bridge0 up type bridge")

    def add_namespace(self):
        name = f"rpcdp-{secrets.token_hex(4)}"
        subprocess.run(["ip", "netns", "add", name], check=True)
        self.namespaces.append(name)
        return ["ip", "netns", "exec", name]

    def ip(self, *lines, inside=None):
        for line in lines:
            subprocess.run([*(inside or self.inside), "ip", *line.split()], check=True)

    def add_host(self, name, address):
        """Returns the prefix that runs a command there."""
        inside = self.add_namespace()
        self.ip(f"link add {name} mtu {MTU} master bridge0 up type veth "
                f"peer eth0 mtu {MTU} netns {inside[-1]}")
        self.ip("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up",
                inside=inside)
        return inside

    def add_guest(self, name, address):
        self.guests.append(Guest(self, name, address))
        return self.guests[-1]

    def open(self, driver, backend):
        self.client = self.add_guest("client", CLIENT)
        client_ready = self.client.start(
            f". $guest_scripts/card.sh; add_card {'rxe' if driver == 'verbs' else 'siw'}; "
            "modprobe -a rpcrdma nfsv3 nfsv4")
        self.gateway = Gateway(self, driver)
        self.backend = {"kernel": KernelBackend, "ganesha": GaneshaBackend}[backend](self)
        self.backend.wait_ready()
        client_ready()

    def mount_command(self, version, options=""):
        """As doc/gateway.md has it."""
        if version == "3":
            options += f",mounthost={BACKEND},mountproto=tcp,nolock"
        return (f"mount -t nfs -o vers={version},proto=rdma,port=20049,retry=0{options} "
                f"{GATEWAY}:{self.backend.path[version[0]]} /mnt")

    def close(self):
        try:
            for guest in self.guests:
                guest.close()
        finally:
            for name in self.namespaces:
                subprocess.run(["ip", "netns", "delete", name], check=True)
