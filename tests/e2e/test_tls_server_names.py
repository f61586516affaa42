"""The third gate, for tunnels: the SNI must be the name that was dialled."""

import hashlib

import pytest

import lab
from lab.talk import HALF_CLOSE, client_hello, request, start_tls, talk

BOTH = "--allow example.test --allow other.test"

# Completes a real handshake for each way of cutting the hello, and counts them.
CUT_HELLOS = r"""
import socket, ssl, sys, time
context = ssl.create_default_context()
context.check_hostname = False
context.set_alpn_protocols(["x" * 250] * int(sys.argv[3]) + ["http/1.1"])

def record(content):
    return b"\x16\3\1" + len(content).to_bytes(2, "big") + content

CUTS = {
    "segments": lambda hello, at: [hello[:at], hello[at:]],
    "records": lambda hello, at: [record(hello[5:5 + at]), record(hello[5 + at:])],
    "bytes": lambda hello, at: [hello[n:n + 1] for n in range(len(hello))],
    "tiny-records": lambda hello, at: [b"".join(record(bytes([each])) for each in hello[5:])],
}

def shakes_hands(at):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls, first = context.wrap_bio(incoming, outgoing, server_hostname=sys.argv[1]), True
    with socket.create_connection(("example.test", 443), timeout=20) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            try:
                tls.do_handshake()
                return True
            except ssl.SSLWantReadError:
                flight = outgoing.read()
            for piece in CUTS[sys.argv[2]](flight, at) if first else [flight]:
                link.sendall(piece)
                time.sleep(0.0003)
            first, data = False, link.recv(65536)
            if not data:
                return False
            incoming.write(data)

done = 0
for at in range(1, int(sys.argv[4]) + 1):
    try:
        done += shakes_hands(at)
    except OSError:
        pass
print(done)
"""
PAST_THE_NAME = 200  # the name ends before this offset in OpenSSL's hello


@pytest.mark.only_as("user")
@pytest.mark.parametrize("cut, padding, count", [
    ("segments", 0, PAST_THE_NAME), ("records", 0, PAST_THE_NAME), ("bytes", 0, 1),
    ("tiny-records", 0, 1), ("records", 50, 3),
])
def test_a_hello_is_judged_however_it_is_cut(postern, world, cut, padding, count):
    origin = world.origin("example.test other.test")
    wrong = postern.run(BOTH, lab.python(CUT_HELLOS, "other.test", cut, padding, count))
    assert wrong.stdout == "0\n"
    assert len(wrong.find("connect", decision="deny", reason="name-mismatch")) == count
    assert origin.connections == []
    right = postern.run(BOTH, lab.python(CUT_HELLOS, "example.test", cut, padding, count))
    assert right.stdout == f"{count}\n"


@pytest.mark.parametrize("mode", ["", "--audit"])
@pytest.mark.parametrize("names", [
    [b"other.test"], [b"unlisted.test"], [], [b"example.test\0.other.test"],
    [b"example.test.other.test"], [b"example.test", b"other.test"], [b"example.test:443"], [b""],
], ids=repr)
def test_any_other_server_name_is_refused(postern, world, mode, names):
    server = world.serve("example.test other.test", 443)
    run = postern.run(f"{BOTH} {mode}",
                      talk("example.test", 443, client_hello(*names), HALF_CLOSE))
    assert run.one("connect", decision="deny")["reason"] in ("name-mismatch", "bad-request")
    assert server.connections == []


@pytest.mark.only_as("user")
@pytest.mark.parametrize("name", [b"example.test", b"EXAMPLE.Test", b"example.test."])
def test_the_same_name_passes_and_the_hello_is_unchanged(postern, world, name):
    server, hello = world.serve("example.test", 443, lambda peer: peer.drain()), client_hello(name)
    run = postern.run(BOTH, talk("example.test", 443, hello, HALF_CLOSE))
    assert run.one("connect", decision="allow", proto="tls")
    assert server.received == hello


@pytest.mark.parametrize("port, opening", [
    (443, b"SSH-2.0-client\r\n"), (443, request("example.test")),
    (80, b"SSH-2.0-client\r\n\r\n"), (80, client_hello(b"example.test")),
], ids=["ssh-on-443", "http-on-443", "ssh-on-80", "tls-on-80"])
def test_a_web_port_carries_only_its_protocol(postern, world, port, opening):
    server = world.serve("example.test", port)
    run = postern.run(BOTH, talk("example.test", port, opening, HALF_CLOSE))
    assert run.find(port=port, decision="deny")
    assert server.connections == []


def test_a_hello_retry_works(postern, world):
    context = world.ca.context("example.test")
    context.set_ecdh_curve("secp521r1")  # no client guesses this group
    origin = world.origin("example.test", tls=context)
    assert postern.run(BOTH, "curl -sS https://example.test/").stdout == origin.greeting


@pytest.mark.parametrize("name, passes", [(b"example.test", True), (b"other.test", False)])
def test_the_hello_after_a_retry_is_judged_too(postern, world, name, passes):
    body = b"\3\3" + hashlib.sha256(b"HelloRetryRequest").digest() + b"\0\x13\1\0\0\0"
    retry = b"\x16\3\3\0%c\2\0\0%c%s" % (len(body) + 4, len(body), body)
    server = world.serve(
        "example.test", 443, lambda peer: (peer.recv(), peer.sendall(retry), peer.drain()))
    first, second = client_hello(b"example.test"), client_hello(name)
    run = postern.run(BOTH, talk("example.test", 443, first + second, HALF_CLOSE))
    assert server.received == (first + second if passes else first)
    assert bool(run.find(decision="deny", reason="name-mismatch")) != passes


def test_a_denied_name_is_refused_on_a_flow_to_an_address(postern, world):
    origin = world.origin("example.test denied.test")
    flags = f"--allow {origin.address}:443 --allow {origin.address}:80 --deny denied.test"
    for name in ("example.test", "denied.test"):
        fetch = request(name, f"/{name}")
        runs = [postern.run(flags, talk(origin.address, 443, start_tls(name), fetch)),
                postern.run(flags, talk(origin.address, 80, fetch))]
    assert origin.targets == ["/example.test", "/example.test"]
    assert all(run.find(decision="deny", reason="deny-rule") for run in runs)
