"""`cut`, questions and the expiry of grants go ahead of stalled disks and long work."""

import resource
import select
import signal

import pytest

import lab
from lab import faults
from lab.control import ECHO_PORT, Daemon, begin, finish, holder, is_open
from test_control_while_stopped import AS_JOB, stop

pytestmark = pytest.mark.only_as("root")
ECHO = f"echo.test:{ECHO_PORT}"
WAITING_MAX = 1024


@pytest.fixture
def disk(postern, world):
    world.serve("echo.test", ECHO_PORT)
    with faults.Disk(postern) as disk:
        yield disk


@pytest.fixture
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def is_answered(connection):
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))


def test_a_grant_expires_while_the_state_folder_is_frozen(postern, disk):
    clock = faults.Clock(postern)
    daemon = Daemon(postern, "--state", disk.folder / "state", env=clock.env)
    sandbox = daemon.attach("job", "--allow", "own.test")
    daemon("grant", "job", ECHO, "--for", "5m")
    daemon("grant", "job", "lasting.test")
    flow = sandbox.hold("echo.test")
    with disk.frozen():
        grant = daemon.begin("POST", "/v1/sandboxes/job/grant", {"rule": "later.test"})
        clock.shift(wall=600, boot=600)
        lab.wait_until(lambda: not is_open(flow), "the flow to end")
        assert not is_answered(grant)
    assert [each["rule"] for each in finish(grant)[1]["grants"]] == ["lasting.test", "later.test"]
    daemon.process.stop()
    assert len(daemon.process.find("policy", action="expire")) == 1
    for record in daemon.process.find("policy"):
        assert (daemon.state / f"policies/{record['policy_sha256']}.yaml").exists()


def test_named_runs_are_cut_while_the_user_s_state_folder_is_frozen(postern, disk):
    env = {"XDG_STATE_HOME": str(disk.folder)}
    run = postern.start(["--name", "agent", "--allow", ECHO], holder("echo.test"), env=env)
    assert is_open(run)
    try:
        with disk.frozen():
            grant = postern.spawn([postern.binary, "grant", "agent", "other.test"], env=env)
            cut = postern("cut", "--all", "--hold", env=env)
            assert (cut.status, cut.stdout) == (1, "agent\n")
            assert "would not outlast a reboot" in cut.stderr
            assert not is_open(run) and grant.status is None
        assert grant.wait().status == 0
        lab.wait_until((disk.folder / "postern/hold").exists, "the hold to be saved")
    finally:
        postern("resume", "--all", env=env)


@pytest.mark.only_as("user")
def test_cut_goes_ahead_of_the_reload_of_a_large_base_policy(postern, world):
    world.serve("echo.test", ECHO_PORT)
    names = postern.write("names", "")
    daemon = Daemon(postern, "--allow-file", names, "--allow", ECHO, "--workers", "1")
    flow = daemon.attach("job").hold("echo.test")
    postern.write("names", "".join(f"host-{number}.test\n" for number in range(200_000)))
    reload, cut = daemon.begin("POST", "/v1/reload"), daemon.begin("POST", "/v1/cut")
    assert finish(cut)[0] == 200 and not is_open(flow)
    assert len(finish(reload)[1]["changes"]["added"]) == 200_000
    assert [record["action"] for record in daemon.process.find("policy")] == ["cut", "reload"]


def test_the_commands_left_for_a_stopped_run_are_limited_but_a_cut_is_not(
        postern, many_descriptors):
    control = postern.home / "run.sock"
    run = postern.start(["--name", "agent", "--control", control], "echo up; read _", **AS_JOB)
    run.wait_for_output("up")
    stop(run)
    calls = [begin(control, "POST", "/v1/sandboxes/agent/grant", {"rule": "a.test"})
             for _ in range(WAITING_MAX + 200)] + [begin(control, "POST", "/v1/cut")]
    run.signal(signal.SIGCONT)
    statuses = [finish(call)[0] for call in calls]
    assert set(statuses[:WAITING_MAX]) == {200} and 503 in statuses and statuses[-1] == 200
