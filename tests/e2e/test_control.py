"""Live control of the daemon's sandboxes and of named runs: reload, grant, cut and ls."""

import hashlib
import json
import os
import signal

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, holder, is_open

pytestmark = pytest.mark.only_as("user")
ONE, TWO = f"one.test:{ECHO_PORT}", f"two.test:{ECHO_PORT}"


@pytest.fixture(autouse=True)
def echo(world):
    return world.serve("one.test two.test", ECHO_PORT)


def allowing(postern, *rules, name="policy.yaml"):
    return postern.write(name, json.dumps({"allow": rules}))


def reload_by_name(daemon):
    daemon("reload", "job")


def reload_the_daemon(daemon):
    daemon("reload")


def reload_by_signal(daemon):
    daemon.process.signal(signal.SIGHUP)
    daemon.process.wait_for_record("close", why="policy")


@pytest.mark.parametrize("reload", [reload_by_name, reload_the_daemon, reload_by_signal])
def test_a_reload_ends_only_the_flows_that_it_no_longer_allows(postern, reload):
    policy = ["--policy", allowing(postern, ONE, TWO)]
    own = reload is reload_by_name
    daemon = Daemon(postern, *([] if own else policy))
    sandbox = daemon.attach("job", *(policy if own else []))
    kept, ended = sandbox.hold("one.test"), sandbox.hold("two.test")
    allowing(postern, ONE)
    reload(daemon)
    assert is_open(kept) and not is_open(ended)
    record = daemon.process.one("policy", action="reload", sandbox="job")
    assert record.get("uid") == (None if reload is reload_by_signal else postern.uid)
    assert record["policy_sha256"] == daemon.show("job")["policy_sha256"]
    assert record["policy_sha256"] != sandbox.facts["policy_sha256"]


@pytest.mark.parametrize("name", [["job"], []])
def test_a_bad_file_keeps_the_old_policy_and_a_good_one_can_be_rolled_back(postern, name):
    policy = ["--policy", allowing(postern, ONE)]
    daemon = Daemon(postern, *([] if name else policy))
    sandbox = daemon.attach("job", *(policy if name else []))
    flow = sandbox.hold("one.test")
    assert "no previous" in daemon("reload", *name, "--previous", status=1).stderr
    postern.write("policy.yaml", "alow: [x.test]\n")
    assert "policy.yaml:1:1" in daemon("reload", *name, status=1).stderr
    assert is_open(flow)
    allowing(postern, TWO)
    daemon("reload", *name)
    daemon("reload", *name)  # changes nothing, and so must not become the previous policy
    daemon("reload", *name, "--previous")
    assert daemon.show("job")["policy_sha256"] == sandbox.facts["policy_sha256"]
    assert is_open(sandbox.hold("one.test"))


def test_a_policy_from_a_pipe_is_not_reloaded_as_an_empty_one(postern):
    daemon = Daemon(postern)
    postern.direct("echo 'deny: [one.test]' | postern attach job --policy /dev/stdin",
                   env={"POSTERN_CONTROL": daemon.control})
    facts = daemon.show("job")
    assert "cannot be read again" in daemon("reload", "job", status=1).stderr
    assert daemon.call("POST", "/v1/sandboxes/job/reload")[0] == 422
    assert daemon.show("job")["policy_sha256"] == facts["policy_sha256"]


def test_a_base_policy_that_one_sandbox_does_not_fit_changes_none(postern):
    daemon = Daemon(postern, "--policy", allowing(postern, ONE))
    first = daemon.attach("first")
    daemon.attach("loose", "--audit")
    postern.write("policy.yaml", "locked: true\n")
    assert "loose" in daemon("reload", status=1).stderr
    assert daemon.show("first")["policy_sha256"] == first.facts["policy_sha256"]


def test_a_reload_opens_and_closes_addresses_in_the_ruleset(postern, world):
    origin = world.origin("example.test")
    daemon = Daemon(postern)
    sandbox = daemon.attach("job", "--policy", allowing(postern))
    for rules, reached in [([f"{origin.address}:80"], True), ([], False)]:
        allowing(postern, *rules)
        daemon("reload", "job")
        assert sandbox.reaches(origin.address) == reached
        daemon("verify", "job")


def test_each_policy_is_kept_under_its_hash(postern):
    daemon = Daemon(postern, "--allow", ONE)
    daemon.attach("job", "--allow", TWO)
    daemon("grant", "job", "three.test")
    digest = daemon.process.one("policy")["policy_sha256"]
    kept = daemon.state / "policies" / f"{digest}.yaml"
    assert hashlib.sha256(kept.read_bytes()).hexdigest() == digest
    for url in [f"tcp://{ONE}", f"tcp://{TWO}", "https://three.test/"]:
        assert postern("explain", "--policy", kept, url).status == 0


