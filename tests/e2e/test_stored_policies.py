"""Each layer of a policy is held and stored once, and a logged hash leads to all of them."""

import hashlib
import json
import os
import re
import signal
from pathlib import Path

import pytest

from lab.control import Daemon

pytestmark = pytest.mark.only_as("user")


def stored(daemon, name):
    return daemon.state / f"policies/{daemon.show(name)['policy_sha256']}.yaml"


def stop(daemon):
    daemon.process.signal(signal.SIGTERM)
    daemon.process.wait()


def names(postern, word):
    return postern.write(word, "".join(f"h{number}.{word}.test\n" for number in range(2000)))


def test_large_layers_are_held_and_stored_once(postern):
    daemon = Daemon(postern, "--allow-file", names(postern, "base"))
    for job in "abc":
        daemon.attach(job, "--allow-file", names(postern, "own"))
        daemon("grant", job, f"{job}.test")
    files = [*daemon.state.glob("policies/*"), *daemon.state.glob("sandboxes/*/state.json")]
    for word in "base", "own":
        assert sum(f"h7.{word}.test" in path.read_text() for path in files) == 1
    maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    [module] = re.findall(r" r-xp \S+ \S+ (\d+) +/memfd:postern ", maps)  # postern-certs.so
    images = re.findall(rf"^(\w+)-(\w+) r--p \S+ \S+ (?!{module} )\d+ +/memfd:postern ", maps, re.M)
    assert sum(int(end, 16) - int(start, 16) > 65536 for start, end in images) == 2
    for host, status in ("h7.base.test", 0), ("h7.own.test", 0), ("b.test", 0), ("a.test", 1):
        assert postern("explain", "--policy", stored(daemon, "b"), host).status == status


def test_a_stack_reads_as_its_layers_together_or_names_the_layer_that_is_wrong(postern):
    daemon = Daemon(postern, "--audit", "--deny", "a.test")
    daemon.attach("job", "--policy", postern.write("own.yaml", "mode: enforce\nallow: b.test"))
    stack = stored(daemon, "job")
    assert postern("check", "--print", "--policy", stack).stdout == (
        'version: 1\nmode: enforce\nallow:\n  - "b.test"\ndeny:\n  - "a.test"\n')
    assert postern("replay", "--policy", stack, daemon.process.log).status == 0
    status, reply = daemon.call("POST", "/v1/sandboxes", {"name": "x", "policy": stack.read_text()})
    assert status >= 400 and "'layers' is unknown" in str(reply).replace("\\", "")
    base = stack.with_name(re.search(r"\w{64}", stack.read_text())[0] + ".yaml")
    for damage in lambda: base.write_text(""), base.unlink:
        damage()
        refused = postern("check", "--policy", stack)
        assert refused.status == 1 and base.name in refused.stderr
        daemon("reload", "job")
        assert postern("explain", "--policy", stack, "b.test").status == 0


def test_a_lone_layer_has_the_hash_that_check_prints(postern):
    daemon = Daemon(postern)
    digest = daemon.attach("job", "--allow", "a.test").facts["policy_sha256"]
    assert digest in postern("check", "--allow", "a.test").stdout
    assert hashlib.sha256(stored(daemon, "job").read_bytes()).hexdigest() == digest


def test_state_that_holds_its_policies_as_text_is_adopted(postern):
    daemon = Daemon(postern)
    daemon.attach("job")
    stop(daemon)
    saved = daemon.state / "sandboxes/job/state.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {
        "version": 1, "has_previous": True,
        "own": {"policy": "allow: own.test", "secrets": {}},
        "previous": {"policy": "allow: previous.test", "secrets": {}}}))
    daemon.restart()
    assert "own.test" in stored(daemon, "job").read_text()
    daemon("cut", "job")
    stop(daemon)
    daemon.restart()
    daemon("reload", "job", "--previous")
    assert "previous.test" in stored(daemon, "job").read_text()


def test_prune_keeps_the_layers_of_kept_stacks_and_of_saved_sandboxes(postern):
    daemon = Daemon(postern, "--allow", "base.test")
    own = postern.write("own", "first.test")
    for job in "recent", "old":
        daemon.attach(job, "--allow", f"{job}.test")
    daemon.attach("saved", "--allow-file", own)
    own.write_text("second.test")
    daemon("reload", "saved")
    recent = stored(daemon, "recent")
    for job in "recent", "old":
        daemon("detach", job)
    stop(daemon)
    for path in set(daemon.state.glob("policies/*")) - {recent}:
        os.utime(path, (1, 1))
    assert postern("prune", "--state", daemon.state).status == 0
    kept = "".join(path.read_text() for path in daemon.state.glob("policies/*"))
    assert sorted(re.findall(r"(\w+)\.test", kept)) == ["base", "first", "recent", "second"]
    assert postern("explain", "--policy", recent, "recent.test").status == 0
    daemon.restart()
    daemon("reload", "saved", "--previous")
    assert "first.test" in stored(daemon, "saved").read_text()
