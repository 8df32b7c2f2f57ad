# SPDX-License-Identifier: BSD-3-Clause
"""The libtirpc handles, side by side with libtirpc's own TCP transport."""

import re
import signal

import pytest

from harness import unavailable, wait_until

PLAIN = "tcp://127.0.0.1:0"
MIB = 1 << 20
# What each scene must show on libtirpc's own transport, so that two failures cannot agree.
SCENES = {
    "sizes": "239 echoes\n1 MiB: RPC: Success (0)\n5 MiB: RPC: Success (0)\nlarge results: RPC: Su",
    "errors": "low version = 2, high version = 3",
    "timeouts": "behind it: RPC: Timed out (5)\nnext: RPC: Success (0)\n1 notes in order",
    "control": "timeout 7 5\nprogram 20000003\nversion 2\n",
    "credentials": "from 127.0.0.1 as 1234:56 on somewhere, with 3 groups",
    "batch": "6000 notes in order",
    "one-way": "21 notes in order",
    "threads": "afterwards: RPC: Success",
    "churn": "0 more descriptors",
    "kill": "killed: RPC: Unable to receive; errno = Connection reset by peer",
}
transcripts = {}


@pytest.fixture(autouse=True)
def built_with_tirpc(build):
    if not (build.path / "examples/rpcgen/echo-server").exists():
        unavailable("this build has no libtirpc or no rpcgen")


@pytest.fixture
def serve(build, processes):
    def start(*urls, program="test/tirpc-server", env=None):
        server = processes.start(build.path / program, *urls, env=env)
        server.wait_for_output(rf"(^ready .*\n){{{len(urls)}}}")
        server.urls = re.findall(r"ready (.*)", server.stdout)
        return server
    return start


@pytest.fixture
def start_client(build, processes):
    return lambda url, *scenes: processes.start(build.path / "test/tirpc-client", url, *scenes)


@pytest.fixture
def play(serve, start_client):
    """Plays a scene on a server of its own, and gives what the client printed."""
    def run(scene, url, dial=lambda url: url):
        server = serve(url)
        output = start_client(dial(server.urls[0]), scene).wait().stdout
        if scene == "kill":
            server.wait(-signal.SIGKILL)
        elif url == PLAIN:
            server.kill()
        else:
            start_client(server.urls[0], "exit").wait()
            server.wait()
        return output
    return run


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("route", ["shm", "iwarp", "tcp", "to libtirpc", "from libtirpc"])
def test_a_program_sees_what_it_sees_on_tcp(play, new_url, route, scene):
    if scene not in transcripts:
        transcripts[scene] = play(scene, PLAIN)
    expected = transcripts[scene]
    assert SCENES[scene] in expected
    if route == "to libtirpc":
        seen = play(scene, PLAIN, lambda url: "rpc+" + url)
    elif route == "from libtirpc":
        seen = play(scene, new_url("tcp"), lambda url: url.removeprefix("rpc+"))
    else:
        seen = play(scene, new_url(route))
    if route == "shm":
        expected = expected.replace("127.0.0.1", "here").replace(", with a port", "")
    assert seen == expected


@pytest.mark.root
def test_batched_calls_keep_their_order_when_some_exceed_a_packet(build, processes, in_namespace):
    processes.run(*in_namespace, "ip", "link", "set", "lo", "mtu", "1500")
    url = "rpc+iwarp://127.0.0.1"
    server = processes.start(*in_namespace, build.path / "test/tirpc-server", url)
    server.wait_for_output("^ready")
    client = processes.run(*in_namespace, build.path / "test/tirpc-client", url, "batch", "exit")
    assert SCENES["batch"] in client.stdout
    server.wait()


def test_messages_over_the_limit_fail_and_the_link_stays(play, listen_url):
    assert play("limits", listen_url, lambda url: url + "?max_message=1MiB").splitlines() == [
        "at the limit: RPC: Success (0)",
        "arguments: RPC: Can't encode arguments (1)",
        "beyond the server: RPC: Remote system error (12)",
        "results: RPC: Unable to receive; errno = Message too long (4)",
        "afterwards: RPC: Success (0)"]


def test_a_call_over_the_servers_limit_fails(play, listen_url):
    seen = play("limits", listen_url + "?max_message=1MiB")
    assert "arguments: RPC: Unable to receive; errno = Message too long" in seen
    assert "afterwards: RPC: Success" in seen


@pytest.mark.parametrize("driver", ["shm", "iwarp", "tcp"])
def test_unanswered_calls_time_out_and_keep_no_credit(play, listen_url):
    assert play("silence", listen_url, lambda url: url + "?credits=1") == (
        "no reply: RPC: Timed out (5)\n" * 3 + "3 notes in order\ncount: RPC: Success (0)\n")


def test_a_chosen_xid_is_used_even_while_it_is_in_flight(play, listen_url):
    assert play("xid", listen_url) == ("try: RPC: Timed out (5)\nxid 1234\n"
                                       "try: RPC: Success (0)\nxid 1234\n")


def test_failures_to_create_say_why(build, processes, serve, start_client, new_url):
    url = new_url("shm")
    refused = start_client(url, "sizes").wait(1).stderr
    assert "Remote system error - Connection refused" in refused and "nothing listens" in refused
    assert "bad address" in start_client("rpc+nonsense://x", "sizes").wait(1).stderr
    server = serve(new_url("iwarp"))
    second = processes.run(build.path / "test/tirpc-server", server.urls[0], status=1)
    assert "is in use" in second.stderr
    server.kill()


def test_busy_clients_leave_a_turn_to_other_transports_and_to_svc_exit(serve, start_client,
                                                                       new_url):
    server = serve(new_url("shm"), new_url("iwarp"), new_url("tcp"))
    floods = [start_client(server.urls[0], "flood") for _ in range(3)]
    for flood in floods:
        flood.wait_for_output("flooding: RPC: Success")
    for url in server.urls:
        assert "afterwards: RPC: Success" in start_client(url, "errors").wait(timeout=10).stdout
    assert all(flood.running() for flood in floods)
    start_client(server.urls[1], "exit").wait()
    for process in server, *floods:
        process.wait(timeout=10)


def test_a_server_may_fork_after_making_its_handle(serve, start_client, listen_url):
    server = serve(listen_url, env={"PROBE_FORK": "1"})
    assert "exit: RPC: Success" in start_client(server.urls[0], "errors", "exit").wait().stdout
    server.wait()


def test_both_ends_sleep_and_give_memory_back(serve, start_client, listen_url, sanitized):
    server = serve(listen_url)
    descriptors = server.descriptors()
    client = start_client(server.urls[0], "sizes", "rest")
    client.wait_for_output("resting")
    assert server.cpu_share(0.3) < 0.02 and client.cpu_share(0.3) < 0.02
    if not sanitized:
        # Part of each is what malloc() keeps of the program's own copies.
        wait_until(lambda: max(server.rss(), client.rss()) < 32 * MIB, "memory to be given back")
    client.kill()
    wait_until(lambda: server.descriptors() == descriptors, "the connection to be freed")
    server.kill()


@pytest.mark.parametrize("driver", ["shm", "iwarp", "plain"])
def test_the_rpcgen_example_runs(build, processes, serve, new_url, driver):
    server = serve(PLAIN if driver == "plain" else new_url(driver),
                   program="examples/rpcgen/echo-server")
    for calls, size in (200, 32), (2, 3 * MIB):
        client = processes.run(build.path / "examples/rpcgen/echo-client", server.urls[0], calls,
                               size)
        assert client.stdout.startswith(f"{calls} calls of {size} bytes")
    server.kill()