def test_a_grant_expires_and_takes_its_flows_with_it(postern):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")
    daemon("grant", "job", ONE)
    daemon("grant", "job", TWO.upper(), "--for", "1h")
    lasting, brief = sandbox.hold("one.test"), sandbox.hold("two.test")
    daemon("grant", "job", TWO, "--for", "50ms")
    daemon.process.wait_for_record("close", host="two.test", why="policy")
    assert is_open(lasting) and not is_open(brief)
    assert daemon.process.one("policy", action="grant", rule=TWO, for_ms=3600000, uid=postern.uid)
    assert daemon.process.one("policy", action="expire", rule=TWO)
    assert daemon.show("job")["grants"] == [{"rule": ONE}]


def test_a_grant_beats_no_deny_rule_and_a_bad_one_is_refused(postern, world):
    world.origin("banned.test")
    daemon = Daemon(postern, "--deny", "banned.test")
    sandbox = daemon.attach("job")
    daemon("grant", "job", "banned.test")
    assert not sandbox.reaches("banned.test")
    daemon("grant", "job", "no such rule", status=1)
    for duration in ["soon", "0", "-1m", "10x", "367d", ""]:
        daemon("grant", "job", ONE, f"--for={duration}", status=2)
    assert len(daemon.show("job")["grants"]) == 1


def test_grants_have_a_limit(postern):
    daemon = Daemon(postern)
    daemon.attach("job")
    statuses = [daemon.call("POST", "/v1/sandboxes/job/grant", {"rule": f"h{i}.test"})[0]
                for i in range(257)]
    assert statuses == [200] * 256 + [422]


def test_cut_closes_every_flow_until_resume(postern, echo):
    daemon = Daemon(postern, "--allow", ONE)
    sandbox, bystander = daemon.attach("job"), daemon.attach("bystander")
    flow, other = sandbox.hold("one.test"), bystander.hold("one.test")
    daemon("cut", "job")
    assert daemon.process.one("close", sandbox="job", why="cut")
    assert not is_open(flow) and is_open(other)
    daemon("reload")
    assert not is_open(postern.spawn(sandbox.inside(holder("one.test"))))
    assert len(echo.connections) == 2
    daemon("resume", "job")
    assert is_open(sandbox.hold("one.test"))
    assert daemon("cut", "--all").stdout.split() == ["job", "bystander"]
    assert not is_open(other)
    actions = [record["action"] for record in daemon.process.find("policy", sandbox="job")]
    assert actions == ["cut", "reload", "resume", "cut"]


def test_a_query_that_is_pending_at_a_cut_gets_servfail(postern, world):
    world.resolve("silent.test", lab.SILENCE)
    daemon = Daemon(postern, "--allow", "silent.test")
    client = postern.spawn(daemon.attach("job").inside("dig +tries=1 +time=10 silent.test"))
    client.wait_for(lambda: "silent.test" in world.dns.names, "the query to reach the resolver")
    daemon("cut", "job")
    assert "status: SERVFAIL" in client.wait().stdout
    assert not daemon.process.one("dns").get("error")  # the look-up itself has not failed


def test_cut_holds_when_the_worker_hangs(postern):
    daemon = Daemon(postern, "--allow", ONE, "--workers", "1")
    sandbox = daemon.attach("job")
    flow = sandbox.hold("one.test")
    [worker] = daemon.process.monitors()
    os.kill(worker, signal.SIGSTOP)
    daemon("cut", "job")
    assert worker not in daemon.process.descendants() and not is_open(flow)
    assert daemon.process.one("policy", action="cut")
    assert not is_open(postern.spawn(sandbox.inside(holder("one.test"))))
    assert daemon.process.wait_for_record("dns", decision="deny", reason="cut")


def test_cut_on_cuts_at_the_first_attempt_and_outlasts_the_worker(postern):
    policy = postern.write("policy.yaml", f"allow: ['{ONE}']\ncut_on: [metadata]\n")
    daemon = Daemon(postern, "--workers", "1")
    sandbox = daemon.attach("job", "--policy", policy)
    flow = sandbox.hold("one.test")
    assert not sandbox.reaches(lab.METADATA)
    daemon.process.wait_for_record("close", why="cut")
    assert not is_open(flow)
    os.kill(daemon.process.monitors()[0], signal.SIGKILL)
    assert not is_open(postern.spawn(sandbox.inside(holder("one.test"))))
    assert daemon.show("job")["state"] == "cut"
    daemon("resume", "job")
    assert is_open(sandbox.hold("one.test"))


