"""Attaching sandboxes to the daemon, in every form, and taking them away again."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open

ECHO = f"echo.test:{ECHO_PORT}"
as_root = pytest.mark.only_as("root")
as_user = pytest.mark.only_as("user")


def isolated(postern, setup=":"):
    """A process in a network namespace of its own, as a runtime would make it."""
    words = ["unshare", "--net"] + ([] if postern.is_root else ["--map-root-user"])
    process = postern.spawn([*words, "sh", "-ec", f"{setup}; echo made; exec cat"])
    process.wait_for_output("made")
    return process


def test_attach_prints_only_the_path_and_the_policy_is_in_force(postern, world):
    allowed, other = world.origin("example.test"), world.origin("other.test")
    daemon = Daemon(postern)
    printed = daemon("attach", "bare")
    assert (printed.stdout, printed.stderr) == (daemon.show("bare")["netns"] + "\n", "")
    sandbox = daemon.attach("job", "--allow", "example.test", "--label", "team=a")
    assert sandbox.reaches("example.test")
    assert not sandbox.reaches("other.test") and not sandbox.reaches(other.address)
    assert (len(allowed.connections), other.connections) == (1, [])
    assert daemon.process.one("connect", sandbox="job", decision="allow", labels={"team": "a"})
    assert daemon.process.wait_for_record("packet", sandbox="job", addr=other.address)


@as_root
def test_a_runtime_with_its_own_stack_can_take_the_addresses_from_the_kernel(postern):
    sandbox = Daemon(postern).attach("job")

    def local_routes():
        return sandbox.run("ip route show table all type local dev eth0").stdout.splitlines()

    lab.wait_until(lambda: len(local_routes()) >= 2, "a local route for each address")
    assert sandbox.run("ip address flush dev eth0").status == 0
    assert local_routes() == []


@pytest.mark.parametrize("form", ["--pid", "--netns"])
def test_an_existing_namespace_is_wired_and_unwired(postern, world, form):
    world.origin("example.test")
    daemon, target = Daemon(postern), isolated(postern)
    value = str(target.pid) if form == "--pid" else f"/proc/{target.pid}/ns/net"
    for _ in range(2):
        sandbox = daemon.attach("job", form, value, "--allow", "example.test")
        assert sandbox.reaches("example.test")
        assert "already attached" in daemon("attach", "again", form, value, status=1).stderr
        daemon("detach", "job")
        assert "eth0" not in sandbox.run("cat /proc/net/dev").stdout


def test_a_namespace_with_another_way_out_is_refused(postern):
    daemon = Daemon(postern)
    target = isolated(postern, "unshare --net sh -ec "
                      "'ip link add far type veth peer name side netns $PPID; echo made; cat'")
    refused = daemon("attach", "job", "--pid", str(target.pid), status=1)
    assert refused.stdout == "" and "side" in refused.stderr
    daemon("attach", "job", "--pid", str(daemon.process.pid), status=1)
    daemon("attach", "job", "--netns", "/etc/passwd", status=1)
    assert daemon.names() == [] and daemon.process.records == []


@as_root
def test_a_tap_device_is_added(postern):
    daemon = Daemon(postern)
    sandbox = daemon.attach("vm", "--tap", "tap0")
    assert "tap0" in sandbox.run("cat /proc/net/dev").stdout
    assert sandbox.facts["network"]["address"] == "198.18.0.2/30"
    daemon("verify", "vm")


def opens_tap(sandbox, uid=None):
    """Whether a monitor with no capabilities can take the device, as that uid or as the user."""
    become = f"os.setuid({uid}); " if uid else ""
    script = (f"import fcntl, os, struct; {become}"
              "fcntl.ioctl(os.open('/dev/net/tun', os.O_RDWR), 0x400454ca, "
              "struct.pack('16sH22x', b'tap0', 0x1002))")
    run = sandbox.run(["/usr/bin/python3", "-c", script])
    assert run.status == 0 or "Operation not permitted" in run.stderr, run.transcript()
    return run.status == 0


@as_root
def test_a_tap_device_opens_only_for_its_user(postern):
    daemon = Daemon(postern)
    jailed = daemon.attach("jailed", "--tap", "tap0", "--tap-user", "5001")
    assert opens_tap(jailed, 5001) and not opens_tap(jailed, 5002)
    assert not opens_tap(daemon.attach("plain", "--tap", "tap0"), 5001)

    daemon.process.signal(signal.SIGKILL)
    daemon.process.wait()
    assert jailed.run("ip link delete tap0").status == 0
    daemon.restart()
    assert opens_tap(jailed, 5001) and not opens_tap(jailed, 5002)


@as_user
def test_a_users_tap_device_is_their_own(postern):
    if not lab.seal.has_root():
        pytest.skip("only a lab that root started has a /dev/net/tun for every user")
    daemon = Daemon(postern)
    assert opens_tap(daemon.attach("vm", "--tap", "tap0"))
    for flags, status, words in [(["--tap", "tap0", "--tap-user", "5001"], 1, "namespace maps"),
                                 (["--tap-user", "5001"], 1, "add --tap"),
                                 (["--tap", "tap0", "--tap-user", "qemu"], 2, "id -u")]:
        run = postern("attach", "other", "--control", daemon.control, *flags)
        assert run.status == status and words in run.stderr
    assert daemon.names() == ["vm"]


def test_a_sandbox_whose_namespace_is_gone_is_cleaned_up(postern):
    daemon, target = Daemon(postern), isolated(postern)
    folder = Path(daemon.attach("job", "--pid", str(target.pid)).facts["folder"])
    target.wait()
    assert daemon.process.wait_for_record("stop", sandbox="job", why="gone")
    assert daemon.names() == [] and not folder.parent.exists()


@as_user
def test_each_sandbox_has_its_own_policy_on_top_of_the_daemons(postern, world):
    world.origin("base.test a.test b.test banned.test")
    daemon = Daemon(postern, "--allow", "base.test", "--deny", "banned.test", "--workers", "2")
    sandboxes = {name: daemon.attach(name, "--allow", f"{name}.test", "--allow", "banned.test")
                 for name in "ab"}
    for name, sandbox in sandboxes.items():
        reached = [host for host in ("base", "a", "b", "banned") if sandbox.reaches(f"{host}.test")]
        assert reached == ["base", name]
        allowed = daemon.process.find("connect", sandbox=name, decision="allow")
        assert [record["host"] for record in allowed] == ["base.test", f"{name}.test"]
    assert [worker["sandboxes"] for worker in daemon.call("GET", "/v1/status")[1]["workers"]] == [
        1, 1]


@as_user
def test_a_locked_daemon_cannot_be_loosened(postern):
    daemon = Daemon(postern, "--policy", postern.write("base.yaml", "locked: true\n"))
    assert "locked" in daemon("attach", "job", "--audit", status=1).stderr
    daemon.attach("job")
    assert "locked" in daemon("grant", "job", "10.77.0.0/24:22", status=1).stderr


@as_user
def test_sandboxes_cannot_reach_each_other(postern):
    daemon = Daemon(postern, "--audit")
    first, second = daemon.attach("first"), daemon.attach("second")
    server = postern.spawn(first.inside(["python3", "-u", "-m", "http.server", "8000"]))
    server.wait_for_output("Serving")
    assert first.reaches("198.18.0.2:8000")
    assert not second.reaches("198.18.0.2:8000") and not second.reaches("198.18.0.1:8000")
    assert server.stderr.count("GET /") == 1


def test_the_folder_gives_trust_and_placeholders_and_no_secret(postern, world):
    origin = world.origin("api.test")
    daemon = Daemon(postern, env={"TOKEN": "the-daemons-own-value"})
    flags = ["--allow", "api.test", "--secret", "TOKEN=api.test"]
    assert "TOKEN is not set" in daemon("attach", "job", *flags, status=1).stderr
    sandbox = daemon.attach("job", *flags, env={"TOKEN": "the-real-value"})
    facts, folder = sandbox.facts, Path(sandbox.facts["folder"])
    lines = Path(facts["env_file"]).read_text().splitlines()
    assert dict(line.split("=", 1) for line in lines) == facts["env"]
    assert (folder / "resolv.conf").read_text().startswith("nameserver 198.18.0.1\n")
    assert all(Path(mount["source"]).exists() for mount in facts["mounts"])
    fetch = sandbox.run(["curl", "-sS", "--cacert", facts["ca"], "https://api.test/",
                         "-H", f"Authorization: Bearer {facts['env']['TOKEN']}"])
    assert fetch.stdout == origin.greeting
    assert origin.requests[0].headers["Authorization"] == "Bearer the-real-value"
    for text in [json.dumps(facts).encode(), *(path.read_bytes() for path in folder.iterdir())]:
        assert b"the-real-value" not in text and b"PRIVATE KEY" not in text
    assert stat.S_IMODE((folder.parent / "state.json").stat().st_mode) == 0o600


@as_user
def test_the_api_never_reads_a_secret_from_the_daemons_environment(postern):
    daemon = Daemon(postern, env={"TOKEN": "the-daemons-own-value"})
    status, reply = daemon.call("POST", "/v1/sandboxes",
                                {"name": "job", "sources": {"secret": ["TOKEN=api.test"]}})
    assert status == 422 and "no value came" in reply["error"]


def test_assign_starts_the_next_job_afresh(postern, world):
    world.serve("echo.test", ECHO_PORT)
    world.origin("next.test granted.test")
    daemon = Daemon(postern)
    sandbox = daemon.attach("warm", "--allow", ECHO, "--label", "job=1")
    daemon("grant", "warm", "granted.test")
    flow = sandbox.hold("echo.test")
    daemon("assign", "warm", "--allow", "next.test", "--allow", ECHO, "--label", "job=2")
    assert not is_open(flow)
    after = daemon.show("warm")
    assert after["id"] != sandbox.facts["id"]
    assert (after["totals"]["bytes_out"], after["grants"]) == (0, [])
    assert sandbox.reaches("next.test") and not sandbox.reaches("granted.test")
    assert daemon.process.one("stop", id=sandbox.facts["id"], why="assign")["totals"]["flows"] == 1
    assert daemon.process.one("start", id=after["id"], seq=1, labels={"job": "2"})
    assert daemon.process.one("connect", host="next.test")["id"] == after["id"]


@as_user
def test_a_failed_assign_changes_nothing(postern, world):
    world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern, "--policy", postern.write("base.yaml", "locked: true\n"))
    sandbox = daemon.attach("warm", "--allow", ECHO)
    flow = sandbox.hold("echo.test")
    daemon("assign", "warm", "--audit", status=1)
    daemon("assign", "warm", "--label", "long=" + "x" * 2000, status=1)
    assert is_open(flow) and daemon.show("warm")["id"] == sandbox.facts["id"]


def test_detach_leaves_nothing_and_nothing_carries_over(postern, world):
    world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern)
    before = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    old = daemon.attach("job", "--allow", ECHO)
    flow = old.hold("echo.test")
    kept = postern.write("outside/kept", "")
    planted = Path(old.facts["folder"], "deep")
    assert postern.direct(f"mkdir {planted} && ln -s {kept.parent} {planted}/link").status == 0
    daemon("cut", "job")
    daemon("detach", "job")
    assert not is_open(flow) and kept.exists()
    assert list((daemon.state / "sandboxes").iterdir()) == []
    lab.wait_until(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= before,
                   "the descriptors to be closed")
    new = daemon.attach("job").facts
    assert (new["cut"], new["totals"]["flows"]) == (False, 0) and new["id"] != old.facts["id"]


@as_root
def test_verify_notices_a_new_link_and_sends_nothing(postern):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")
    assert "as they should be" in daemon("verify", "job").stdout
    assert sandbox.run("ip tuntap add side mode tap").status == 0
    assert "side" in daemon("verify", "job", status=1).stdout
    assert json.loads(daemon("verify", "job", "--json", status=1).stdout)["sound"] is False
    assert [record["event"] for record in daemon.process.records] == ["start"]


@as_user
def test_names_and_labels_are_checked(postern):
    daemon = Daemon(postern)
    daemon.attach("n" * 128, *(f"--label=k{i}=v" for i in range(32)))
    assert "already" in daemon("attach", "n" * 128, status=1).stderr
    assert "labels" in daemon(
        "attach", "job", *(f"--label=k{i}=v" for i in range(33)), status=1).stderr
    for name in ["n" * 129, "../job", ".", "a b", ""]:
        daemon("attach", name, status=2)
        assert daemon.call("POST", "/v1/sandboxes", {"name": name})[0] == 422
    assert daemon.names() == ["n" * 128]
