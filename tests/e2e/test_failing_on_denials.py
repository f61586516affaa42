"""`run --fail-on-deny`."""

import pytest

import lab

pytestmark = pytest.mark.only_as("user")

# It exits at once, so the gateway's report of the packet is still on its way.
SEND_UDP = lab.python("import os, socket; socket.socket(type=socket.SOCK_DGRAM)"
                      f".sendto(b'x', ('{lab.DEAD}', 9)); os._exit(0)")


@pytest.mark.parametrize("flags, command, status", [
    ("--allow example.test", "curl -s https://example.test/", 0),
    ("--audit", "curl -s https://example.test/", 0),
    ("--quiet", "curl -s https://example.test/; true", 123),
    ("--allow 'GET example.test/a'", "curl -s https://example.test/b", 123),
    ("", SEND_UDP, 123),
    ("", "curl -s https://example.test/; exit 3", 3),
], ids=["allowed", "audited", "look-up", "request", "packet", "failed"])
def test_a_denial_fails_a_command_that_succeeded(postern, world, flags, command, status):
    world.origin("example.test")
    run = postern.run(f"--fail-on-deny {flags}", command)
    assert run.status == status
    assert ("--fail-on-deny" in run.stderr) == (status == 123)
    assert run.one("stop")["exit_status"] == (0 if status == 123 else status)