def test_ls_shows_mode_hash_flows_bytes_and_denials(postern):
    daemon = Daemon(postern, "--allow", ONE)
    sandbox = daemon.attach("job")
    daemon.attach("pilot", "--audit")
    sandbox.hold("one.test")
    assert not sandbox.reaches(lab.DEAD)
    daemon.process.wait_for_record("packet")
    heading, *rows = (line.replace(" B", "B").split() for line in daemon("ls").stdout.splitlines())
    job, pilot = (dict(zip(heading, row, strict=True)) for row in rows)
    assert job == dict(NAME="job", STATE="running", MODE="enforce", GRANTS="0", OPEN="1", FLOWS="1",
                       POLICY=sandbox.facts["policy_sha256"][:12], OUT="1B", IN="1B", DENIED="1")
    assert pilot["MODE"] == "audit"
    assert json.loads(daemon("ls", "--json").stdout)[0]["totals"]["denied_for"] == {"no-rule": 1}


def test_commands_say_when_nothing_is_there(postern):
    for words in (["ls"], ["cut", "job"], ["cut", "--all"], ["reload"]):
        done = postern(*words)
        assert (done.status, done.stdout) == (1, "") and "postern serve" in done.stderr
    assert "no sandbox named job" in Daemon(postern)("cut", "job", status=1).stderr
    assert postern("cut").status == postern("cut", "job", "--all").status == 2


@pytest.mark.only_as("root", "user")
def test_a_named_run_is_controlled_from_another_terminal(postern, world):
    world.origin("example.test")
    policy = allowing(postern)
    run = postern.start(["--name", "agent", "--policy", policy, "--quiet"],
                        "echo up; while read _; do curl -fso /dev/null example.test; echo $?; done")
    run.wait_for_output("up")

    def reaches_after(*words):
        assert postern(*words).status == 0
        lines = run.stdout.count("\n")
        run.send()
        run.wait_for(lambda: run.stdout.count("\n") > lines, "curl")
        return run.stdout.split()[-1] == "0"

    assert not reaches_after("verify", "agent")
    allowing(postern, "example.test")
    assert reaches_after("reload", "agent")
    assert not reaches_after("reload", "agent", "--previous")
    assert reaches_after("grant", "agent", "example.test", "--for", "10m")
    assert not reaches_after("cut", "--all")
    assert reaches_after("resume", "agent")
    assert "agent" in postern("ls").stdout
    assert postern.run("--name agent", "true").status == 125
    assert postern("detach", "agent").status == 1
    assert run.wait().status == 0
    assert [record["seq"] for record in run.records] == list(range(1, len(run.records) + 1))
    assert postern("ls").status == 1


def test_a_run_is_told_what_it_cannot_be_given_later(postern, world):
    origin = world.origin("example.test")
    policy, rule = allowing(postern), "GET example.test/**"
    command = "echo up; read _; curl -sS https://example.test/"
    plain = postern.start(["--name", "plain", "--policy", policy], command, env={"TOKEN": "value"})
    plain.wait_for_output("up")
    assert "--ca DIR" in postern("grant", "plain", rule).stderr
    assert postern("ca", "init", "ca").status == 0
    ready = postern.start(["--name", "ready", "--ca", "ca", "--policy", policy], command,
                          env={"TOKEN": "value"})
    ready.wait_for_output("up")
    assert postern("grant", "ready", rule).status == 0
    postern.write("policy.yaml", "secrets: {TOKEN: {from: 'env:TOKEN', to: [example.test]}}\n")
    assert "start it again" in postern("reload", "ready").stderr
    assert origin.greeting in ready.wait().stdout


@pytest.mark.only_as("root", "user")
def test_a_workload_cannot_control_its_own_run(postern):
    control = postern.home / "control"
    run = postern.run(["--name", "agent", "--control", control],
                      f"rm {control} || postern grant agent '*' --control {control}")
    assert run.status == 1 and "cannot reach" in run.stderr and not run.find("policy")


def test_timeout_kills_the_command_and_all_that_it_started(postern):
    run = postern.run("--timeout 200ms", "trap '' TERM; sleep 60 & sleep 60")
    assert run.status == 124 and "--timeout" in run.stderr
    assert run.one("stop", exit_status=124, why="timeout")
    assert postern.run("--timeout 1m", "exit 3").status == 3
