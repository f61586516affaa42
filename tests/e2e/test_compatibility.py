"""What the last release wrote opens whole in this build. The release is built from git."""

import contextlib
import hashlib
import itertools
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

import lab
from lab.control import Daemon

pytestmark = pytest.mark.timeout(600)  # the first test may have to build the release
as_user = pytest.mark.only_as("user")

EVERY_KEY = """
version: 1
mode: enforce
inspect: true
locked: true
presets: [openai]
allow: [a.test, "*.b.test", .c.test, "db.test:5432", "tcp://d.test:443", "10.77.0.0/24:22",
        "[2620:4f:8000::]/48:443", "GET,HEAD https://e.test/a/*/b/**", WEBSOCKET e.test/live]
deny: [x.b.test, POST a.test/admin/**]
internal: {db.test: [10.77.0.0/24, "fd77::/64"]}
secrets: {TOKEN: {from: "env:TOKEN", to: [a.test], header: X-Key, exclusive: true}}
limits: {connections: 9, connections_per_second: 99, upload: 5MiB, download: 1GB, log: unlimited}
cut_on: [metadata]
"""
JOB = """
curl -sS https://a.test/docs/1 http://b.test/ && curl -sS -d x https://a.test/submit
python3 -I -c "import socket; link = socket.create_connection(('echo.test', 7000))
link.send(b'hello'); print(link.recv(5).decode())"
"""


@pytest.fixture(scope="module")
def release():
    build = subprocess.run([lab.REPOSITORY / "tests/build-release"], capture_output=True, text=True)
    if build.returncode == 77:
        pytest.skip(build.stderr.strip())
    assert build.returncode == 0, build.stderr
    return Path(shutil.copy(build.stdout.strip(), lab.directory("release")))


@pytest.fixture
def released(postern, release):
    """Within `with released():`, `postern` runs the release."""
    @contextlib.contextmanager
    def use():
        present, postern.binary = postern.binary, release
        yield
        postern.binary = present
    return use


def output(process, status=0):
    assert process.status == status, process.transcript()
    return process.stdout


def assert_holds(new, old, where="the output"):
    """`new` has all that `old` has; objects may have gained keys."""
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{where} lost {key}"
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, item in enumerate(old):
            assert_holds(new[index], item, f"{where}[{index}]")
    else:
        assert new == old, where


def allows(postern, policy, url):
    return {0: True, 1: False}[postern("explain", "--policy", policy, *url.split()).status]


@as_user
def test_a_policy_keeps_its_canonical_text_and_hash(postern, released):
    postern.write("p.yaml", EVERY_KEY)
    with released():
        canonical = output(postern("check", "--print", "--policy", "p.yaml"))
    postern.write("canonical.yaml", canonical)
    for name in ("p.yaml", "canonical.yaml"):
        assert output(postern("check", "--print", "--policy", name)) == canonical
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        assert digest in output(postern("check", "--policy", name))


@as_user
def test_a_log_and_the_policy_learnt_from_it(postern, world, released):
    origin = world.origin("a.test b.test denied.test")
    world.serve("echo.test", 7000)
    refused = f"curl -s denied.test; curl -s {world.address(lab.INTERNAL)}"
    readers = [["report", "--json"], ["replay", "--json", "--policy", "learnt.yaml"]]
    with released():
        run = postern.run("--audit --inspect --deny denied.test", JOB + refused)
        learnt = output(postern("learn", run.log))
        postern.write("learnt.yaml", learnt)
        results = [json.loads(output(postern(*words, run.log))) for words in readers]
    assert {record["event"] for record in run.records} == {
        "start", "dns", "connect", "request", "packet", "close", "stop"}

    printed = postern("log", run.log)
    assert (len(output(printed).splitlines()), printed.stderr) == (len(run.records), "")
    for words, result in zip(readers, results):
        assert_holds(json.loads(output(postern(*words, run.log))), result, words[0])
    assert yaml.safe_load(output(postern("learn", run.log))) == yaml.safe_load(learnt)

    again = postern.run("--policy learnt.yaml", JOB)
    assert output(again) == run.stdout and run.stdout.endswith(origin.greeting + "hello\n")
    assert not again.find(decision="deny")
    assert not allows(postern, "learnt.yaml", "DELETE https://a.test/submit")
    more = postern.run("--audit", "curl -sS https://denied.test/")
    output(postern("learn", "--into", "learnt.yaml", more.log))
    assert set(learnt.splitlines()) < set((postern.home / "learnt.yaml").read_text().splitlines())

    digest = run.one("start")["policy_sha256"]
    archived = postern.home / f".local/state/postern/policies/{digest}.yaml"
    assert not allows(postern, archived, "https://denied.test/")
    # replay judges as if audit mode were off.
    assert "echo.test:7000" in output(postern("replay", "--policy", archived, run.log), status=1)


