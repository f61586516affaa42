"""SIGKILL at any step opens nothing, and leaves no byte at an origin without its record."""

import contextlib
import os
import signal

import pytest

import lab
from lab import faults, load
from lab.control import Daemon, Sandbox

pytestmark = pytest.mark.only_as("user")

FETCHES = "curl -s -m 2 -d x denied.load.test one.load.test/denied/a one.load.test/echo/{}"
# LeakSanitizer cannot work in a process that is being traced.
TRACEABLE = faults.asan_options("detect_leaks=0")


@pytest.fixture
def flags(postern):
    return ["--policy", postern.write("policy", load.POLICY)]


def test_a_run_is_killed_at_any_step(postern, origins, flags):
    """strace follows the supervisor and init, and ends when both have."""
    trace, log = postern.home / "trace", postern.home / "log"

    def run(step):
        return postern.direct(
            [*faults.strace(trace, step), "-f", "--detach-on=execve", postern.binary, "run", *flags,
             "--log", log, "--", *FETCHES.format(len(postern.processes)).split()], env=TRACEABLE)

    assert run(None).stdout.endswith("x")
    statuses = {run(step).status for step in faults.sample(faults.system_calls(trace), 12)}
    assert -signal.SIGKILL in statuses
    origins.check(log)


@contextlib.contextmanager
def traced(world, pid, trace, kill_at=None):
    tracer = world.spawn([*faults.strace(trace, kill_at), "-p", pid])
    tracer.wait_for_output("attached")
    yield
    tracer.stop()


def quietly(daemon, method, path, body=None):
    with contextlib.suppress(ConnectionError):
        return daemon.call(method, path, body)[0] < 400


def victim_of(daemon, victim):
    if victim == "supervisor":
        return daemon.process.pid
    return lab.wait_until(
        daemon.process.monitors if victim == "monitor" else daemon.process.proxies)[0]


def recover(daemon, *flags):
    if not quietly(daemon, "GET", "/v1/status"):
        assert daemon.process.wait().status == -signal.SIGKILL
        daemon.restart(*flags, env=TRACEABLE)
    lab.wait_until(lambda: quietly(daemon, "GET", "/healthz"), "health")


@pytest.mark.parametrize("victim", ["supervisor", "monitor"])
def test_attach_is_killed_at_any_step(postern, world, origins, victim):
    flags, trace = ["--allow", "*.load.test", "--workers", "1"], postern.home / "trace"
    daemon = Daemon(postern, *flags, env=TRACEABLE)

    def attach(step):
        with traced(world, victim_of(daemon, victim), trace, step):
            promised = quietly(
                daemon, "POST", "/v1/sandboxes", {"name": "job", "policy": load.POLICY})
        recover(daemon, *flags)
        if promised and (step is None or victim == "monitor"):
            assert daemon.names() == ["job"]
        if daemon.names():
            fetches = Sandbox(daemon, daemon.show("job")).run(FETCHES.format(len(world.processes)))
            assert fetches.stdout.endswith("x"), step
            assert quietly(daemon, "DELETE", "/v1/sandboxes/job")
        assert not list((daemon.state / "sandboxes").iterdir()), step

    attach(None)
    for step in faults.sample(faults.system_calls(trace), 8 if victim == "supervisor" else 4):
        attach(step)
    origins.check(daemon.process.log)


@pytest.mark.parametrize("victim", ["supervisor", "monitor"])
def test_reload_is_killed_at_any_step(postern, world, origins, victim):
    """Afterwards the old policy or the new one holds, whole: the new one if that was promised."""
    flags, trace = ["--workers", "1"], postern.home / "trace"
    daemon = Daemon(postern, *flags, env=TRACEABLE)
    sandbox = daemon.attach("job")

    def reload(host):
        return quietly(daemon, "POST", "/v1/sandboxes/job/reload", {"policy": f"allow: [{host}]"})

    def swap(step):
        assert reload("one.load.test")
        with traced(world, victim_of(daemon, victim), trace, step):
            promised = reload("two.load.test")
        recover(daemon, *flags)
        old, new = sandbox.reaches("one.load.test"), sandbox.reaches("two.load.test")
        assert old != new and (new or not promised), step

    swap(None)
    for step in faults.sample(faults.system_calls(trace), 6 if victim == "supervisor" else 4):
        swap(step)


@pytest.mark.parametrize("victim", ["supervisor", "monitor", "proxy"])
def test_what_an_origin_got_is_in_the_log_after_a_kill_under_load(postern, origins, flags, victim):
    daemon = Daemon(postern, *flags, "--workers", "1")
    traffic = load.Load.inside(daemon.attach("job"), timeout=2)
    traffic.start()
    for requests in faults.sample(range(1, 30), 3):
        origins.wait_for_requests(requests)
        os.kill(victim_of(daemon, victim), signal.SIGKILL)
        recover(daemon, *flags, "--workers", "1")
    assert traffic.stop()["failed"] and traffic.works()
    origins.check(daemon.process.log)


def test_the_monitor_is_killed_at_each_write_of_the_log(postern, world, origins, flags):
    """strace kills as the call begins, so the records of that round are never written."""
    daemon = Daemon(postern, *flags, "--workers", "1", env=TRACEABLE)
    traffic = load.Load.inside(daemon.attach("job"), timeout=2)
    traffic.start()
    for nth in faults.sample(range(1, 40), 3):
        origins.wait_for_requests(3)
        tracer = world.spawn([*faults.strace(postern.home / "trace", ("write", nth)),
                              "-p", victim_of(daemon, "monitor")])
        tracer.wait()
        assert "killed by SIGKILL" in (postern.home / "trace").read_text()
    traffic.stop()
    origins.check(daemon.process.log)
