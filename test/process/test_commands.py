# SPDX-License-Identifier: BSD-3-Clause
"""What people meet at the command line: help, mistakes, configuration files, telemetry."""

import json
import signal
import socket
import time

import pytest

from harness import SOURCE, wait_until


@pytest.mark.parametrize("command", ["app", "gen", "ctl"])
def test_help_and_version(build, processes, command):
    program = getattr(build, command)
    assert "Examples:" in processes.run(program, "--help").stdout
    assert processes.run(program, "--version").stdout.startswith(f"rpcdp-{command} 0.")


@pytest.mark.parametrize("line, says", [
    ("app --lisen x", "--listen"),
    ("app --listen rpc+iwrap://x", '"iwarp"'),
    ("app --listen rpc+shm://x?credit=4", '"credits"'),
    ("app --cpus 1000", "CPU 1000"),
    ("app --cpus 1-", "2,4-6"),
    ("app -l 0,1000 --", "CPU 1000"),
    ("app -l 0,1 -- --cpus 0", "named twice"),
    ("app -l 0 --", "one more"),
    ("app --listen rpc://x -- --check-config", "after the lone --"),
    ("app --poll sometimes", "adaptive"),
    ("app --service tset", "'test'"),
    ("app --config /nonexistent.json", "/nonexistent.json: cannot read"),
    ("gen", "URL is missing"),
    ("gen demo", "rpc+shm://"),
    ("gen rpc+shm://x --op ehco", "'echo'"),
    ("gen rpc+shm://x --size 4q", '"4q"'),
    ("gen rpc+shm://x --window 0", "--window"),
    ("gen rpc+shm://x --count 5 --duration 5", "--count"),
    ("gen rpc+shm://x --program 100003", "--op null"),
    ("ctl", "COMMAND is missing"),
])
def test_a_mistake_gets_one_message_and_status_2(build, processes, line, says):
    command, *arguments = line.split()
    process = processes.run(getattr(build, command), *arguments, status=2)
    assert says in process.stderr and process.stderr.count("\n") == 1
    assert process.stdout == ""


@pytest.mark.parametrize("content, says", [
    ('{\n"version": 1,\n"credits": 4,\n}', "line 4"),
    ('{"version": 1, "credits": 4, "credits": 5}', "duplicate"),
    ('{"version": 1, "credit": 4}', 'did you mean "credits"'),
    ('{"verison": 1}', 'did you mean "version"'),
    ('{"credits": 4}', '"version": 1'),
    ('{"version": 2, "new_key": 1}', "reads version 1"),
    ('{"version": 1, "credits": 0}', "credits: 0 is not between"),
    ('{"version": 1, "listeners": [{"url": "rpc://a"}, {"ulr": "b"}]}', "listeners[1]"),
    ('{"version": 1, "listeners": [{"url": "rpc://a", "options": {"crc": true}}]}', "iwarp"),
    ('{"version": 1}' + " " * (1 << 20), "1 MiB"),
    ('{"version": 1}'.encode("utf-16").decode("latin-1"), "UTF-8"),
], ids=range(11))
def test_a_bad_file_is_named_with_its_line_or_key(build, processes, tmp_path, content, says):
    path = tmp_path / "bad.json"
    path.write_text(content, "latin-1")
    process = processes.run(build.app, "--config", path, status=2)
    assert f"{path}: " in process.stderr and says in process.stderr
    assert process.stderr.count("\n") == 1


@pytest.mark.parametrize("sample", sorted((SOURCE / "config").glob("*.json")), ids=lambda p: p.name)
def test_samples_are_valid_also_as_windows_saves_them(build, processes, tmp_path, sample):
    windows = tmp_path / "windows.json"
    windows.write_text(sample.read_text(), "utf-8-sig", newline="\r\n")
    outputs = {processes.run(build.app, "--check-config", "--config", path).stdout
               for path in (sample, windows)}
    assert len(outputs) == 1 and outputs.pop().startswith("valid")


def test_a_flag_overrides_the_file_and_a_listener_has_its_own_options(start_app, start_gen, new_url,
                                                                      tmp_path):
    path = tmp_path / "server.json"
    path.write_text(json.dumps({
        "version": 1, "credits": 7, "poll": "always", "bulk_memory": "64m", "cpus": [0, 1],
        "listeners": [{"url": new_url(), "options": {"credits": 3}}]}))
    app = start_app(config=path, poll="adaptive")
    report = app.telemetry("/rpcdp/config")
    assert report["listeners"][0]["options"] == {"credits": "3", "inline_threshold": "32KiB"}
    config = report["settings"]
    assert (config["poll"], config["credits"], config["bulk_memory"]) == ("adaptive", "7", "64MiB")
    assert [worker["cpu"] for worker in app.telemetry("/rpcdp/workers")["workers"]] == [0, 1]
    start_gen(app.url, count=100, linger=60)
    wait_until(lambda: [conn["credits_granted"] for conn in
                        app.telemetry("/rpcdp/connections")["connections"]] == [3], "the grant")


def test_eal_arguments_can_name_the_lcores(start_app, gen, new_url):
    app = start_app(new_url(), args=["--lcores", "0@0,1@1,2@1", "--"])
    assert [worker["cpu"] for worker in app.telemetry("/rpcdp/workers")["workers"]] == [1, 1]
    assert gen(app.url, count=100)["completed"] == 100


def test_missing_hugepages_get_a_remedy(build, processes, tmp_path):
    process = processes.run(build.app, "--huge-dir", tmp_path, "--", status=2)
    assert "without hugepages" in process.stderr.splitlines()[-1]


