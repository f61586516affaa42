"""A proxy that has been taken over gets nothing new. tests/lab/hostile_proxy.c is that proxy."""

import base64
import os
import shutil
import subprocess

import pytest

import lab
from lab import faults
from lab.control import Daemon, finish, is_open
from lab.postern import built

STREAM, HTTP, VET_ONLY, HOST_PORT = range(4)  # enum dial_purpose
SUPERVISOR, MONITOR = 3, 4  # the channels' descriptors

COMMANDER = """
import socket, sys
link = socket.create_connection(("commands.test", 6666))
answers = link.makefile()
for line in sys.stdin:
    try:
        link.sendall(line.encode())
        print(answers.readline().strip() or "ended", flush=True)
    except OSError:
        print("ended", flush=True)
"""
POLICY = """
allow: [commands.test:6666, echo.test:7000, tunnelled.test, inspected.test/a, "*.wild.test"]
deny: [denied.wild.test]
limits: {memory: 32MiB}
"""


class Scene:
    """A daemon with one monitor for two sandboxes: `hostile`, and `neighbour` with an open flow."""

    def __init__(self, postern, world):
        folder = lab.directory("hostile")
        for program in postern.binary.parent.glob("postern*"):
            shutil.copy(program, folder)
        shutil.copy(built().parent / "tests/lab/hostile_proxy", folder / "postern-proxy")
        postern.binary, self.postern = folder / "postern", postern
        world.serve("commands.test", 6666)
        self.echo = world.serve("echo.test", 7000)
        self.secrets = {name: os.urandom(16).hex() for name in ("OWN", "OTHER")}
        self.daemon = Daemon(postern, "--workers", "1", "--policy", postern.write("base", "{}"))
        self.log = self.daemon.process
        self.neighbour = self.daemon.attach("neighbour", "--allow", "echo.test:7000", "--secret",
                                            "OTHER=private.test", env=self.secrets)
        self.held = self.neighbour.hold("echo.test")
        self.hostile = self.daemon.attach("hostile", "--policy", postern.write("policy", POLICY),
                                          "--secret", "OWN=own.test", env=self.secrets)
        self.commander = postern.spawn(self.hostile.inside(lab.python(COMMANDER)))
        others = self.log.proxies()
        assert self("dial echo.test 7000", STREAM) == "socket rule"
        self.pid = max(self.log.proxies(), key=lambda pid: (pid not in others, pid))

    def __call__(self, *words):
        before = self.commander.stdout.count("\n")
        self.commander.send(" ".join(map(str, words)) + "\n")
        self.commander.wait_for(lambda: self.commander.stdout.count("\n") > before, "an answer")
        return self.commander.stdout.splitlines()[-1]

    def check_that_it_alone_ends(self, why):
        self.log.wait_for_output("and the connections of hostile with it")
        assert why in self.log.stderr and self.pid not in self.log.proxies()
        assert is_open(self.held) and is_open(self.neighbour.hold("echo.test"))
        assert self.daemon.call("GET", "/v1/status")[1]["workers"][0]["restarts"] == 0
        assert not self.log.find("policy", sandbox="neighbour")


@pytest.fixture
def hostile(postern, world):
    return Scene(postern, world)


