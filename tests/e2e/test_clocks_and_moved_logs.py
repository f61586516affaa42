"""Grants, quotas and the log hold when the clock, the daemon or the log's file changes."""

import json
import shutil

import pytest

from lab import faults
from lab.control import ECHO_PORT, Daemon, is_open

pytestmark = pytest.mark.only_as("user")
ECHO = f"echo.test:{ECHO_PORT}"


@pytest.mark.parametrize("wall, boot", [(-3600, 600), (600, 600), (600, 0)],
                         ids=["set back", "suspended", "paused machine"])
def test_a_grant_ends_when_either_clock_says_so(postern, world, wall, boot):
    world.serve("echo.test", ECHO_PORT)
    clock = faults.Clock(postern)
    daemon = Daemon(postern, env=clock.env)
    sandbox = daemon.attach("job")
    daemon("grant", "job", ECHO, "--for", "5m")
    daemon("grant", "job", "longer.test", "--for", "1h")
    flow = sandbox.hold("echo.test")
    clock.shift(wall, boot)
    daemon.process.wait_for_record("close", why="policy")
    assert not is_open(flow) and daemon.process.one("policy", action="expire")["rule"] == ECHO


def test_a_restart_with_the_clock_set_back_does_not_lengthen_a_grant(postern):
    clock = faults.Clock(postern)
    daemon = Daemon(postern, env=clock.env)
    daemon.attach("job")
    daemon("grant", "job", "brief.test", "--for", "5m")
    daemon("grant", "job", "longer.test", "--for", "1h")
    daemon("grant", "job", "lasting.test")
    daemon.process.stop()
    clock.shift(wall=-7200, boot=600)
    daemon.restart(env=clock.env)
    assert [grant["rule"] for grant in daemon.show("job")["grants"]] == [
        "longer.test", "lasting.test"]
    clock.shift(wall=-7200, boot=4000)
    daemon.process.wait_for_record("policy", action="expire", rule="longer.test")


@pytest.mark.parametrize("edit, kept", [
    (lambda saved: saved.pop("grant_deadlines"), ["timed.test", "lasting.test"]),
    (lambda saved: saved.update(boot_id="earlier"), ["lasting.test"])], ids=["0.1.0", "rebooted"])
def test_a_timed_grant_outlasts_an_upgrade_but_not_a_reboot(postern, edit, kept):
    daemon = Daemon(postern, listen=True)
    daemon("grant", "proxy", "timed.test", "--for", "1h")
    daemon("grant", "proxy", "lasting.test")
    daemon.process.stop()
    path = daemon.state / "proxy/state.json"
    saved = json.loads(path.read_text())
    edit(saved)
    path.write_text(json.dumps(saved))
    daemon.restart()
    assert [grant["rule"] for grant in daemon.show("proxy")["grants"]] == kept


def test_limits_log_stays_used_up_after_a_restart(postern, world):
    world.origin("example.test")
    policy = postern.write("policy.yaml", "allow: [example.test]\nlimits: {log: 5000}\n")
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", "--policy", policy)
    assert sandbox.reaches("example.test")
    sandbox.run("curl -s 'example.test/[1-40]'")
    daemon.process.stop()
    daemon.restart()
    assert not sandbox.reaches("example.test")
    daemon("assign", "job", "--policy", policy)
    assert sandbox.reaches("example.test")


@pytest.mark.parametrize("remove", [lambda log: log.unlink(), lambda log: log.rename(f"{log}.1")],
                         ids=["deleted", "renamed"])
def test_a_log_that_goes_without_a_signal_is_opened_again(postern, world, remove):
    world.origin("example.test")
    daemon = Daemon(postern, "--allow", "example.test")
    sandbox = daemon.attach("job")
    run = postern.start("--allow example.test", "echo up; read _; curl -s example.test")
    run.wait_for_output("up")
    for process in (daemon.process, run):
        remove(process.log)
    for process in (daemon.process, run):
        process.wait_for_output("a new file")
    assert sandbox.reaches("example.test") and run.wait().status == 0
    assert daemon.process.one("request", decision="allow") and run.one("request", decision="allow")


def test_a_run_does_not_follow_a_link_that_took_its_log_s_place(postern):
    target = postern.own(postern.write("target", ""))
    run = postern.start("", "echo up; read _")
    run.wait_for_output("up")
    moved = run.log.with_suffix(".1")
    moved.hardlink_to(run.log)
    (postern.home / "link").symlink_to(target)
    (postern.home / "link").rename(run.log)
    run.wait_for_output("the log was renamed or deleted: cannot open")
    run.wait()
    assert target.read_text() == "" and '"event":"stop"' in moved.read_text()


def test_health_and_traffic_while_the_log_cannot_be_opened_again(postern, world):
    origin = world.origin("example.test")
    log = postern.write("logs/log", "")
    postern.own(log)
    daemon = Daemon(postern, "--allow", "example.test", "--log", log)
    sandbox = daemon.attach("job")
    moved = log.parent.rename(postern.home / "moved")
    status, reply = daemon.call("GET", "/healthz")
    assert status == 503 and "renamed or deleted" in reply["error"]
    assert sandbox.reaches("example.test")
    assert "request" in [json.loads(line)["event"] for line in open(moved / "log")]
    shutil.rmtree(moved)
    assert daemon.call("GET", "/healthz")[0] == 503
    daemon("reload", "job")  # returns once the proxy has followed all that came before
    assert not sandbox.reaches("example.test") and len(origin.requests) == 1
    postern.write("logs/other", "")
    daemon.process.wait_for(lambda: daemon.call("GET", "/healthz")[0] == 200, "health")
    assert sandbox.reaches("example.test")
    assert daemon.process.one("policy", action="reload")