def test_a_taken_address_fails_the_run(build, processes, start_app, listen_url):
    process = processes.run(build.app, "--listen", start_app(listen_url).url, status=1)
    assert "choose another" in process.stderr and process.stdout == ""


def test_ctl_finds_the_one_live_instance(build, processes, start_app, new_url):
    assert "no running instance" in processes.run(build.ctl, "/", status=1).stderr
    start_app(new_url(), telemetry="auto").kill()
    app = start_app(new_url(), telemetry="auto")
    for command in processes.run(build.ctl, "/").json()["commands"]:
        assert processes.run(build.ctl, command).json()
    assert processes.run(build.ctl, "/rpcdp/stats").json()["pid"] == app.pid
    assert "/rpcdp/stats?" in processes.run(build.ctl, "/rpcdp/stat", status=2).stderr
    start_app(new_url(), telemetry="auto")
    assert "--socket" in processes.run(build.ctl, "/", status=2).stderr


def test_telemetry_takes_commands_in_a_row_and_bounds_them(start_app, new_url):
    app = start_app(new_url())
    with socket.socket(socket.AF_UNIX) as stuck, socket.socket(socket.AF_UNIX) as client:
        stuck.connect(str(app.telemetry_path))
        stuck.sendall(b"/rpcdp/stats\n" * 5000)
        client.connect(str(app.telemetry_path))
        client.sendall(b"/\r\n\xff\n/rpcdp/workers\n" + b"x" * 66_000)
        with client.makefile() as lines:
            answers = [json.loads(lines.readline()) for _ in range(4)]
    assert [next(iter(answer)) for answer in answers] == ["commands", "error", "workers", "error"]
    assert "64 KiB" in answers[3]["error"]


def test_telemetry_never_replaces_a_file(build, processes, new_url, run_dir):
    path = run_dir / "precious"
    path.write_text("data")
    processes.run(build.app, "--listen", new_url(), "--telemetry", path, status=1)
    assert path.read_text() == "data"


def test_the_result_adds_up_and_agrees_with_the_server(start_app, gen, listen_url):
    app = start_app(listen_url)
    result = gen(app.url, duration="300ms", connections=3, size="1k")
    assert app.telemetry()["replies_sent"] == result["completed"] == result["sent"] > 0
    assert result["bytes_per_s"] == pytest.approx(1024 * result["completed"] / result["seconds"])
    latency = list(result["latency_ns"].values())
    assert list(result["latency_ns"]) == ["min", "p50", "p99", "p999", "max"]
    assert latency == sorted(latency)


def test_with_a_rate_latency_counts_from_when_a_call_was_due(start_app, start_gen, new_url):
    app = start_app(new_url())
    client = start_gen(app.url, rate="2k", count=3000, window=1)
    wait_until(lambda: app.telemetry()["replies_sent"], "the first reply")
    app.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    app.send_signal(signal.SIGCONT)
    result = client.wait().json()
    # Only one call was in flight during the stop, but a third of them were due.
    assert result["latency_ns"]["p99"] > 400e6 and result["seconds"] > 1.49


def test_a_rate_holds_when_workers_have_unequal_shares(start_app, gen, new_url):
    result = gen(start_app(new_url()).url, rate=200, count=300, cpus="0,1", connections=3)
    assert 1.45 < result["seconds"] < 2.2


def test_a_window_beyond_the_queue_starves_no_operation(start_app, gen, new_url):
    result = gen(start_app(new_url()).url, window=5000, duration=2)
    assert result["latency_ns"]["max"] < 1.9e9


def test_a_second_signal_cuts_off_what_is_in_flight(start_app, start_gen, new_url):
    app = start_app(new_url())
    client = start_gen(app.url, duration=600, timeout=600)
    wait_until(lambda: app.telemetry()["replies_sent"], "the first reply")
    app.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    client.send_signal(signal.SIGINT)
    client.wait_for_output("another signal", "stderr")
    assert client.stop(1, timeout=4).json()["errors"] == 64


def test_rejections_are_reported_by_cause(start_app, start_gen, new_url):
    url = start_app(new_url()).url
    client = start_gen(url, op="null", program="0x20004450", program_version=9, count=5).wait(1)
    assert client.json()["errors_by_cause"] == {"prog_mismatch": 5}
    assert "this version of the program" in client.stderr


def test_an_interrupted_run_still_reports(start_app, start_gen, new_url):
    app = start_app(new_url())
    client = start_gen(app.url, duration=600)
    wait_until(lambda: app.telemetry()["replies_sent"], "the first reply")
    client.send_signal(signal.SIGINT)
    assert client.wait().json()["completed"] == app.telemetry()["replies_sent"]


@pytest.mark.root
def test_another_user_needs_no_root_and_is_refused_unless_allowed(installed, processes, start_app,
                                                                  new_url):
    closed, opened = start_app(new_url(), new_url() + "?any_user=on").urls
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                 "--pdeathsig=KILL", installed / "bin/rpcdp-gen", "--count=10"]
    for url in closed + "?any_user=on", opened:
        assert "different users" in processes.run(*as_nobody, url, status=1).stderr
    processes.run(*as_nobody, opened + "?any_user=on")


@pytest.mark.slow
def test_the_demo_runs(build, processes):
    demo = processes.run(SOURCE / "devtools/demo", "--no-install", env={"RPCDP_BUILD": build.path})
    assert demo.stdout.count(" 0 errors") == 4 and '"state":"open"' in demo.stdout
