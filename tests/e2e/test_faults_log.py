"""While the log cannot be written nothing new goes out, and afterwards all is as it was."""

import contextlib
import os
import signal
import time

import pytest

import lab
from lab import faults, load
from lab.control import Daemon, is_open

pytestmark = pytest.mark.only_as("user")


@pytest.fixture
def disk(postern):
    with faults.small_disk(postern) as folder:
        yield folder


def serve(postern, *flags):
    return Daemon(postern, "--policy", postern.write("policy", load.POLICY), "--workers", "1",
                  *flags)


def wait_for_health(daemon, status):
    lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == status, f"health {status}")


def test_a_full_disk_shuts_the_gate_until_there_is_room(postern, origins, disk):
    daemon = serve(postern, "--log", disk / "log")
    sandbox = daemon.attach("job")
    held, traffic = sandbox.hold("tcp.load.test"), load.Load.inside(sandbox)
    traffic.start()
    origins.wait_for_requests()
    filler = faults.fill(disk)
    daemon.process.wait_for_output("cannot write the log (No space left on device)")
    traffic.stop()
    assert traffic.is_shut() and is_open(held)
    origins.check(disk / "log")
    wait_for_health(daemon, 503)
    assert "No space left" in daemon("attach", "late", status=1).stderr

    filler.unlink()
    daemon.process.wait_for_output("the log can be written again")
    assert traffic.works()
    daemon("detach", "job")
    origins.check(disk / "log")
    records = [record for record in load.read_log(disk / "log") if record["sandbox"] == "job"]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert any(record.get("detail") == "the log cannot be written" for record in records)


def test_cut_and_detach_work_when_the_state_is_on_the_full_disk_too(postern, origins, disk):
    daemon = serve(postern, "--log", disk / "log", "--state", disk / "state")
    sandbox, other = daemon.attach("job"), daemon.attach("other")
    held, traffic = sandbox.hold("tcp.load.test"), load.Load.inside(other)
    filler = faults.fill(disk)
    traffic.rounds(3)
    cut = postern("cut", "job", "--control", daemon.control)
    assert not is_open(held) and daemon.show("job")["state"] == "cut"
    assert cut.status == 0 or "No space left" in cut.stderr
    daemon("detach", "job")
    origins.check(disk / "log")
    filler.unlink()
    wait_for_health(daemon, 200)
    assert traffic.works()
    assert "a proxy process ended" not in daemon.process.stderr


def test_a_run_says_that_its_disk_is_full(postern, origins, disk):
    run = postern.start(["--policy", postern.write("policy", load.POLICY), "--log", disk / "log"],
                        load.client())
    traffic = load.Load(run)
    assert traffic.works()
    faults.fill(disk)
    lab.wait_until(traffic.is_shut, "the gate to shut")
    assert "No space left on device" in run.wait().stderr
    origins.check(disk / "log")


@contextlib.contextmanager
def piped_log(postern):
    """A pipe, and the process that copies it to a file."""
    pipe = postern.home / "pipe"
    os.mkfifo(pipe)
    reader = postern.spawn(f"exec cat {postern.own(pipe)} >copy")
    try:
        yield pipe, reader
    finally:
        reader.signal(signal.SIGCONT)


def test_a_stalled_reader_holds_traffic_back_and_loses_nothing(postern, origins):
    with piped_log(postern) as (pipe, reader):
        daemon = serve(postern, "--log", pipe)
        sandbox = daemon.attach("job")
        traffic, impatient = load.Load.inside(sandbox), load.Load.inside(sandbox, timeout=0.3)
        traffic.start()
        origins.wait_for_requests()
        reader.signal(signal.SIGSTOP)
        daemon.process.wait_for_output("its reader has stalled")
        received = origins.received_count
        assert impatient.is_shut() and origins.received_count == received
        wait_for_health(daemon, 503)
    assert set(traffic.stop()) == {"ok"}
    daemon.process.stop()
    reader.wait()
    origins.check(postern.home / "copy")


def test_a_run_waits_for_a_stalled_reader_to_take_its_start_record(postern):
    with piped_log(postern) as (pipe, reader), open(pipe, "wb", buffering=0) as writer:
        reader.signal(signal.SIGSTOP)
        lab.wait_until(lambda: lab.proc_status(reader.pid, "State")[0] == "T")
        os.set_blocking(writer.fileno(), False)
        while writer.write(b"\n" * 4096):
            pass
        run = postern.start(["--log", pipe], "echo ran")
        time.sleep(0.5)
        assert (run.status, run.stdout) == (None, "")
    assert (run.wait().status, run.stdout) == (0, "ran\n")
    reader.wait()
    assert [record["event"] for record in load.read_log(postern.home / "copy")] == ["start", "stop"]


def test_past_a_mebibyte_of_unread_log_traffic_is_refused(postern, origins):
    """Each denied request leaves a record of 3 to 4 kB, and the pipe itself holds 64 KiB."""
    flood = """
import http.client, socket
connection = http.client.HTTPConnection("one.load.test")
def status(path):
    connection.request("POST", path, b"")
    reply = connection.getresponse()
    return reply.read() and reply.headers["X-Postern-Reason"]
status("/echo")
print("ready", flush=True)
input()
for count in range(400):
    status("/denied/" + "a" * 3000)
    if count == 250:
        socket.getaddrinfo("one.load.test", 80)  # still allowed
print(status("/echo/late"))"""
    with piped_log(postern) as (pipe, reader):
        daemon = serve(postern, "--log", pipe)
        client = postern.spawn(daemon.attach("job").inside(lab.python(flood)))
        client.wait_for_output("ready")
        reader.signal(signal.SIGSTOP)
        client.send()
        assert client.wait().stdout.split() == ["ready", "limit"]
    wait_for_health(daemon, 200)
    assert origins.paths == {"/echo"}


def test_a_reader_that_has_gone_shuts_the_gate_until_the_log_is_reopened(postern, origins):
    with piped_log(postern) as (pipe, reader):
        daemon = serve(postern, "--log", pipe)
        traffic = load.Load.inside(daemon.attach("job"))
        assert traffic.works()
        reader.stop()
    assert traffic.is_shut()
    daemon.process.wait_for_output("cannot write the log (Broken pipe)")
    pipe.unlink()
    daemon.process.signal(signal.SIGUSR1)
    wait_for_health(daemon, 200)
    assert traffic.works()
