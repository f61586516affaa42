"""`run --learn` parses the log in a confined child. test_confine.c shows what that refuses."""

import contextlib
import fcntl
import os
import signal
from pathlib import Path

import pytest
import yaml

import lab
from lab import faults


def confined_reader(run):
    for pid in run.descendants():
        with contextlib.suppress(OSError):
            if (lab.proc_status(pid, "Name").strip(), lab.proc_status(pid, "Seccomp")) == (
                    "postern-learn", "2"):
                return pid


def test_the_log_is_parsed_with_no_privilege_and_a_crash_writes_nothing(postern):
    policy = postern.write("policy.yaml", "allow: old.test\n")
    log = postern.write("long.jsonl", "{}\n" * 10_000_000)
    run = postern.spawn([postern.binary, "run", "--learn", policy, "--log", log, "--", "true"],
                        env={"TOKEN": "private"})
    reader = run.wait_for(lambda: confined_reader(run), "the process that reads the log")
    os.kill(reader, signal.SIGSTOP)
    for field in ("CapPrm", "CapEff", "CapBnd"):
        assert int(lab.proc_status(reader, field), 16) == 0
    assert lab.proc_status(reader, "NoNewPrivs") == "1"
    if postern.is_root:
        assert lab.proc_status(reader, "Uid").split() == ["65534"] * 4
        assert b"private" not in Path(f"/proc/{reader}/environ").read_bytes()
        held = {os.readlink(fd) for fd in Path(f"/proc/{reader}/fd").iterdir()}
        assert {name for name in held if not name.startswith(("pipe:", "/memfd:"))
                } == {str(log), "/dev/null"}
    else:
        assert Path(f"/proc/{reader}/uid_map").read_text() == ""
    os.kill(reader, signal.SIGKILL)
    assert run.wait().status == 125 and "nothing was added" in run.stderr
    assert policy.read_text() == "allow: old.test\n"


def resource_limits(pid):
    lines = Path(f"/proc/{pid}/limits").read_text().splitlines()
    table = {line[:25].strip(): line[25:].split()[:2] for line in lines}
    return [table[f"Max {name}"] for name in ("address space", "file size", "open files")]


def test_the_reader_has_resource_limits_before_it_reads_the_log(postern):
    """Starts the child as `run` does, but with a pipe for the log, so that it waits for more."""
    policy = postern.write("policy.yaml", "")
    reader = postern.spawn(f"exec {postern.binary} learn-child -- {policy} log id 3<{policy}")
    reader.send("{}\n" * fcntl.fcntl(reader.popen.stdin, fcntl.F_GETPIPE_SZ))  # waits for a read
    assert lab.proc_status(reader.pid, "Name") == "postern-learn"
    # Builds for the sanitizers and for coverage set no limits.
    if faults.is_sanitized(postern) or b".gcda" in postern.binary.read_bytes():
        assert resource_limits(reader.pid) == resource_limits("self")
    else:
        assert resource_limits(reader.pid) == [[str(most)] * 2 for most in (8 << 30, 1 << 30, 12)]


@pytest.mark.only_as("user")
def test_it_learns_what_the_unconfined_command_does(postern, world):
    old = ("allow: [bücher.test]\npresets: [go]\n"
           "secrets:\n  KEY: {from: 'file:key', to: [a.test]}\n"
           "  OTHER: {from: 'file:~/key', to: [a.test]}\n").encode("utf-16")
    names = [f"n{number}.{domain}" for domain in ("a.test", "github.io") for number in range(5)]
    world.origin(" ".join(names))
    confined, plain = (postern.write(name, old) for name in ("-confined.yaml", "plain.yaml"))
    postern.write("log", "torn\n")
    run = postern("run", "--learn=-confined.yaml", "--log", "log", "--",
                  "curl", "-s", *(f"http://{name}/" for name in names))
    assert run.status == 0 and "/log: skipped 1" in run.stderr
    assert postern("learn", "--into", plain).status == 0
    assert confined.read_text() == plain.read_text()
    assert len(yaml.safe_load(plain.read_text())["allow"]) > 6
