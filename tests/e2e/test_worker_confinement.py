"""Live monitors and proxies are confined. tests/unit/test_confine.c shows what that refuses."""

import os
from pathlib import Path

import pytest

import lab
from lab.control import Daemon


@pytest.fixture(params=["run-monitor", "run-proxy", "serve-monitor", "serve-proxy"])
def supervisor(request, postern):
    if request.param.startswith("serve"):
        daemon = Daemon(postern, "--workers", "1")
        daemon.attach("job").run("getent hosts starts-the-proxy.test")
        process = daemon.process
    else:
        process = postern.start("", "read x")
    find = process.monitors if request.param.endswith("monitor") else process.proxies
    process.worker, = process.wait_for(find, "the process")
    return process


def test_it_has_no_privilege(supervisor):
    worker = supervisor.worker
    for field in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(lab.proc_status(worker, field), 16) == 0
    assert lab.proc_status(worker, "NoNewPrivs") == "1"
    assert os.getsid(worker) == worker
    assert "Max core file size 0 0" in " ".join(Path(f"/proc/{worker}/limits").read_text().split())


@pytest.mark.only_as("root")
def test_under_root_it_is_nobody(supervisor):
    for field in ("Uid", "Gid"):
        assert lab.proc_status(supervisor.worker, field).split() == ["65534"] * 4
    assert lab.proc_status(supervisor.worker, "Groups") == ""


@pytest.mark.only_as("user")
def test_otherwise_it_has_left_the_namespace_that_owns_the_gateways(supervisor):
    assert Path(f"/proc/{supervisor.worker}/uid_map").read_text() == ""


@pytest.mark.only_as("user")
def test_its_own_user_cannot_read_its_memory(postern, supervisor):
    run = postern.direct(f": < /proc/{supervisor.worker}/mem")
    assert run.status != 0 and "Permission denied" in run.stderr


@pytest.mark.only_as("root")
def test_it_holds_no_namespace_and_no_netlink_socket(supervisor):
    held = [os.readlink(fd) for fd in Path(f"/proc/{supervisor.worker}/fd").iterdir()]
    assert not [name for name in held if name.startswith(("net:", "user:", "mnt:"))]
    kinds = {os.getxattr(fd, "system.sockprotoname").rstrip(b"\0")
             for fd in Path(f"/proc/{supervisor.worker}/fd").iterdir() if fd.is_socket()}
    assert kinds and b"NETLINK" not in kinds
