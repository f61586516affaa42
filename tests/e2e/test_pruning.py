"""`postern prune`, and the sockets that killed runs leave."""

import gzip
import os
import signal
import time

import pytest

pytestmark = pytest.mark.only_as("user")

STATE = ".local/state/postern"


def files(postern, pattern):
    return set((postern.home / STATE).glob(pattern))


def make_run(postern, *flags):
    """The default log and the policy that it adds, in that order."""
    before = files(postern, "*.jsonl"), files(postern, "policies/*")
    assert postern("run", *flags, "--", "true").status == 0
    return [*files(postern, "*.jsonl") - before[0], *files(postern, "policies/*") - before[1]]


def age(days, *paths):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def prune(postern, *flags):
    run = postern("prune", *flags)
    assert run.status == 0
    return sorted(run.stdout.split())


def test_only_old_logs_and_unreferenced_policies_go(postern):
    old, kept = make_run(postern, "--allow", "a.test"), make_run(postern, "--allow", "b.test")
    others = [postern.write(f"{STATE}/{name}", "") for name in ("mine.jsonl", "policies/my.yaml")]
    age(31, *old, *kept, *others)
    age(29, kept[0])
    assert prune(postern, "--dry-run") == sorted(map(str, old))
    assert all(path.exists() for path in old)
    assert prune(postern) == sorted(map(str, old))
    assert [path.exists() for path in old + kept + others] == [False] * 2 + [True] * 4
    assert postern("explain", "--policy", kept[1], "b.test").status == 0
    assert prune(postern, "--older-than", "28d") == sorted(map(str, kept))
    assert "was pruned" in postern("log").stderr


def test_a_policys_age_counts_from_its_last_use(postern):
    stored = make_run(postern, "--log", "elsewhere")
    age(31, *stored)
    make_run(postern, "--log", "elsewhere")
    assert stored and prune(postern) == []


def test_a_compressed_log_keeps_its_policy_and_an_unreadable_one_keeps_all(postern):
    log, *stored = make_run(postern)
    packed = postern.write(f"{STATE}/{log.name}.gz", gzip.compress(log.read_bytes()))
    age(31, log, packed, *stored)
    assert prune(postern) == [str(log)]
    packed.write_text("not\na log\n")
    run = postern("prune")
    assert run.status == 1 and packed.name in run.stderr and all(path.exists() for path in stored)


def test_what_running_sandboxes_use_is_kept(postern):
    runs = [postern.spawn([postern.binary, "run", *flags, "--", "sh", "-c", "echo up; read line"])
            for flags in (["--allow", "a.test"], ["--allow", "b.test", "--log", "elsewhere"])]
    for run in runs:
        run.wait_for_output("up")
    in_use = files(postern, "*.jsonl") | files(postern, "policies/*")
    age(31, *in_use)
    assert prune(postern) == []
    for run in runs:
        run.wait()
    age(31, *in_use)
    assert prune(postern) == sorted(map(str, in_use))


def test_a_daemons_policies_go_with_their_sandboxes(postern):
    daemon = postern.serve(listen=False)
    control = {"env": {"POSTERN_CONTROL": daemon.control}}
    hashes = {}
    for name in ("gone", "here"):
        assert postern("attach", name, "--allow", f"{name}.test", **control).status == 0
        hashes[name] = daemon.wait_for_record("start", sandbox=name)["policy_sha256"]
    assert postern("detach", "gone", **control).status == 0
    age(31, *daemon.state.glob("policies/*"))
    prune(postern, "--state", daemon.state)
    stored = {name: daemon.state / f"policies/{digest}.yaml" for name, digest in hashes.items()}
    assert not stored["gone"].exists()
    assert postern("explain", "--policy", stored["here"], "here.test").status == 0


@pytest.mark.parametrize("words", ["run -- true", "ls", "prune"])
def test_dead_sockets_are_removed_and_logs_are_not(postern, words):
    log = make_run(postern)[0]
    age(0 if words == "prune" else 3650, log)
    dead, suspended = (postern.start(["--name", name], "echo up; read line")
                       for name in ("dead", "suspended"))
    for run in (dead, suspended):
        run.wait_for_output("up")
    suspended.signal(signal.SIGSTOP)
    dead.signal(signal.SIGKILL)
    dead.wait()
    assert len(files(postern, "named/*")) == 2
    postern(*words.split())
    suspended.signal(signal.SIGCONT)
    assert [path.name for path in files(postern, "named/*")] == ["suspended.sock"] and log.exists()


@pytest.mark.parametrize("words, status", [
    ("", 0), ("--older-than soon", 2), ("--state absent", 1)])
def test_pruning_with_no_state_makes_none(postern, words, status):
    assert postern("prune", *words.split()).status == status and not list(postern.home.iterdir())
