"""connect() to a port that no rule names is refused, and logged like any denied connection."""

import pytest

import lab
from lab.control import ECHO_PORT, Daemon, is_open

pytestmark = pytest.mark.only_as("user")

CONNECT = """
import errno, socket, sys
for port in sys.argv[2:]:
    print(errno.errorcode.get(socket.socket().connect_ex((sys.argv[1], int(port))), "open"))
"""


def connect(host, *ports):
    return lab.python(CONNECT, host, *ports)


def test_the_refusal_is_logged_with_the_name_and_a_hint(postern, world):
    server = world.serve("a.test", 7000)
    assert postern.direct(connect("a.test", 7000)).stdout == "open\n"
    run = postern.run("--allow a.test:22 --deny a.test:25", connect("a.test", 7000, 443, 25))
    assert run.stdout.split() == ["ECONNREFUSED"] * 3
    assert [(record["host"], record["port"], record["proto"], record["reason"])
            for record in run.find("connect", decision="deny")] == [
        ("a.test", 7000, "tcp", "no-rule"), ("a.test", 443, "tls", "no-rule"),
        ("a.test", 25, "tcp", "deny-rule")]
    assert not run.find("packet")
    assert "--allow a.test:7000" in run.stderr
    assert len(server.connections) == 1


def test_another_port_of_an_allowed_address_is_refused(postern, world):
    address = world.serve("a.test", 7000).address
    run = postern.run(f"--allow {address}:7001", connect(address, 7000))
    assert run.stdout == "ECONNREFUSED\n"
    assert run.one("connect", host=address, port=7000, decision="deny", reason="no-rule")


def test_an_unassigned_stand_in_is_not_called_internal(postern):
    run = postern.run("", connect("198.19.0.9", 22))
    assert run.one("connect", port=22, reason="no-rule", detail="no look-up gave this address")


def test_audit_mode_opens_every_port(postern, world):
    world.serve("a.test", 7000)
    assert postern.run("--audit", connect("a.test", 7000)).stdout == "open\n"


def test_port_80_stays_open_to_explain(postern, world):
    world.origin("a.test")
    run = postern.run("--allow https://a.test", "curl -s http://a.test/")
    assert "--allow http://a.test" in run.stdout or "--allow a.test" in run.stdout


def test_grants_and_reloads_open_and_close_ports(postern, world):
    world.serve("a.test", ECHO_PORT)
    policy = postern.write("base.yaml", f"allow: [a.test, 'a.test:{ECHO_PORT}']")
    daemon = Daemon(postern, "--policy", policy)
    sandbox = daemon.attach("one")
    flow = sandbox.hold("a.test")
    postern.write("base.yaml", "allow: [a.test]")
    daemon("reload")
    assert not is_open(flow)
    assert sandbox.run(connect("a.test", ECHO_PORT)).stdout == "ECONNREFUSED\n"
    daemon.process.wait_for_record("connect", decision="deny", port=ECHO_PORT)
    daemon("grant", "one", f"a.test:{ECHO_PORT}")
    sandbox.hold("a.test")
    daemon.process.stop()
    # The packets that ended the first flow were not taken for attempts.
    assert "count" not in daemon.process.one("connect", decision="deny")
