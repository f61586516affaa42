"""Crashes, upgrades and shutdowns of the daemon and its workers."""

import json
import os
import signal
from pathlib import Path

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open

ECHO = f"echo.test:{ECHO_PORT}"
as_user = pytest.mark.only_as("user")


def stand_in(sandbox, name):
    return sandbox.run(["getent", "ahostsv4", name]).stdout.split()[0]


def end(daemon, number):
    daemon.process.signal(number)
    return daemon.process.wait().status


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "upgrade"])
def test_sandboxes_are_adopted_as_they_were(postern, world, number):
    origin = world.origin("api.test first.test granted.test brief.test")
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", "--allow", "first.test", "--allow", "api.test", "--label", "a=b",
                            "--secret", "TOKEN=api.test", env={"TOKEN": "the-real-value"})
    daemon.attach("halted", "--allow", "first.test")
    daemon("cut", "halted")
    daemon("grant", "job", "granted.test", "--for", "1h")
    assert sandbox.reaches("first.test")
    address, before = stand_in(sandbox, "api.test"), daemon.show("job")
    ca = postern.write("old-ca.pem", Path(sandbox.facts["ca"]).read_text())

    end(daemon, number)
    assert sandbox.run(["curl", "-m", "0.3", origin.address]).status != 0
    assert len(origin.connections) == 1
    daemon.restart()

    after = daemon.show("job")
    for key in ("id", "labels", "policy_sha256", "grants", "env", "started_ms"):
        assert after[key] == before[key]
    assert after["totals"]["bytes_in"] == before["totals"]["bytes_in"] > 0
    fetch = sandbox.run(["curl", "-sS", "--cacert", ca, "--resolve", f"api.test:443:{address}",
                         "-H", f"Authorization: {before['env']['TOKEN']}", "https://api.test/"])
    assert fetch.stdout == origin.greeting
    assert origin.requests[-1].headers["Authorization"] == "the-real-value"
    assert sandbox.reaches("granted.test") and daemon.show("halted")["state"] == "cut"
    daemon("verify", "job")
    daemon("detach", "job")
    records = daemon.process.find(sandbox="job")
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert daemon.process.one("policy", sandbox="job", action="adopt")


@as_user
def test_a_grant_and_a_namespace_that_ended_meanwhile_stay_ended(postern):
    daemon = Daemon(postern)
    target = postern.spawn(["unshare", "--net", "--map-root-user", "sh", "-c", "echo made; cat"])
    target.wait_for_output("made")
    daemon.attach("gone", "--pid", str(target.pid))
    daemon.attach("job")
    daemon("grant", "job", "a.test", "--for", "1h")
    end(daemon, signal.SIGKILL)
    target.wait()
    saved = daemon.state / "sandboxes/job/state.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"grants": {"a.test": 1}}))
    daemon.restart()
    assert daemon.names() == ["job"] and daemon.show("job")["grants"] == []
    assert daemon.process.one("stop", sandbox="gone", why="gone", seq=2)
    assert not (daemon.state / "sandboxes/gone").exists()


@as_user
@pytest.mark.parametrize("damage", ['{"version": 99}', "{", ""])
def test_state_that_cannot_be_read_is_kept_and_opens_nothing(postern, world, damage):
    origin = world.origin("example.test")
    daemon = Daemon(postern, "--allow", "example.test")
    damaged, sound = daemon.attach("damaged"), daemon.attach("sound")
    end(daemon, signal.SIGTERM)
    saved = daemon.state / "sandboxes/damaged/state.json"
    saved.write_text(damage)
    daemon.restart("--allow", "example.test")
    daemon.process.wait_for_output("cannot adopt damaged")
    assert saved.read_text() == damage
    assert sound.reaches("example.test")
    assert damaged.run(["curl", "-m", "0.3", origin.address]).status != 0
    daemon("detach", "damaged")
    assert not saved.parent.exists()


@as_user
def test_the_explicit_proxy_stays_cut_across_a_restart(postern, world):
    world.origin("example.test")
    daemon = Daemon(postern, "--allow", "example.test", listen=True)
    daemon("cut", "proxy")
    end(daemon, signal.SIGKILL)
    daemon.restart("--allow", "example.test")
    fetch = ["curl", "-fsS", "-x", daemon.process.proxy, "http://example.test/"]
    daemon.process.wait_for_output("still cut")
    assert postern.direct(fetch).status != 0
    daemon("resume", "proxy")
    assert postern.direct(fetch).status == 0


def test_a_crashed_worker_is_replaced_and_the_other_goes_on(postern, world):
    world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern, "--allow", ECHO, "--workers", "2", env={"MARK": "of-the-daemon"})
    first, second = daemon.attach("first"), daemon.attach("second")
    ended, kept = first.hold("echo.test"), second.hold("echo.test")
    address = stand_in(first, "echo.test")
    os.kill(daemon.call("GET", "/v1/status")[1]["workers"][0]["pid"], signal.SIGKILL)
    lab.wait_until(lambda: not is_open(ended), "the proxy to follow its monitor")
    assert is_open(kept)
    assert is_open(first.hold(address))
    assert daemon.show("first")["flows_open"] == 1
    daemon.process.wait_for_output("a monitor process ended")
    assert [worker["restarts"] for worker in daemon.call("GET", "/v1/status")[1]["workers"]] == [
        1, 0]


@as_user
def test_a_runs_worker_is_replaced_too(postern, world):
    origin = world.origin("example.test")
    run = postern.start("--allow 'GET example.test/**'",
                        "echo up; read _; curl -sS https://example.test/")
    run.wait_for_output("up")
    os.kill(run.proxies()[0], signal.SIGKILL)
    assert run.wait().stdout == "up\n" + origin.greeting


@as_user
@pytest.mark.parametrize("ending", ["flow", "second signal", "time"])
def test_sigterm_lets_open_flows_finish(postern, world, ending):
    world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern, "--allow", ECHO, "--drain", "0.3s" if ending == "time" else "1m")
    flow = daemon.attach("job").hold("echo.test")
    daemon.process.signal(signal.SIGTERM)
    if ending != "time":
        lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == 503, "the drain")
        assert "stopping" in daemon("attach", "late", status=1).stderr
        assert is_open(flow)
        flow.wait() if ending == "flow" else daemon.process.signal(signal.SIGTERM)
    assert daemon.process.wait().status == 0
    assert daemon.process.one("close")["why"] == ("done" if ending == "flow" else "shutdown")
    assert not daemon.control.exists()


@as_user
def test_a_second_daemon_cannot_take_the_first_ones_places(postern):
    daemon = Daemon(postern)
    assert "already listening" in postern("serve", "--control", daemon.control).stderr
    second = postern("serve", "--control", "other", "--state", daemon.state)
    assert second.status == 1 and "another daemon" in second.stderr
    postern.write("open/file", "").parent.chmod(0o777)
    assert "others can write" in postern("serve", "--state", "open").stderr
    daemon("ls")
