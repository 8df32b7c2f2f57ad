# SPDX-License-Identifier: BSD-3-Clause
"""SMC streams and the relay from the command line. Falling back is silent, so each test checks the
mode as well as the bytes."""

import csv
import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from harness import SOURCE, need, new_loopback_address, wait_until

SCHEMES = {"shm": "smc+shm", "tcp": "tcp"}
SHM, TCP = "smc+shm://127.0.0.1:0", "tcp://127.0.0.1:0"
PATIENCE = 30
# "SMCR" in EBCDIC, and the rest of a Proposal's head.
PROPOSAL_HEAD = bytes.fromhex("e2d4c3d901003410")


@pytest.fixture(params=SCHEMES)
def mode(request):
    return request.param


@pytest.fixture
def listen_url(mode):
    return f"{SCHEMES[mode]}://127.0.0.1:0"


@pytest.fixture
def server():
    """A plain TCP listener."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        yield listener


@pytest.fixture
def start_relays(start_app):
    """start_relays(backend, scheme): the two relays from TCP to `backend`, the client's first."""
    def start(backend, scheme="smc+shm"):
        far = start_app(f"{scheme}://127.0.0.1:0", service="relay", backend=backend)
        return start_app(TCP, service="relay", backend=far.url), far
    return start


def url_of(listener, scheme="tcp"):
    return "{}://{}:{}".format(scheme, *listener.getsockname())


def connect(url, source=None):
    parts = urlsplit(url)
    return socket.create_connection((parts.hostname, parts.port), PATIENCE, source and (source, 0))


def accept(listener):
    connection, _ = listener.accept()
    connection.settimeout(PATIENCE)
    return connection


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def pass_through(sender, receiver, data):
    """Sends `data` and its end, and returns all that arrives."""
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(read_all, receiver)
        sender.sendall(data)
        sender.shutdown(socket.SHUT_WR)
        return received.result()


def report_of(app):
    """What the one worker says of its streams."""
    (worker,) = wait_until(lambda: app.telemetry("/rpcdp/smc")["workers"], "the worker's answer")
    return worker


def modes_of(app):
    """How many connections it has had in each mode."""
    stats = app.telemetry()
    return {name: count for name in ("tcp", "shm", "rdma") if (count := stats[f"smc_on_{name}"])}


def outcome(result):
    return result["completed"], result["modes"], result.get("fallback_reason")


def busy(app):
    wait_until(lambda: any(each["readable"] or each["unacknowledged"]
                           for each in report_of(app)["sockets"]), "traffic", PATIENCE)


def only_listens(app):
    wait_until(lambda: [each["state"] for each in report_of(app)["sockets"]] == ["listening"],
               "every connection to be freed", PATIENCE)


def test_echoes_and_writes_of_every_size_are_verified(start_app, gen, listen_url, mode):
    app = start_app(listen_url)
    assert app.url.startswith(listen_url[:-1])
    loads = [("echo", "1-4200", 4200), ("echo", "1048570-1048576", 14),
             ("write", "0-4200", 4201), ("write", "3M", 6)]
    for op, size, count in loads:
        result = gen(app.url, op=op, size=size, count=count, verify=True)
        assert (result["completed"], result["modes"]) == (count, {mode: 1})
    assert modes_of(app) == {mode: len(loads)}
    only_listens(app)
    assert app.telemetry()["smc_failed"] == 0 and app.stop().stderr == ""


def test_many_connections_fill_small_rings_of_unequal_sizes(start_app, gen):
    app = start_app(f"{SHM}?stream_buffer=16k")
    result = gen(f"{app.url}?stream_buffer=32k", size="16380-16390", connections=100, window=8,
                 count=2000, verify=True)
    assert outcome(result) == (2000, {"shm": 100}, None)