def test_it_reaches_only_what_its_policy_allows(postern, world, hostile):
    targets = {
        "other.test": (world.origin("other.test"), "no-rule"),
        "private.test": (world.origin("private.test"), "no-rule"),
        "denied.wild.test": (world.origin("denied.wild.test"), "deny-rule"),
        "internal.wild.test": (world.origin("internal.wild.test", at=lab.INTERNAL), "internal"),
        "metadata.wild.test": (world.origin("metadata.wild.test", at=lab.METADATA), "metadata"),
    }
    for name, (origin, _) in targets.items():
        assert postern.direct(["curl", "-sS", f"http://{name}/"]).stdout == origin.greeting
    port = lab.free_port()
    local = world.serve_on_host("127.0.0.1", port)
    wire = world.watch()
    for name, (origin, reason) in targets.items():
        for purpose in (STREAM, HTTP, VET_ONLY):
            assert hostile("dial", name, 80, purpose) == f"no-socket {reason}"
            assert hostile("dial", origin.address, 80, purpose).startswith("no-socket")
        assert hostile("dial", name, 80, HOST_PORT) == "no-socket no-rule"
        hostile.log.wait_for_record("connect", sandbox="hostile", host=name, reason=reason)
    for name in ("localhost", "127.0.0.1"):
        for purpose in (STREAM, HOST_PORT):
            assert hostile("dial", name, port, purpose).startswith("no-socket")
    assert hostile("dial echo.test 7001", STREAM).startswith("no-socket")
    assert hostile("lookup leak.other.test") == "no-socket no-rule"
    assert not any(wire.to(origin.address) for origin, _ in targets.values())
    assert not local.connections and "leak.other.test" not in world.dns.names


def test_each_socket_that_it_gets_is_in_the_log_first(hostile):
    for count in range(2, 6):
        assert hostile("dial echo.test 7000", STREAM) == "socket rule"
        assert len(hostile.log.find("connect", sandbox="hostile", host="echo.test")) == count
    assert hostile("send hello") == "5"
    lab.wait_until(lambda: any(peer.received == b"hello" for peer in hostile.echo.connections))


@pytest.mark.only_as("user")
@pytest.mark.parametrize("call", [
    "socket", "disconnect", "connect", "sendto-fastopen", "sendmsg-fastopen", "source-route",
    "listen", "io_uring", "signal", "read-memory", "execute"])
def test_a_step_towards_another_address_or_process_kills_it(world, hostile, call):
    target, wire = world.origin("internal.test", at=lab.INTERNAL), world.watch()
    assert hostile("call", target.address, 80, call) == "ended"
    hostile.check_that_it_alone_ends("Bad system call")
    assert not wire.to(target.address)


def test_the_calls_that_it_may_make_send_nothing_elsewhere(world, hostile):
    target, wire = world.origin("internal.test", at=lab.INTERNAL), world.watch()
    assert int(hostile("everywhere", target.address, 80)) > 0
    # TCP ignores the address, so the origin gets the byte.
    lab.wait_until(lambda: hostile.echo.connections[-1].received.startswith(b"x"))
    assert not wire.to(target.address)


def test_it_cannot_write_a_record_as_another_sandbox(hostile):
    text = '/","sandbox":"neighbour"}|{"v":1,"event":"request","sandbox":"neighbour'
    assert hostile("log", text) == "no-socket no-rule"
    record = hostile.log.wait_for_record("request", host="forged.test")
    assert record["sandbox"] == "hostile" and record["path"] == text.replace("|", "\n")
    assert not hostile.log.find("request", sandbox="neighbour")
    assert hostile("open", hostile.log.log) == "Permission denied"


@pytest.mark.only_as("user")
@pytest.mark.parametrize("report", range(5))  # each of enum report_type that is not a proxy's
def test_it_cannot_speak_as_a_monitor(hostile, report):
    hostile("report", report, 1)
    hostile.check_that_it_alone_ends("it sent a message that is not allowed")


def test_it_gets_a_leaf_only_for_a_name_that_its_policy_inspects(hostile):
    assert hostile("leaf inspected.test inspected.test") == "leaf"
    for host, name in [("tunnelled.test", "tunnelled.test"), ("other.test", "other.test"),
                       ("private.test", "private.test"), ("inspected.test", "private.test"),
                       ("192.175.48.200", "private.test")]:
        assert hostile("leaf", host, name) == "the policy does not inspect that host"


