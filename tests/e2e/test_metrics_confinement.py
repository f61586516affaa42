"""The --metrics port is served by a confined process, never by the supervisor."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import lab
from lab import faults
from lab.control import Daemon
from test_daemon_operation import scrape

SECRET = "value-that-only-the-daemon-has"


def server_of(daemon):
    for pid in daemon.process.descendants():
        with contextlib.suppress(OSError):
            if lab.proc_status(pid, "Name") == "postern-metrics":
                return pid
    return None


@pytest.fixture
def daemon(postern):
    port = lab.free_port()
    daemon = Daemon(postern, "--metrics", str(port), "--secret", "TOKEN=example.test",
                    "--workers", "1", env={"TOKEN": SECRET})
    daemon.port = port
    assert scrape(port, "/healthz") == (200, '{"healthy":true}\n')
    return daemon


def test_the_process_that_reads_requests_has_no_privilege(postern, daemon):
    server = server_of(daemon)
    with socket.create_connection(("127.0.0.1", daemon.port)):
        assert scrape(daemon.port, "/metrics")[0] == 200  # so the first has been accepted too
        if postern.is_root:
            owners = subprocess.check_output(
                ["ss", "-Htnp", "state", "established", f"sport = {daemon.port}"], text=True)
            assert f"pid={server}," in owners and f"pid={daemon.process.pid}," not in owners
    for field in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(lab.proc_status(server, field), 16) == 0
    assert (lab.proc_status(server, "Seccomp"), lab.proc_status(server, "NoNewPrivs")) == ("2", "1")
    if postern.is_root:
        assert lab.proc_status(server, "Uid").split() == ["65534"] * 4
    else:
        assert Path(f"/proc/{server}/uid_map").read_text() == ""


@pytest.mark.only_as("root")
def test_it_holds_no_secret_and_no_file(daemon):
    server = server_of(daemon)
    assert SECRET.encode() in faults.memory(daemon.postern, daemon.process.pid)
    assert SECRET.encode() not in faults.memory(daemon.postern, server)
    held = sorted(os.readlink(fd).partition(":")[0]
                  for fd in Path(f"/proc/{server}/fd").iterdir() if int(fd.name) > 2)
    assert set(held) == {"anon_inode", "socket"}
    stderr = Path(f"/proc/{daemon.process.pid}/fd/2").stat()
    assert faults.is_sanitized(daemon.postern) or not any(
        os.path.samestat(fd.stat(), stderr) for fd in Path(f"/proc/{server}/fd").iterdir())


@pytest.mark.only_as("user")
def test_it_is_replaced_when_it_ends_and_ends_with_the_daemon(daemon):
    first = server_of(daemon)
    os.kill(first, signal.SIGKILL)
    daemon.process.wait_for_output("serves --metrics ended")
    assert "postern_sandboxes 0" in scrape(daemon.port, "/metrics")[1]
    assert server_of(daemon) not in (first, None)
    daemon.process.signal(signal.SIGKILL)

    def refused():
        with socket.socket() as link:
            return link.connect_ex(("127.0.0.1", daemon.port)) != 0

    lab.wait_until(refused, "the port to close")