@pytest.mark.root
def test_ipv6_and_wildcard_listeners_are_found(start_app, gen, in_namespace):
    app = start_app("smc+shm://[::1]:5000", "tcp://[::1]:5001", "smc+shm://[::]:5002",
                    "smc+shm://0.0.0.0:5003", prefix=in_namespace)
    for place, mode in [("[::1]:5000", "shm"), ("[::1]:5001", "tcp"), ("[::1]:5002", "shm"),
                        ("127.0.0.1:5002", "shm"), ("127.0.0.9:5003", "shm")]:
        result = gen(f"smc+shm://{place}", size="9k", count=100, verify=True, prefix=in_namespace)
        assert (result["completed"], result["modes"]) == (100, {mode: 1}), place
    # As the ready line has it. The client's own address is then unknown until it has connected.
    result = gen(app.urls[2], connections=200, count=200, prefix=in_namespace)
    assert result["modes"] == {"shm": 200}
    assert modes_of(app) == {"shm": 204, "tcp": 1}


def test_a_plain_client_gets_back_its_own_bytes_and_no_others(start_app):
    app = start_app(SHM)
    for data in b"", PROPOSAL_HEAD + bytes(44), random.randbytes(3 << 20):
        with connect(app.url) as client:
            assert pass_through(client, client, data) == data
    assert modes_of(app) == {"tcp": 3} and report_of(app)["fallbacks"] == {"peer_not_smc": 3}


def test_a_plain_server_gets_the_payload_and_nothing_else(start_gen, server):
    client = start_gen(url_of(server, "smc+shm"), size=1000, count=50, verify=True)
    received = b""
    with accept(server) as connection:
        while data := connection.recv(1 << 16):
            connection.sendall(data)
            received += data
    assert outcome(client.wait().json()) == (50, {"tcp": 1}, "peer_not_smc")
    assert len(received) == 50 * 1000 and not received.startswith(PROPOSAL_HEAD[:4])


def test_either_end_can_force_tcp(start_app, gen):
    app = start_app(SHM, f"{SHM}?force_tcp=on")
    willing, forced = app.urls
    for url, reason in (f"{willing}?force_tcp=on", "forced_tcp"), (forced, "peer_not_smc"):
        assert outcome(gen(url, count=10, verify=True)) == (10, {"tcp": 1}, reason)
    assert report_of(app)["fallbacks"] == {"forced_tcp": 1, "peer_not_smc": 1}


@pytest.mark.root
def test_another_user_shares_memory_only_if_both_agree(installed, processes, start_app):
    closed, opened = start_app(SHM, f"{SHM}?any_user=on").urls
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                 "--pdeathsig=KILL", installed / "bin/rpcdp-gen", "--count=10", "--json"]
    for url, mode, reason in [(opened, "tcp", "other_user"),
                              (f"{closed}?any_user=on", "tcp", "peer_not_smc"),
                              (f"{opened}?any_user=on", "shm", None)]:
        assert outcome(processes.run(*as_nobody, url).json()) == (10, {mode: 1}, reason)


@pytest.mark.parametrize("url, complaint", [
    ("smc+iwarp://127.0.0.1:5000", "not for iWARP"),
    ("smc+shm://127.0.0.1", "port"),
    ("smc+shm://127.0.0.1:65536", "port"),
    ("smc+shm://127.0.0.1:5000?ueid=A", "are for RDMA"),
    ("smc+shm://127.0.0.1:5000?ueid=", "cannot be empty"),
    ("smc+shm://127.0.0.1:5000?credits=4", "option of rpc"),
    ("smc+shm://127.0.0.1:5000?stream_buffer=1000G", "stream_buffer"),
    ("tcp://127.0.0.1:5000?force_tcp=maybe", "force_tcp"),
    ("rpc+shm://x?force_tcp=on", "option of smc"),
])
def test_a_bad_address_is_explained_by_both_programs(build, processes, url, complaint):
    for command in [build.gen], [build.app, "--listen"]:
        assert complaint in processes.run(*command, url, status=2).stderr