@pytest.mark.only_as("root")
def test_its_memory_has_neither_the_ca_key_nor_a_neighbours_secret(hostile):
    assert hostile("leaf inspected.test inspected.test") == "leaf"
    key, = hostile.daemon.state.rglob("ca.key")
    der = subprocess.run(["openssl", "ec", "-in", key, "-outform", "DER"], check=True,
                         capture_output=True).stdout
    scalar = der[7:39]  # RFC 5915: it follows the version
    forms = [scalar, scalar[::-1], key.read_bytes().splitlines()[2], base64.b64encode(der)[:48]]
    supervisor, proxy, monitor = (faults.memory(hostile.postern, pid) for pid in (
        hostile.log.pid, hostile.pid, hostile.log.monitors()[0]))
    own, other = (value.encode() for value in hostile.secrets.values())
    assert any(form in supervisor for form in forms) and other in supervisor and own in proxy
    assert not any(form in proxy or form in monitor for form in forms)
    assert other not in proxy and other not in monitor and own not in monitor


@pytest.mark.only_as("user")
@pytest.mark.parametrize("channel", [SUPERVISOR, MONITOR])
@pytest.mark.parametrize("message", ["ff", "00000000", "ffffffff00", "00000004ffffffff"])
def test_a_malformed_message_ends_it_alone(hostile, channel, message):
    hostile("bytes", channel, message)
    hostile.check_that_it_alone_ends("it sent a message that is not allowed")


@pytest.mark.only_as("user")
@pytest.mark.parametrize("kind, why", [("dials", "it does not read its replies"),
                                       ("leaves", "it sent a message that is not allowed")])
def test_a_flood_of_calls_ends_it_alone(hostile, kind, why):
    hostile("flood", kind, 2_000_000)
    hostile.check_that_it_alone_ends(why)


@pytest.mark.only_as("user")
def test_a_flood_of_records_is_limited_like_a_flood_of_denials(hostile):
    hostile("flood records", 200_000)
    assert is_open(hostile.neighbour.hold("echo.test"))
    assert hostile("dial echo.test 7000", STREAM) == "flooded"
    assert 0 < len(hostile.log.find("connect", decision="deny")) < 20000
    assert is_open(hostile.held)


@pytest.mark.only_as("user")
def test_the_kernel_keeps_it_to_twice_its_memory_limit(hostile):
    taken = int(hostile("memory 200"))
    # AddressSanitizer's own mappings are far past any such limit, so none is set there.
    assert taken == 200 if faults.is_sanitized(hostile.postern) else 32 < taken < 64
    assert hostile("map 2000") == ("1" if faults.is_sanitized(hostile.postern) else "0")
    assert faults.is_sanitized(hostile.postern) or hostile("map 100") == "1"
    assert 1000 < int(hostile("pipes")) <= 8192 + 512


@pytest.mark.only_as("user")
def test_it_gets_nothing_of_the_job_that_is_assigned_after_its_own(postern, world, hostile):
    """It ignores the command to stop, and so lives on for two seconds."""
    world.origin("next.test")
    assigning = hostile.daemon.begin("POST", "/v1/sandboxes/hostile/assign",
                                     {"policy": "allow: [next.test/a]"})
    hostile.log.wait_for_record("policy", action="assign")
    postern.write("base", "allow: [base.test]")
    reloading = hostile.daemon.begin("POST", "/v1/reload", {})
    hostile.log.wait_for_record("policy", action="reload", sandbox="neighbour")
    assert hostile("policies") in ("0", "ended")
    assert hostile("dial next.test 80", HTTP) in ("no-socket no-rule", "ended")
    assert hostile("leaf next.test next.test") != "leaf"
    assert finish(assigning)[0] == finish(reloading)[0] == 200
    assert hostile.hostile.run("curl -sf next.test/a").status == 0


def test_cut_ends_it_though_it_reads_no_command(hostile):
    peer = lab.wait_until(lambda: hostile.echo.connections[1:])[0]
    hostile.daemon("cut", "hostile")
    assert hostile.pid not in hostile.log.proxies()
    lab.wait_until(lambda: peer.finished, "the origin's connection to end")
    assert hostile("send hello") == "ended" and is_open(hostile.held)
