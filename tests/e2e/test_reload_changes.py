"""What a reload takes in, what it refuses, and what it says that it changed."""

import json

import pytest

import lab
from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")
SECRET = ["--secret", "K=example.test", "--allow", "example.test"]
CURL = 'curl -sS -H "Authorization: Bearer $K" https://example.test/'


def test_a_run_s_secret_is_rotated_and_stays_so(postern, world):
    origin = world.origin("example.test")
    run = postern.start(["--name", "agent", *SECRET], f"echo up; read _; {CURL}",
                        env={"K": "old-value"})
    run.wait_for_output("up")
    assert "empty" in postern("reload", "agent", env={"K": ""}).stderr
    rotated = postern("reload", "agent", env={"K": "new-value"})
    assert (rotated.status, rotated.stdout) == (0, "new value for the secret K\n")
    assert postern("reload", "agent").stdout == ""
    assert run.wait().status == 0
    assert origin.requests[0].headers["authorization"] == "Bearer new-value"
    assert [record.get("secrets") for record in run.find("policy")] == [["K"], None]
    assert "new-value" not in run.log.read_text()


@pytest.mark.parametrize("name", [["job"], []])
def test_a_daemon_s_or_a_sandbox_s_secret_is_rotated_with_a_record(postern, world, name):
    origin = world.origin("example.test")
    old = {"K": "old-value"}
    daemon = Daemon(postern, *([] if name else SECRET), env=old)
    sandbox = daemon.attach("job", *(SECRET if name else []), env=old)
    daemon("reload", *name, env={"K": "new-value"})
    assert daemon.process.one("policy", action="reload", secrets=["K"])
    env = {"K": sandbox.facts["env"]["K"], "CURL_CA_BUNDLE": sandbox.facts["bundle"]}
    assert sandbox.run(CURL, env=env).status == 0
    assert origin.requests[0].headers["authorization"] == "Bearer new-value"


def test_it_prints_every_kind_of_change(postern):
    policy = postern.write("policy.yaml", "allow: [kept.test, gone.test]\ndeny: [bad.test]\n")
    daemon = Daemon(postern)
    daemon.attach("job", "--policy", policy)
    postern.write("policy.yaml", json.dumps({
        "mode": "audit", "allow": ["kept.test", "bad.test"], "limits": {"connections": 5},
        "internal": {"db.test": ["10.0.0.0/8"]}}))
    removed = ['allow: "gone.test"', 'deny: "bad.test"']
    added = ["mode: audit", "limits: connections: 5", 'allow: "bad.test"',
             'internal: "db.test": "10.0.0.0/8"']
    for flags, minus, plus in (([], removed, added), (["--previous"], added, removed)):
        assert daemon("reload", "job", *flags).stdout.splitlines() == (
            [f"- {line}" for line in minus] + [f"+ {line}" for line in plus])


# The replacement is opened under its earlier name, so that the test need not win a race.
KEEPS_IT_OPEN = """
import sys
with open("next", "a") as kept:
    print("up", flush=True)
    input()
    kept.write(sys.argv[1])
    kept.flush()
    print("written", flush=True)
    input()
print("closed", flush=True)
input()
"""


@pytest.mark.only_as("root", "user")
@pytest.mark.parametrize("flag, text", [("--policy", "allow: [planted.test]\n"),
                                        ("--allow-file", "planted.test\n")])
def test_a_file_that_the_sandbox_has_open_for_writing_is_refused(postern, flag, text):
    path, replacement = postern.write("rules", "# none\n"), postern.write("next", "# edited\n")
    run = postern.start(["--name", "agent", flag, path], lab.python(KEEPS_IT_OPEN, text))
    run.wait_for_output("up")
    replacement.rename(path)
    run.send()
    run.wait_for_output("written")
    refused = postern("reload", "agent")
    assert refused.status == 1 and f"{path} is open for writing" in refused.stderr
    assert not run.find("policy")
    run.send()
    run.wait_for_output("closed")
    assert postern("reload", "agent").stdout == '+ allow: "planted.test"\n'
