"""What an operator wires up: metrics, health, readiness and the log, also when it fails."""

import json
import os
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open

pytestmark = pytest.mark.only_as("user")
ALERTS = lab.REPOSITORY / "packaging/alerts.yaml"


def scrape(port, path, method="GET"):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method)
    try:
        with urllib.request.urlopen(request, timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def samples(text):
    return {name: int(value) for name, value in re.findall(r"(?m)^(postern\S+) (\d+)$", text)}


def test_metrics_pass_promtool_and_outlast_sandboxes(postern, world):
    world.origin("example.test")
    port = lab.free_port()
    daemon = Daemon(postern, "--metrics", str(port), "--allow", "example.test")
    sandbox = daemon.attach("chosen-name", "--label", "chosen=label")
    assert sandbox.reaches("example.test") and not sandbox.reaches(lab.METADATA)
    daemon("detach", "chosen-name")
    text = scrape(port, "/metrics")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                             capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    assert "chosen" not in text and "example.test" not in text
    values = samples(text)
    assert values['postern_denials_total{reason="metadata"}'] == values["postern_flows_total"] == 1
    assert values["postern_received_bytes_total"] > 0 == values["postern_sandboxes"]
    assert scrape(port, "/healthz")[0] == 200
    assert scrape(port, "/v1/sandboxes")[0] == scrape(port, "/v1/cut", "POST")[0] == 404


def test_the_sample_alerts_are_valid_and_use_metrics_that_exist(postern):
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True, capture_output=True)
    exported = Daemon(postern).call("GET", "/metrics")[1]
    used = re.findall(r"postern_\w+(?:\{.*?\})?", ALERTS.read_text())
    assert used and set(used) <= set(samples(exported))


def test_systemd_is_told_of_readiness_and_stopping(postern, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        (tmp_path / "notify").chmod(0o666)
        manager.settimeout(20)
        daemon = Daemon(postern, env={"NOTIFY_SOCKET": tmp_path / "notify"})
        assert manager.recv(100) == b"READY=1"
        daemon.process.signal(signal.SIGTERM)
        assert manager.recv(100) == b"STOPPING=1"


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP])
def test_the_log_is_reopened_for_rotation(postern, number):
    daemon = Daemon(postern)
    daemon.attach("job")
    rotated = daemon.process.log.rename(daemon.process.log.with_suffix(".1"))
    daemon.process.signal(number)
    lab.wait_until(daemon.process.log.exists, "the new log")
    daemon("cut", "job")
    assert daemon.process.one("policy", action="cut")
    assert json.loads(rotated.read_text())["event"] == "start"
    assert daemon.process.log.stat().st_mode & 0o777 == 0o600


def test_the_log_goes_to_stdout_and_the_usual_socket_is_found(postern):
    daemons = []
    for _ in range(2):
        daemons.append(postern.spawn([postern.binary, "serve", "--listen", "0"]))
        daemons[-1].wait_for_output("postern: ready")
    assert "without a control socket" in daemons[1].stderr
    assert postern("cut", "proxy").status == 0
    events = [json.loads(line)["event"] for line in daemons[0].stop().stdout.splitlines()]
    assert events == ["start", "policy", "stop"]


def test_a_stalled_log_blocks_no_command_and_cut_still_works(postern, world):
    world.serve("echo.test", ECHO_PORT)
    pipe = postern.home / "log"
    os.mkfifo(pipe)
    with open(postern.own(pipe), "r+b", buffering=0) as both_ends:
        daemon = Daemon(postern, "--allow", f"echo.test:{ECHO_PORT}", "--log", pipe,
                        stderr=both_ends)
        sandbox = daemon.attach("job")
        flow = sandbox.hold("echo.test")
        os.set_blocking(both_ends.fileno(), False)
        while both_ends.write(b"\n" * 4096):
            pass
        daemon("cut", "job")
        assert not is_open(flow)
        lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == 503, "the stall to be seen")
        seen = bytearray()

        def has_the_record():
            seen.extend(both_ends.read(1 << 20) or b"")
            return b'"action":"cut"' in seen

        lab.wait_until(has_the_record, "the cut's record")
        lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == 200, "recovery")
        daemon.process.stop()


def test_nothing_starts_without_its_start_record(postern):
    run = postern.run("--log /dev/full", "echo ran")
    assert (run.status, run.stdout) == (125, "") and "No space left" in run.stderr
    daemon = Daemon(postern, "--log", "/dev/full")
    assert "No space left" in daemon("attach", "job", status=1).stderr
    assert daemon.names() == [] and list((daemon.state / "sandboxes").iterdir()) == []


def test_a_torn_last_line_does_not_spoil_the_next_record(postern):
    log = postern.write("log", '{"v":1,"ti')
    assert postern("run", "--log", log, "--", "true").status == 0
    assert [json.loads(line)["event"] for line in log.read_text().splitlines()[1:]] == [
        "start", "stop"]


def test_a_flood_of_refused_packets_is_all_counted_and_starves_nobody(postern, world):
    world.origin("example.test")
    daemon = Daemon(postern, "--allow", "example.test", "--workers", "1")
    noisy, quiet = daemon.attach("noisy"), daemon.attach("quiet")
    flood = postern.spawn(noisy.inside(lab.python(
        "import socket, sys; link = socket.socket(type=socket.SOCK_DGRAM); print('go', flush=1)\n"
        "for port in range(1000, 31000): link.sendto(b'', (sys.argv[1], port))", lab.DEAD)))
    flood.wait_for_output("go")
    assert quiet.reaches("example.test")
    assert flood.wait().status == 0
    daemon("detach", "noisy")
    records = daemon.process.find(sandbox="noisy")
    assert sum(record.get("count", 1) for record in records[1:-1]) == 30000
    assert len(records) < 15000


@pytest.mark.parametrize("command, flag, value, most", [
    ("run", "--publish", "{}", 64), ("run", "--host-port", "{}", 64),
    ("serve", "--listen", "{}", 16), ("serve", "--clients", "10.77.0.1", 1024)])
def test_flags_have_limits(postern, command, flag, value, most):
    def start(count):
        flags = [f"{flag}={value.format(31000 + i)}" for i in range(count)]
        more = ["--listen=0"] if flag == "--clients" else ["echo", "ready"] * (command == "run")
        return postern.spawn([postern.binary, command, *flags, *more])

    refused = start(most + 1).wait()
    assert refused.status in (2, 125) and f"more than {most}" in refused.stderr
    start(most).wait_for_output("ready")


def test_a_host_with_thousands_of_addresses_is_served(postern):
    """As a Kubernetes node has, with one for each service."""
    batch = "".join(f"address add fd77:{'1111:' * 6}{0x1000 + i:x}/128 dev lo\n"
                    for i in range(3300))
    run = postern.direct(["unshare", "--map-root-user", "--net", "sh", "-c",
                          "ip -batch - && postern run --allow example.test -- echo ran"], batch)
    assert (run.stdout, run.stderr) == ("ran\n", "")
