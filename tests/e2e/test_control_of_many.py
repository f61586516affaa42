"""--all, --label and --hold, over the daemon's sandboxes and named runs."""

import json

import pytest

from lab.control import Daemon
from pods import Node

pytestmark = pytest.mark.only_as("user")
FETCH = "curl -fsS -m 3 example.test"


@pytest.fixture(autouse=True)
def origin(world):
    return world.origin("example.test")


def waiting_run(postern, *flags, **options):
    run = postern.start(flags, f"echo up; read _; {FETCH}", **options)
    run.wait_for_output("up")
    return run


def test_a_hold_cuts_new_sandboxes_across_a_restart_until_resume_all(postern, origin):
    daemon = Daemon(postern, "--allow", "example.test")
    first = daemon.attach("first")
    assert "--hold" in daemon("cut", "--all").stderr
    assert daemon.attach("retry").reaches("example.test")
    assert daemon("cut", "--all", "--hold").stdout.split() == ["first", "retry"]
    second = daemon.attach("second")
    assert second.facts["state"] == "cut" and not second.reaches("example.test")
    assert daemon.process.one("policy", sandbox="second", action="cut", detail="hold")
    daemon.process.stop()
    daemon.restart("--allow", "example.test")
    third = daemon.attach("third", "--label", "a=b")
    for words in (["third"], ["--label", "a=b"]):
        assert "resume --all" in daemon("resume", *words, status=1).stderr
    assert "--hold" in daemon("ls").stderr and "postern_held 1" in daemon.call("GET", "/metrics")[1]
    assert not any(sandbox.reaches("example.test") for sandbox in (first, second, third))
    assert len(origin.connections) == 1
    assert sorted(daemon("resume", "--all").stdout.split()) == ["first", "retry", "second", "third"]
    assert third.reaches("example.test")
    daemon.process.stop()
    daemon.restart("--allow", "example.test")
    assert daemon.attach("fourth").reaches("example.test") and second.reaches("example.test")


def test_a_hold_covers_named_runs_and_a_daemon_that_start_later(postern, origin):
    assert postern("cut", "--all", "--hold").status == 0
    flags = ["--name", "retry", "--allow", "example.test"]
    held = postern.run(flags, FETCH)
    assert held.status != 0 and "resume --all" in held.stderr and not origin.connections
    assert held.one("policy", action="cut", detail="hold")
    postern.spawn([postern.binary, "serve"]).wait_for_output("ready")
    assert json.loads(postern("attach", "job", "--json").stdout)["cut"]
    run = waiting_run(postern, *flags)
    assert postern("resume", "--all").stdout.split() == ["job", "retry"]
    assert run.wait().status == 0 and postern.run(flags, FETCH).status == 0


def test_a_pod_starts_cut_under_a_hold(postern):
    node = Node(postern)
    node.daemon("cut", "--all", "--hold")
    pod = node.start()
    assert not pod.reaches("example.test")
    node.daemon("reload", "--all")
    node.daemon("resume", "--all")
    assert pod.reaches("example.test")


def test_labels_choose_what_is_cut_and_resumed(postern):
    daemon = Daemon(postern)
    env = {"POSTERN_CONTROL": daemon.control}
    daemon.attach("both", "--label", "team=a", "--label", "job=1")
    daemon.attach("other", "--label", "team=b", "--label", "job=1")
    waiting_run(postern, "--name", "run", "--label", "team=a")

    def cut():
        listed = json.loads(postern("ls", "--json", env=env).stdout)
        return [sandbox["name"] for sandbox in listed if sandbox["cut"]]

    assert postern("cut", "--label", "team=a", env=env).stdout.split() == cut() == ["both", "run"]
    resumed = postern("resume", "--label", "team=a", "--label", "job=1", env=env)
    assert resumed.stdout.split() == ["both"] and cut() == ["run"]
    for command in ("cut", "resume"):
        missed = postern(command, "--label", "team=c", env=env)
        assert missed.status == 1 and "those labels" in missed.stderr


def test_wrong_selections_are_wrong_usage(postern):
    for words in ("cut a --hold", "cut --label a=b --hold", "cut a --label a=b", "cut --label a",
                  "resume", "resume a --all", "reload a --all", "reload --all --previous"):
        assert postern(*words.split()).status == 2, words


def test_reload_all_goes_past_a_failure_and_reads_no_variable(postern):
    base, bad, own, runs = (postern.write(f"{name}.yaml", "allow: []")
                            for name in ("base", "bad", "own", "run"))
    daemon = Daemon(postern, "--policy", base)
    daemon.attach("bad", "--policy", bad)
    daemon.attach("own", "--policy", own, "--secret", "K=example.test", env={"K": "its-own"})
    daemon.call("POST", "/v1/sandboxes", {"name": "text", "policy": "allow: []"})
    run = waiting_run(postern, "--name", "run", "--policy", runs)
    postern.write("bad.yaml", "alow: []")
    for name, host in (("base", "base.test"), ("own", "own.test"), ("run", "example.test")):
        postern.write(f"{name}.yaml", f"allow: [{host}]")
    done = postern("reload", "--all", env={"POSTERN_CONTROL": daemon.control, "K": "another"})
    assert done.status == 1 and done.stderr.count("\n") == 1 and "bad.yaml" in done.stderr
    assert done.stdout.splitlines() == [
        'the daemon: + allow: "base.test"', 'own: + allow: "own.test"',
        'run: + allow: "example.test"']
    assert run.wait().status == 0


def test_ls_says_that_nothing_is_running(postern):
    assert postern("ls").stderr.startswith("postern: nothing is running")
