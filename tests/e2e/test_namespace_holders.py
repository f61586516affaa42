"""Without root a `sleep` holds each namespace. No kill may leave one without a sandbox."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

import lab
from lab import faults
from lab.control import Daemon

# The calls by which a holder is started, linked to, stopped and forgotten.
CALLS = {"clone", "setsid", "symlink", "symlinkat", "execve", "wait4", "kill", "unlink"}
TRACEABLE = faults.asan_options("detect_leaks=0")


def holders(state):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "cwd").startswith(str(state)):
                found.append(process.name)
    return found


@pytest.mark.only_as("user")
def test_a_kill_during_attach_or_detach_leaks_no_holder(postern, world):
    daemon, trace = Daemon(postern, env=TRACEABLE), postern.home / "trace"

    def attach_and_detach(step):
        tracer = world.spawn([*faults.strace(trace, step), "-f", "-p", daemon.process.pid])
        tracer.wait_for_output("attached")
        with contextlib.suppress(ConnectionError):
            daemon.call("POST", "/v1/sandboxes", {"name": "job"})
            assert step or holders(daemon.state)
            daemon.call("DELETE", "/v1/sandboxes/job")
        tracer.stop()
        with contextlib.suppress(ProcessLookupError):
            daemon.process.signal(signal.SIGKILL)
        daemon.process.wait()
        daemon.restart(env=TRACEABLE)
        if daemon.names():
            daemon("detach", "job")
        lab.wait_until(lambda: not holders(daemon.state), f"every holder's end, after {step}")

    attach_and_detach(None)
    steps = [step for step in faults.system_calls(trace) if step[0] in CALLS]
    assert len(steps) >= 6
    for step in steps:
        attach_and_detach(step)