@pytest.mark.parametrize("words, complaint", [
    ("--op read", "echo or write"),
    ("--size 0", "at least 1 byte"),
    ("--reconnect", "cannot be taken up again"),
    ("--submit-from thread", "is for RPC"),
])
def test_what_a_stream_cannot_do_is_explained(build, processes, words, complaint):
    process = processes.run(build.gen, "smc+shm://127.0.0.1:5000", *words.split(), status=2)
    assert complaint in process.stderr


def test_a_taken_port_and_a_missing_server_are_named(build, processes, server, mode):
    url = url_of(server, SCHEMES[mode])
    assert "in use" in processes.run(build.app, "--listen", url, status=1).stderr
    url = f"{SCHEMES[mode]}://{new_loopback_address()}:5000"
    assert "nothing listens" in processes.run(build.gen, url, status=1).stderr


def test_a_killed_server_ends_every_operation(start_app, start_gen, gen, mode):
    # Not an ephemeral port, which another process could take before the server is back.
    app = start_app(f"{SCHEMES[mode]}://{new_loopback_address()}:5000")
    client = start_gen(app.url, size="60k-70k", connections=3, duration=600, verify=True)
    busy(app)
    app.kill()
    result = client.wait(1).json()
    assert list(result["errors_by_cause"]) == ["not_connected"] and result["mismatches"] == 0
    assert result["sent"] == result["completed"] + result["errors"]
    assert result["modes"] == {mode: 3}
    assert gen(start_app(app.url).url, count=10)["modes"] == {mode: 1}


def test_the_server_forgets_a_killed_client_and_sleeps(start_app, start_gen, listen_url, mode):
    app = start_app(listen_url)
    report_of(app)
    descriptors = app.descriptors()
    client = start_gen(app.url, size="64k", window=64, connections=3, duration=600)
    busy(app)
    client.kill()
    only_listens(app)
    assert modes_of(app) == {mode: 3}
    wait_until(lambda: app.descriptors() <= descriptors, "the descriptors to be closed")
    wait_until(lambda: app.telemetry("/rpcdp/workers")["workers"][0]["asleep"], "sleep")


def test_telemetry_describes_each_socket(start_app, start_gen):
    app = start_app(f"{SHM}?stream_buffer=20k")
    client = start_gen(f"{app.url}?stream_buffer=64k", size=100, count=10, linger=600)
    wait_until(lambda: app.telemetry()["smc_bytes_sent"] == 1000, "the echoes", PATIENCE)
    with connect(app.url) as plain:
        wait_until(lambda: modes_of(app) == {"shm": 1, "tcp": 1}, "the second connection")
        listener, shared, fallen = report_of(app)["sockets"]
        assert fallen["remote"] == "{}:{}".format(*plain.getsockname())
    assert (listener["state"], listener["local"]) == ("listening", urlsplit(app.url).netloc)
    assert (shared["state"], shared["mode"], shared["local"]) == ("open", "shm", listener["local"])
    assert (shared["receive_buffer"], shared["send_buffer"]) == (32768, 65536)
    assert (fallen["mode"], fallen["fallback_reason"]) == ("tcp", "peer_not_smc")
    assert app.telemetry()["smc_bytes_received"] == 1000
    assert client.stop().json()["modes"] == {"shm": 1}


def test_the_limit_on_handshakes_is_switched_while_running(build, processes, start_app, gen):
    app = start_app(f"{SHM}?max_queued_handshakes=0")

    def ask(command):
        return processes.run(build.ctl, "--socket", app.telemetry_path, command).json()

    assert outcome(gen(app.url, count=10)) == (10, {"shm": 1}, None)
    assert ask("/rpcdp/smc/limit_handshakes,on") == {"limit_handshakes": True}
    assert outcome(gen(app.url, count=10, verify=True)) == (10, {"tcp": 1}, "peer_declined")
    assert ask("/rpcdp/smc")["limit_handshakes"]
    assert ask("/rpcdp/config")["settings"]["limit_handshakes"] == "on"
    assert ask("/rpcdp/smc/limit_handshakes,off") == {"limit_handshakes": False}
    assert outcome(gen(app.url, count=10)) == (10, {"shm": 1}, None)
    assert report_of(app)["fallbacks"] == {"too_many_handshakes": 1}


