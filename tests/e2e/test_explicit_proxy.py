"""The explicit proxy beyond CONNECT: SOCKS5, `GET https://`, who may use it, and loops."""

import socket

import pytest

import lab
from lab.talk import HALF_CLOSE, client_hello, connect, request, statuses, talk

pytestmark = pytest.mark.only_as("user")

GREETING, NO_PASSWORD = b"\5\1\0", b"\5\0"
SUCCEEDED, NOT_ALLOWED, UNREACHABLE, REFUSED, BAD_COMMAND = 0, 2, 4, 5, 7


def socks(host, port, command=1):
    return GREETING + bytes([5, command, 0, 3, len(host)]) + host.encode() + port.to_bytes(2, "big")


def ask(postern, daemon, *steps):
    return postern.direct(talk("127.0.0.1", daemon.port, *steps, HALF_CLOSE))


def test_curl_over_socks(postern, world):
    origin, six = world.origin("example.test"), world.origin("", at=lab.PUBLIC6)
    daemon = postern.serve(f"--allow example.test --allow [{six.address}]:443")
    fetch = postern.direct(
        f"curl -gsS https://example.test/ http://example.test/ https://[{six.address}]/",
        env={"ALL_PROXY": f"socks5h://127.0.0.1:{daemon.port}"})
    assert fetch.stdout == 2 * origin.greeting + six.greeting
    assert len(daemon.find("connect", via="socks5", decision="allow")) == 3
    assert daemon.one("request", host="example.test", path="/")


@pytest.mark.parametrize("scheme", ["socks5h", "socks5"])
def test_socks_inside_a_sandbox_whoever_resolves(postern, world, scheme):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test",
                      f"curl -sS -x {scheme}://198.18.0.1:3128 https://example.test/")
    assert run.stdout == origin.greeting
    assert run.one("connect", host="example.test", via="socks5", addr=origin.address)


def test_each_outcome_has_its_socks_reply(postern, world):
    shut = [world.serve("unlisted.test", 7000), world.serve("inward.test", 7000, at=lab.INTERNAL),
            world.serve("metadata.test", 7000, at=lab.METADATA)]
    world.serve("open.test", 7000)
    world.host("closed.test")
    daemon = postern.serve([f"--allow={name}.test:7000" for name in (
        "open", "inward", "metadata", "closed", "unknown")])
    for name, reply in [("unlisted", NOT_ALLOWED), ("inward", NOT_ALLOWED), ("closed", REFUSED),
                        ("metadata", NOT_ALLOWED), ("unknown", UNREACHABLE)]:
        assert ask(postern, daemon, socks(f"{name}.test", 7000)).output[3] == reply, name
    assert ask(postern, daemon, socks("open.test", 7000, command=3)).output[3] == BAD_COMMAND
    assert ask(postern, daemon, b"\5\1\2").output == b"\5\xff"
    answer = ask(postern, daemon, socks("open.test", 7000) + b"early").output
    assert (answer[:2], answer[3], answer[12:]) == (NO_PASSWORD, SUCCEEDED, b"early")
    assert [server.connections for server in shut] == [[], [], []]


def test_names_and_paths_are_judged_under_socks(postern, world):
    origin = world.origin("example.test other.test")
    daemon = postern.serve("--allow 'GET http://example.test/open' --allow https://example.test")
    ask(postern, daemon, socks("example.test", 443), client_hello(b"other.test"))
    daemon.wait_for_record("connect", via="socks5", reason="name-mismatch")
    postern.direct(f"curl -s -x socks5h://127.0.0.1:{daemon.port} example.test/open "
                   "example.test/shut")
    assert origin.targets == ["/open"] and len(origin.connections) == 1


def test_an_https_url_is_fetched_under_verified_tls_or_not_at_all(postern, world):
    origin = world.origin("example.test")
    forged = world.origin("forged.test", tls=world.private_ca.context("forged.test"))
    daemon = postern.serve("--allow example.test --allow forged.test --allow http://clear.test")
    answer = ask(postern, daemon, b"".join(
        request(name, f"https://{name}/page", last=False)
        for name in ("example.test", "forged.test", "clear.test")))
    assert statuses(answer) == [200, 502, 403] and origin.greeting in answer.stdout
    assert [peer.port for peer in origin.connections + forged.connections] == [443, 443]
    assert forged.requests == []


def test_an_https_url_inside_a_sandbox_that_inspects_nothing(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test", talk(
        "198.18.0.1", 3128, request("example.test", "https://example.test/")))
    assert run.stdout.endswith(origin.greeting)
    assert [peer.port for peer in origin.connections] == [443]


@pytest.mark.parametrize("address", ["0.0.0.0", "[::]", lab.HOST])
def test_it_will_not_be_an_open_proxy(postern, address):
    refused = postern("serve", "--listen", f"{address}:{lab.free_port()}", timeout=20)
    assert refused.status == 2 and "--clients" in refused.stderr


@pytest.mark.parametrize("address", ["0.0.0.0", "[::]"])
def test_only_the_named_clients_are_served(postern, world, address):
    origin, port = world.origin("example.test"), lab.free_port()
    friend, stranger = world.address(), world.address()
    daemon = postern.serve(
        f"--allow example.test --listen {address}:{port} --clients {friend}/32", listen=False)
    daemon.wait_for(lambda: is_listening(port), "the explicit proxy")
    postern.direct(f"curl -s -x 127.0.0.1:{port} http://example.test/local")
    for client in (friend, stranger):
        world.spawn(["curl", "-s", "--interface", client, "-x", f"{lab.HOST}:{port}",
                     f"http://example.test/{client}"]).wait()
    assert origin.targets == [f"/{friend}"]
    daemon.wait_for_record("connect", decision="deny", reason="client", addr=stranger)


def test_it_does_not_dial_itself_even_where_the_policy_would(postern, world):
    port = lab.free_port()
    world.resolve("self.test", ["127.0.0.1"])
    daemon = postern.serve(
        f"--listen {port} --allow 127.0.0.1:{port} --allow self.test:{port} "
        "--internal self.test=127.0.0.0/8", listen=False)
    daemon.port = port
    daemon.wait_for(lambda: is_listening(port), "the explicit proxy")
    for host in (f"127.0.0.1:{port}", f"self.test:{port}", f"[::ffff:127.0.0.1]:{port}"):
        assert statuses(ask(postern, daemon, connect(host)[0])) == [403]
        assert statuses(ask(postern, daemon, request(host, f"http://{host}/"))) == [403]
    assert len(daemon.find("connect", decision="deny", reason="loop")) >= 3


def test_it_is_not_its_own_parent(postern, world):
    port, origin = lab.free_port(), world.origin("example.test")
    daemon = postern.serve(
        f"--allow example.test --listen {port} --parent-proxy localhost:{port}", listen=False)
    daemon.wait_for(lambda: is_listening(port), "the explicit proxy")
    postern.direct(f"curl -s -x 127.0.0.1:{port} https://example.test/")
    assert daemon.one("connect", decision="deny", reason="loop") and origin.connections == []


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