@as_user
def test_a_ca(postern, world, released):
    origin = world.origin("a.test")
    with released():
        output(postern("ca", "init", "ca"))
    files = {path: path.read_bytes() for path in (postern.home / "ca").iterdir()}
    trusted = postern.write("trusted.pem", files[postern.home / "ca/ca.pem"])
    run = postern.run("--ca ca --inspect --allow a.test",
                      f"curl -sS --cacert {trusted} --capath /nonexistent https://a.test/")
    assert output(run) == origin.greeting and run.find("connect", inspected=True)
    assert {path: path.read_bytes() for path in files} == files


def stand_in(sandbox, name):
    return sandbox.run(["getent", "ahostsv4", name]).stdout.split()[0]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "upgrade"])
def test_a_daemons_state_with_live_sandboxes(postern, world, released, ending):
    origin = world.origin("base.test api.test old.test own.test granted.test brief.test new.test",
                          {"/large": bytes(60000)})
    flags = ["--allow", "base.test", "--deny", "denied.test"]
    secret = "secrets: {TOKEN: {to: [api.test]}}\n"
    with released():
        daemon = Daemon(postern, *flags, listen=True)
        postern.write("job.yaml", secret + "allow: [api.test, old.test]")
        job = daemon.attach("job", "--policy", "job.yaml", "--label", "team=web",
                            env={"TOKEN": "the-real-value"})
        postern.write("job.yaml", secret + "allow: [api.test, own.test]")
        daemon("reload", "job")
        daemon("grant", "job", "granted.test")
        daemon("grant", "job", "brief.test", "--for", "1h")
        halted = daemon.attach("halted")
        daemon("cut", "halted")
        daemon("cut", "proxy")
        metered = daemon.attach(
            "metered", "--policy", postern.write("metered.yaml", "limits: {download: 100kB}"))
        large = ["curl", "-fsS", "-o", "/dev/null", "http://base.test/large"]
        output(metered.run(large))
        addresses = {name: stand_in(job, name) for name in ("own.test", "api.test", "base.test")}
        assert job.reaches("granted.test") and not job.reaches("denied.test")
        lab.wait_until(lambda: not any(daemon.show(name)["flows_open"] for name in daemon.names()))
        before = {name: daemon.show(name) for name in ("job", "halted", "metered")}
        ca = postern.write("old-ca.pem", Path(job.facts["ca"]).read_text())
        daemon.process.signal(ending)
        daemon.process.wait()
    old_hashes = {record["policy_sha256"] for record in daemon.process.records
                  if "policy_sha256" in record}

    daemon.restart(*flags)
    assert "cannot adopt" not in daemon.process.stderr
    for name, old in before.items():
        kept = ("id", "labels", "state", "mode", "grants", "env", "started_ms", "totals", "netns")
        assert_holds(daemon.show(name), {key: old[key] for key in kept}, name)
        daemon("verify", name)
    assert before["job"]["totals"]["denied"] and len(before["job"]["grants"]) == 2

    # An address that a client has cached still leads to its name, with no new look-up.
    fetch = job.run(["curl", "-sS", "--cacert", ca, "--capath", "/nonexistent",
                     "--resolve", f"api.test:443:{addresses['api.test']}", "https://api.test/",
                     "-H", f"Authorization: {before['job']['env']['TOKEN']}"])
    assert output(fetch) == origin.greeting
    assert origin.requests[-1].headers["Authorization"] == "the-real-value"
    assert {name: stand_in(job, name) for name in reversed(addresses)} == addresses
    assert all(map(job.reaches, ["base.test", "own.test", "granted.test", "brief.test"]))
    assert not job.reaches("old.test")
    assert metered.run(large).status != 0
    daemon.process.wait_for_record(sandbox="metered", reason="limit")
    assert not halted.reaches("base.test") and daemon.show("proxy")["state"] == "cut"
    daemon("resume", "halted")
    assert halted.reaches("base.test")
    daemon("reload", "job", "--previous")
    assert job.reaches("old.test") and not job.reaches("own.test")
    postern.write("job.yaml", secret + "allow: [api.test, new.test]")
    daemon("reload", "job")
    assert job.reaches("new.test")

    for name in before:
        daemon("detach", name)
    records = daemon.process.find(sandbox="job")
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert not list((daemon.state / "sandboxes").iterdir())

    # Each hash in the log, of either version, leads to the policy that was then in force.
    own_hosts = {}
    for digest in dict.fromkeys(record.get("policy_sha256") for record in records):
        if digest:
            policy = daemon.state / f"policies/{digest}.yaml"
            assert allows(postern, policy, "https://base.test/")
            own_hosts[digest] = [host for host in ("old.test", "own.test", "new.test")
                                 if allows(postern, policy, f"https://{host}/")]
            replay = postern("replay", "--json", "--policy", policy, daemon.process.log)
            assert replay.status in (0, 1) and json.loads(replay.stdout)
            if digest in old_hashes:
                assert digest in output(postern("check", "--policy", policy))
    in_turn = [hosts for hosts, _ in itertools.groupby(own_hosts.values())]
    assert in_turn == [["old.test"], ["own.test"], ["old.test"], ["new.test"]]