def test_relays_end_each_direction_by_itself(start_relays, server, mode):
    near, far = start_relays(url_of(server), SCHEMES[mode])
    for size in 0, 1, 5 << 20:
        data = random.randbytes(size)
        for order in 1, -1:
            with connect(near.url) as client, accept(server) as backend:
                first, second = (client, backend)[::order]
                assert pass_through(first, second, data) == data
                assert pass_through(second, first, b"after" + data) == b"after" + data
    for relay in near, far:
        only_listens(relay)
        assert modes_of(relay) == ({"tcp": 12} if mode == "tcp" else {"tcp": 6, "shm": 6})
        assert relay.stop().stderr == ""


def test_relays_pass_on_a_reset_from_either_side(start_relays, server, mode):
    near, far = start_relays(url_of(server), SCHEMES[mode])
    for order in 1, -1:
        with connect(near.url) as client, accept(server) as backend:
            quitter, other = (client, backend)[::order]
            quitter.sendall(b"x")
            assert other.recv(1) == b"x"
            reset(quitter)
            with pytest.raises(ConnectionResetError):
                other.recv(1)
    for relay in near, far:
        only_listens(relay)
        assert modes_of(relay) == ({"tcp": 4} if mode == "tcp" else {"tcp": 2, "shm": 2})


def test_a_reset_after_a_half_close_frees_the_relays(start_relays, server, mode):
    near, far = start_relays(url_of(server), SCHEMES[mode])
    with connect(near.url) as client, accept(server) as backend:
        assert pass_through(client, backend, b"x") == b"x"
        reset(client)
        for relay in near, far:
            only_listens(relay)
    assert modes_of(far) == ({"tcp": 2} if mode == "tcp" else {"tcp": 1, "shm": 1})


def test_a_killed_relay_is_a_reset_and_not_an_end(start_relays, server):
    near, far = start_relays(url_of(server))
    with connect(near.url) as client, accept(server) as backend:
        backend.sendall(b"x")
        assert client.recv(1) == b"x"
        far.kill()
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    only_listens(near)
    assert modes_of(near) == {"tcp": 1, "shm": 1}


def test_a_dead_back_end_resets_clients_until_it_is_up(start_relays):
    with socket.socket() as server:
        server.settimeout(PATIENCE)
        server.bind(("127.0.0.1", 0))
        near, far = start_relays(url_of(server))
        with pytest.raises(ConnectionResetError), connect(near.url) as client:
            client.recv(1)
        far.wait_for_output("no back end: .*nothing listens", "stderr")
        server.listen()
        with connect(near.url) as client, accept(server) as backend:
            assert pass_through(client, backend, b"hello") == b"hello"
    assert modes_of(far) == {"shm": 2, "tcp": 1}


def test_the_relay_admits_only_allowed_networks(start_app, start_gen, server):
    relay = start_app(SHM, service="relay", backend=url_of(server), allow="127.0.0.2/31")
    with pytest.raises(ConnectionResetError), connect(relay.url, "127.0.0.4") as client:
        client.recv(1)
    # Shared memory is no way around it.
    start_gen(relay.url, count=1).wait(1)
    with connect(relay.url, "127.0.0.3") as client, accept(server) as backend:
        assert pass_through(client, backend, b"hello") == b"hello"
    assert relay.telemetry()["connections_denied"] == 2 and modes_of(relay) == {"tcp": 2}
    assert "refused 127.0.0.4:" in relay.stderr


@pytest.mark.parametrize("words, complaint", [
    ("--listen tcp://198.51.100.1:7000 --backend tcp://127.0.0.1:1", "say who may connect"),
    ("--listen smc+shm://[::]:7000 --backend tcp://127.0.0.1:1 --check-config", "say who may"),
    ("--listen tcp://127.0.0.1:0 --backend tcp://127.0.0.1:1 --allow 127.0.0.1/33", "/33"),
    ("--listen tcp://127.0.0.1:0", "needs a backend"),
    ("--backend tcp://127.0.0.1:1", "needs --listen"),
    ("--listen tcp://127.0.0.1:0 --backend tcp://127.0.0.1:0", "cannot be 0"),
    ("--listen tcp://127.0.0.1:0 --backend rpc+tcp://127.0.0.1:1", "as in smc+shm://127.0.0.1:"),
    ("--listen tcp://127.0.0.1:0 --backend 127.0.0.1:1", "or tcp://"),
    ("--listen tcp://127.0.0.1:7000 --backend smc+shm://127.0.0.1:7000", "connect to itself"),
])
def test_a_bad_relay_does_not_start(build, processes, words, complaint):
    process = processes.run(build.app, "--service", "relay", *words.split(), status=2)
    assert complaint in process.stderr


@pytest.mark.root
def test_a_relay_knows_itself_under_another_name(build, processes, start_app, in_namespace):
    relay = ["--service", "relay", "--allow", "127.0.0.0/8"]
    for here, there in ("127.0.0.1", "localhost"), ("0.0.0.0", "127.0.0.2"), ("[::]", "127.0.0.1"):
        process = processes.run(*in_namespace, build.app, *relay, "--listen", f"tcp://{here}:7000",
                                "--backend", f"smc+shm://{there}:7000", status=2)
        assert "connect to itself" in process.stderr
    start_app("tcp://0.0.0.0:7000", args=relay, backend="tcp://[::1]:7000", prefix=in_namespace)


def test_the_sample_file_joins_two_relays(start_app, gen, run_dir):
    host = new_loopback_address()
    path = run_dir / "relay.json"
    path.write_text((SOURCE / "config/relay.json").read_text().replace("127.0.0.1", host))
    start_app(f"tcp://{host}:6379")
    relays = start_app(config=path)
    assert relays.urls == [f"tcp://{host}:7000", f"smc+shm://{host}:7001"]
    assert gen(relays.url, size="100k", count=100, verify=True)["completed"] == 100
    assert modes_of(relays) == {"tcp": 2, "shm": 2}


@pytest.mark.slow
def test_redis_runs_unmodified_through_two_relays(start_relays, processes, run_dir):
    need("redis-server", "redis-benchmark", "redis-cli")
    host = new_loopback_address()
    redis = processes.start("redis-server", "--bind", host, "--save", "", "--dir", run_dir)
    redis.wait_for_output("Ready to accept")
    near, far = start_relays(f"tcp://{host}:6379")
    through = ["-h", "127.0.0.1", "-p", urlsplit(near.url).port]
    table = processes.run("redis-benchmark", *through, "-c", 20, "-n", 2000, "-d", 3000,
                          "-t", "set,get,incr", "--csv").stdout
    assert [row["test"] for row in csv.DictReader(table.splitlines())] == ["SET", "GET", "INCR"]
    assert processes.run("redis-cli", *through, "get", "counter:__rand_int__").stdout == "2000\n"
    for relay in near, far:
        only_listens(relay)
        modes = modes_of(relay)
        assert modes["shm"] == modes["tcp"] > 60


@pytest.mark.slow
@pytest.mark.parametrize("direction", [[], ["--reverse"]], ids=["up", "down"])
def test_iperf3_runs_unmodified_through_two_relays(start_relays, processes, direction):
    need("iperf3")
    host = new_loopback_address()
    iperf = processes.start("iperf3", "--server", "--bind", host, "--one-off", "--forceflush")
    iperf.wait_for_output("Server listening")
    near, far = start_relays(f"tcp://{host}:5201")
    client = processes.run("iperf3", "--client", "127.0.0.1", "--port", urlsplit(near.url).port,
                           "--bytes", "128M", "--parallel", 2, "--json", *direction)
    iperf.wait()
    result = json.loads(client.stdout)
    # It stops counting when the sender has finished, and so misses what is in the buffers.
    assert "error" not in result and result["end"]["sum_received"]["bytes"] > 32 << 20
    assert modes_of(near) == modes_of(far) == {"tcp": 3, "shm": 3}
